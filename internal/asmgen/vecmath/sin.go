package main

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

const (
	// largestAngle is the most that three parts of π/2 reduce accurately in float32.
	// The kernels leave larger angles to package math.
	largestAngle = 1 << 20
	// largestRest bounds a reduced angle. It exceeds π/4 because 2/π is rounded.
	largestRest = 0.83
)

func sin(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	return k.Xor(shiftedSin(k, k.Abs(x), 0), k.SignBit(x))
}

func cos(k *lanes.Builder, x lanes.Vec) lanes.Vec { return shiftedSin(k, k.Abs(x), 1) }

// shiftedSin returns sin(x + quadrants·π/2), for an x that is not negative.
func shiftedSin(k *lanes.Builder, x lanes.Vec, quadrants float64) lanes.Vec {
	k.ExitIfAny(lanes.Less(k.Const(largestAngle), x), k.ReturnLeft)
	_, r, quadrant := reduce(k, x, parts(k, halfPi, 3), quadrants)
	square := k.Mul(r, r)
	// series returns -r²/power! + r⁴/(power+2)! - ..., divided by r².
	series := func(power int) lanes.Vec {
		term := func(i int) float64 { return math.Pow(-1, float64(i+1)) * inverseFactorial(power+2*i) }
		return k.Polynomial(square, economize(term, 0, largestRest*largestRest, k.Epsilon()/4)...)
	}
	sine := k.MulAdd(k.Mul(series(3), square), r, r)
	cosine := k.MulAdd(series(2), square, k.Const(1))
	// Odd quadrants take the cosine, and the last two of every four are negated.
	y := k.IfNegative(k.ShiftLeft(quadrant, k.LaneBits()-1), cosine, sine)
	return k.Xor(y, k.SignBit(k.ShiftLeft(quadrant, k.LaneBits()-2)))
}
