package gemm

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
)

const (
	cacheLine = 64
	// cacheWay is the distance in bytes at which addresses compete for one set of
	// the first-level cache.
	cacheWay = 4096
	// packDepth is how many rows of B are dealt out to the strips at a time.
	packDepth = 32
)

// A packer copies blocks of operands into the forms that a multiplier reads
// fastest. Each result lasts until the next of its kind.
type packer[T elem.Float] struct {
	*multiplier[T]
	a, b, c []T
	ahead   lookahead
}

var (
	packers32 pool.Of[packer[float32]]
	packers64 pool.Of[packer[float64]]
)

func perLine[T elem.Float]() int { return cacheLine / sizeOf[T]() }

// scratch returns a matrix in buffer, with each row at the start of a cache line.
// The rows are an odd number of lines apart, which spreads them over the cache.
func scratch[T elem.Float](buffer *[]T, rows, cols int) Matrix[T] {
	line := perLine[T]()
	stride := (parts(cols, line) | 1) * line
	data := pool.Resize(buffer, rows*stride+line)
	skip := -uintptr(unsafe.Pointer(&data[0])) % cacheLine / uintptr(sizeOf[T]())
	return Strided(data[skip:], rows, cols, stride)
}

// packing returns how many elements of an operand one packed element holds.
func (m *multiplier[T]) packing() int {
	if m.pairAlong != nil {
		return 2
	}
	return 1
}

// along packs a block in which the terms of a sum lie along the rows. Unless the
// multiplier pairs them, that is the block itself.
func (p *packer[T]) along(m Matrix[T]) Matrix[T] {
	if p.pairAlong == nil {
		return m
	}
	pairs := scratch(&p.a, m.rows, parts(m.cols, 2))
	p.pairAlong(pairs.first, pairs.stride, m.first, m.stride, m.rows, m.cols)
	return pairs
}

// down packs a block in which the terms of a sum lie down the columns.
func (p *packer[T]) down(dst *T, dstRow int, m Matrix[T]) {
	move := p.pairDown
	if move == nil {
		move = active[T]().copy
	}
	move(dst, dstRow, m.first, m.stride, m.rows, m.cols)
}

// band packs a block of A, in the order in which it is stored, for the given
// number of strips. It may return the block itself.
func (p *packer[T]) band(a Operand[T], strips int) Operand[T] {
	switch {
	case p.packing() == 1 && !repaysCopy(a, strips):
		return a
	case p.packing() > 1 && !a.transposed:
		return p.along(a.Matrix).Plain()
	}
	band := scratch(&p.a, parts(a.rows, p.packing()), a.cols)
	p.down(band.first, band.stride, a.Matrix)
	return Operand[T]{band, a.transposed}
}

// repaysCopy reports whether a band is read faster from a copy: if its terms lie
// far apart, or its rows compete for the cache, and enough strips share the cost.
func repaysCopy[T elem.Float](a Operand[T], strips int) bool {
	if a.transposed {
		return strips > 1
	}
	return strips >= 4 && a.stride*sizeOf[T]()%cacheWay == 0
}

// panel packs a block of B as strips of a tile's width, one in each row. It
// overwrites the band.
func (p *packer[T]) panel(b Operand[T]) Matrix[T] {
	depth, cols := b.size()
	panel := scratch(&p.b, parts(cols, p.width), parts(depth, p.packing())*p.width)
	if b.transposed {
		for s := range panel.rows {
			strip := p.along(b.part(0, s*p.width, depth, p.width).Matrix)
			Transpose(Strided(panel.Row(s), strip.cols, strip.rows, p.width), strip)
		}
		return panel
	}
	for l := 0; l < depth; l += packDepth {
		at := l / p.packing() * p.width
		for s := range panel.rows {
			p.down(panel.at(s, at), p.width, b.part(l, s*p.width, packDepth, p.width).Matrix)
		}
	}
	return panel
}
