package main

import "github.com/gorgonia-rope/rope/internal/asmgen/lanes"

var normKernels = []lanes.Kernel{
	kernel("sum", "(x []float32) float64", total(lanes.Total.Add)),
	kernel("sumSquares", "(x []float32) float64", total(lanes.Total.AddSquares)),
	kernel("shift", "(dst, src []float32, high, low float32)", mapping(func(k *lanes.Builder, x lanes.Vec) lanes.Vec {
		return k.Sub(k.Sub(x, k.Arg("high")), k.Arg("low"))
	})),
	kernel("norm", "(dst, x, gain []float32, scale float32)", norm),
	kernel("gainGrad", "(dgain, dy, x, gain []float32, scale float32) float32", gainGrad),
	kernel("normGrad", "(dx, dy, x, gain []float32, scale, along float32)", normGrad),
}

func total(add func(lanes.Total, lanes.Vec)) func(*lanes.Builder) {
	return func(k *lanes.Builder) {
		x, sum := k.Slice("x"), k.Total()
		k.Elements(func() { add(sum, k.Load(x)) }, x)
		sum.Return()
	}
}

func norm(k *lanes.Builder) {
	dst, x, gain, scale := k.Slice("dst"), k.Slice("x"), k.Slice("gain"), k.Arg("scale")
	k.Elements(func() { k.Store(dst, k.Mul(k.Mul(k.Load(x), scale), k.Load(gain))) }, dst, x, gain)
}

func gainGrad(k *lanes.Builder) {
	dgain, dy, x, gain := k.Slice("dgain"), k.Slice("dy"), k.Slice("x"), k.Slice("gain")
	scale, sum := k.Arg("scale"), k.Var(k.Const(0))
	k.Elements(func() {
		share := k.Mul(k.Mul(k.Load(x), scale), k.Load(dy))
		k.Store(dgain, k.Add(k.Load(dgain), share))
		k.Set(sum, k.MulAdd(share, k.Load(gain), sum))
	}, dgain, dy, x, gain)
	k.Return(k.Reduce(sum, k.Add))
}

func normGrad(k *lanes.Builder) {
	dx, dy, x, gain := k.Slice("dx"), k.Slice("dy"), k.Slice("x"), k.Slice("gain")
	scale, along := k.Arg("scale"), k.Arg("along")
	k.Elements(func() {
		unit := k.Mul(k.Load(x), scale)
		k.Store(dx, k.Mul(k.NegMulAdd(unit, along, k.Mul(k.Load(dy), k.Load(gain))), scale))
	}, dx, dy, x, gain)
}
