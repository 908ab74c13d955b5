// Command vecmath generates the float32 kernels of package internal/vecmath,
// which documents them.
package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive,staticcheck // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

const (
	floatBytes = 4
	columns    = 32 // vecmath.Columns
	rowBytes   = columns * floatBytes
)

func main() {
	ConstraintExpr(simd.BuildTag)
	bits := GLOBL("bits", RODATA|NOPTR)
	for i := range columns {
		DATA(i*floatBytes, U32(1<<i))
	}
	for _, t := range []target{{simd.AVX2, bits}, {simd.AVX512, bits}} {
		t.exp()
		t.maskMax()
		t.expSum()
		t.scale()
		t.mulSum()
		t.subMul()
	}
	Generate()
}

type target struct {
	simd.ISA
	bits Mem // the bit of each column
}

func (t target) function(name, parameters string, body func()) {
	TEXT(name+t.Name, NOSPLIT, "func("+parameters+")")
	Pragma("noescape")
	body()
	VZEROUPPER()
	RET()
}

// pointer returns the memory that a parameter points to.
func pointer(name string) Mem { return Mem{Base: Load(Param(name), GP64())} }

// eachRow emits body for each row, and moves the pointers from row to row.
func eachRow(body func(), pointers ...Mem) {
	simd.Repeat("row", Load(Param("rows"), GP64()), func() {
		body()
		for _, p := range pointers {
			ADDQ(U32(rowBytes), p.Base)
		}
	})
}

// A row is held in the vectors that start at each multiple of the vector size.
type row []reg.VecVirtual

func (t target) loadRow(from Mem) (r row) {
	for offset := 0; offset < rowBytes; offset += t.Bytes {
		r = append(r, simd.Load(t.Bytes, from.Offset(offset)))
	}
	return r
}

func (t target) storeRow(r row, to Mem) {
	for i, v := range r {
		VMOVUPS(v, to.Offset(i*t.Bytes))
	}
}

// splat returns a vector with the given bits in every lane.
func (t target) splat(bits uint32) reg.VecVirtual {
	scalar, v := GP32(), t.Vector()
	MOVL(U32(bits), scalar)
	VMOVD(scalar, v.AsX())
	VBROADCASTSS(v.AsX(), v)
	return v
}
