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

// mergeRows emits a loop that makes one row of dst from each group of rows of src. It
// leaves the arguments pointing at the rows that remain.
func (t target) mergeRows(group int, merge func(a access, src []operand.Mem) reg.Register) {
	dstTop, srcTop, srcRow, left := load("dst"), load("src"), load("srcRow"), load("rows")
	vector := func(a access, dst, src reg.Register, offset int) {
		from := []operand.Mem{{Base: src, Disp: offset}, {Base: src, Disp: offset, Index: srcRow, Scale: 1}}
		a.store(merge(a, from[:group]), operand.Mem{Base: dst, Disp: offset})
	}
	eachRow := func(row func()) {
		while("rows", left, group, func() {
			row()
			build.LEAQ(operand.Mem{Base: srcTop, Index: srcRow, Scale: uint8(group)}, srcTop)
			build.ADDQ(simd.Argument("dstRow"), dstTop)
		})
	}
	// Packing mostly copies rows as wide as a strip, which need no inner loop.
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

// transpose moves groups of as many rows as a vector has lanes, so that it stores
// whole vectors. AVX-512 handles a last group of 8 rows of float32 as AVX2 does.
func (t target) transpose() {
	t.function("transpose", moveParameters)
	dstRow, srcRow, side := load("dstRow"), load("srcRow"), segmentBytes/t.size
	for bytes := t.Bytes; bytes >= min(t.Bytes, 8*t.size); bytes /= 2 {
		height := bytes / t.size
		while("rows", simd.Argument("rows"), height, func() {
			dst, src := newRows(simd.Argument("dst"), side, dstRow), newRows(simd.Argument("src"), height, srcRow)
			while("block", load("cols"), side, func() {
				for i, column := range transposeSegments(loadSegments(src, side, bytes), bytes) {
					build.VMOVUPS(column, dst.at(i))
				}
				src.advance(operand.U8(segmentBytes))
				build.LEAQ(operand.Mem{Base: dst.bases[0], Index: dstRow, Scale: uint8(side)}, dst.bases[0])
			})
			skipRows(simd.Argument("src"), srcRow, height)
			build.ADDQ(operand.U8(bytes), simd.Argument("dst"))
		})
	}
	simd.Return()
}

// segmentBytes is the size of the parts of a vector within which shuffles are cheap.
const segmentBytes = 16

// loadSegments returns as many vectors as a segment has elements, which is side.
// Vector i has the first segment of rows i, i+side and so on.
func loadSegments(src rows, side, bytes int) []reg.VecVirtual {
	insert := build.VINSERTF128
	if bytes == simd.AVX512.Bytes {
		insert = func(place, from, old, to operand.Op) { build.VINSERTF32X4(place, from, old, to) }
	}
	in := make([]reg.VecVirtual, side)
	for i := range in {
		in[i] = simd.Register(bytes)
		build.VMOVUPS(src.at(i), in[i].AsX())
		for place := 1; place < bytes/segmentBytes; place++ {
			insert(operand.U8(place), src.at(place*side+i), in[i], in[i])
		}
	}
	return in
}

// transposeSegments transposes the square block in each segment of four vectors of
// float32, or of two of float64.
func transposeSegments(in []reg.VecVirtual, bytes int) []reg.VecVirtual {
	interleave := func(low, high func(...operand.Op), a, b operand.Op) []reg.VecVirtual {
		l, h := simd.Register(bytes), simd.Register(bytes)
		low(b, a, l)
		high(b, a, h)
		return []reg.VecVirtual{l, h}
	}
	if len(in) == 2 {
		return interleave(build.VUNPCKLPD, build.VUNPCKHPD, in[0], in[1])
	}
	top, bottom := interleave(build.VUNPCKLPS, build.VUNPCKHPS, in[0], in[1]), interleave(build.VUNPCKLPS, build.VUNPCKHPS, in[2], in[3])
	return append(interleave(build.VUNPCKLPD, build.VUNPCKHPD, top[0], bottom[0]), interleave(build.VUNPCKLPD, build.VUNPCKHPD, top[1], bottom[1])...)
}
