package gemm

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/pool"
)

const (
	// packRows is how many rows of A are copied at a time. It is a multiple of
	// every tile's height, and of the elements in a cache line.
	packRows = 48
	// packDepth is how many rows of B are dealt out to the strips at a time.
	packDepth = 32
)

const cacheLine = 64

// A packer copies blocks of operands into the forms that a multiplier reads
// fastest. Each result lasts until the next of its kind. Sizes in arguments count
// elements of an operand, which the multiplier may pack two to one.
type packer[T Float] struct {
	*multiplier[T]
	a, b, pairs []T
}

var (
	packers32 pool.Of[packer[float32]]
	packers64 pool.Of[packer[float64]]
)

func packers[T Float]() *pool.Of[packer[T]] {
	return byType[T, pool.Of[packer[T]]](&packers32, &packers64)
}

func perLine[T Float]() int { return cacheLine / int(unsafe.Sizeof(T(0))) }

// scratch returns a matrix in buffer, with each row at the start of a cache line.
// The rows are an odd number of lines apart, which spreads them over the cache.
func scratch[T Float](buffer *[]T, rows, cols int) Matrix[T] {
	line := perLine[T]()
	stride := (parts(cols, line) | 1) * line
	data := pool.Resize(buffer, rows*stride+line)
	skip := -uintptr(unsafe.Pointer(&data[0])) % cacheLine / unsafe.Sizeof(data[0])
	return Strided(data[skip:], rows, cols, stride)
}

// packing returns how many elements of an operand one packed element holds.
func (m *multiplier[T]) packing() int {
	if m.pairAlong != nil {
		return 2
	}
	return 1
}

// rounded returns a stored block at the multiplier's precision. The terms of a
// sum lie down its columns, or else along its rows.
func (p *packer[T]) rounded(m Matrix[T], down bool) Matrix[T] {
	if p.packing() == 1 {
		return m
	}
	pair, rows, cols := p.pairAlong, m.rows, parts(m.cols, 2)
	if down {
		pair, rows, cols = p.pairDown, parts(m.rows, 2), m.cols
	}
	pairs := scratch(&p.pairs, rows, cols)
	pair(pairs.first, pairs.stride, m.first, m.stride, m.rows, m.cols)
	return pairs
}

// band returns a block of A as a row-major matrix, which may be A itself.
func (p *packer[T]) band(a *Operand[T], i, l, rows, depth int) Matrix[T] {
	block := p.rounded(a.block(i, l, rows, depth), a.transposed)
	if !a.transposed {
		return block
	}
	band := scratch(&p.a, block.cols, block.rows)
	Transpose(band, block)
	return band
}

// panel returns a block of B as strips of a tile's width, one in each row.
func (p *packer[T]) panel(b *Operand[T], l, j, depth, cols int) Matrix[T] {
	packing := p.packing()
	panel := scratch(&p.b, parts(cols, p.width), parts(depth, packing)*p.width)
	if b.transposed {
		for s := range panel.rows {
			block := p.rounded(b.block(l, j+s*p.width, depth, min(p.width, cols-s*p.width)), false)
			Transpose(Strided(panel.Row(s), block.cols, block.rows, p.width), block)
		}
		return panel
	}
	move := active[T]().copy
	for top := 0; top < depth; top += packDepth {
		block := p.rounded(b.block(l+top, j, min(packDepth, depth-top), cols), true)
		for s := range panel.rows {
			move(panel.at(s, top/packing*p.width), p.width, block.at(0, s*p.width), block.stride, block.rows, min(p.width, cols-s*p.width))
		}
	}
	return panel
}
