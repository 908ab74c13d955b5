package main

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

var expKernels = []lanes.Kernel{
	kernel("max", "(x []float32) float32", largest),
	kernel("expSum", "(dst, src []float32, top float32) float32", expSum),
}

// The exponential is 2ⁿ⁻¹ · 2eʳ, where n is x/ln 2 rounded and r is x - n·ln 2.
// The bits of 2ⁿ⁻¹ are built directly. They read as 0 at n = -126, so clamping x
// is all that underflow takes.
const (
	lowest = -126 * math.Ln2
	// Adding rounder leaves the biased exponent of 2ⁿ⁻¹ in the low bits.
	rounder      = 3<<22 + 126
	mantissaBits = 23
)

// twiceExp is 2(1 + r + r²·q(r)), where q interpolates (eʳ-1-r)/r² at the five
// Chebyshev points of |r| ≤ ln 2 / 2.
var twiceExp = []float64{2 * 0.00139261761, 2 * 0.00836317307, 2 * 0.0416665547, 2 * 0.16666577, 1, 2, 2}

// exp returns eˣ, for an x that is not positive. NaN stays NaN.
func exp(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	power, r := splitExp(k, x)
	return k.Mul(power, k.Polynomial(r, twiceExp...))
}

// splitExp returns 2ⁿ⁻¹ and r.
func splitExp(k *lanes.Builder, x lanes.Vec) (power, r lanes.Vec) {
	ln2 := float64(float32(math.Ln2))
	x = k.Max(k.Const(lowest), x)
	round := k.Const(rounder)
	biased := k.MulAdd(x, k.Const(math.Log2E), round)
	n := k.Sub(biased, round)
	r = k.NegMulAdd(n, k.Const(ln2), x)
	r = k.NegMulAdd(n, k.Const(math.Ln2-ln2), r)
	return k.ShiftLeft(biased, mantissaBits), r
}

func largest(k *lanes.Builder) {
	x, top := k.Slice("x"), k.Var(k.Const(math.Inf(-1)))
	k.Elements(func() { k.Set(top, k.Max(k.Load(x), top)) }, x)
	k.Return(k.Reduce(top, k.Max))
}

func expSum(k *lanes.Builder) {
	dst, src, sum := k.Slice("dst"), k.Slice("src"), k.Var(k.Const(0))
	k.Elements(func() {
		e := exp(k, k.Sub(k.Load(src), k.Arg("top")))
		k.Store(dst, e)
		k.Set(sum, k.Add(sum, e))
	}, dst, src)
	k.Return(k.Reduce(sum, k.Add))
}
