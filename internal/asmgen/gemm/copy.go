package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive,staticcheck // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

const copyParameters = "dst *float32, dstRow int, src *float32, srcRow, rows, cols int"

func (t target) copyRows() {
	function("copy"+t.Name, copyParameters)
	dstTop, srcTop := load("dst"), load("src")
	simd.Repeat("row", load("rows"), func() {
		dst, src := clone(dstTop), clone(srcTop)
		t.along(load("cols"), func(a access) {
			a.store(a.load(Mem{Base: src}), Mem{Base: dst})
			ADDQ(U8(t.Bytes), src)
			ADDQ(U8(t.Bytes), dst)
		})
		ADDQ(argument("srcRow"), srcTop)
		ADDQ(argument("dstRow"), dstTop)
	})
	ret()
}

// transpose moves blocks of 8×8, and serves AVX-512 as well.
func transpose() {
	const side, half = 8, 4
	function("transposeAVX2", copyParameters)
	dstRow, srcRow := load("dstRow"), load("srcRow")
	while("band", argument("rows"), side, func() {
		dst, src := newRows(argument("dst"), half, dstRow), newRows(argument("src"), side, srcRow)
		while("block", load("cols"), side, func() {
			for range side / half {
				// Rows i and i+4 share a register, so no shuffle crosses its middle.
				var in [half]reg.VecVirtual
				for i := range in {
					in[i] = YMM()
					VMOVUPS(src.at(i), in[i].AsX())
					VINSERTF128(U8(1), src.at(i+half), in[i], in[i])
				}
				for i, column := range transposeHalves(in) {
					VMOVUPS(column, dst.at(i))
				}
				src.advance(U8(half * floatBytes))
				LEAQ(Mem{Base: dst.bases[0], Index: dstRow, Scale: half}, dst.bases[0])
			}
		})
		skipRows(argument("src"), srcRow, side)
		ADDQ(U8(side*floatBytes), argument("dst"))
	})
	ret()
}

// transposeHalves transposes the 4×4 block in each half of four registers.
func transposeHalves(in [4]reg.VecVirtual) [4]reg.VecVirtual {
	interleave := func(low, high func(...Op), a, b Op) (l, h reg.VecVirtual) {
		l, h = YMM(), YMM()
		low(b, a, l)
		high(b, a, h)
		return l, h
	}
	var out [4]reg.VecVirtual
	low01, high01 := interleave(VUNPCKLPS, VUNPCKHPS, in[0], in[1])
	low23, high23 := interleave(VUNPCKLPS, VUNPCKHPS, in[2], in[3])
	out[0], out[1] = interleave(VUNPCKLPD, VUNPCKHPD, low01, low23)
	out[2], out[3] = interleave(VUNPCKLPD, VUNPCKHPD, high01, high23)
	return out
}
