package main

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

// simplePowers are the exponents that have a faster formula than the general one.
var simplePowers = []struct {
	exponent float64
	formula  unary
}{
	{2, square},
	{3, cube},
	{1, func(_ *lanes.Builder, x lanes.Vec) lanes.Vec { return x }},
	{4, func(k *lanes.Builder, x lanes.Vec) lanes.Vec { return square(k, square(k, x)) }},
	{-1, inverse},
	{-2, func(k *lanes.Builder, x lanes.Vec) lanes.Vec { return square(k, inverse(k, x)) }},
	{0.5, halfPower},
	{-0.5, func(k *lanes.Builder, x lanes.Vec) lanes.Vec { return inverse(k, halfPower(k, x)) }},
}

// halfPower differs from the square root at -0 and -Inf, as math.Pow does.
func halfPower(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	return k.Abs(k.Select(lanes.Equal(x, k.Const(math.Inf(-1))), x, k.Sqrt(x)))
}

// powKernel gives a single exponent a loop that computes only its own formula.
func powKernel(k *lanes.Builder) {
	dst, a, b := k.Slice("dst"), k.Slice("a"), k.Slice("b")
	k.When(k.Len(b), 1, func() {
		for _, p := range simplePowers {
			k.ExitIfAny(lanes.Equal(k.Splat(b), k.Const(p.exponent)), func() {
				combineWithScalar(k, dst, a, nil, func(k *lanes.Builder, x, _ lanes.Vec) lanes.Vec { return p.formula(k, x) })
			})
		}
		combineWithScalar(k, dst, a, k.Splat(b), generalPow)
	})
	combineWithSlice(k, dst, a, b, pow)
}

// pow uses the simple formulas too, so that a result is the same whether or not its
// exponent is alone in its slice.
func pow(k *lanes.Builder, x, y lanes.Vec) lanes.Vec {
	z := generalPow(k, x, y)
	for _, p := range simplePowers {
		simple := p.formula(k, x)
		z = k.Select(lanes.Equal(y, k.Const(p.exponent)), simple, z)
	}
	return z
}

// generalPow returns exp(y·ln|x|), with the sign and the special cases of math.Pow.
func generalPow(k *lanes.Builder, x, y lanes.Vec) lanes.Vec {
	logarithm := preciseLn(k, k.Abs(x))
	y = clamp(k, y, 0x1p70) // acts as an infinity, but its product with 0 is 0
	exponent := logarithm.times(k, y)
	low := k.Select(lanes.Less(k.Abs(exponent.high), k.Const(expLimit(k))), exponent.low, k.Const(0))
	n, r, _ := reduce(k, clamp(k, exponent.high, expLimit(k)), parts(k, ln2, 2), 0)
	z := k.Ldexp(k.Polynomial(k.Add(r, low), expPolynomial(k, 1)...), n)

	half := k.Mul(y, k.Const(0.5))
	ifInteger := k.Select(lanes.Equal(k.Floor(half), half), z, k.Or(z, k.SignBit(x)))
	ifFraction := k.Select(lanes.Less(x, k.Const(0)), k.Const(math.NaN()), z)
	ifFraction = k.Select(lanes.Equal(x, k.Const(math.Inf(-1))), z, ifFraction)
	z = k.Select(lanes.Equal(k.Floor(y), y), ifInteger, ifFraction)

	one := k.Const(1)
	return k.Select(lanes.Equal(x, one), one, k.Select(lanes.Equal(y, k.Const(0)), one, z))
}
