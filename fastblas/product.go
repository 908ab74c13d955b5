package fastblas

import (
	"sync"
	"time"

	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/parallel"
)

const (
	// A strip of B fills most of the first-level cache.
	stripDepth, stripWidth = 256, 32
	// A block of C has so many rows that copying a strip is a small part of its
	// cost, and so few that its part of A stays in the second-level cache.
	blockRows, blockCols = 192, 512
	// minBlocks is how many blocks to aim for, so that threads finish together.
	minBlocks = 8
	// few is the most rows for which it does not pay to copy B.
	few = 4
	// fewDepth is how many rows of an uncopied B the prefetcher can follow.
	fewDepth = 16
	// perNanosecond is roughly how many multiply-adds one thread does.
	perNanosecond = 64
	// small is the most multiply-adds for which blocks and threads do not pay.
	small = 1 << 16
)

// A product is a call of Sgemm with valid arguments, cut into blocks of C.
// Every element sums its terms in an order that the sizes alone decide.
type product struct {
	a, b  operand
	c     matrix
	k     int
	alpha float32
	mode  gemm.Mode

	rows, cols int // of a block
}

var (
	products = sync.Pool{New: func() any { return new(product) }}
	strips   = sync.Pool{New: func() any { return new([stripDepth * stripWidth]float32) }}
)

func (p *product) compute() {
	if p.c.Cols == 1 && p.c.Stride == 1 && p.c.Rows > 1 {
		// A column would use one lane of each vector, so compute the row Bᵀ·Aᵀ.
		p.a, p.b = operand{p.b.matrix, !p.b.transposed}, operand{p.a.matrix, !p.a.transposed}
		p.c = gemm.Dense(p.c.Data, 1, p.c.Rows)
	}
	m, n := p.c.Rows, p.c.Cols
	if p.a.transposed && m == 1 && p.a.Stride == 1 {
		p.a = operand{matrix: gemm.Dense(p.a.Data, 1, p.k)}
	}
	if p.b.transposed && p.k == 1 && p.b.Stride == 1 || !p.b.transposed && n == 1 && p.b.Stride == 1 && p.k > 1 {
		p.b = operand{gemm.Dense(p.b.Data, p.b.Cols, p.b.Rows), !p.b.transposed}
	}

	work := int64(m) * int64(n) * int64(p.k)
	if work <= small {
		if p.b.transposed {
			p.block(0, 0, m, n)
		} else {
			p.multiply(p.c, p.a.matrix, p.b.matrix, p.mode)
		}
		return
	}
	p.rows, p.cols = min(m, blockRows), blockCols
	for p.cols > stripWidth && p.blocks() < minBlocks {
		p.cols /= 2
	}
	// With few rows, fetching B takes longer than the arithmetic.
	cost := time.Duration(work / int64(m) * int64(max(m, 2*few)) / perNanosecond)

	shared := products.Get().(*product)
	*shared = *p
	parallel.Do(shared, p.blocks(), cost)
	*shared = product{}
	products.Put(shared)
}

func (p *product) blocks() int { return parts(p.c.Rows, p.rows) * parts(p.c.Cols, p.cols) }

func parts(n, size int) int { return (n + size - 1) / size }

// Run implements parallel.Task.
func (p *product) Run(item int) {
	across := parts(p.c.Cols, p.cols)
	i, j := item/across*p.rows, item%across*p.cols
	p.block(i, j, min(p.rows, p.c.Rows-i), min(p.cols, p.c.Cols-j))
}

// block computes the part of C that has the given size and starts at (i, j).
func (p *product) block(i, j, rows, cols int) {
	c := p.c.Block(i, j, rows, cols)
	switch fewRows := p.c.Rows <= few; {
	case !p.b.transposed && fewRows:
		for l := 0; l < p.k; l += fewDepth {
			depth := min(fewDepth, p.k-l)
			p.multiply(c, p.a.block(i, l, rows, depth), p.b.block(l, j, depth, cols), p.mode || l > 0)
		}
	case p.b.transposed && !p.a.transposed && (fewRows || p.c.Cols <= few && p.k >= stripWidth):
		gemm.MulTransB(c, p.a.Band(i, rows), p.b.Band(j, cols), p.alpha, p.mode)
	default:
		p.byStrips(c, i, j)
	}
}

// byStrips computes the block c, which starts at (i, j), from compact copies of
// one strip of B after another.
func (p *product) byStrips(c matrix, i, j int) {
	buffer := strips.Get().(*[stripDepth * stripWidth]float32)
	for l := 0; l < p.k; l += stripDepth {
		depth := min(stripDepth, p.k-l)
		a := p.a.block(i, l, c.Rows, depth)
		for s := 0; s < c.Cols; s += stripWidth {
			width := min(stripWidth, c.Cols-s)
			strip := matrix{Data: buffer[:], Rows: depth, Cols: width, Stride: stripWidth}
			if b := p.b.block(l, j+s, depth, width); p.b.transposed {
				gemm.Transpose(strip, b)
			} else {
				gemm.Copy(strip, b)
			}
			p.multiply(c.Block(0, s, c.Rows, width), a, strip, p.mode || l > 0)
		}
	}
	strips.Put(buffer)
}

// multiply multiplies a stored block of A by a block of op(B).
func (p *product) multiply(c, a, b matrix, mode gemm.Mode) {
	if p.a.transposed {
		gemm.MulTransA(c, a, b, p.alpha, mode)
	} else {
		gemm.Mul(c, a, b, p.alpha, mode)
	}
}
