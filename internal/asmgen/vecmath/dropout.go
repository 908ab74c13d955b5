package main

import "github.com/gorgonia-rope/rope/internal/asmgen/lanes"

var dropoutKernels = []lanes.Kernel{
	kernel("drop", "(dst, src []T, factor T, counter, key, threshold uint32)", drop),
}

func drop(k *lanes.Builder) {
	dst, src := k.Slice("dst"), k.Slice("src")
	counter := k.Var(k.Add32(k.Uint32Arg("counter"), k.Table(func(lane int) uint64 { return uint64(lane) })))
	k.Elements(func() {
		margin := k.SubInt(draw(k, counter, k.Uint32Arg("key")), k.Uint32Arg("threshold"))
		k.Store(dst, k.IfNegative(margin, k.Const(0), k.Mul(k.Load(src), k.Arg("factor"))))
		k.Set(counter, k.Add32(counter, k.Bits(uint64(k.Step()))))
	}, dst, src)
}

// draw equals the function of that name in package vecmath.
func draw(k *lanes.Builder, counter, key lanes.Vec) lanes.Vec {
	round := func(x lanes.Vec, shift int, factor uint64) lanes.Vec {
		return k.Mul32(k.Xor(x, k.ShiftRight(x, shift)), k.Bits(factor))
	}
	x := k.Add32(round(counter, 16, 0x85ebca6b), key)
	x = round(x, 13, 0xc2b2ae35)
	x = round(x, 16, 0x9e3779b1)
	return k.ShiftRight(x, 1)
}
