package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// A dotsEmitter emits dot products at one precision.
type dotsEmitter struct {
	target
	accumulate accumulator
	read       func(access, operand.Mem) reg.VecVirtual
	formatOfB  elem.Format
}

// readB loads a vector of B, and widens it if it is in 16 bits.
func (t dotsEmitter) readB(a access, from operand.Mem) reg.VecVirtual {
	if t.formatOfB == elem.Plain {
		return t.read(a, from)
	}
	v := t.Vector()
	if t.formatOfB == elem.Float16 {
		build.VCVTPH2PS(from, v)
	} else {
		build.VPMOVZXWD(from, v)
		build.VPSLLD(operand.U8(16), v, v)
	}
	return v
}

// bytesOfB returns how far readB moves along a row.
func (t dotsEmitter) bytesOfB() operand.Op {
	if t.formatOfB == elem.Plain {
		return operand.U8(t.Bytes)
	}
	return operand.U8(t.Bytes / 2)
}

// along is target.along, but the rows of a 16-bit B have no partial vector.
func (t dotsEmitter) along(n reg.Register, body func(access)) {
	if t.formatOfB == elem.Plain {
		t.target.along(n, body)
		return
	}
	while("vector", n, t.lanes(), func() { body(t.whole()) })
}

// dots takes one row from each quarter of B at a time, and then the last n%4 rows one
// by one.
// Memory serves four long streams faster than four neighbouring rows.
func (t dotsEmitter) dots(name string, p parameters) {
	t.function(name, p)
	if t.formatOfB != elem.Plain {
		build.SHLQ(operand.U8(1), simd.Argument("bRow"))
	}
	heights := []int{3, 2, 1} // of the tiles, as far as the registers allow
	if t.ISA == simd.AVX512 {
		heights = []int{6, 4, 2, 1}
	}
	prefetch := t.newRowPrefetcher(heights[0])
	quarter := load("n")
	build.SHRQ(operand.U8(2), quarter)
	bApart, cApart := build.AllocLocal(8), build.AllocLocal(8)
	for _, apart := range []struct {
		local operand.Mem
		bytes operand.Op
	}{{bApart, simd.Argument("bRow")}, {cApart, operand.U32(t.size)}} {
		bytes := clone(apart.bytes)
		build.IMULQ(quarter, bytes)
		build.MOVQ(bytes, apart.local)
	}

	// columns emits a loop that does width columns of C at a time.
	columns := func(width int, heights []int, tile func(aTop, cTop reg.Register, height int)) {
		while("columns", simd.Argument("n"), width, func() {
			left, aTop, cTop := load("m"), load("a"), load("c")
			prefetch.startRow()
			for _, height := range heights {
				while("tile", left, height, func() {
					tile(aTop, cTop, height)
					skipRows(aTop, simd.Argument("aRow"), height)
					skipRows(cTop, simd.Argument("cRow"), height)
				})
			}
			build.ADDQ(load("bRow"), simd.Argument("b"))
			build.ADDQ(operand.U8(t.size), simd.Argument("c"))
		})
	}
	columns(streams, heights, func(aTop, cTop reg.Register, height int) {
		c := clone(cTop)
		for _, sums := range t.multiplyStreams(aTop, height, bApart, prefetch) {
			t.storeTotals(t.totals(sums), newRows(c, streams, clone(cApart)))
			build.ADDQ(simd.Argument("cRow"), c)
		}
	})
	skipRows(simd.Argument("b"), bApart, streams-1)
	skipRows(simd.Argument("c"), cApart, streams-1)
	columns(1, []int{1}, func(aTop, cTop reg.Register, _ int) {
		t.storeTotals(t.totals([]reg.VecVirtual{t.multiplyRow(aTop)}), newRows(cTop, 1, nil))
	})
	simd.Return()
}

// prefetchDistance is how many bytes ahead each quarter of B is prefetched. It was
// measured on Zen 5, where half of it or twice it is about a tenth slower.
const prefetchDistance = 2304

// A rowPrefetcher prefetches B while its present rows are multiplied. Each tile of A
// makes a pass over those rows, and the prefetches for a row are spread over all the
// passes. So memory is busy all the time, and not only during the first pass.
type rowPrefetcher struct {
	address operand.Mem // of the next prefetch in the first quarter of B
	step    operand.Mem // in bytes, for each vector of a pass
}

func (t dotsEmitter) newRowPrefetcher(height int) rowPrefetcher {
	p := rowPrefetcher{build.AllocLocal(8), build.AllocLocal(8)}
	// The step is that of B itself, times height / max(m, height).
	tallest := load("m")
	build.MOVQ(operand.U32(height), reg.RAX)
	build.CMPQ(tallest, reg.RAX)
	build.CMOVQLT(reg.RAX, tallest)
	build.IMUL3Q(t.bytesOfB(), reg.RAX, reg.RAX)
	build.XORL(reg.EDX, reg.EDX)
	build.DIVL(tallest.As32())
	build.MOVQ(reg.RAX, p.step)
	return p
}

