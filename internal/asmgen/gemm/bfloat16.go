package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// bfloat16 emits the kernels for operands whose 32-bit words each hold two
// bfloat16. Their product is that of float32 with another instruction.
func (t target) bfloat16() {
	t.product("productPairs", func(a, b, sum reg.Register) {
		emitMissing("VDPBF16PS", []operand.Op{a, b, sum}, a, b, sum)
	})
	t.pairAlong()
	t.pairDown()
}

// rounded loads a vector and returns it as bfloat16.
func (a access) rounded(from operand.Mem) reg.VecVirtual {
	wide, narrow := a.load(from), build.YMM()
	emitMissing("VCVTNEPS2BF16", []operand.Op{wide}, wide, narrow)
	return narrow
}

func (t target) pairAlong() {
	t.function("pairAlong", moveParameters)
	dstTop, srcTop := load("dst"), load("src")
	simd.Repeat("row", load("rows"), func() {
		dst, src, left := clone(dstTop), clone(srcTop), load("cols")
		t.along(left, func(a access) {
			pairs := a.rounded(operand.Mem{Base: src})
			if a.mask != nil {
				build.INCQ(left)
				build.SHRQ(operand.U8(1), left)
				a = t.first(left)
			}
			a.store(pairs, operand.Mem{Base: dst})
			build.ADDQ(operand.U8(t.Bytes), src)
			build.ADDQ(operand.U8(t.Bytes/2), dst)
		})
		build.ADDQ(simd.Argument("srcRow"), srcTop)
		build.ADDQ(simd.Argument("dstRow"), dstTop)
	})
	simd.Return()
}

func (t target) pairDown() {
	t.function("pairDown", moveParameters)
	dstTop, srcTop, srcRow, left := load("dst"), load("src"), load("srcRow"), load("rows")
	for _, height := range []int{2, 1} {
		while("rows", left, height, func() {
			dst, src := clone(dstTop), newRows(srcTop, height, srcRow)
			t.along(load("cols"), func(a access) {
				pairs := t.Vector()
				build.VPMOVZXWD(a.rounded(src.at(0)), pairs)
				if height == 2 {
					high := t.Vector()
					build.VPMOVZXWD(a.rounded(src.at(1)), high)
					build.VPSLLD(operand.U8(16), high, high)
					build.VPORD(high, pairs, pairs)
				}
				a.store(pairs, operand.Mem{Base: dst})
				src.advance(operand.U8(t.Bytes))
				build.ADDQ(operand.U8(t.Bytes), dst)
			})
			skipRows(srcTop, srcRow, height)
			build.ADDQ(simd.Argument("dstRow"), dstTop)
		})
	}
	simd.Return()
}

// missing has the opcodes of the instructions that Go's assembler lacks. Each is
// EVEX.512.F3.0F38.W0, here with registers for all operands and no mask.
var missing = map[string]uint64{"VDPBF16PS": 0x52, "VCVTNEPS2BF16": 0x72}

// emitMissing emits such an instruction, which writes its last operand.
func emitMissing(name string, reads []operand.Op, operands ...operand.Op) {
	build.Instruction(&ir.Instruction{Opcode: name, Operands: operands, Inputs: reads, Outputs: operands[len(operands)-1:]})
}

// encode replaces a missing instruction, once it has its registers, with its six
// bytes. Its name and operands remain as a comment.
func encode(in *ir.Instruction) error {
	opcode, ok := missing[in.Opcode]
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
	p1 := ^v&15<<3 | 0b110                               // W0, vvvv, F3
	p2 := 0b10<<5 | ^v>>4&1<<3                           // 512 bits, V′
	modRM := 0b11<<6 | r&7<<3 | rm&7
	in.Opcode = fmt.Sprintf("LONG $0x%08x; WORD $0x%04x // %s", p2<<24|p1<<16|p0<<8|0x62, modRM<<8|opcode, in.Opcode)
	return nil
}
