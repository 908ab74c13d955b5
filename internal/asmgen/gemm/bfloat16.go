package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// bfloat16 emits the kernels of that precision. They are the float32 kernels with
// another multiply-add instruction, which takes lanes that each hold two bfloat16.
func (t target) bfloat16() {
	accumulate := func(a, b, sum reg.Register) { emitMissing("VDPBF16PS", []operand.Op{a, b, sum}, a, b, sum) }
	t.product("productPairs", accumulate)
	// Memory limits dot products, so they can afford to leave half the lanes 0.
	dotsEmitter{t, accumulate, func(a access, from operand.Mem) reg.VecVirtual {
		v := a.load(from)
		emitMissing("VCVTNEPS2BF16", []operand.Op{v}, v, v) // sets the low half, and clears the rest
		return v
	}, elem.Plain}.dots("dotsRounded", dotsParameters)
	dotsEmitter{t, accumulate, access.load, elem.Plain}.dots("dotsPairs", dotsParameters)
	t.pairAlong()
	t.pairDown()
}

// rounded returns two vectors as one of bfloat16, the first in its low half.
func rounded(first, second reg.Register) reg.VecVirtual {
	both := build.ZMM()
	emitMissing("VCVTNE2PS2BF16", []operand.Op{first, second}, first, second, both)
	return both
}

func (t target) pairAlong() {
	t.function("pairAlong", moveParameters)
	zero := t.zeros(1, 1)[0][0]
	dstTop, srcTop := load("dst"), load("src")
	simd.Repeat("row", load("rows"), func() {
		dst, src, left := operand.Mem{Base: clone(dstTop)}, operand.Mem{Base: clone(srcTop)}, load("cols")
		advance := func(bytes int) {
			build.ADDQ(operand.U32(bytes), src.Base)
			build.ADDQ(operand.U32(bytes/2), dst.Base)
		}
		while("vectors", left, 2*t.lanes(), func() {
			a := t.whole()
			a.store(rounded(a.load(src), a.load(src.Offset(t.Bytes))), dst)
			advance(2 * t.Bytes)
		})
		t.along(left, func(a access) {
			pairs := rounded(a.load(src), zero).AsY()
			if a.mask != nil {
				build.INCQ(left)
				build.SHRQ(operand.U8(1), left)
				a = t.first(left)
			}
			a.store(pairs, dst)
			advance(t.Bytes)
		})
		build.ADDQ(simd.Argument("srcRow"), srcTop)
		build.ADDQ(simd.Argument("dstRow"), dstTop)
	})
	simd.Return()
}

func (t target) pairDown() {
	table := build.GLOBL("interleave", build.RODATA|build.NOPTR)
	for lane := range t.lanes() {
		build.DATA(4*lane, operand.U32((t.lanes()+lane)<<16|lane))
	}
	t.function("pairDown", moveParameters)
	zero, interleave := t.zeros(1, 1)[0][0], t.whole().load(table)
	for _, group := range []int{2, 1} {
		t.mergeRows(group, func(a access, src []operand.Mem) reg.Register {
			below := zero
			if group == 2 {
				below = a.load(src[1])
			}
			pairs := rounded(a.load(src[0]), below)
			build.VPERMW(pairs, interleave, pairs)
			return pairs
		})
	}
	simd.Return()
}

// missing has the instructions that Go's assembler lacks. Each is EVEX.512.0F38.W0,
// here with registers for all operands and no mask.
var missing = map[string]struct{ prefix, opcode uint64 }{
	"VDPBF16PS":      {0b10, 0x52}, // F3
	"VCVTNEPS2BF16":  {0b10, 0x72},
	"VCVTNE2PS2BF16": {0b11, 0x72}, // F2
}

// emitMissing emits one of the missing instructions. It writes its last operand.
func emitMissing(name string, reads []operand.Op, operands ...operand.Op) {
	build.Instruction(&ir.Instruction{Opcode: name, Operands: operands, Inputs: reads, Outputs: operands[len(operands)-1:]})
}

// encode replaces a missing instruction, once it has its registers, with its six
// bytes. Its name and operands remain as a comment.
func encode(in *ir.Instruction) error {
	code, ok := missing[in.Opcode]
	if !ok {
		return nil
	}
	number := func(i int) uint64 { return uint64(reg.ToPhysical(in.Operands[i].(reg.Register)).PhysicalIndex()) }
	rm, r := number(0), number(len(in.Operands)-1)
	var v uint64
	if len(in.Operands) == 3 {
		v = number(1)
	}
	// The prefix holds the high bits of register numbers, and all of v, inverted.
	p0 := ^r>>3&1<<7 | ^rm>>3&3<<5 | ^r>>4&1<<4 | 0b0010 // R, X, B, R′, map 0F38
	p1 := ^v&15<<3 | 0b100 | code.prefix                 // W0, vvvv, pp
	p2 := 0b10<<5 | ^v>>4&1<<3                           // 512 bits, V′
	modRM := 0b11<<6 | r&7<<3 | rm&7
	in.Opcode = fmt.Sprintf("LONG $0x%08x; WORD $0x%04x // %s", p2<<24|p1<<16|p0<<8|0x62, modRM<<8|code.opcode, in.Opcode)
	return nil
}
