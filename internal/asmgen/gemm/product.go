package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// product covers C with strips two vectors wide, and then with masked strips
// of one. Each strip of B stays in the first-level cache while A passes by.
func (t target) product() {
	function("product"+t.Name,
		"c *float32, cRow int, a *float32, aRow, aCol int, b *float32, bRow, m, n, k int, alpha float32, add bool")
	n := simd.Argument("n")
	while("wide", n, 2*t.lanes(), func() { t.whole().strip(2) })

	narrow, done := simd.NewLabel("narrow"), simd.NewLabel("done")
	simd.Here(narrow)
	build.CMPQ(n, operand.U8(0))
	build.JLE(done)
	width := clone(operand.U32(t.lanes()))
	build.CMPQ(n, width)
	build.CMOVQLT(n, width)
	t.first(width).strip(1)
	build.SUBQ(operand.U8(t.lanes()), n)
	build.JMP(narrow)
	simd.Here(done)
	simd.Return()
}

// strip emits the tiles of one strip of columns, tallest first, and moves the
// arguments b and c on to the next.
func (a access) strip(vectors int) {
	left, aTop, cTop := load("m"), load("a"), load("c")
	for _, height := range a.heights {
		while("tile", left, height, func() {
			a.storeTile(a.multiplyTile(aTop, height, vectors), cTop)
			skipRows(aTop, simd.Argument("aRow"), height)
			skipRows(cTop, simd.Argument("cRow"), height)
		})
	}
	build.ADDQ(operand.U32(vectors*a.Bytes), simd.Argument("b"))
	build.ADDQ(operand.U32(vectors*a.Bytes), simd.Argument("c"))
}

// multiplyTile returns the registers of a tile of A·B. A is only ever
// broadcast, so it may have any strides and needs no packing.
func (a access) multiplyTile(aTop reg.Register, height, vectors int) [][]reg.VecVirtual {
	sums := make([][]reg.VecVirtual, height)
	for i := range sums {
		for range vectors {
			sums[i] = append(sums[i], a.zero())
		}
	}
	aRows, aCol := newRows(aTop, height, load("aRow")), load("aCol")
	b, bRow := load("b"), load("bRow")
	simd.Repeat("depth", load("k"), func() {
		row := make([]reg.VecVirtual, vectors)
		for j := range row {
			row[j] = a.load(operand.Mem{Base: b, Disp: j * a.Bytes})
		}
		for i := range sums {
			factor := a.Vector()
			build.VBROADCASTSS(aRows.at(i), factor)
			for j, sum := range sums[i] {
				build.VFMADD231PS(row[j], factor, sum)
			}
		}
		aRows.advance(aCol)
		build.ADDQ(bRow, b)
	})
	return sums
}

// storeTile scales a tile and adds it to C, or overwrites C without reading it.
func (a access) storeTile(sums [][]reg.VecVirtual, cTop reg.Register) {
	alpha := a.Vector()
	build.VBROADCASTSS(simd.Argument("alpha"), alpha)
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
	overwrite, stored := simd.NewLabel("overwrite"), simd.NewLabel("stored")
	build.CMPB(simd.Argument("add"), operand.U8(0))
	build.JEQ(overwrite)
	each(func(sum reg.VecVirtual, c operand.Mem) { build.VFMADD213PS(a.load(c), alpha, sum) })
	build.JMP(stored)
	simd.Here(overwrite)
	each(func(sum reg.VecVirtual, _ operand.Mem) { build.VMULPS(alpha, sum, sum) })
	simd.Here(stored)
}