func (p rowPrefetcher) startRow() {
	next := load("b")
	build.ADDQ(operand.U32(prefetchDistance), next)
	build.MOVQ(next, p.address)
}

// multiplyStreams returns the lane by lane sums of rows of A times rows of B.
func (t dotsEmitter) multiplyStreams(aTop reg.Register, height int, bApart operand.Mem, prefetch rowPrefetcher) [][]reg.VecVirtual {
	sums := t.zeros(height, streams)
	aRows, bRows := newRows(aTop, height, load("aRow")), newRows(simd.Argument("b"), streams, clone(bApart))
	ahead := rows{[]reg.GPVirtual{clone(prefetch.address)}, bRows.stride, bRows.stride3}
	t.along(load("k"), func(a access) {
		// One row times a full-width B is limited by its loads, so prefetches only slow it.
		if height > 1 || t.formatOfB != elem.Plain {
			for j := range streams {
				build.PREFETCHT0(ahead.at(j))
			}
			ahead.advance(prefetch.step)
		}
		together := height
		if a.mask != nil {
			together = 1 // leaves a register for the mask
		}
		for top := 0; top < height; top += together {
			factors := make([]reg.VecVirtual, together)
			for i := range factors {
				factors[i] = t.read(a, aRows.at(top+i))
			}
			for j := range streams {
				b := t.readB(a, bRows.at(j))
				for i, factor := range factors {
					t.accumulate(b, factor, sums[top+i][j])
				}
			}
		}
		aRows.advance(operand.U8(t.Bytes))
		bRows.advance(t.bytesOfB())
	})
	build.MOVQ(ahead.bases[0], prefetch.address)
	return sums
}

// multiplyRow returns the lane by lane sums of one row of A times one of B.
func (t dotsEmitter) multiplyRow(aTop reg.Register) reg.VecVirtual {
	sums := t.zeros(1, streams)[0]
	x, y, left := clone(aTop), load("b"), load("k")
	step := func(a access, sum reg.VecVirtual) {
		t.accumulate(t.readB(a, operand.Mem{Base: y}), t.read(a, operand.Mem{Base: x}), sum)
		build.ADDQ(operand.U8(t.Bytes), x)
		build.ADDQ(t.bytesOfB(), y)
	}
	while("parts", left, streams*t.lanes(), func() {
		for _, sum := range sums {
			step(t.whole(), sum)
		}
	})
	t.along(left, func(a access) { step(a, sums[0]) })
	t.add(sums[1], sums[0])
	t.add(sums[3], sums[2])
	t.add(sums[2], sums[0])
	return sums[0]
}

func (t target) add(x, sum reg.Register) { pick(t.element, build.VADDPS, build.VADDPD)(x, sum, sum) }

// totals returns registers that start with the total of each vector's lanes.
func (t target) totals(sums []reg.VecVirtual) (totals []reg.Register) {
	const group = 16 // bytes, which is as far as an interleaving instruction reaches

	// Adding the interleaved halves of two vectors gives one with the partial sums of both.
	level := sums
	for width := t.size; width < group; width *= 2 {
		low, high := build.VUNPCKLPS, build.VUNPCKHPS
		if width == 8 {
			low, high = build.VUNPCKLPD, build.VUNPCKHPD
		}
		var next []reg.VecVirtual
		for i := 0; i < len(level); i += 2 {
			first, second, both := level[i], level[min(i+1, len(level)-1)], t.Vector()
			low(second, first, both)
			high(second, first, first)
			t.add(first, both)
			next = append(next, both)
		}
		level = next
	}
	for _, v := range level {
		packed := build.XMM()
		if t.ISA == simd.AVX512 {
			upper := build.YMM()
			build.VEXTRACTF64X4(operand.U8(1), v, upper)
			t.add(upper, v.AsY())
			build.VEXTRACTF32X4(operand.U8(1), v.AsY(), packed)
		} else {
			build.VEXTRACTF128(operand.U8(1), v, packed)
		}
		t.add(v.AsX(), packed)
		totals = append(totals, packed)
		for offset := t.size; offset < group && len(totals) < len(sums); offset += t.size {
			total := build.XMM()
			build.VPSRLDQ(operand.U8(offset), packed, total)
			totals = append(totals, total)
		}
	}
	return totals
}

// storeTotals scales each total and adds it to C, or overwrites C.
func (t target) storeTotals(totals []reg.Register, c rows) {
	alpha := simd.Load(t.size, simd.Argument("alpha"))
	byMode(func(add bool) {
		for j, total := range totals {
			if add {
				pick(t.element, build.VFMADD213SS, build.VFMADD213SD)(c.at(j), alpha, total)
			} else {
				pick(t.element, build.VMULSS, build.VMULSD)(alpha, total, total)
			}
		}
	})
	for j, total := range totals {
		simd.Move(t.size, total, c.at(j))
	}
}
