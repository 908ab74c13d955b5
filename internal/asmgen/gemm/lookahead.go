package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// alongDepth emits a loop of k steps, in runs between which the lookahead moves
// on. It counts the steps after the present run in left.
func alongDepth(left operand.Mem, step func()) {
	run, steps := simd.NewLabel("run"), simd.NewLabel("steps")
	count := load("k")
	build.MOVQ(operand.U32(0), left)
	build.CMPQ(simd.Argument("ahead"), operand.U8(0))
	build.JEQ(steps)

	simd.Here(run)
	ahead := operand.Mem{Base: load("ahead")}
	fetchLines(ahead.Offset(8), ahead.Offset(8+walkBytes))
	build.MOVQ(count, left)
	build.CMPQ(count, ahead)
	build.CMOVQGT(ahead, count)
	build.SUBQ(count, left)

	simd.Here(steps)
	simd.Repeat("depth", count, step)
	build.ADDQ(left, count)
	build.JNZ(run)
}

// These are the offsets of the fields of a walk, and its size.
const (
	walkRow = 8 * iota
	walkOffset
	walkWidth
	walkStride
	walkRows
	walkBytes
)

// fetchLines asks for the next two cache lines of the first walk that has not ended.
func fetchLines(walks ...operand.Mem) {
	done := simd.NewLabel("fetched")
	for _, walk := range walks {
		unlessZero("walked", walk.Offset(walkRows), func() {
			at := clone(walk.Offset(walkOffset))
			build.ADDQ(walk.Offset(walkRow), at)
			build.PREFETCHT0(operand.Mem{Base: at})
			build.PREFETCHT0(operand.Mem{Base: at, Disp: cacheLine})
			build.MOVQ(walk.Offset(walkOffset), at)
			build.ADDQ(operand.U32(2*cacheLine), at)
			build.MOVQ(at, walk.Offset(walkOffset))
			build.CMPQ(at, walk.Offset(walkWidth))
			build.JLT(done)
			build.MOVQ(walk.Offset(walkStride), at)
			build.ADDQ(at, walk.Offset(walkRow))
			build.MOVQ(operand.U32(0), walk.Offset(walkOffset))
			build.DECQ(walk.Offset(walkRows))
			build.JMP(done)
		})
	}
	simd.Here(done)
}
