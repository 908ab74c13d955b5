package main

import "github.com/gorgonia-rope/rope/internal/asmgen/lanes"

var elementwiseKernels = []lanes.Kernel{
	zipping("add", (*lanes.Builder).Add),
	zipping("mul", (*lanes.Builder).Mul),
	kernel("scale", "(dst, src []float32, factor float32)", mapping(func(k *lanes.Builder, x lanes.Vec) lanes.Vec {
		return k.Mul(x, k.Arg("factor"))
	})),
}

func zipping(name string, op func(k *lanes.Builder, a, b lanes.Vec) lanes.Vec) lanes.Kernel {
	return kernel(name, "(dst, a, b []float32)", func(k *lanes.Builder) {
		dst, a, b := k.Slice("dst"), k.Slice("a"), k.Slice("b")
		k.Elements(func() { k.Store(dst, op(k, k.Load(a), k.Load(b))) }, dst, a, b)
	})
}
