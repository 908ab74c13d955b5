package main

import (
	"math"
	"math/big"
	"slices"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

// economize returns the coefficients, highest power first, of a short polynomial
// that is within tolerance of a power series from low to high. It starts with many
// terms of the series, and cancels the highest with a Chebyshev polynomial for as
// long as the error allows (Lanczos's economization).
//
// The conversions keep Go from fusing operations, so every host generates the same code.
func economize(term func(power int) float64, low, high, tolerance float64) []float64 {
	const terms = 24
	center, quarter := (low+high)/2, (high-low)/4

	// These have the interval as their domain, and 1 as their highest coefficient.
	chebyshev := [terms][terms]float64{{1}, {-center, 1}}
	for n := 2; n < terms; n++ {
		weight := quarter * quarter
		if n == 2 {
			weight *= 2
		}
		copy(chebyshev[n][1:], chebyshev[n-1][:])
		for i := range n {
			chebyshev[n][i] -= float64(center*chebyshev[n-1][i]) + float64(weight*chebyshev[n-2][i])
		}
	}

	c := make([]float64, terms)
	for i := range c {
		c[i] = term(i)
	}
	for n := terms - 1; n > 0; n-- {
		if tolerance -= float64(2 * math.Abs(c[n]) * math.Pow(quarter, float64(n))); tolerance < 0 {
			break
		}
		for i := range n {
			c[i] -= float64(c[n] * chebyshev[n][i])
		}
		c = c[:n]
	}
	slices.Reverse(c)
	return c
}

func inverseFactorial(n int) float64 {
	inverse, _ := new(big.Rat).SetFrac(big.NewInt(1), new(big.Int).MulRange(1, int64(n))).Float64()
	return inverse
}

// Constants with more digits than a float64 has.
const (
	ln2       = "0.693147180559945309417232121458176568075500134360255254120680"
	halfPi    = "1.570796326794896619231321691639751442098584699687552910487472"
	twoThirds = "2/3"
)

// parts returns n floats of the kernel's type, largest first, whose sum is close to a constant.
func parts(k *lanes.Builder, constant string, n int) []float64 {
	rest, _ := new(big.Rat).SetString(constant)
	list := make([]float64, n)
	for i := range list {
		nearest, _ := rest.Float64()
		list[i] = k.Rounded(nearest)
		rest.Sub(rest, new(big.Rat).SetFloat64(list[i]))
	}
	return list
}

// reduce returns n, the nearest integer to x/period, and r = x - n·period. It also
// returns n + offset in the low bits of a float. The period is given in parts, so
// that r keeps its digits (Cody and Waite, 1980).
func reduce(k *lanes.Builder, x lanes.Vec, period []float64, offset float64) (n, r, bits lanes.Vec) {
	rounder := k.Const(k.Rounder() + offset)
	bits = k.MulAdd(x, k.Const(1/(period[0]+period[1])), rounder)
	n, r = k.Sub(bits, rounder), x
	for _, part := range period {
		r = k.NegMulAdd(n, k.Const(part), r)
	}
	return n, r, bits
}

// clamp limits x to the range from -limit to limit. NaN stays NaN.
func clamp(k *lanes.Builder, x lanes.Vec, limit float64) lanes.Vec {
	return k.Min(k.Const(limit), k.Max(k.Const(-limit), x))
}
