package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// An accumulator adds the products of the lanes of a and b to sum.
type accumulator func(a, b, sum reg.Register)

// product covers C with strips two vectors wide, and then with masked strips
// of one.
func (t target) product(name string, accumulate accumulator) {
	t.function(name, productParameters)
	n := simd.Argument("n")
	while("wide", n, 2*t.lanes(), func() {
		t.whole().strip(2, accumulate)
		build.ADDQ(load("bStrip"), simd.Argument("b"))
	})

	narrow, done := simd.NewLabel("narrow"), simd.NewLabel("done")
	simd.Here(narrow)
	build.CMPQ(n, operand.U8(0))
	build.JLE(done)
	width := clone(operand.U32(t.lanes()))
	build.CMPQ(n, width)
	build.CMOVQLT(n, width)
	t.first(width).strip(1, accumulate)
	build.ADDQ(operand.U8(t.Bytes), simd.Argument("b"))
	build.SUBQ(operand.U8(t.lanes()), n)
	build.JMP(narrow)
	simd.Here(done)
	simd.Return()
}

// strip emits the tiles of one strip of columns, tallest first, and moves the
// argument c on to the next.
func (a access) strip(vectors int, accumulate accumulator) {
	left, aTop, cTop := load("m"), load("a"), load("c")
	for _, height := range a.heights {
		while("tile", left, height, func() {
			a.prefetchTile(cTop, height, vectors)
			a.storeTile(a.multiplyTile(aTop, height, vectors, accumulate), cTop)
			skipRows(aTop, simd.Argument("aRow"), height)
			skipRows(cTop, simd.Argument("cRow"), height)
		})
	}
	build.ADDQ(operand.U32(vectors*a.Bytes), simd.Argument("c"))
}

// prefetchTile asks for a tile of C, which arrives while its sums are formed.
func (a access) prefetchTile(cTop reg.Register, height, vectors int) {
	const line = 64
	cRows := newRows(cTop, height, load("cRow"))
	for i := range height {
		for end := vectors * a.Bytes; end > 0; end -= line {
			build.PREFETCHT0(cRows.at(i).Offset(end - 1))
		}
	}
}

// multiplyTile returns the registers of a tile of A·B. A is only ever
// broadcast, so it may have any strides and needs no packing.
func (a access) multiplyTile(aTop reg.Register, height, vectors int, accumulate accumulator) [][]reg.VecVirtual {
	sums := a.zeros(height, vectors)
	aRows, aCol := newRows(aTop, height, load("aRow")), load("aCol")
	b, bRow := load("b"), load("bRow")
	simd.Repeat("depth", load("k"), func() {
		row := make([]reg.VecVirtual, vectors)
		for j := range row {
			row[j] = a.load(operand.Mem{Base: b, Disp: j * a.Bytes})
		}
		for i := range sums {
			factor := a.broadcast(aRows.at(i))
			for j, sum := range sums[i] {
				accumulate(row[j], factor, sum)
			}
		}
		aRows.advance(aCol)
		build.ADDQ(bRow, b)
	})
	return sums
}

// storeTile scales a tile and adds it to C, or overwrites C without reading it.
func (a access) storeTile(sums [][]reg.VecVirtual, cTop reg.Register) {
	alpha := a.broadcast(simd.Argument("alpha"))
	cRows := newRows(cTop, len(sums), load("cRow"))
	each := func(combine func(sum reg.VecVirtual, c operand.Mem)) {
		for i := range sums {
			for j, sum := range sums[i] {
				c := cRows.at(i).Offset(j * a.Bytes)
				combine(sum, c)
				a.store(sum, c)
			}
		}
	}
	scaleAndAdd, scale := pick(a.element, build.VFMADD213PS, build.VFMADD213PD), pick(a.element, build.VMULPS, build.VMULPD)
	byMode(func() {
		each(func(sum reg.VecVirtual, c operand.Mem) { scaleAndAdd(a.load(c), alpha, sum) })
	}, func() {
		each(func(sum reg.VecVirtual, _ operand.Mem) { scale(alpha, sum, sum) })
	})
}
