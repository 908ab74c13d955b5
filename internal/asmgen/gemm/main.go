// Command gemm generates the float32 kernels of package internal/gemm, which
// documents them. Strides arrive in bytes.
package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive,staticcheck // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

const floatBytes = 4

func main() {
	ConstraintExpr(simd.BuildTag)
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
	Generate()
}

// A target is an instruction set and the heights of its tiles.
type target struct {
	simd.ISA
	heights []int
	masks   Mem
}

func (t target) lanes() int { return t.Bytes / floatBytes }

func (t target) zero() reg.VecVirtual {
	v := t.Vector()
	VXORPS(v, v, v)
	return v
}

func function(name, parameters string) {
	TEXT(name, NOSPLIT, "func("+parameters+")")
	Pragma("noescape")
}

func ret() {
	VZEROUPPER()
	RET()
}

// argument returns the place of a parameter, for use as a memory operand.
func argument(name string) Mem {
	p, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return p.Addr
}

func load(name string) reg.GPVirtual { return clone(argument(name)) }

func clone(from Op) reg.GPVirtual {
	r := GP64()
	MOVQ(from, r)
	return r
}

// while emits a loop that takes step from left for as long as it has as much.
func while(name string, left Op, step int, body func()) {
	top, done := simd.NewLabel(name), simd.NewLabel(name+"Done")
	simd.Here(top)
	CMPQ(left, U32(step))
	JLT(done)
	body()
	SUBQ(U32(step), left)
	JMP(top)
	simd.Here(done)
}

// unlessZero emits code that is skipped when n is 0.
func unlessZero(name string, n Op, body func()) {
	done := simd.NewLabel(name)
	CMPQ(n, U8(0))
	JEQ(done)
	body()
	simd.Here(done)
}

// rows addresses up to eight rows of a matrix through one register for every
// four of them.
type rows struct {
	bases           []reg.GPVirtual
	stride, stride3 reg.Register
}

func newRows(first Op, n int, stride reg.Register) rows {
	r := rows{bases: []reg.GPVirtual{clone(first)}, stride: stride}
	if n > 3 {
		r.stride3 = GP64()
		LEAQ(Mem{Base: stride, Index: stride, Scale: 2}, r.stride3)
	}
	if n > 4 {
		r.bases = append(r.bases, GP64())
		LEAQ(Mem{Base: r.bases[0], Index: stride, Scale: 4}, r.bases[1])
	}
	return r
}

func (r rows) at(i int) Mem {
	m := Mem{Base: r.bases[i/4]}
	switch i % 4 {
	case 1, 2:
		m.Index, m.Scale = r.stride, uint8(i%4)
	case 3:
		m.Index, m.Scale = r.stride3, 1
	}
	return m
}

func (r rows) advance(bytes Op) {
	for _, base := range r.bases {
		ADDQ(bytes, base)
	}
}

// skipRows adds n strides to pointer.
func skipRows(pointer, stride Op, n int) {
	bytes := clone(stride)
	IMUL3Q(U8(n), bytes, bytes)
	ADDQ(bytes, pointer)
}
