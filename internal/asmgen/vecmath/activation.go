package main

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

var activationKernels = []lanes.Kernel{
	kernel("swiGLU", "(dst, gate, up []T)", swiGLU),
	kernel("swiGLUGrad", "(dgate, dup, dy, gate, up []T)", swiGLUGrad),
	kernel("gelu", "(dst, src []float32)", gated(normal)),
	kernel("geluGrad", "(dx, dy, x []float32)", gatedGrad(normal)),
	kernel("geluTanh", "(dst, src []T)", gated(nearNormal)),
	kernel("geluTanhGrad", "(dx, dy, x []T)", gatedGrad(nearNormal)),
}

// A distribution returns the probability p of a value below x. The code for its
// density is emitted only if that function is called. The activations are all x·p.
type distribution func(k *lanes.Builder, x lanes.Vec) (p lanes.Vec, density func() lanes.Vec)

// logistic exponentiates -|x|, so that nothing overflows or cancels.
func logistic(k *lanes.Builder, x lanes.Vec) (p lanes.Vec, density func() lanes.Vec) {
	e := expOrZero(k, k.NegAbs(x))
	one := k.Const(1)
	greater := k.Div(one, k.Add(e, one))
	lesser := k.Mul(e, greater)
	return k.IfNegative(x, lesser, greater), func() lanes.Vec { return k.Mul(lesser, greater) }
}

// The normal distribution's tail beyond |x| is exp(-x²/2)·t·q(t), with t equal to
// 1/(1 + tailScale·|x|). q interpolates at the nine Chebyshev points of the t for
// which the tail is a float32, with a relative error of 5e-8.
const tailScale = 0.35

var tailPolynomial = []float64{
	-0.029609796, 0.1462242, -0.26033792, 0.16439174, -0.026633099, 0.10695824, 0.11947943, 0.13990827, 0.1396189,
}

func normal(k *lanes.Builder, x lanes.Vec) (p lanes.Vec, density func() lanes.Vec) {
	e := expOrZero(k, k.Mul(k.Mul(x, k.Const(-0.5)), x))
	one := k.Const(1)
	t := k.Div(one, k.MulAdd(k.Abs(x), k.Const(tailScale), one))
	tail := k.Mul(k.Mul(k.Polynomial(t, tailPolynomial...), t), e)
	return k.IfNegative(x, tail, k.Sub(k.Const(1), tail)), func() lanes.Vec {
		return k.Mul(e, k.Const(1/(math.Sqrt2*math.SqrtPi)))
	}
}

func nearNormal(k *lanes.Builder, x lanes.Vec) (p lanes.Vec, density func() lanes.Vec) {
	const linear, cubic = 2 * math.Sqrt2 / math.SqrtPi, 0.044715 * 2 * math.Sqrt2 / math.SqrtPi
	square := func() lanes.Vec { return k.Min(k.Const(1e4), k.Mul(x, x)) }
	p, outer := logistic(k, k.Mul(k.Polynomial(square(), cubic, linear), x))
	return p, func() lanes.Vec { return k.Mul(outer(), k.Polynomial(square(), 3*cubic, linear)) }
}

func gated(d distribution) func(*lanes.Builder) {
	return mapping(func(k *lanes.Builder, x lanes.Vec) lanes.Vec {
		p, _ := d(k, x)
		return k.Mul(x, p)
	})
}

func gatedGrad(d distribution) func(*lanes.Builder) {
	return func(k *lanes.Builder) {
		dx, dy, src := k.Slice("dx"), k.Slice("dy"), k.Slice("x")
		k.Elements(func() {
			x := k.Load(src)
			p, density := d(k, x)
			k.Store(dx, k.Mul(k.MulAdd(x, density(), p), k.Load(dy)))
		}, dx, dy, src)
	}
}

func swiGLU(k *lanes.Builder) {
	dst, gate, up := k.Slice("dst"), k.Slice("gate"), k.Slice("up")
	k.Elements(func() {
		x := k.Load(gate)
		p, _ := logistic(k, x)
		k.Store(dst, k.Mul(k.Mul(x, p), k.Load(up)))
	}, dst, gate, up)
}

func swiGLUGrad(k *lanes.Builder) {
	dgate, dup, dy, gate, up := k.Slice("dgate"), k.Slice("dup"), k.Slice("dy"), k.Slice("gate"), k.Slice("up")
	k.Elements(func() {
		x := k.Load(gate)
		p, density := logistic(k, x)
		slope, value, d := k.MulAdd(x, density(), p), k.Mul(x, p), k.Load(dy)
		k.Store(dup, k.Mul(d, value))
		k.Store(dgate, k.Mul(k.Mul(d, slope), k.Load(up)))
	}, dgate, dup, dy, gate, up)
}
