// Command sincos generates the amd64 kernels of package table. That package's
// kernel_generic.go has the Go loop that they equal.
package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

const (
	// Adding rounder leaves the nearest integer in the low bits of a float64.
	rounder = 3 << 51
	// π/2 is halfPiHigh + halfPiLow to 107 bits.
	halfPiHigh = 0x1.921fb54442d18p0
	halfPiLow  = math.Pi/2 - halfPiHigh
)

func main() {
	build.ConstraintExpr(simd.BuildTag)
	for _, isa := range []simd.ISA{simd.AVX2, simd.AVX512} {
		target{isa, 4, 12}.sincos()
		target{isa, 8, 16}.sincos()
	}
	build.Generate()
}

// A target is an instruction set and a type of entry.
type target struct {
	isa  simd.ISA
	size int // of an entry, in bytes
	// degree is the highest power in the series. The first terms left out are below 1e-11 for
	// float32 and 5e-17 for float64.
	degree int
}

// sincos emits a sincosKernel. It writes each angle as k·π/2 + r with |r| ≤ π/4,
// sums the Taylor series in r, and lets k choose the quadrant, all in float64.
func (t target) sincos() {
	build.TEXT(fmt.Sprintf("sincosF%d%s", 8*t.size, t.isa.Name), build.NOSPLIT, "func(cos, sin []byte, angles []float64, factor float64)")
	build.Pragma("noescape")
	base := func(slice string) reg.Register { return build.Load(build.Param(slice).Base(), build.GP64()) }
	cosOut, sinOut, angles := base("cos"), base("sin"), base("angles")
	count, factor := build.Load(build.Param("angles").Len(), build.GP64()), t.isa.Vector()
	build.VBROADCASTSD(build.Load(build.Param("factor"), build.XMM()), factor)

	index, top := build.GP64(), simd.NewLabel("angle")
	build.XORQ(index, index)
	simd.Here(top)
	r := simd.Load(t.isa.Bytes, operand.Mem{Base: angles, Index: index, Scale: 8})
	quadrant, k := t.splat(rounder), t.isa.Vector()
	build.VFMADD231PD(t.splat(2/math.Pi), r, quadrant)
	build.VSUBPD(t.splat(rounder), quadrant, k)
	build.VFNMADD231PD(t.splat(halfPiHigh), k, r) // exact
	build.VFNMADD231PD(t.splat(halfPiLow), k, r)

	square := t.isa.Vector()
	build.VMULPD(r, r, square)
	cos, sin := t.series(square, t.degree, 0), t.series(square, t.degree-1, 3)
	build.VMULPD(square, sin, sin)
	build.VFMADD213PD(r, r, sin)

	// Odd quadrants swap the two. The sine is negative in quadrants 2 and 3, and
	// the cosine in 1 and 2.
	odd, sinSign, cosSign := t.isa.Vector(), t.isa.Vector(), t.isa.Vector()
	build.VPSLLQ(operand.U8(63), quadrant, odd)
	build.VPSLLQ(operand.U8(62), quadrant, sinSign)
	build.VANDPD(t.splat(math.Copysign(0, -1)), sinSign, sinSign)
	build.VXORPD(odd, sinSign, cosSign)
	finish := func(ifEven, ifOdd, sign reg.VecVirtual, out reg.Register) {
		v := t.blend(ifEven, ifOdd, odd)
		build.VXORPD(sign, v, v)
		build.VMULPD(factor, v, v)
		t.storeRounded(v, operand.Mem{Base: out, Index: index, Scale: uint8(t.size)})
	}
	finish(cos, sin, cosSign, cosOut)
	finish(sin, cos, sinSign, sinOut)

	build.ADDQ(operand.U8(t.isa.Bytes/8), index)
	build.CMPQ(index, count)
	build.JLT(top)
	simd.Return()
}

// series sums ±r^(n−lowest)/n! for n = lowest, lowest+2, …, highest, with the
// signs that the sine and cosine series have.
func (t target) series(square reg.VecVirtual, highest, lowest int) reg.VecVirtual {
	coefficient := func(n int) reg.VecVirtual {
		factorial := 1.0
		for i := 2; i <= n; i++ {
			factorial *= float64(i)
		}
		return t.splat(float64(1-n/2%2*2) / factorial)
	}
	sum := coefficient(highest)
	for n := highest - 2; n >= lowest; n -= 2 {
		build.VFMADD213PD(coefficient(n), square, sum)
	}
	return sum
}

// blend returns a new register with b where the selector is negative, else a.
func (t target) blend(a, b, selector reg.VecVirtual) reg.VecVirtual {
	v := t.isa.Vector()
	if t.isa == simd.AVX512 {
		mask := build.K()
		build.VPMOVQ2M(selector, mask)
		build.VBLENDMPD(b, a, mask, v)
	} else {
		build.VBLENDVPD(selector, b, a, v)
	}
	return v
}

// storeRounded stores float64 lanes as the target's elements.
func (t target) storeRounded(v reg.VecVirtual, to operand.Mem) {
	if t.size == 4 {
		narrow := simd.Register(t.isa.Bytes / 2)
		if t.isa == simd.AVX512 {
			build.VCVTPD2PS(v, narrow)
		} else {
			build.VCVTPD2PSY(v, narrow)
		}
		v = narrow
	}
	build.VMOVUPS(v, to)
}

var constants = map[uint64]operand.Mem{}

// splat returns a new register with x in every float64 lane.
func (t target) splat(x float64) reg.VecVirtual {
	bits := math.Float64bits(x)
	if _, ok := constants[bits]; !ok {
		constants[bits] = build.ConstData(fmt.Sprintf("f64_%016x", bits), operand.U64(bits))
	}
	v := t.isa.Vector()
	build.VBROADCASTSD(constants[bits], v)
	return v
}
