package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// near operations hold both channels of a pair in one register, and move them
// with the shuffles of the geometry's lanes.
type near struct {
	target
	partner reg.VecVirtual
	table   reg.VecVirtual // shuffles between the order of a head and that of a table
	sign    reg.VecVirtual
}

func (*near) isFar() bool           { return false }
func (n *near) pairsPerVector() int { return n.isa.Bytes / n.lane / 2 }
func (n *near) pairsPerStep() int   { return n.pairsPerVector() }
func (n *near) bytes(s strip) int   { return 2 * s.pairs * n.lane }

func (n *near) loadLanes(geometry reg.Register, table string) {
	lanes := build.GP64()
	build.MOVQ(field("geometry_lanes", geometry), lanes)
	n.partner = simd.Load(n.isa.Bytes, field("lanes_partner", lanes))
	n.table = simd.Load(n.isa.Bytes, field(table, lanes))
	n.sign = simd.Load(n.isa.Bytes, field("lanes_first", lanes))
}

// shuffle returns a new register with the 32-bit lanes of v in the given order.
func shuffle(bytes int, order, v reg.VecVirtual) reg.VecVirtual {
	result := simd.Register(bytes)
	if bytes > 16 {
		build.VPERMPS(v, simd.Narrow(order, bytes), result)
	} else {
		build.VPERMILPS(order.AsX(), v, result)
	}
	return result
}

// partners returns a new register with the channels of each pair swapped. A pair must lie
// within 16 bytes on AVX2, where some CPUs are slow to shuffle over a longer distance. It
// must also do so for float16, whose conversions need the same execution units as such
// shuffles.
func (n *near) partners(bytes int, v reg.VecVirtual) reg.VecVirtual {
	if n.isa == simd.AVX512 && n.element != f16 {
		return shuffle(bytes, n.partner, v)
	}
	result := simd.Register(bytes)
	build.VPERMILPS(simd.Narrow(n.partner, bytes), v, result)
	return result
}

type nearRotation struct{ near }

func (*nearRotation) writes() bool     { return true }
func (*nearRotation) end(strip, state) {}

func (n *nearRotation) setup(geometry reg.Register) {
	n.loadLanes(geometry, "lanes_spread")
	build.VXORPS(n.direction(geometry), n.sign, n.sign)
}

func (n *nearRotation) begin(s strip) state {
	bytes := n.bytes(s)
	st := state{n.spread(bytes, s.entry(s.cos)), n.spread(bytes, s.entry(s.sin))}
	build.VXORPS(simd.Narrow(n.sign, bytes), st.sin, st.sin)
	return st
}

// spread reads half as many bytes as it returns, and puts each table entry under
// both channels of its pair. A broadcast costs no more than a load, and defines
// the whole register.
func (n *nearRotation) spread(bytes int, from operand.Mem) reg.VecVirtual {
	v := simd.Register(bytes)
	switch bytes {
	case 64:
		build.VBROADCASTF32X8(from, v)
	case 32:
		n.broadcast16(from, v)
	case 16:
		build.VMOVDDUP(from, v)
	default:
		build.VBROADCASTSS(from, v)
	}
	if bytes == 32 {
		// Each half holds every entry, so the cheaper shuffle within each half is enough.
		build.VPERMILPS(n.table.AsY(), v, v)
		return v
	}
	return shuffle(bytes, n.table, v)
}

func (n *nearRotation) head(s strip, st state) {
	bytes := n.bytes(s)
	x := s.load(bytes, s.at(s.in, 2))
	y := n.partners(bytes, x)
	n.mul(st.sin, y, y)
	n.addProduct(x, st.cos, y)
	s.store(bytes, y, s.at(s.out, 2))
}

type nearTableGrad struct{ near }

func (n *nearTableGrad) setup(geometry reg.Register) { n.loadLanes(geometry, "lanes_collect") }
func (*nearTableGrad) writes() bool                  { return false }
func (n *nearTableGrad) begin(s strip) state         { return zeros(n.bytes(s)) }

func (n *nearTableGrad) head(s strip, st state) {
	bytes := n.bytes(s)
	x, dy := s.load(bytes, s.at(s.in, 2)), s.load(bytes, s.at(s.out, 2))
	n.addProduct(x, dy, st.cos)
	n.addProduct(n.partners(bytes, x), dy, st.sin)
}

func (n *nearTableGrad) end(s strip, st state) {
	bytes := n.bytes(s)
	fold := func(v reg.VecVirtual, to operand.Mem) {
		n.add(n.partners(bytes, v), v, v)
		n.accumulate(bytes/2, shuffle(bytes, n.table, v), to)
	}
	build.VXORPS(simd.Narrow(n.sign, bytes), st.sin, st.sin)
	fold(st.cos, s.entry(s.cos))
	fold(st.sin, s.entry(s.sin))
}
