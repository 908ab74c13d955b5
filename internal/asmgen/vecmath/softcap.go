package main

import "github.com/gorgonia-rope/rope/internal/asmgen/lanes"

var softCapKernels = []lanes.Kernel{
	kernel("softCap", "(x []T, limit, inverse T)", softCap),
	kernel("softCapGrad", "(grad, capped []T, inverse T)", softCapGrad),
}

func softCap(k *lanes.Builder) {
	x := k.Slice("x")
	k.Elements(func() {
		k.Store(x, k.Mul(tanh(k, k.Mul(infinityToNaN(k, k.Load(x)), k.Arg("inverse"))), k.Arg("limit")))
	}, x)
}

func softCapGrad(k *lanes.Builder) {
	grad, capped := k.Slice("grad"), k.Slice("capped")
	k.Elements(func() {
		t, g := k.Mul(k.Load(capped), k.Arg("inverse")), k.Load(grad)
		k.Store(grad, k.Select(lanes.Equal(g, k.Const(0)), g, k.Mul(g, k.NegMulAdd(t, t, k.Const(1)))))
	}, grad, capped)
}
