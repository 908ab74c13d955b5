package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// writeX86 writes the files that avo's flags name.
func writeX86() {
	build.ConstraintExpr(simd.BuildTag)
	masks := maskTable()
	for _, e := range elements {
		for _, t := range []target{
			// On AVX2, the tallest tile leaves four registers for operands. On AVX-512,
			// it is tall enough to keep a core busy even if another thread shares the core.
			{simd.AVX2, e, pick(e, []int{6, 4, 2, 1}, []int{6, 2, 1}), masks},
			{simd.AVX512, e, pick(e, []int{12, 8, 4, 2, 1}, []int{12, 4, 1}), masks},
		} {
			t.product("product", t.mulAdd)
			dotsEmitter{t, t.mulAdd, access.load, elem.Plain}.dots(dotsFor(elem.Plain))
			t.copyRows()
			t.transpose()
			if e == float32s {
				for _, f := range halfFormats {
					dotsEmitter{t, t.mulAdd, access.load, f}.dots(dotsFor(f))
				}
			}
			if t.ISA == simd.AVX512 && e == float32s {
				t.bfloat16()
			}
		}
	}
	pass.Compile = pass.Concat(pass.Compile, pass.InstructionPass(encode))
	build.Generate()
}

// A target is an instruction set, a type, and the heights of its tiles.
type target struct {
	simd.ISA
	element
	heights []int
	masks   operand.Mem
}

func (t target) lanes() int { return t.Bytes / t.size }

// zeros returns a tile of cleared registers.
func (t target) zeros(height, width int) [][]reg.VecVirtual {
	tile := make([][]reg.VecVirtual, height)
	for i := range tile {
		for range width {
			v := t.Vector()
			build.VXORPS(v, v, v)
			tile[i] = append(tile[i], v)
		}
	}
	return tile
}

// mulAdd adds a·b to sum.
func (t target) mulAdd(a, b, sum reg.Register) {
	pick(t.element, build.VFMADD231PS, build.VFMADD231PD)(a, b, sum)
}

func (t target) broadcast(from operand.Mem) reg.VecVirtual {
	v := t.Vector()
	pick(t.element, build.VBROADCASTSS, build.VBROADCASTSD)(from, v)
	return v
}

// function starts a kernel, and turns its strides into bytes.
func (t target) function(name string, p parameters) {
	build.TEXT(t.symbol(name, t.Name), build.NOSPLIT, "func"+p.of(t.element))
	build.Pragma("noescape")
	for _, stride := range p.strides {
		bytes := load(stride)
		build.SHLQ(operand.U8(t.shift()), bytes)
		build.MOVQ(bytes, simd.Argument(stride))
	}
}

// byMode emits the code for both values of the argument add.
func byMode(body func(add bool)) {
	overwrite, stored := simd.NewLabel("overwrite"), simd.NewLabel("stored")
	build.CMPB(simd.Argument("add"), operand.U8(0))
	build.JEQ(overwrite)
	body(true)
	build.JMP(stored)
	simd.Here(overwrite)
	body(false)
	simd.Here(stored)
}

func load(name string) reg.GPVirtual { return clone(simd.Argument(name)) }

func clone(from operand.Op) reg.GPVirtual {
	r := build.GP64()
	build.MOVQ(from, r)
	return r
}

// while emits a loop that runs body and subtracts step from left, while left >= step.
func while(name string, left operand.Op, step int, body func()) {
	top, done := simd.NewLabel(name), simd.NewLabel(name+"Done")
	build.CMPQ(left, operand.U32(step))
	build.JLT(done)
	simd.Here(top)
	body()
	build.SUBQ(operand.U32(step), left)
	build.CMPQ(left, operand.U32(step))
	build.JGE(top)
	simd.Here(done)
}

// unlessZero emits code that is skipped when n is 0.
func unlessZero(name string, n operand.Op, body func()) {
	done := simd.NewLabel(name)
	build.CMPQ(n, operand.U8(0))
	build.JEQ(done)
	body()
	simd.Here(done)
}

// rows addresses the rows of a matrix, with one base register for every four rows.
type rows struct {
	bases           []reg.GPVirtual
	stride, stride3 reg.Register
}

func newRows(first operand.Op, n int, stride reg.Register) rows {
	r := rows{bases: []reg.GPVirtual{clone(first)}, stride: stride}
	if n > 3 {
		r.stride3 = build.GP64()
		build.LEAQ(operand.Mem{Base: stride, Index: stride, Scale: 2}, r.stride3)
	}
	for i := range (n - 1) / 4 {
		r.bases = append(r.bases, build.GP64())
		build.LEAQ(operand.Mem{Base: r.bases[i], Index: stride, Scale: 4}, r.bases[i+1])
	}
	return r
}

func (r rows) at(i int) operand.Mem {
	m := operand.Mem{Base: r.bases[i/4]}
	switch i % 4 {
	case 1, 2:
		m.Index, m.Scale = r.stride, uint8(i%4)
	case 3:
		m.Index, m.Scale = r.stride3, 1
	}
	return m
}

func (r rows) advance(bytes operand.Op) {
	for _, base := range r.bases {
		build.ADDQ(bytes, base)
	}
}

// skipRows adds n strides to pointer.
func skipRows(pointer, stride operand.Op, n int) {
	bytes := clone(stride)
	build.IMUL3Q(operand.U8(n), bytes, bytes)
	build.ADDQ(bytes, pointer)
}
