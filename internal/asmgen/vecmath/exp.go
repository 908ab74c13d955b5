package main

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

// The functions in this file take eˣ as 2ⁿ·eʳ, where n is the nearest integer to
// x/ln 2, and r is x - n·ln 2. They all return NaN for NaN.

// expPolynomial returns the coefficients of factor·eʳ. The last two are exact.
func expPolynomial(k *lanes.Builder, factor float64) []float64 {
	term := func(i int) float64 { return factor * inverseFactorial(i+2) }
	return append(economize(term, -math.Ln2/2, math.Ln2/2, factor*0.6*k.Epsilon()), factor, factor)
}

// expLimit returns a magnitude beyond which eˣ rounds to 0 or overflows.
func expLimit(k *lanes.Builder) float64 { return (k.Bias() + float64(k.FractionBits()) + 2) * math.Ln2 }

func exp(k *lanes.Builder, x lanes.Vec) lanes.Vec { return expInRange(k, clamp(k, x, expLimit(k))) }

// expOfNegAbs returns e to the power -|x|.
func expOfNegAbs(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	return expInRange(k, k.Max(k.Const(-expLimit(k)), k.NegAbs(x)))
}

// expInRange returns eˣ for an x within expLimit.
func expInRange(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	n, r, _ := reduce(k, x, parts(k, ln2, 2), 0)
	return k.Ldexp(k.Polynomial(r, expPolynomial(k, 1)...), n)
}

// expOrZero returns eˣ for an x that is not positive, or 0 where that would be
// subnormal or nearly so. Many CPUs are slow to compute subnormals, and masked
// scores would cause them all the time.
func expOrZero(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	power, r := splitExp(k, x)
	return k.Mul(power, k.Polynomial(r, expPolynomial(k, 2)...))
}

// splitExp returns 2ⁿ⁻¹ and r, for an n of at most Bias + 1. The bits of the power
// are built directly, and are those of 0 at the lowest n.
func splitExp(k *lanes.Builder, x lanes.Vec) (power, r lanes.Vec) {
	_, r, exponent := reduce(k, k.Max(k.Const((1-k.Bias())*math.Ln2), x), parts(k, ln2, 2), k.Bias()-1)
	return k.ShiftLeft(exponent, k.FractionBits()), r
}

// splitExpm1 returns 2ⁿ⁻¹ and 2·(eʳ - 1). It never adds 1, so a small r keeps its digits.
func splitExpm1(k *lanes.Builder, x lanes.Vec) (power, rest lanes.Vec) {
	power, r := splitExp(k, x)
	coefficients := expPolynomial(k, 2)
	return power, k.Mul(r, k.Polynomial(r, coefficients[:len(coefficients)-1]...))
}

func expm1(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	power, rest := splitExpm1(k, k.Min(k.Const((k.Bias()+1.25)*math.Ln2), x))
	y := k.MulAdd(power, rest, k.MulSub(power, k.Const(2), k.Const(1)))
	// For a large x the 1 does not matter, and 2ⁿ may overflow although eˣ does not.
	y = k.Select(lanes.Less(x, k.Const(64)), y, k.Mul(power, k.Add(rest, k.Const(2))))
	return k.Or(y, k.SignBit(x))
}

// tanh takes the magnitude of its result as m/(2 - m), where m is 1 - exp(-2|x|).
func tanh(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	negative := k.NegAbs(x)
	power, rest := splitExpm1(k, k.Add(negative, negative))
	m := k.NegMulAdd(power, rest, k.NegMulAdd(power, k.Const(2), k.Const(1)))
	return k.Or(k.Div(m, k.Sub(k.Const(2), m)), k.SignBit(x))
}

// sigmoid exponentiates -|x|, so that nothing overflows or cancels.
func sigmoid(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	e, one := expOfNegAbs(k, x), k.Const(1)
	return k.Div(k.IfNegative(x, e, one), k.Add(e, one))
}

func softplus(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	return k.Add(logNearOne(k, expOfNegAbs(k, x), 1), k.Max(k.Const(0), x))
}
