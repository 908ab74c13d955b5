package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// alongDepth emits a loop of k steps. If there is a prefetcher, the loop stops at
// its interval to prefetch, and left counts the steps that remain after that stop.
func alongDepth(left operand.Mem, step func()) {
	run, steps := simd.NewLabel("run"), simd.NewLabel("steps")
	count := load("k")
	build.MOVQ(operand.U32(0), left)
	build.CMPQ(simd.Argument("prefetch"), operand.U8(0))
	build.JEQ(steps)

	simd.Here(run)
	prefetcher := operand.Mem{Base: load("prefetch")}
	prefetchLines(prefetcher.Offset(8), prefetcher.Offset(8+cursorBytes))
	build.MOVQ(count, left)
	build.CMPQ(count, prefetcher)
	build.CMOVQGT(prefetcher, count)
	build.SUBQ(count, left)

	simd.Here(steps)
	simd.Repeat("depth", count, step)
	build.ADDQ(left, count)
	build.JNZ(run)
}

// These are the offsets of the fields of a cursor, and its size.
const (
	cursorRow = 8 * iota
	cursorOffset
	cursorWidth
	cursorStride
	cursorRows
	cursorBytes
)

// prefetchLines asks for the next two cache lines of the first cursor that has not ended.
func prefetchLines(cursors ...operand.Mem) {
	done := simd.NewLabel("fetched")
	for _, cursor := range cursors {
		unlessZero("ended", cursor.Offset(cursorRows), func() {
			at := clone(cursor.Offset(cursorOffset))
			build.ADDQ(cursor.Offset(cursorRow), at)
			build.PREFETCHT0(operand.Mem{Base: at})
			build.PREFETCHT0(operand.Mem{Base: at, Disp: cacheLine})
			build.MOVQ(cursor.Offset(cursorOffset), at)
			build.ADDQ(operand.U32(2*cacheLine), at)
			build.MOVQ(at, cursor.Offset(cursorOffset))
			build.CMPQ(at, cursor.Offset(cursorWidth))
			build.JLT(done)
			build.MOVQ(cursor.Offset(cursorStride), at)
			build.ADDQ(at, cursor.Offset(cursorRow))
			build.MOVQ(operand.U32(0), cursor.Offset(cursorOffset))
			build.DECQ(cursor.Offset(cursorRows))
			build.JMP(done)
		})
	}
	simd.Here(done)
}
