package main

import (
	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// loadBytes is simd.Load, but also for 2 bytes, after which it leaves anything.
func loadBytes(n int, from operand.Mem) reg.VecVirtual {
	if n > 2 {
		return simd.Load(n, from)
	}
	v := build.XMM()
	build.VPBROADCASTW(from, v)
	return v
}

// storeBytes stores the first n bytes of v, a power of two from 2 on.
func storeBytes(n int, v reg.VecVirtual, to operand.Mem) {
	if n > 2 {
		simd.Move(n, simd.Narrow(v, n), to)
	} else {
		build.VPEXTRW(operand.U8(0), v.AsX(), to)
	}
}

// source returns the operand of an instruction that widens to n bytes. From
// memory, such an instruction reads at least 8.
func source(n int, from operand.Mem) operand.Op {
	if n < 16 {
		return loadBytes(n/2, from)
	}
	return from
}

// loadFloat16 returns n bytes of float32.
func loadFloat16(n int, from operand.Mem) reg.VecVirtual {
	v := simd.Register(n)
	build.VCVTPH2PS(source(n, from), v)
	return v
}

// storeFloat16 rounds n bytes of float32.
func storeFloat16(n int, v reg.VecVirtual, to operand.Mem) {
	const nearestEven = operand.U8(0)
	if n >= 16 {
		build.VCVTPS2PH(nearestEven, v, to)
		return
	}
	build.VCVTPS2PH(nearestEven, v, v)
	storeBytes(n/2, v, to)
}

// A brainRotation is a farRotation of bfloat16, which has no instructions for
// conversion. It rounds both members of its pairs at once, in 16-bit lanes.
type brainRotation struct {
	farRotation
	split, ones reg.VecVirtual
}

func (r *brainRotation) setup(geometry reg.Register) {
	r.farRotation.setup(geometry)
	r.split = r.constant("split", 0x0d0c_0908_0504_0100, 0x0f0e_0b0a_0706_0302)
	r.ones = r.constant("ones", 0x0001_0001_0001_0001)
}

// A merge interleaves the low or the high 8 of each 16 bytes of two registers.
type merge struct{ low, high func(...operand.Op) }

// round returns the lanes of a and b as bfloat16, in the merge's order. A NaN
// needs no care: one that comes from bfloat16 or from arithmetic ends in 16 zeros.
func (r *brainRotation) round(n int, a, b reg.VecVirtual, m merge) reg.VecVirtual {
	kept, lost, even := simd.Register(n), simd.Register(n), simd.Register(n)
	build.VPSHUFB(simd.Narrow(r.split, n), a, a)
	build.VPSHUFB(simd.Narrow(r.split, n), b, b)
	m.low(b, a, lost)
	m.high(b, a, kept)
	// Round up if what is lost is at least a half, once 1 is taken off it to keep
	// an even number from rising on a tie.
	build.VANDNPS(simd.Narrow(r.ones, n), kept, even)
	build.VPSUBUSW(even, lost, lost)
	build.VPSRLW(operand.U8(15), lost, lost)
	build.VPADDW(lost, kept, kept)
	return kept
}

// A brainAdjacent finds a pair in each 32-bit lane, and so needs no shuffle to
// part its members. It is the near kernel, for a span of 1 alone.
type brainAdjacent struct {
	brainRotation
	second reg.VecVirtual
}

func (*brainAdjacent) isFar() bool { return false }

func (r *brainAdjacent) setup(geometry reg.Register) {
	r.brainRotation.setup(geometry)
	r.second = r.constant("second", 0xffff_0000_ffff_0000)
}

func (r *brainAdjacent) head(s strip, st state) {
	n := r.bytes(s)
	a, b := simd.Register(n), simd.Load(n, s.at(s.in, 2))
	build.VPSLLD(operand.U8(16), b, a)
	build.VANDPS(simd.Narrow(r.second, n), b, b)
	ya, yb := r.turn(n, a, b, st)
	storeBytes(n, r.round(n, ya, yb, merge{build.VPUNPCKLWD, build.VPUNPCKHWD}), s.at(s.out, 2))
}

type brainFar struct {
	brainRotation
	widen, apart reg.VecVirtual
}

func (r *brainFar) setup(geometry reg.Register) {
	r.brainRotation.setup(geometry)
	r.widen = r.constant("widen", 0x0302_8080_0100_8080, 0x0706_8080_0504_8080, 0x0b0a_8080_0908_8080, 0x0f0e_8080_0d0c_8080)
	if r.isa == simd.AVX512 {
		r.apart = r.constant("apart", 0, 2, 4, 6, 1, 3, 5, 7)
	}
}

// load returns n bytes of float32.
func (r *brainFar) load(n int, from operand.Mem) reg.VecVirtual {
	v := simd.Register(n)
	switch n {
	case 64:
		build.VPMOVZXWD(from, v)
		build.VPSLLD(operand.U8(16), v, v)
		return v
	case 32:
		build.VBROADCASTI128(from, v)
	default:
		v = loadBytes(n/2, from)
	}
	build.VPSHUFB(simd.Narrow(r.widen, n), v, v)
	return v
}

func (r *brainFar) head(s strip, st state) {
	n, second := r.bytes(s), s.at(s.outFar, 1)
	ya, yb := r.turn(n, r.load(n, s.at(s.in, 1)), r.load(n, s.at(s.inFar, 1)), st)
	y := r.round(n, ya, yb, merge{build.VPUNPCKLQDQ, build.VPUNPCKHQDQ})
	switch n {
	case 64:
		build.VPERMQ(y, r.apart, y)
		build.VEXTRACTI64X4(operand.U8(1), y, second)
	case 32:
		build.VPERMQ(operand.U8(0b11_01_10_00), y, y)
		build.VEXTRACTI128(operand.U8(1), y, second)
	default:
		build.VPSRLDQ(operand.U8(8), y, yb)
		storeBytes(n/2, yb, second)
	}
	storeBytes(n/2, y, s.at(s.out, 1))
}

var constants = map[string]operand.Mem{}

// constant returns a new register that repeats some 64-bit words.
func (t target) constant(name string, words ...uint64) reg.VecVirtual {
	if _, ok := constants[name]; !ok {
		constants[name] = build.GLOBL(name, attr.RODATA|attr.NOPTR)
		for i := range simd.AVX512.Bytes / 8 {
			build.DATA(8*i, operand.U64(words[i%len(words)]))
		}
	}
	return simd.Load(t.isa.Bytes, constants[name])
}
