package gemm

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

const (
	// cacheWay is the distance in bytes at which addresses compete for one set of
	// the L1 cache.
	cacheWay = 4096
	// cacheWays is how many lines such a set holds on most CPUs.
	cacheWays = 8
	// packDepth is how many rows of B are copied into the strips at a time.
	packDepth = 32
)

// A packer copies blocks of operands into the layouts that a multiplier reads
// fastest. Each result is valid until the next one that uses the same buffer.
type packer[T elem.Float] struct {
	*multiplier[T]
	a, b, c, wide []T
	prefetch      prefetcher
}

var packerPools pool.Pair[packer[float32], packer[float64]]

func perLine[T elem.Float]() int { return pool.CacheLine / elem.Size[T]() }

// competesForCache reports whether rows that are stride apart fall into so few sets of
// the cache that it cannot hold a long column of them.
func competesForCache[T elem.Float](stride int) bool { return stride*elem.Size[T]()%(cacheWay/4) == 0 }

// scratch returns a matrix in buffer, with each row at the start of a cache line.
// The rows are an odd number of lines apart, which spreads them over the cache.
func scratch[T elem.Float](buffer *[]T, rows, cols int) Matrix[T] {
	line := perLine[T]()
	stride := (ceilDiv(cols, line) | 1) * line
	return Strided(pool.Aligned(pool.Resize(buffer, rows*stride+line)), rows, cols, stride)
}

// termsPerElement returns how many elements of an operand one packed element holds.
func (m *multiplier[T]) termsPerElement() int {
	if m.pairAlong != nil {
		return 2
	}
	return 1
}

// widen returns the stored matrix of a block in T. Unless the block is in 16 bits,
// that takes no copy.
func (p *packer[T]) widen(o Operand[T]) Matrix[T] {
	if !o.isHalf() {
		return o.matrix()
	}
	src := vecmath.Rows[T]{Data: unsafe.Slice((*byte)(o.first), ((o.rows-1)*o.stride+o.cols)*o.elementBytes()), Format: o.format}
	wide := scratch(&p.wide, o.rows, o.cols)
	if o.stride == o.cols && o.cols*elem.Size[T]()%cacheWay != 0 { // one call is faster than one for each row
		wide.stride = o.cols
		src.Load(wide.Data())
		return wide
	}
	for i := range o.rows {
		src.Skip(i * o.stride).Load(wide.Row(i))
	}
	return wide
}

// isPaired reports whether o is stored as pairAlong would pack it.
func (m *multiplier[T]) isPaired(o Operand[T]) bool {
	return m.pairAlong != nil && o.format == elem.BFloat16 && (o.cols|o.stride)%2 == 0 && uintptr(o.first)%4 == 0
}

// packAlong packs a block in which the terms of a sum lie along the stored rows.
// It copies nothing if the block is already in the multiplier's format.
func (p *packer[T]) packAlong(o Operand[T]) Matrix[T] {
	if p.isPaired(o) {
		return Matrix[T]{(*T)(o.first), o.rows, o.cols / 2, o.stride / 2}
	}
	m := p.widen(o)
	if p.pairAlong == nil {
		return m
	}
	pairs := scratch(&p.a, m.rows, ceilDiv(m.cols, 2))
	p.pairAlong(pairs.first, pairs.stride, m.first, m.stride, m.rows, m.cols)
	return pairs
}

// packDown packs a block in which the terms of a sum lie down the columns.
func (p *packer[T]) packDown(dst *T, dstRow int, m Matrix[T]) {
	move := p.pairDown
	if move == nil {
		move = active[T]().copy
	}
	move(dst, dstRow, m.first, m.stride, m.rows, m.cols)
}

// packA packs a block of A that the given number of strips of B will multiply. It
// keeps the order in which the block is stored, and may return the block itself.
func (p *packer[T]) packA(a Operand[T], strips int) Operand[T] {
	paired := p.termsPerElement() > 1
	if !a.transposed && (paired || a.isHalf()) {
		return p.packAlong(a).Plain()
	}
	if !paired && !a.isHalf() && !isWorthCopying(a, strips) {
		return a
	}
	m := scratch(&p.a, ceilDiv(a.rows, p.termsPerElement()), a.cols)
	p.packDown(m.first, m.stride, p.widen(a))
	packed := m.Plain()
	packed.transposed = a.transposed
	return packed
}

// isWorthCopying reports whether a block of A is read faster from a copy. It is if
// its terms lie far apart or its rows compete for the cache, provided that enough
// strips of B share the cost of copying.
func isWorthCopying[T elem.Float](a Operand[T], strips int) bool {
	if a.transposed {
		return strips > 1 && a.stride*elem.Size[T]() >= cacheWay/2
	}
	return strips >= 4 && a.stride*elem.Size[T]()%cacheWay == 0
}

// packB packs a block of B into a panel. Each row of the panel holds one strip:
// all the rows of as many columns as a tile has. It overwrites the result of packA.
func (p *packer[T]) packB(b Operand[T]) Matrix[T] {
	depth, cols := b.size()
	panel := scratch(&p.b, ceilDiv(cols, p.width), ceilDiv(depth, p.termsPerElement())*p.width)
	if b.transposed {
		for s := range panel.rows {
			strip := p.packAlong(b.Block(0, s*p.width, depth, p.width))
			Transpose(Strided(panel.Row(s), strip.cols, strip.rows, p.width), strip)
		}
		return panel
	}
	for l := 0; l < depth; l += packDepth {
		rows, at := p.widen(b.Block(l, 0, packDepth, cols)), l/p.termsPerElement()*p.width
		for s := range panel.rows {
			p.packDown(panel.at(s, at), p.width, rows.Block(0, s*p.width, rows.rows, min(p.width, cols-s*p.width)))
		}
	}
	return panel
}
