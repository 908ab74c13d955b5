package main

import (
	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

const nearestEven = operand.U8(0)

// loadFloat16 loads float16 values, and widens them into n bytes of float32.
func loadFloat16(n int, from operand.Op) reg.VecVirtual {
	if n < 16 { // the conversion would read 8 bytes
		from = loadBytes(n/2, from.(operand.Mem))
	}
	v := simd.Register(n)
	build.VCVTPH2PS(from, v)
	return v
}

// storeFloat16 rounds n bytes of float32 to float16, and stores them. Converting straight
// into memory is slower on Zen 5.
func storeFloat16(n int, v reg.VecVirtual, to operand.Mem) {
	rounded := simd.Register(n / 2)
	build.VCVTPS2PH(nearestEven, v, rounded)
	storeBytes(n/2, rounded, to)
}

// float16Adjacent is the near rotation on AVX-512, for a span of 1 only. When a
// table row serves just one head, spreading its entries takes more shuffles than
// separating the two channels of each pair. So the general loop separates the
// channels, two vectors at a time.
type float16Adjacent struct {
	nearRotation
	apart          farRotation
	parted, joined reg.VecVirtual
}

func (r *float16Adjacent) pairsPerStep() int { return r.apart.pairsPerVector() }

func (r *float16Adjacent) setup(geometry reg.Register) {
	r.nearRotation.setup(geometry)
	r.apart.setup(geometry)
	r.parted = r.constant("parted", func(i int) int { return i%16*2 + i/16 })
	r.joined = r.constant("joined", func(i int) int { return i/2 + i%2*32 })
}

func (r *float16Adjacent) begin(s strip) state {
	if s.pairs < r.pairsPerStep() {
		return r.nearRotation.begin(s)
	}
	return r.apart.begin(s)
}

func (r *float16Adjacent) head(s strip, st state) {
	if s.pairs < r.pairsPerStep() {
		r.nearRotation.head(s, st)
		return
	}
	a, b := build.ZMM(), build.ZMM()
	build.VPERMW(s.at(s.in, 2), r.parted, a)
	build.VEXTRACTI64X4(operand.U8(1), a, b.AsY())
	a, b = r.apart.rotate(64, loadFloat16(64, a.AsY()), loadFloat16(64, b.AsY()), st)
	build.VCVTPS2PH(nearestEven, a, a.AsY())
	build.VCVTPS2PH(nearestEven, b, b.AsY())
	build.VPERMT2W(b, r.joined, a)
	simd.Move(64, a, s.at(s.out, 2))
}

// A bfloat16Rotation is a farRotation that converts with integers, since the
// instructions of AVX512_BF16 turn subnormals into zeros. An adjacent pair fills
// a 32-bit lane, and its channels can be separated without a shuffle. So this is
// also the near kernel, for a span of 1 only.
type bfloat16Rotation struct {
	farRotation
	adjacent bool

	ones           reg.VecVirtual // in each 16-bit word
	widen          reg.VecVirtual // a mask if adjacent, and else a shuffle
	split          reg.VecVirtual // of each 16 bytes, the low words and then the high
	low, high, tie reg.VecVirtual // for 64 bytes
}

func (r *bfloat16Rotation) isFar() bool { return !r.adjacent }

func (r *bfloat16Rotation) setup(geometry reg.Register) {
	r.farRotation.setup(geometry)
	const zero = 0x8080
	bytesOfWord := func(i int) int { return 0x0100 + 0x0202*i }
	r.ones = r.constant("ones", func(int) int { return 1 })
	r.split = r.constant("split", func(i int) int { return bytesOfWord(i%4*2 + i%8/4) })
	if r.adjacent {
		r.widen = r.constant("seconds", func(i int) int { return i % 2 * 0xffff })
	} else {
		r.widen = r.constant("widen", func(i int) int { return [2]int{zero, bytesOfWord(i / 2 % 8)}[i%2] })
	}
	if r.isa != simd.AVX512 {
		return
	}
	if r.adjacent {
		r.low = r.constant("lowInTurns", func(i int) int { return i/2*2 + i%2*32 })
	} else {
		r.low = r.constant("lowInOrder", func(i int) int { return 2 * i })
	}
	r.high, r.tie = build.ZMM(), build.ZMM()
	build.VPADDW(r.ones, r.low, r.high)
	build.VPSLLW(operand.U8(15), r.ones, r.tie)
}

func (r *bfloat16Rotation) head(s strip, st state) {
	n := r.bytes(s)
	if r.adjacent {
		a, b := simd.Register(n), simd.Load(n, s.at(s.in, 2))
		build.VPSLLD(operand.U8(16), b, a)
		build.VANDPS(simd.Narrow(r.widen, n), b, b)
		simd.Move(n, r.rounded(n, a, b, st), s.at(s.out, 2))
		return
	}
	y, second := r.rounded(n, r.load(n, s.at(s.in, 1)), r.load(n, s.at(s.inFar, 1)), st), simd.Register(n/2)
	switch n {
	case 64:
		build.VEXTRACTI64X4(operand.U8(1), y, second)
	case 32:
		build.VPERMQ(operand.U8(0b11_01_10_00), y, y)
		if r.isa == simd.AVX512 {
			build.VEXTRACTI32X4(operand.U8(1), y, second) // can reach all 32 registers
		} else {
			build.VEXTRACTI128(operand.U8(1), y, second)
		}
	default:
		build.VPSRLDQ(operand.U8(8), y, second)
	}
	storeBytes(n/2, y, s.at(s.out, 1))
	s.later(func() { storeBytes(n/2, second, s.at(s.outFar, 1)) })
}

// load loads bfloat16 values, and widens them into n bytes of float32.
func (r *bfloat16Rotation) load(n int, from operand.Mem) reg.VecVirtual {
	v := simd.Register(n)
	switch n {
	case 64:
		build.VPMOVZXWD(from, v)
		build.VPSLLD(operand.U8(16), v, v)
		return v
	case 32:
		r.broadcast16(from, v)
	default:
		v = loadBytes(n/2, from)
	}
	build.VPSHUFB(simd.Narrow(r.widen, n), v, v)
	return v
}

// rounded rotates a and b, and returns both results as bfloat16 in one register. They
// are interleaved if the pairs are adjacent. Otherwise those of a come before those of
// b: over the whole of a 64-byte register, or within each 16 bytes of a narrower one.
//
// To round both at once, it gathers the high 16 bits of each float32, which are kept,
// in one register, and the low 16 bits, which are lost, in another. A NaN needs no
// special case: one that comes from bfloat16 or from arithmetic ends in 16 zeros.
func (r *bfloat16Rotation) rounded(n int, a, b reg.VecVirtual, st state) reg.VecVirtual {
	a, b = r.rotate(n, a, b, st)
	kept, lost := simd.Register(n), a
	if n == 64 {
		build.VMOVAPS(r.high, kept)
		build.VPERMI2W(b, a, kept)
		build.VPERMT2W(b, r.low, lost)
		// Round up if lost | kept&1 is more than a tie.
		const orAnd, above = operand.U8(0xf8), operand.U8(6)
		up := build.K()
		build.VPTERNLOGD(orAnd, r.ones, kept, lost)
		build.VPCMPUW(above, r.tie, lost, up)
		build.VPADDW(r.ones, kept, up, kept)
		return kept
	}
	low, high := build.VPUNPCKLQDQ, build.VPUNPCKHQDQ
	if r.adjacent {
		low, high = build.VPUNPCKLWD, build.VPUNPCKHWD
	}
	build.VPSHUFB(simd.Narrow(r.split, n), a, a)
	build.VPSHUFB(simd.Narrow(r.split, n), b, b)
	high(b, a, kept)
	low(b, a, lost)
	// Round up if lost is at least a tie, once 1 is taken off it where kept is even.
	even := b
	build.VANDNPS(simd.Narrow(r.ones, n), kept, even)
	build.VPSUBUSW(even, lost, lost)
	build.VPSRLW(operand.U8(15), lost, lost)
	build.VPADDW(lost, kept, kept)
	return kept
}

// loadBytes is simd.Load, but also takes 2 bytes. The rest of the register is then undefined.
func loadBytes(n int, from operand.Mem) reg.VecVirtual {
	if n > 2 {
		return simd.Load(n, from)
	}
	v := build.XMM()
	build.VPBROADCASTW(from, v)
	return v
}

// storeBytes stores the first n bytes of v, where n is a power of two and at least 2.
func storeBytes(n int, v reg.VecVirtual, to operand.Mem) {
	if n > 2 {
		simd.Move(n, simd.Narrow(v, n), to)
	} else {
		build.VPEXTRW(operand.U8(0), v.AsX(), to)
	}
}

var constants = map[string]operand.Mem{}

// constant returns a new register whose 16-bit words are given by their index.
func (t target) constant(name string, word func(i int) int) reg.VecVirtual {
	if _, ok := constants[name]; !ok {
		constants[name] = build.GLOBL(name, attr.RODATA|attr.NOPTR)
		for i := 0; i < simd.AVX512.Bytes/2; i += 4 {
			build.DATA(2*i, operand.U64(word(i)|word(i+1)<<16|word(i+2)<<32|word(i+3)<<48))
		}
	}
	return simd.Load(t.isa.Bytes, constants[name])
}
