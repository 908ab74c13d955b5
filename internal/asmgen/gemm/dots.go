package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// A dotter emits dot products at one precision.
type dotter struct {
	target
	accumulate accumulator
	read       func(access, operand.Mem) reg.VecVirtual
	formatOfB  halfFormat
}

// readB loads a vector of B, and widens it if it is in 16 bits.
func (t dotter) readB(a access, from operand.Mem) reg.VecVirtual {
	if t.formatOfB == "" {
		return t.read(a, from)
	}
	v := t.Vector()
	if t.formatOfB == "Float16" {
		build.VCVTPH2PS(from, v)
	} else {
		build.VPMOVZXWD(from, v)
		build.VPSLLD(operand.U8(16), v, v)
	}
	return v
}

// bytesOfB returns how far readB moves along a row.
func (t dotter) bytesOfB() operand.Op {
	if t.formatOfB == "" {
		return operand.U8(t.Bytes)
	}
	return operand.U8(t.Bytes / 2)
}

// along is target.along, but the rows of a 16-bit B have no partial vector.
func (t dotter) along(n reg.Register, body func(access)) {
	if t.formatOfB == "" {
		t.target.along(n, body)
		return
	}
	while("vector", n, t.lanes(), func() { body(t.whole()) })
}

// dots takes one row from each quarter of B at a time, and then the rest singly.
// Memory serves four long streams faster than four neighbouring rows, and no
// faster if they are prefetched.
func (t dotter) dots(name string, p parameters) {
	t.function(name, p)
	if t.formatOfB != "" {
		build.SHLQ(operand.U8(1), simd.Argument("bRow"))
	}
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
	heights := []int{3, 2, 1} // VHADDPS reaches only 16 registers
	if t.ISA == simd.AVX512 {
		heights = []int{4, 2, 1}
	}
	columns(streams, heights, func(aTop, cTop reg.Register, height int) {
		c := clone(cTop)
		for _, sums := range t.multiplyStreams(aTop, height, bApart) {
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

// multiplyStreams returns the lane by lane sums of rows of A times rows of B.
func (t dotter) multiplyStreams(aTop reg.Register, height int, bApart operand.Mem) [][]reg.VecVirtual {
	sums := t.zeros(height, streams)
	aRows, bRows := newRows(aTop, height, load("aRow")), newRows(simd.Argument("b"), streams, clone(bApart))
	t.along(load("k"), func(a access) {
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
	return sums
}

// multiplyRow returns the lane by lane sums of one row of A times one of B.
func (t dotter) multiplyRow(aTop reg.Register) reg.VecVirtual {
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
	const half = 16 // bytes, across which a horizontal sum does not reach
	var level []reg.Register
	for _, sum := range sums {
		if t.ISA == simd.AVX512 {
			upper := build.YMM()
			build.VEXTRACTF64X4(operand.U8(1), sum, upper)
			t.add(upper, sum.AsY())
		}
		level = append(level, sum.AsY())
	}
	for width := t.size; width < half; width *= 2 {
		var next []reg.Register
		for i := 0; i < len(level); i += 2 {
			pick(t.element, build.VHADDPS, build.VHADDPD)(level[min(i+1, len(level)-1)], level[i], level[i])
			next = append(next, level[i])
		}
		level = next
	}
	for _, v := range level {
		packed := build.XMM()
		build.VEXTRACTF128(operand.U8(1), v, packed)
		t.add(v.(reg.Vec).AsX(), packed)
		totals = append(totals, packed)
		for offset := t.size; offset < half && len(totals) < len(sums); offset += t.size {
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
