package main

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

// A fold combines many numbers into one.
type fold struct {
	identity float64
	combine  binary
}

var (
	sumFold      = &fold{0, (*lanes.Builder).Add}
	maxFold      = &fold{math.Inf(-1), (*lanes.Builder).MaxOrNaN}
	quickMaxFold = &fold{math.Inf(-1), (*lanes.Builder).Max}
)

var reduceKernels = []lanes.Kernel{
	rowKernel("sumRows", sumFold, loadA),
	rowKernel("maxRows", maxFold, loadA),
	rowKernel("quickMaxRows", quickMaxFold, loadA),
	rowKernel("fillRows", nil, func(k *lanes.Builder, r row) lanes.Vec { return r.store(k, r.value) }),
	foldColumns("sumColumns", sumFold),
	foldColumns("maxColumns", maxFold),
}

// A row holds the current places in the matrices of a row kernel, and the row's value.
type row struct {
	dst, a, b lanes.Slice
	value     lanes.Vec
}

// store writes v to dst, and returns it.
func (r row) store(k *lanes.Builder, v lanes.Vec) lanes.Vec {
	k.Store(r.dst, v)
	return v
}

func loadA(k *lanes.Builder, r row) lanes.Vec { return k.Load(r.a) }

// rowKernel returns the loop of a vecmath.rowKernel, which runs step along each row.
// Unless f is nil, the row's result is the fold of what step returns.
func rowKernel(name string, f *fold, step func(*lanes.Builder, row) lanes.Vec) lanes.Kernel {
	return kernel(name+".loop", "(results, dst, a, b, values []T, rows, width int)", func(k *lanes.Builder) {
		results, values := k.Slice("results"), k.Slice("values")
		r := row{dst: k.Slice("dst"), a: k.Slice("a"), b: k.Slice("b")}
		along := func(body func()) { k.FirstElements(k.Word("width"), body, r.dst, r.a, r.b) }
		oneRow := func() {
			r.value = k.Splat(values)
			k.Advance(values, 1)
			if f == nil {
				along(func() { step(k, r) })
				return
			}
			total := k.Var(k.Const(f.identity))
			along(func() { k.Set(total, f.combine(k, step(k, r), total)) })
			k.StoreLane(results, k.Reduce(total, func(a, b lanes.Vec) lanes.Vec { return f.combine(k, a, b) }), 0)
			k.Advance(results, 1)
		}
		k.ShortOrLong(k.Word("width"), func() { k.Repeat(k.Word("rows"), 1, oneRow) })
	})
}

// foldColumns goes down a few columns at a time, with their totals in registers.
func foldColumns(name string, f *fold) lanes.Kernel {
	return kernel(name, "(acc, x []T, rows, stride int)", func(k *lanes.Builder) {
		acc, x, stride := k.Slice("acc"), k.Slice("x"), k.Word("stride")
		k.Elements(func() {
			total, place := k.Load(acc), k.Copy(x)
			k.Repeat(k.Word("rows"), 1, func() {
				k.SetAll(total, f.combine(k, k.Load(place), total))
				k.Skip(place, stride)
			})
			k.Store(acc, total)
		}, acc, x)
	})
}
