package main

import "github.com/gorgonia-rope/rope/internal/asmgen/lanes"

var dropoutKernels = []lanes.Kernel{
	kernel("drop", "(dst, src []float32, factor float32, counter, key, threshold uint32)", drop),
}

func drop(k *lanes.Builder) {
	dst, src := k.Slice("dst"), k.Slice("src")
	counter := k.Var(k.AddInt(k.Arg("counter"), k.Table(func(lane int) uint64 { return uint64(lane) })))
	k.Elements(func() {
		margin := k.SubInt(draw(k, counter, k.Arg("key")), k.Arg("threshold"))
		k.Store(dst, k.IfNegative(margin, k.Const(0), k.Mul(k.Load(src), k.Arg("factor"))))
		k.Set(counter, k.AddInt(counter, k.Bits(uint64(k.Step()))))
	}, dst, src)
}

func draw(k *lanes.Builder, counter, key lanes.Vec) lanes.Vec {
	round := func(x lanes.Vec, shift int, factor uint64) lanes.Vec {
		return k.MulInt(k.Xor(x, k.ShiftRight(x, shift)), k.Bits(factor))
	}
	x := k.AddInt(round(counter, 16, 0x85ebca6b), key)
	x = round(x, 13, 0xc2b2ae35)
	x = round(x, 16, 0x9e3779b1)
	return k.ShiftRight(x, 1)
}
