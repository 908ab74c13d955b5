package main

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

const columns = 32 // vecmath.Columns

var columnKernels = []lanes.Kernel{
	columnKernel("clearHidden", "(x []float32, visible []uint32)", clearHidden),
	columnKernel("maskMax", "(top, x []float32, visible []uint32)", maskMax),
	columnKernel("expSumColumns", "(sum, x, top []T)", expSumColumns),
	columnKernel("scaleColumns", "(x, factor []T)", scaleColumns),
	columnKernel("mulSum", "(sum, x, y []T)", mulSum),
	columnKernel("subMul", "(x, mean, y []T)", subMul),
}

func columnKernel(name, signature string, strip func(*lanes.Builder)) lanes.Kernel {
	return kernel(name, signature, func(k *lanes.Builder) { k.Strips(columns, func() { strip(k) }) })
}

// hide replaces the values whose bits are not set in the word that visible is at.
func hide(k *lanes.Builder, values lanes.Vec, visible lanes.Slice, with float64) lanes.Vec {
	bitToSign := k.Table(func(column int) uint64 { return 1 << (31 - column) })
	return k.IfNegative(k.Mul32(k.Splat(visible), bitToSign), values, k.Const(with))
}

func clearHidden(k *lanes.Builder) {
	x, visible := k.Slice("x"), k.Slice("visible")
	k.Rows(columns, func() {
		k.UnlessAllSet(visible, func() { k.Store(x, hide(k, k.Load(x), visible, 0)) })
		k.Advance(visible, 1)
	}, x)
}

func maskMax(k *lanes.Builder) {
	top, x, visible := k.Slice("top"), k.Slice("x"), k.Slice("visible")
	tops := k.Var(k.Load(top))
	k.Rows(columns, func() {
		values := k.Var(infinityToNaN(k, k.Load(x)))
		k.UnlessAllSet(visible, func() { k.Set(values, hide(k, values, visible, math.Inf(-1))) })
		k.Store(x, values)
		k.Set(tops, k.Max(values, tops))
		k.Advance(visible, 1)
	}, x)
	k.Store(top, tops)
}

// infinityToNaN returns x where it is finite, and NaN elsewhere.
func infinityToNaN(k *lanes.Builder, x lanes.Vec) lanes.Vec { return k.MulAdd(x, k.Const(0), x) }

func expSumColumns(k *lanes.Builder) {
	sum, x, top := k.Slice("sum"), k.Slice("x"), k.Slice("top")
	sums := k.Var(k.Load(sum))
	k.Rows(columns, func() {
		e := expOrZero(k, k.Sub(k.Load(x), k.Load(top)))
		k.Store(x, e)
		k.Set(sums, k.Add(sums, e))
	}, x)
	k.Store(sum, sums)
}

func scaleColumns(k *lanes.Builder) {
	x, factors := k.Slice("x"), k.Load(k.Slice("factor"))
	k.Rows(columns, func() { k.Store(x, k.Mul(k.Load(x), factors)) }, x)
}

func mulSum(k *lanes.Builder) {
	sum, x, y := k.Slice("sum"), k.Slice("x"), k.Slice("y")
	sums := k.Var(k.Load(sum))
	k.Rows(columns, func() { k.Set(sums, k.MulAdd(k.Load(x), k.Load(y), sums)) }, x, y)
	k.Store(sum, sums)
}

func subMul(k *lanes.Builder) {
	x, y, means := k.Slice("x"), k.Slice("y"), k.Load(k.Slice("mean"))
	k.Rows(columns, func() { k.Store(x, k.Mul(k.Sub(k.Load(x), means), k.Load(y))) }, x, y)
}
