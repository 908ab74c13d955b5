package main

import "github.com/gorgonia-rope/rope/internal/asmgen/lanes"

var softCapKernels = []lanes.Kernel{
	kernel("softCap", "(x []float32, limit, inverse float32)", softCap),
	kernel("softCapGrad", "(grad, capped []float32, inverse float32)", softCapGrad),
}

// softCap takes tanh a as -m/(m+2), where m is e⁻²ᵃ-1 and a is not negative. The
// 1 is never added, so a small a keeps its precision.
func softCap(k *lanes.Builder) {
	x := k.Slice("x")
	k.Elements(func() {
		a := k.Mul(k.Abs(spoilInfinity(k, k.Load(x))), k.Arg("inverse"))
		power, r := splitExp(k, k.Mul(a, k.Const(-2)))
		twiceRest := k.Mul(r, k.Polynomial(r, twiceExp[:len(twiceExp)-1]...))
		m := k.MulAdd(power, twiceRest, k.MulAdd(power, k.Const(2), k.Const(-1)))
		magnitude := k.Mul(k.Div(m, k.Sub(k.Const(-2), m)), k.Arg("limit"))
		k.Store(x, k.Xor(magnitude, k.And(k.Load(x), k.Bits(1<<31))))
	}, x)
}

func softCapGrad(k *lanes.Builder) {
	grad, capped := k.Slice("grad"), k.Slice("capped")
	k.Elements(func() {
		tanh, g := k.Mul(k.Load(capped), k.Arg("inverse")), k.Load(grad)
		// Only a magnitude of 0 is negative when 1 is taken from its bits.
		isZero := k.SubInt(k.Abs(g), k.Bits(1))
		k.Store(grad, k.IfNegative(isZero, g, k.Mul(g, k.NegMulAdd(tanh, tanh, k.Const(1)))))
	}, grad, capped)
}
