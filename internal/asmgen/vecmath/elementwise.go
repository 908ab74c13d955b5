package main

import "github.com/gorgonia-rope/rope/internal/asmgen/lanes"

var elementwiseKernels = []lanes.Kernel{
	kernel("add", "(dst, a, b []float32)", func(k *lanes.Builder) {
		dst, a, b := k.Slice("dst"), k.Slice("a"), k.Slice("b")
		k.Elements(func() { k.Store(dst, k.Add(k.Load(a), k.Load(b))) }, dst, a, b)
	}),
	kernel("scale", "(dst, src []float32, factor float32)", mapping(func(k *lanes.Builder, x lanes.Vec) lanes.Vec {
		return k.Mul(x, k.Arg("factor"))
	})),
}
