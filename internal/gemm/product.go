package gemm

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// A Precision says how a product treats the elements of its operands.
type Precision bool

const (
	// Full takes them as they are.
	Full Precision = false
	// BFloat16 rounds them to nearest even, sums in float32, and takes subnormal
	// numbers for 0. For float64, and unless [HasBFloat16], it is the same as Full.
	BFloat16 Precision = true
)

// Product computes alpha·A·B into C. It shares the work among threads, with the
// same bits on any number of them, and allocates nothing once warm.
func Product[T Float](c Matrix[T], a, b Operand[T], alpha T, mode Mode, precision Precision) {
	m, k := a.size()
	depth, n := b.size()
	require(m == c.rows && n == c.cols && k == depth)
	p := job[T]{multiplier: &active[T]().full, a: a, b: b, c: c.Plain(), m: m, n: n, k: k, alpha: alpha, mode: mode}
	if rounding := active[T]().bfloat16; precision == BFloat16 && rounding != nil {
		p.multiplier = rounding
	}
	p.plan()
	if p.isSmall() {
		p.block(p.c, p.a, p.b)
		return
	}
	p.divide(parallel.Threads())

	jobs := byType[T, pool.Of[job[T]]](&jobs32, &jobs64)
	shared := jobs.Get()
	*shared = p
	parallel.Do(shared, p.blocks(), p.cost())
	*shared = job[T]{}
	jobs.Put(shared)
}

// A job is a product, cut into blocks of C. Each element sums its terms in an
// order that the job's sizes decide, whatever the cut.
type job[T Float] struct {
	*multiplier[T]
	a, b, c Operand[T]
	m, n, k int
	alpha   T
	mode    Mode

	method     method
	rows, cols int // of a block
}

var (
	jobs32 pool.Of[job[float32]]
	jobs64 pool.Of[job[float64]]
)

// A method is a way to compute a block.
type method int

const (
	byPanels method = iota // from copies of B
	byDots                 // along the rows of a transposed B
	byRows                 // from a few rows of B at a time, where they lie
	atOnce                 // with no copies and no regard for caches
)

const (
	// small is the most multiply-adds for which copies and threads do not pay.
	small = 1 << 16
	// few is the most rows of C for which it does not pay to copy B.
	few = 4
	// fewDots is the most rows of C for which dot products can beat tiles.
	fewDots = 8
	// fewFlipped is the most rows of C for which it pays to transpose A and C in
	// place of B.
	fewFlipped = 128
	// fewDepth is how many rows of an uncopied B the prefetcher can follow.
	fewDepth = 16
	// tall is so many rows that copying B for them costs next to nothing.
	tall = 1024
	// plenty is so many blocks for each thread that all finish at about one time.
	plenty = 8
)

func (p *job[T]) isSmall() bool { return int64(p.m)*int64(p.n)*int64(p.k) <= small }

func (p *job[T]) cost() time.Duration {
	// With few rows, fetching B takes longer than the arithmetic.
	return time.Duration(int64(max(p.m, 2*few)) * int64(p.n) * int64(p.k) / PerNanosecond)
}

// plan chooses the method, and restates the product to suit it.
func (p *job[T]) plan() {
	const deep = 32 // terms, from which summing a vector's lanes is a small part
	p.turnColumns()
	m, n, k := p.m, p.n, p.k
	inPlace := !p.b.transposed && p.packing() == 1
	switch {
	case inPlace && p.isSmall():
		p.method = atOnce
	case inPlace && m <= few:
		p.method = byRows
	case p.b.transposed && !p.a.transposed && (m <= few || k >= deep && n < 2*few || m <= fewDots && k >= deep*m/few):
		p.method = byDots
	case p.b.transposed && m <= fewFlipped && 2*m < min(n, k):
		p.flip()
	}
}

// flip restates the product as Cᵀ = Bᵀ·Aᵀ.
func (p *job[T]) flip() {
	p.a, p.b, p.c, p.m, p.n = p.b.flipped(), p.a.flipped(), p.c.flipped(), p.n, p.m
}

// turnColumns restates the product so that it has no single columns.
func (p *job[T]) turnColumns() {
	if isColumn(p.c.Matrix) {
		p.flip()
		p.c = asRow(p.c.Matrix).Plain()
	}
	if p.a.transposed && isColumn(p.a.Matrix) {
		p.a = asRow(p.a.Matrix).Plain()
	}
	if isColumn(p.b.Matrix) {
		p.b = Operand[T]{asRow(p.b.Matrix), !p.b.transposed}
	}
}

// divide chooses the largest blocks that threads can share evenly. Each cut has
// an operand read again, and square blocks have the least of that.
func (p *job[T]) divide(threads int) {
	for down, across := parts(p.m, tall), 1; ; {
		p.rows, p.cols = share(p.m, down, p.height), share(p.n, across, p.width)
		blocks, lowest, narrowest := p.blocks(), p.rows == p.height, p.cols == p.width
		switch {
		case blocks%threads == 0, blocks >= plenty*threads, lowest && narrowest:
			return
		case narrowest || p.rows > p.cols:
			down++
		default:
			across++
		}
	}
}

func (p *job[T]) blocks() int { return parts(p.m, p.rows) * parts(p.n, p.cols) }

// parts returns how many parts of the given size cover n.
func parts(n, size int) int { return (n + size - 1) / size }

// share returns the least multiple of unit of which count cover n.
func share(n, count, unit int) int { return parts(parts(n, count), unit) * unit }

// Run implements parallel.Task.
func (p *job[T]) Run(item int) {
	across := parts(p.n, p.cols)
	i, j := item/across*p.rows, item%across*p.cols
	p.block(p.c.part(i, j, p.rows, p.cols), p.a.part(i, 0, p.rows, p.k), p.b.part(0, j, p.k, p.cols))
}

// block computes a block of C from its rows of A and its columns of B.
func (p *job[T]) block(c, a, b Operand[T]) {
	switch p.method {
	case byPanels:
		p.byPanels(c, a, b)
	case byDots:
		p.mulTransB(c.Matrix, a.Matrix, b.Matrix, p.alpha, p.mode)
	case byRows:
		for l := 0; l < p.k; l += fewDepth {
			mul(c.Matrix, a.part(0, l, c.rows, fewDepth).Matrix, b.part(l, 0, fewDepth, c.cols).Matrix, a.transposed, p.alpha, p.mode || l > 0)
		}
	case atOnce:
		mul(c.Matrix, a.Matrix, b.Matrix, a.transposed, p.alpha, p.mode)
	}
}
