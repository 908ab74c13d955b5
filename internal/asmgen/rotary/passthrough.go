package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// passthrough returns functions that emit the copying of the channels before and
// after the rotated ones.
func (w *walk) passthrough(geometry reg.Register) (before, after func()) {
	length, start := w.inBytes(field("geometry_before", geometry)), build.GP64()
	w.advance(length)
	build.MOVQ(length, start)
	build.NEGQ(start)
	before = w.copyBytes(start, length)

	start = build.GP64()
	build.LEAQ(operand.Mem{Base: w.rowBytes, Index: w.rowBytes, Scale: 1}, start)
	return before, w.copyBytes(start, w.inBytes(field("geometry_after", geometry)))
}

// copyBytes returns a function that emits a copy of some bytes from in to out. The
// bounds live on the stack, since the loops around it use every register.
func (w *walk) copyBytes(start, length reg.Register) func() {
	from, bytes, wholeEnd := spill(start), spill(length), build.AllocLocal(8)
	build.ANDQ(operand.I32(-w.isa.Bytes), length)
	build.ADDQ(start, length)
	build.MOVQ(length, wholeEnd)

	return func() {
		index := build.GP64()
		move := func(n int) {
			at := func(base reg.Register) operand.Mem { return operand.Mem{Base: base, Index: index, Scale: 1} }
			storeBytes(n, loadBytes(n, at(w.in)), at(w.out))
			build.ADDQ(operand.U8(n), index)
		}
		ifAny := func(bits int, emit func()) {
			skip := simd.NewLabel("skip")
			build.TESTQ(operand.I32(bits), bytes)
			build.JZ(skip)
			emit()
			simd.Here(skip)
		}
		ifAny(-1, func() {
			build.MOVQ(from, index)
			ifAny(-w.isa.Bytes, func() {
				top := simd.NewLabel("copy")
				simd.Here(top)
				move(w.isa.Bytes)
				build.CMPQ(index, wholeEnd)
				build.JLT(top)
			})
			ifAny(w.isa.Bytes-1, func() {
				for n := w.isa.Bytes / 2; n >= w.size; n /= 2 {
					ifAny(n, func() { move(n) })
				}
			})
		})
	}
}

// spill copies a register to the stack.
func spill(r reg.Register) operand.Mem {
	local := build.AllocLocal(8)
	build.MOVQ(r, local)
	return local
}
