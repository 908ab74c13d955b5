// Command gemm generates the float32 kernels of package internal/gemm, which
// documents them. Strides arrive in bytes.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

const floatBytes = 4

func main() {
	build.ConstraintExpr(simd.BuildTag)
	masks := maskTable()
	for _, t := range []target{
		// The tallest tile leaves four registers for operands on AVX2. On
		// AVX-512, eight rows already hide the latency of FMA.
		{simd.AVX2, []int{6, 4, 2, 1}, masks},
		{simd.AVX512, []int{8, 4, 2, 1}, masks},
	} {
		t.product()
		t.dots()
		t.copyRows()
	}
	transpose()
	build.Generate()
}

// A target is an instruction set and the heights of its tiles.
type target struct {
	simd.ISA
	heights []int
	masks   operand.Mem
}

func (t target) lanes() int { return t.Bytes / floatBytes }

func (t target) zero() reg.VecVirtual {
	v := t.Vector()
	build.VXORPS(v, v, v)
	return v
}

func function(name, parameters string) {
	build.TEXT(name, build.NOSPLIT, "func("+parameters+")")
	build.Pragma("noescape")
}

func load(name string) reg.GPVirtual { return clone(simd.Argument(name)) }

func clone(from operand.Op) reg.GPVirtual {
	r := build.GP64()
	build.MOVQ(from, r)
	return r
}

// while emits a loop that takes step from left for as long as it has as much.
func while(name string, left operand.Op, step int, body func()) {
	top, done := simd.NewLabel(name), simd.NewLabel(name+"Done")
	simd.Here(top)
	build.CMPQ(left, operand.U32(step))
	build.JLT(done)
	body()
	build.SUBQ(operand.U32(step), left)
	build.JMP(top)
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

// rows addresses up to eight rows of a matrix through one register for every
// four of them.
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
	if n > 4 {
		r.bases = append(r.bases, build.GP64())
		build.LEAQ(operand.Mem{Base: r.bases[0], Index: stride, Scale: 4}, r.bases[1])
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
