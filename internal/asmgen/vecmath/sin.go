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
	sine, cosine := sinCosNearZero(k, r, k.Epsilon()/4)
	return sinInQuadrant(k, quadrant, sine, cosine)
}

// sinCosNearZero returns the sine and cosine of an r within ±largestRest.
func sinCosNearZero(k *lanes.Builder, r lanes.Vec, tolerance float64) (sine, cosine lanes.Vec) {
	square := k.Mul(r, r)
	// series returns -r²/power! + r⁴/(power+2)! - ..., divided by r².
	series := func(power int) lanes.Vec {
		term := func(i int) float64 { return math.Pow(-1, float64(i+1)) * inverseFactorial(power+2*i) }
		return k.Polynomial(square, economize(term, 0, largestRest*largestRest, tolerance)...)
	}
	return k.MulAdd(k.Mul(series(3), square), r, r), k.MulAdd(series(2), square, k.Const(1))
}

// sinInQuadrant returns sin(r + quadrant·π/2), given the sine and cosine of r. Odd
// quadrants take the cosine, and the last two of every four are negated.
func sinInQuadrant(k *lanes.Builder, quadrant, sine, cosine lanes.Vec) lanes.Vec {
	y := k.IfNegative(k.ShiftLeft(quadrant, k.LaneBits()-1), cosine, sine)
	return k.Xor(y, k.SignBit(k.ShiftLeft(quadrant, k.LaneBits()-2)))
}

var sinCosKernels = []lanes.Kernel{
	sinCos("sinCosTo32", 4, 1e-11, (*lanes.Builder).StoreFloat32),
	sinCos("sinCosTo64", 8, 5e-17, (*lanes.Builder).Store),
}

// sinCos returns a kernel of vecmath.SinCos, whose results have size bytes each. Two parts
// of π/2 are enough here, since only the absolute error of a result matters.
func sinCos(name string, size int, tolerance float64, store func(*lanes.Builder, lanes.Slice, lanes.Vec)) lanes.Kernel {
	const signature = "(cos, sin []byte, angles []float64, factor float64)"
	return lanes.Kernel{Name: name, Signature: signature, Float64: true, Body: func(k *lanes.Builder) {
		cos, sin, angles := k.Slice("cos"), k.Slice("sin"), k.Slice("angles")
		left := k.Len(angles)
		for _, step := range []int{k.Step(), k.Lanes()} {
			k.SetStep(step)
			k.Repeat(left, step, func() {
				_, r, quadrant := reduce(k, k.Load(angles), parts(k, halfPi, 2), 0)
				sine, cosine := sinCosNearZero(k, r, tolerance)
				store(k, sin, k.Mul(sinInQuadrant(k, quadrant, sine, cosine), k.Arg("factor")))
				store(k, cos, k.Mul(sinInQuadrant(k, k.AddInt(quadrant, k.Bits(1)), sine, cosine), k.Arg("factor")))
				k.Advance(angles, step)
				k.SkipBytes(cos, step*size)
				k.SkipBytes(sin, step*size)
			})
		}
	}}
}
