// Command vecmath generates the float32 kernels of package internal/vecmath,
// which documents them.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

const (
	floatBytes = 4
	columns    = 32 // vecmath.Columns
	rowBytes   = columns * floatBytes
)

func main() {
	build.ConstraintExpr(simd.BuildTag)
	bits := build.GLOBL("bits", build.RODATA|build.NOPTR)
	for i := range columns {
		build.DATA(i*floatBytes, operand.U32(1<<i))
	}
	for _, t := range []target{{simd.AVX2, bits}, {simd.AVX512, bits}} {
		t.exp()
		t.maskMax()
		t.expSum()
		t.scale()
		t.mulSum()
		t.subMul()
	}
	build.Generate()
}

type target struct {
	simd.ISA
	bits operand.Mem // the bit of each column
}

func (t target) function(name, parameters string, body func()) {
	build.TEXT(name+t.Name, build.NOSPLIT, "func("+parameters+")")
	build.Pragma("noescape")
	body()
	simd.Return()
}

// pointer returns the memory that a parameter points to.
func pointer(name string) operand.Mem {
	return operand.Mem{Base: build.Load(build.Param(name), build.GP64())}
}

// eachRow emits body for each row, and moves the pointers from row to row.
func eachRow(body func(), pointers ...operand.Mem) {
	simd.Repeat("row", build.Load(build.Param("rows"), build.GP64()), func() {
		body()
		for _, p := range pointers {
			build.ADDQ(operand.U32(rowBytes), p.Base)
		}
	})
}

// A row is held in the vectors that start at each multiple of the vector size.
type row []reg.VecVirtual

func (t target) loadRow(from operand.Mem) (r row) {
	for offset := 0; offset < rowBytes; offset += t.Bytes {
		r = append(r, simd.Load(t.Bytes, from.Offset(offset)))
	}
	return r
}

func (t target) storeRow(r row, to operand.Mem) {
	for i, v := range r {
		build.VMOVUPS(v, to.Offset(i*t.Bytes))
	}
}

// splat returns a vector with the given bits in every lane.
func (t target) splat(bits uint32) reg.VecVirtual {
	scalar, v := build.GP32(), t.Vector()
	build.MOVL(operand.U32(bits), scalar)
	build.VMOVD(scalar, v.AsX())
	build.VBROADCASTSS(v.AsX(), v)
	return v
}
