package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// far operations hold the first channel a of each pair in one register, and the
// second channel b in another, so they need no shuffles.
type far struct {
	target
	sign reg.VecVirtual
}

func (*far) isFar() bool           { return true }
func (f *far) pairsPerVector() int { return f.isa.Bytes / f.lane }
func (f *far) pairsPerStep() int   { return f.pairsPerVector() }
func (f *far) bytes(s strip) int   { return s.pairs * f.lane }

// direction returns a register with the sign bit of every element set if the
// rotation is backward.
func (t target) direction(geometry reg.Register) reg.VecVirtual {
	v := t.isa.Vector()
	build.VPBROADCASTD(field("geometry_dir", geometry), v)
	if t.lane == 8 {
		build.VPSLLQ(operand.U8(32), v, v)
	}
	return v
}

type farRotation struct{ far }

func (f *farRotation) setup(geometry reg.Register) { f.sign = f.direction(geometry) }
func (*farRotation) writes() bool                  { return true }
func (*farRotation) end(strip, state)              {}

func (f *farRotation) begin(s strip) state {
	n := f.bytes(s)
	st := state{simd.Load(n, s.entry(s.cos)), simd.Load(n, s.entry(s.sin))}
	build.VXORPS(simd.Narrow(f.sign, n), st.sin, st.sin)
	return st
}

func (f *farRotation) head(s strip, st state) {
	n := f.bytes(s)
	ya, yb := f.rotate(n, s.load(n, s.at(s.in, 1)), s.load(n, s.at(s.inFar, 1)), st)
	s.store(n, ya, s.at(s.out, 1))
	s.later(func() { s.store(n, yb, s.at(s.outFar, 1)) })
}

// rotate returns the rotated channels, in new registers of n bytes.
func (f *farRotation) rotate(n int, a, b reg.VecVirtual, st state) (ya, yb reg.VecVirtual) {
	ya, yb = simd.Register(n), simd.Register(n)
	f.mul(b, st.sin, ya)
	f.mul(a, st.sin, yb)
	f.productMinus(a, st.cos, ya)
	f.addProduct(b, st.cos, yb)
	return ya, yb
}

type farTableGrad struct{ far }

func (*farTableGrad) setup(reg.Register)    {}
func (*farTableGrad) writes() bool          { return false }
func (f *farTableGrad) begin(s strip) state { return zeros(f.bytes(s)) }

func (f *farTableGrad) head(s strip, st state) {
	n := f.bytes(s)
	a, b := s.load(n, s.at(s.in, 1)), s.load(n, s.at(s.inFar, 1))
	da, db := s.load(n, s.at(s.out, 1)), s.load(n, s.at(s.outFar, 1))
	f.addProduct(a, da, st.cos)
	f.addProduct(a, db, st.sin)
	f.addProduct(b, db, st.cos)
	f.subProduct(b, da, st.sin)
}

func (f *farTableGrad) end(s strip, st state) {
	f.accumulate(f.bytes(s), st.cos, s.entry(s.cos))
	f.accumulate(f.bytes(s), st.sin, s.entry(s.sin))
}

// zeros returns two accumulators of n bytes, set to zero.
func zeros(n int) state {
	st := state{simd.Register(n), simd.Register(n)}
	build.VXORPS(st.cos, st.cos, st.cos)
	build.VXORPS(st.sin, st.sin, st.sin)
	return st
}

// accumulate adds the first n bytes of v to memory.
func (t target) accumulate(n int, v reg.VecVirtual, to operand.Mem) {
	sum := simd.Load(n, to)
	t.add(simd.Narrow(v, n), sum, sum)
	simd.Move(n, sum, to)
}
