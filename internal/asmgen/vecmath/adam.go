package main

import "github.com/gorgonia-rope/rope/internal/asmgen/lanes"

var adamKernels = []lanes.Kernel{
	kernel("adamW", "(w, mean, variance, grad []T, gradScale, rate1, rate2, keep, size, epsilon T)", adamW),
}

func adamW(k *lanes.Builder) {
	w, mean, variance, grad := k.Slice("w"), k.Slice("mean"), k.Slice("variance"), k.Slice("grad")
	k.Elements(func() {
		g := k.Mul(k.Load(grad), k.Arg("gradScale"))

		v := k.Load(variance)
		v = k.NegMulAdd(k.NegMulAdd(g, g, v), k.Arg("rate2"), v)
		k.Store(variance, v)
		root := k.Add(k.Sqrt(v), k.Arg("epsilon"))

		m := k.Load(mean)
		m = k.MulAdd(k.Sub(g, m), k.Arg("rate1"), m)
		m = k.IfNegative(k.SubInt(k.Abs(m), k.Const(0x1p-126)), k.Const(0), m)
		k.Store(mean, m)

		k.Store(w, k.NegMulAdd(k.Div(m, root), k.Arg("size"), k.Mul(k.Load(w), k.Arg("keep"))))
	}, w, mean, variance, grad)
}
