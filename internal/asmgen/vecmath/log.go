package main

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

// The functions in this file take ln(1 + f) as 2s + 2s³/3 + 2s⁵/5 + ..., where s is
// f/(2 + f).

// logPolynomial returns the coefficients of that series from s to the given power
// on, as a polynomial in s², for an f from -¼ to largest.
func logPolynomial(power int, largest, tolerance float64) []float64 {
	s := largest / (2 + largest)
	return economize(func(i int) float64 { return 2 / float64(power+2*i) }, 0, s*s, tolerance)
}

// logNearOne returns ln(1 + f), for an f from -¼ to largest.
func logNearOne(k *lanes.Builder, f lanes.Vec, largest float64) lanes.Vec {
	s := k.Div(f, k.Add(f, k.Const(2)))
	square := k.Mul(s, s)
	tail := k.Polynomial(square, logPolynomial(3, largest, 3*k.Epsilon()/largest)...)
	// 2s is f - s·f, and in that form the largest term is exact.
	return k.NegMulAdd(s, k.NegMulAdd(square, tail, f), f)
}

// splitLog returns n and ln m, where x is m·2ⁿ.
func splitLog(k *lanes.Builder, x lanes.Vec) (n, rest lanes.Vec) {
	m, n := k.Frexp(x)
	return n, logNearOne(k, k.Sub(m, k.Const(1)), 0.5)
}

func ln(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	n, rest := splitLog(k, x)
	return k.MulAdd(n, k.Const(math.Ln2), rest)
}

func log2(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	n, rest := splitLog(k, x)
	return k.MulAdd(rest, k.Const(math.Log2E), n)
}

// log1p corrects ln(1 + x) for the rounding of the sum.
func log1p(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	sum := k.Add(x, k.Const(1))
	correction := k.Div(k.Sub(x, k.Sub(sum, k.Const(1))), sum)
	correction = k.Select(lanes.Equal(correction, correction), correction, k.Const(0)) // it is NaN at -1 and +Inf
	return k.Or(k.Add(ln(k, sum), correction), k.SignBit(x))
}

// A pair is the number high + low, which has up to twice the digits of a float.
type pair struct{ high, low lanes.Vec }

// product returns a·b exactly.
func product(k *lanes.Builder, a, b lanes.Vec) pair {
	high := k.Mul(a, b)
	return pair{high, k.MulSub(a, b, high)}
}

// times returns p·b.
func (p pair) times(k *lanes.Builder, b lanes.Vec) pair {
	q := product(k, p.high, b)
	return pair{q.high, k.MulAdd(p.low, b, q.low)}
}

// plus returns p + q. Unless p is 0, its magnitude must be the greater.
func (p pair) plus(k *lanes.Builder, q pair) pair {
	low, high := k.Add(p.low, q.low), k.Add(p.high, q.high)
	return pair{high, k.Add(low, k.Add(k.Sub(p.high, high), q.high))}
}

func constantPair(k *lanes.Builder, constant string) pair {
	c := parts(k, constant, 2)
	return pair{k.Const(c[0]), k.Const(c[1])}
}

// preciseLn returns ln x with about ten more bits than a float has. Where the high
// part is infinite, the low part is NaN.
func preciseLn(k *lanes.Builder, x lanes.Vec) pair {
	m, n := k.Frexp(x)
	f := k.Sub(m, k.Const(1))
	inverse := k.Div(k.Const(1), k.Add(f, k.Const(2)))
	s := k.Mul(f, inverse)
	sError := k.Mul(k.NegMulAdd(s, f, k.Sub(f, k.Add(s, s))), inverse)

	// The derivative of the series, 2 + 2s² + 2s⁴ + ..., carries the error of s.
	square := product(k, s, s)
	first := pair{k.Add(s, s), k.Mul(sError, k.Polynomial(square.high, 2, 2, 2))}
	cube := square.times(k, s)
	fifthOn := k.Mul(square.high, k.Polynomial(square.high, logPolynomial(5, 0.5, k.Epsilon()/2)...))
	factor := constantPair(k, twoThirds).plus(k, pair{fifthOn, k.Const(0)})
	rest := cube.times(k, factor.high)
	rest.low = k.MulAdd(cube.high, factor.low, rest.low)

	lnM := first.plus(k, rest)
	return constantPair(k, ln2).times(k, n).plus(k, lnM)
}
