package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// maskTable emits a vector of set lanes and then one of clear lanes, so that
// AVX2 can load any prefix mask. It returns the boundary between the two.
func maskTable() operand.Mem {
	table := build.GLOBL("masks", build.RODATA|build.NOPTR)
	for offset := 0; offset < simd.AVX2.Bytes; offset += 8 {
		build.DATA(offset, operand.I64(-1))
	}
	for offset := 0; offset < simd.AVX2.Bytes; offset += 8 {
		build.DATA(simd.AVX2.Bytes+offset, operand.U64(0))
	}
	return table.Offset(simd.AVX2.Bytes)
}

// An access moves whole vectors or, with a mask, only their first lanes.
type access struct {
	target
	mask reg.Register
}

func (t target) whole() access { return access{target: t} }

// first returns an access to the first n lanes, from none to all.
func (t target) first(n operand.Op) access {
	words := clone(n) // masks are of 32-bit lanes, whatever the type
	if t.element != float32s {
		build.ADDQ(words, words)
	}
	if t.ISA == simd.AVX512 {
		bits, mask := build.GP64(), build.K()
		build.XORQ(bits, bits)
		build.BTSQ(words, bits)
		build.DECQ(bits)
		build.KMOVW(bits.As32(), mask)
		return access{t, mask}
	}
	table, mask := build.GP64(), t.Vector()
	build.LEAQ(t.masks, table)
	build.NEGQ(words)
	build.VMOVUPS(operand.Mem{Base: table, Index: words, Scale: 4}, mask)
	return access{t, mask}
}

// load reads a vector, with zeros in the lanes that are left out.
func (a access) load(from operand.Mem) reg.VecVirtual {
	v := a.Vector()
	switch {
	case a.mask == nil:
		build.VMOVUPS(from, v)
	case a.ISA == simd.AVX512:
		build.VMOVUPS_Z(from, a.mask, v)
	default:
		build.VMASKMOVPS(from, a.mask, v)
	}
	return v
}

func (a access) store(v reg.Register, to operand.Mem) {
	switch {
	case a.mask == nil:
		build.VMOVUPS(v, to)
	case a.ISA == simd.AVX512:
		build.VMOVUPS(v, a.mask, to)
	default:
		build.VMASKMOVPS(v, a.mask, to)
	}
}

// along emits body for each vector of a row of n floats, the last one partial.
// It leaves advancing the pointers to body.
func (t target) along(n reg.Register, body func(access)) {
	while("vector", n, t.lanes(), func() { body(t.whole()) })
	unlessZero("noTail", n, func() { body(t.first(n)) })
}
