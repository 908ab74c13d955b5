package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

const cacheLine = 64

// An accumulator adds the products of the lanes of a and b to sum.
type accumulator func(a, b, sum reg.Register)

// product covers C with strips two vectors wide, and then with a masked one.
func (t target) product(name string, accumulate accumulator) {
	t.function(name, productParameters)
	stepsLeft, n := build.AllocLocal(8), simd.Argument("n")
	cover := func(vectors ...access) { strip{t, vectors, accumulate, stepsLeft}.cover() }
	while("wide", n, 2*t.lanes(), func() {
		cover(t.whole(), t.whole())
		build.ADDQ(load("bStrip"), simd.Argument("b"))
		build.ADDQ(operand.U32(2*t.Bytes), simd.Argument("c"))
	})
	unlessZero("done", n, func() {
		narrow := simd.NewLabel("narrow")
		build.CMPQ(n, operand.U8(t.lanes()))
		build.JLE(narrow)
		build.SUBQ(operand.U8(t.lanes()), n)
		cover(t.whole(), t.first(n))
		simd.Return()
		simd.Here(narrow)
		cover(t.first(n))
	})
	simd.Return()
}

// A strip is some columns of C, which a column of tiles covers.
type strip struct {
	target
	vectors    []access // from left to right
	accumulate accumulator
	stepsLeft  operand.Mem
}

// cover emits the tiles, tallest first.
func (s strip) cover() {
	left, aTop, cTop := load("m"), load("a"), load("c")
	for _, height := range s.heights {
		while("tile", left, height, func() {
			s.prefetchTile(cTop, height)
			s.storeTile(s.multiplyTile(aTop, height), cTop)
			skipRows(aTop, simd.Argument("aRow"), height)
			skipRows(cTop, simd.Argument("cRow"), height)
		})
	}
}

// prefetchTile prefetches a tile of C, which arrives while its sums are computed.
func (s strip) prefetchTile(cTop reg.Register, height int) {
	cRows := newRows(cTop, height, load("cRow"))
	for i := range height {
		for end := len(s.vectors) * s.Bytes; end > 0; end -= cacheLine {
			build.PREFETCHT0(cRows.at(i).Offset(end - 1))
		}
	}
}

// multiplyTile returns the registers of a tile of A·B. A is only ever
// broadcast, so it may have any strides.
func (s strip) multiplyTile(aTop reg.Register, height int) [][]reg.VecVirtual {
	sums := s.zeros(height, len(s.vectors))
	aRows, aCol := newRows(aTop, height, load("aRow")), load("aCol")
	b, bRow := load("b"), load("bRow")
	alongDepth(s.stepsLeft, func() {
		var row []reg.VecVirtual
		for j, vector := range s.vectors {
			row = append(row, vector.load(operand.Mem{Base: b, Disp: j * s.Bytes}))
		}
		for i := range sums {
			factor := s.broadcast(aRows.at(i))
			for j, sum := range sums[i] {
				s.accumulate(row[j], factor, sum)
			}
		}
		aRows.advance(aCol)
		build.ADDQ(bRow, b)
	})
	return sums
}

// storeTile scales a tile and adds it to C, or overwrites C without reading it.
func (s strip) storeTile(sums [][]reg.VecVirtual, cTop reg.Register) {
	alpha := s.broadcast(simd.Argument("alpha"))
	cRows := newRows(cTop, len(sums), load("cRow"))
	byMode(func(add bool) {
		for i := range sums {
			for j, vector := range s.vectors {
				sum, c := sums[i][j], cRows.at(i).Offset(j*s.Bytes)
				if add {
					pick(s.element, build.VFMADD213PS, build.VFMADD213PD)(vector.load(c), alpha, sum)
				} else {
					pick(s.element, build.VMULPS, build.VMULPD)(alpha, sum, sum)
				}
				vector.store(sum, c)
			}
		}
	})
}
