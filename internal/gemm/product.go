package gemm

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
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
	// small is the most multiply-adds for which blocks and threads do not pay.
	small = 1 << 16
)

// A job is a product, cut into blocks of C.
// Every element sums its terms in an order that the sizes alone decide.
type job[T Float] struct {
	a, b  Operand[T]
	c     Matrix[T]
	k     int
	alpha T
	mode  Mode

	rows, cols int // of a block
}

var (
	jobs32 pool.Of[job[float32]]
	jobs64 pool.Of[job[float64]]
	strips pool.Of[[stripDepth * stripWidth]float64]
)

// A Precision says how a product treats the elements of float32 operands.
type Precision bool

// The precisions. BFloat16 is a permission, which is used where it pays.
const (
	Full     Precision = false
	BFloat16 Precision = true
)

// HasBFloat16 reports whether products can use BFloat16 on this CPU.
func HasBFloat16() bool { return false }

// Product computes alpha·A·B into C on up to GOMAXPROCS threads.
func Product[T Float](c Matrix[T], a, b Operand[T], alpha T, mode Mode, _ Precision) {
	m, k := a.size()
	depth, n := b.size()
	require(m == c.rows && n == c.cols && k == depth)
	p := job[T]{a: a, b: b, c: c, k: k, alpha: alpha, mode: mode}
	p.compute()
}

// turnColumns restates the product so that it has no single columns.
func (p *job[T]) turnColumns() {
	if isColumn(p.c) { // Cᵀ = Bᵀ·Aᵀ
		p.a, p.b, p.c = Operand[T]{p.b.Matrix, !p.b.transposed}, Operand[T]{p.a.Matrix, !p.a.transposed}, asRow(p.c)
	}
	if p.a.transposed && isColumn(p.a.Matrix) {
		p.a = Operand[T]{asRow(p.a.Matrix), false}
	}
	if isColumn(p.b.Matrix) {
		p.b = Operand[T]{asRow(p.b.Matrix), !p.b.transposed}
	}
}

func (p *job[T]) compute() {
	p.turnColumns()
	m, n := p.c.Rows(), p.c.Cols()
	work := int64(m) * int64(n) * int64(p.k)
	if work <= small {
		if p.b.transposed {
			p.block(0, 0, m, n)
		} else {
			p.multiply(p.c, p.a.Matrix, p.b.Matrix, p.mode)
		}
		return
	}
	p.rows, p.cols = min(m, blockRows), blockCols
	for p.cols > stripWidth && p.blocks() < minBlocks {
		p.cols /= 2
	}
	// With few rows, fetching B takes longer than the arithmetic.
	cost := time.Duration(work / int64(m) * int64(max(m, 2*few)) / PerNanosecond)

	jobs, ok := any(&jobs32).(*pool.Of[job[T]])
	if !ok {
		jobs = any(&jobs64).(*pool.Of[job[T]])
	}
	shared := jobs.Get()
	*shared = *p
	parallel.Do(shared, p.blocks(), cost)
	*shared = job[T]{}
	jobs.Put(shared)
}

func (p *job[T]) blocks() int { return parts(p.c.Rows(), p.rows) * parts(p.c.Cols(), p.cols) }

func parts(n, size int) int { return (n + size - 1) / size }

// Run implements parallel.Task.
func (p *job[T]) Run(item int) {
	across := parts(p.c.Cols(), p.cols)
	i, j := item/across*p.rows, item%across*p.cols
	p.block(i, j, min(p.rows, p.c.Rows()-i), min(p.cols, p.c.Cols()-j))
}

// block computes the part of C that has the given size and starts at (i, j).
func (p *job[T]) block(i, j, rows, cols int) {
	c := p.c.Block(i, j, rows, cols)
	switch {
	case !p.b.transposed && p.c.Rows() <= few:
		for l := 0; l < p.k; l += fewDepth {
			depth := min(fewDepth, p.k-l)
			p.multiply(c, p.a.block(i, l, rows, depth), p.b.block(l, j, depth, cols), p.mode || l > 0)
		}
	case p.b.transposed && !p.a.transposed && p.dotsWin():
		MulTransB(c, p.a.Band(i, rows), p.b.Band(j, cols), p.alpha, p.mode)
	default:
		p.byStrips(c, i, j)
	}
}

// dotsWin reports whether dot products beat transposing B, as they do when B is
// used by few rows, or when deep sums would fill few of a tile's lanes.
func (p *job[T]) dotsWin() bool {
	m, n := p.c.Rows(), p.c.Cols()
	return m <= few || p.k >= stripWidth && (n < 2*few || m*n <= few*stripWidth)
}

// byStrips computes the block c, which starts at (i, j), from compact copies of
// one strip of B after another.
func (p *job[T]) byStrips(c Matrix[T], i, j int) {
	buffer := strips.Get()
	for l := 0; l < p.k; l += stripDepth {
		depth := min(stripDepth, p.k-l)
		a := p.a.block(i, l, c.Rows(), depth)
		for s := 0; s < c.Cols(); s += stripWidth {
			width := min(stripWidth, c.Cols()-s)
			strip := Strided(as[T](buffer[:]), depth, width, stripWidth)
			if b := p.b.block(l, j+s, depth, width); p.b.transposed {
				Transpose(strip, b)
			} else {
				Copy(strip, b)
			}
			p.multiply(c.Block(0, s, c.Rows(), width), a, strip, p.mode || l > 0)
		}
	}
	strips.Put(buffer)
}

// multiply multiplies a stored block of A by a block of op(B).
func (p *job[T]) multiply(c, a, b Matrix[T], mode Mode) {
	if p.a.transposed {
		MulTransA(c, a, b, p.alpha, mode)
	} else {
		Mul(c, a, b, p.alpha, mode)
	}
}
