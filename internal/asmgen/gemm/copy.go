package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

func (t target) copyRows() {
	t.function("copy", moveParameters)
	t.mergeRows(1, func(a access, src []operand.Mem) reg.Register { return a.load(src[0]) })
	simd.Return()
}

// mergeRows emits a loop that makes one row of dst from each few rows of src. It
// leaves the arguments at the rows that remain.
func (t target) mergeRows(few int, merge func(a access, src []operand.Mem) reg.Register) {
	dstTop, srcTop, srcRow, left := load("dst"), load("src"), load("srcRow"), load("rows")
	vector := func(a access, dst, src reg.Register, offset int) {
		from := []operand.Mem{{Base: src, Disp: offset}, {Base: src, Disp: offset, Index: srcRow, Scale: 1}}
		a.store(merge(a, from[:few]), operand.Mem{Base: dst, Disp: offset})
	}
	eachRow := func(row func()) {
		while("rows", left, few, func() {
			row()
			build.LEAQ(operand.Mem{Base: srcTop, Index: srcRow, Scale: uint8(few)}, srcTop)
			build.ADDQ(simd.Argument("dstRow"), dstTop)
		})
	}
	// The width of a strip, which packing asks for most, needs no inner loop.
	other := simd.NewLabel("otherWidth")
	build.CMPQ(simd.Argument("cols"), operand.U8(2*t.lanes()))
	build.JNE(other)
	eachRow(func() {
		vector(t.whole(), dstTop, srcTop, 0)
		vector(t.whole(), dstTop, srcTop, t.Bytes)
	})
	simd.Here(other)
	eachRow(func() {
		dst, src := clone(dstTop), clone(srcTop)
		t.along(load("cols"), func(a access) {
			vector(a, dst, src, 0)
			build.ADDQ(operand.U8(t.Bytes), src)
			build.ADDQ(operand.U8(t.Bytes), dst)
		})
	})
	build.MOVQ(dstTop, simd.Argument("dst"))
	build.MOVQ(srcTop, simd.Argument("src"))
	build.MOVQ(left, simd.Argument("rows"))
}

// transpose moves blocks of 8×8 float32, and serves AVX-512 as well.
func transpose() {
	const side, half = 8, 4
	target{ISA: simd.AVX2, element: float32s}.function("transpose", moveParameters)
	dstRow, srcRow := load("dstRow"), load("srcRow")
	while("band", simd.Argument("rows"), side, func() {
		dst, src := newRows(simd.Argument("dst"), half, dstRow), newRows(simd.Argument("src"), side, srcRow)
		while("block", load("cols"), side, func() {
			for range side / half {
				// Rows i and i+4 share a register, so no shuffle crosses its middle.
				var in [half]reg.VecVirtual
				for i := range in {
					in[i] = build.YMM()
					build.VMOVUPS(src.at(i), in[i].AsX())
					build.VINSERTF128(operand.U8(1), src.at(i+half), in[i], in[i])
				}
				for i, column := range transposeHalves(in) {
					build.VMOVUPS(column, dst.at(i))
				}
				src.advance(operand.U8(half * float32s.size))
				build.LEAQ(operand.Mem{Base: dst.bases[0], Index: dstRow, Scale: half}, dst.bases[0])
			}
		})
		skipRows(simd.Argument("src"), srcRow, side)
		build.ADDQ(operand.U8(side*float32s.size), simd.Argument("dst"))
	})
	simd.Return()
}

// transposeHalves transposes the 4×4 block in each half of four registers.
func transposeHalves(in [4]reg.VecVirtual) [4]reg.VecVirtual {
	interleave := func(low, high func(...operand.Op), a, b operand.Op) (l, h reg.VecVirtual) {
		l, h = build.YMM(), build.YMM()
		low(b, a, l)
		high(b, a, h)
		return l, h
	}
	var out [4]reg.VecVirtual
	low01, high01 := interleave(build.VUNPCKLPS, build.VUNPCKHPS, in[0], in[1])
	low23, high23 := interleave(build.VUNPCKLPS, build.VUNPCKHPS, in[2], in[3])
	out[0], out[1] = interleave(build.VUNPCKLPD, build.VUNPCKHPD, low01, low23)
	out[2], out[3] = interleave(build.VUNPCKLPD, build.VUNPCKHPD, high01, high23)
	return out
}
