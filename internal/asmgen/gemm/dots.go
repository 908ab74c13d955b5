package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// chains is the number of independent sums that hides the latency of FMA.
const chains = 4

// dots takes four rows of B at a time, and then each of the rest in four parts.
func (t target) dots() {
	function("dots"+t.Name, "y, x, b *float32, bRow, n, k int, alpha float32, add bool")
	y, top, stride, left := load("y"), load("b"), load("bRow"), load("n")
	for _, height := range []int{chains, 1} {
		while("rows", left, height, func() {
			results := t.reduce(t.multiplyRows(newRows(top, height, stride), height), height)
			alpha, overwrite := build.XMM(), simd.NewLabel("overwrite")
			build.VBROADCASTSS(simd.Argument("alpha"), alpha)
			build.VMULPS(alpha, results, results)
			build.CMPB(simd.Argument("add"), operand.U8(0))
			build.JEQ(overwrite)
			build.VADDPS(simd.Load(height*floatBytes, operand.Mem{Base: y}), results, results)
			simd.Here(overwrite)
			simd.Move(height*floatBytes, results, operand.Mem{Base: y})
			build.ADDQ(operand.U8(height*floatBytes), y)
			skipRows(top, stride, height)
		})
	}
	simd.Return()
}

// multiplyRows returns the lane by lane sums of x times each row or, for a
// single row, times each part of it.
func (t target) multiplyRows(b rows, height int) (sums [chains]reg.VecVirtual) {
	for i := range sums {
		sums[i] = t.zero()
	}
	x, left := load("x"), load("k")
	step := func(a access, sums []reg.VecVirtual) {
		factor := a.load(operand.Mem{Base: x})
		for i := range height {
			build.VFMADD231PS(a.load(b.at(i)), factor, sums[i])
		}
		build.ADDQ(operand.U8(t.Bytes), x)
		b.advance(operand.U8(t.Bytes))
	}
	if height == 1 {
		while("parts", left, chains*t.lanes(), func() {
			for i := range sums {
				step(t.whole(), sums[i:])
			}
		})
	}
	t.along(left, func(a access) { step(a, sums[:]) })
	return sums
}

// reduce returns a register that starts with the total of each row.
func (t target) reduce(sums [chains]reg.VecVirtual, height int) reg.Register {
	if height == 1 {
		build.VADDPS(sums[1], sums[0], sums[0])
		build.VADDPS(sums[3], sums[2], sums[2])
		build.VADDPS(sums[2], sums[0], sums[0])
	}
	var halves [chains]reg.Register
	for i := range halves {
		halves[i] = sums[i%height].AsY()
		if t.ISA == simd.AVX512 && i < height {
			upper := build.YMM()
			build.VEXTRACTF64X4(operand.U8(1), sums[i], upper)
			build.VADDPS(upper, halves[i], halves[i])
		}
	}
	pairs, others, results := build.YMM(), build.YMM(), build.XMM()
	build.VHADDPS(halves[1], halves[0], pairs)
	build.VHADDPS(halves[3], halves[2], others)
	build.VHADDPS(others, pairs, pairs)
	build.VEXTRACTF128(operand.U8(1), pairs, results)
	build.VADDPS(pairs.AsX(), results, results)
	return results
}
