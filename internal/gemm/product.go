package gemm

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/elem"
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
func Product[T elem.Float](c Matrix[T], a, b Operand[T], alpha T, mode Mode, precision Precision) {
	m, k := a.size()
	depth, n := b.size()
	require(m == c.rows && n == c.cols && k == depth)
	p := job[T]{multiplier: &active[T]().full, a: a, b: b, c: c.Plain(), m: m, n: n, k: k, alpha: alpha, mode: mode}
	if rounding := active[T]().bfloat16; precision == BFloat16 && rounding != nil {
		p.multiplier = rounding
	}
	p.plan()
	if p.work() <= small {
		p.block(p.c.Matrix, p.a.Matrix, p.b.Matrix)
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
type job[T elem.Float] struct {
	*multiplier[T]
	a, b, c Operand[T]
	m, n, k int
	alpha   T
	mode    Mode

	method     method
	turnB      bool // whether the method needs B transposed from how it is stored
	rows, cols int  // of a block
}

var (
	jobs32 pool.Of[job[float32]]
	jobs64 pool.Of[job[float64]]
)

// A method is a way to compute a block.
type method int

const (
	byPanels method = iota // from packed copies of B
	byDots                 // along the rows of a transposed B
	byRows                 // from a few rows of B at a time, where they lie
	atOnce                 // with no regard for caches
)

const (
	// small is the most multiply-adds for which threads do not pay, and medium the
	// most for which panels do not.
	small, medium = 1 << 16, 1 << 22
	// cachedB is the most elements of a B that stays cached whatever its stride.
	cachedB = 1 << 15
	// few is the most rows of C for which it does not pay to transpose B.
	few = 4
	// fewRows is the most for which it may not pay to copy B at all.
	fewRows = 8
	// fewFlipped is the most rows of C for which it pays to transpose A and C in
	// place of B.
	fewFlipped = 128
	// fewDepth is how many rows of an uncopied B the prefetcher can follow.
	fewDepth = 32
	// dotsBytes is so much of B that starting to stream it costs next to nothing.
	dotsBytes = 1 << 20
	// tall is so many rows that copying B for them costs next to nothing.
	tall = 1024
)

func (p *job[T]) work() int64 { return int64(p.m) * int64(p.n) * int64(p.k) }

func (p *job[T]) cost() time.Duration {
	// With few rows, fetching B takes longer than the arithmetic.
	return time.Duration(int64(max(p.m, 2*few)) * int64(p.n) * int64(p.k) / PerNanosecond)
}

// plan chooses the method, and restates the product to suit it.
func (p *job[T]) plan() {
	p.turnColumns()
	// Flipping transposes C, and A unless it is so already, in place of B.
	if p.b.transposed && !p.suitsDots() && p.m <= fewFlipped && 2*p.m < p.k && (p.a.transposed || 2*p.m < p.n) {
		p.flip()
	}
	switch {
	case p.suitsDots():
		p.method, p.turnB = byDots, !p.b.transposed
	case p.packing() > 1:
		p.method = byPanels
	case !p.b.transposed && p.m <= fewRows && p.work() > small:
		p.method = byRows
	case p.work() <= small, p.work() <= medium && p.k*p.n <= cachedB:
		p.method, p.turnB = atOnce, p.b.transposed
	}
}

// suitsDots reports whether dot products beat tiles, as they do when few rows use
// a transposed B, or when deep sums would fill few of a tile's lanes.
func (p *job[T]) suitsDots() bool {
	const deep = 32 // terms, from which summing a vector's lanes is a small part
	narrow := p.n < 2*few && p.k >= deep
	switch {
	case p.a.transposed:
		return false
	case p.b.transposed:
		return narrow || p.m <= few || p.m <= fewRows && p.k >= 2*deep
	}
	return narrow && p.m >= deep && p.k <= maxDot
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

// divide chooses the largest blocks that threads can share about evenly. Each cut
// has an operand read again, and square blocks have the least of that.
func (p *job[T]) divide(threads int) {
	across := 1
	if p.method == byDots && p.m <= fewRows {
		// Cuts cost little here, and let one thread take over from a slower one.
		across = threads * parts(p.n, threads*parts(dotsBytes/sizeOf[T](), p.k))
	}
	for down := parts(p.m, tall); ; {
		p.rows, p.cols = share(p.m, down, p.height), share(p.n, across, p.width)
		blocks, lowest, narrowest := p.blocks(), p.rows == p.height, p.cols == p.width
		idle := parts(blocks, threads)*threads - blocks // threads in the last round
		switch {
		case 8*idle <= blocks, lowest && narrowest:
			return
		case narrowest || p.rows >= p.cols+p.height:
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
	p.block(p.c.part(i, j, p.rows, p.cols).Matrix, p.a.part(i, 0, p.rows, p.k).Matrix, p.b.part(0, j, p.k, p.cols).Matrix)
}

// block computes a block of C from its rows of A and its columns of B, all as
// they are stored.
func (p *job[T]) block(c, a, b Matrix[T]) {
	if p.method != byPanels && !p.turnB && !p.c.transposed {
		p.compute(nil, c, a, b)
		return
	}
	packers := byType[T, pool.Of[packer[T]]](&packers32, &packers64)
	pack := packers.Get()
	if p.turnB {
		turned := scratch(&pack.b, b.cols, b.rows)
		Transpose(turned, b)
		b = turned
	}
	if p.c.transposed {
		flipped := scratch(&pack.c, c.cols, c.rows)
		if p.mode == Add {
			Transpose(flipped, c)
		}
		p.compute(pack, flipped, a, b)
		Transpose(c, flipped)
	} else {
		p.compute(pack, c, a, b)
	}
	packers.Put(pack)
}

func (p *job[T]) compute(pack *packer[T], c, a, b Matrix[T]) {
	switch p.method {
	case byPanels:
		p.byPanels(pack, c, Operand[T]{a, p.a.transposed}, Operand[T]{b, p.b.transposed})
	case byDots:
		p.mulTransB(c, a, b, p.alpha, p.mode)
	case byRows:
		for l := 0; l < p.k; l += fewDepth {
			depth := min(fewDepth, p.k-l)
			terms := Operand[T]{a, p.a.transposed}.part(0, l, c.rows, depth)
			active[T]().full.mul(c, terms.Matrix, b.Band(l, depth), p.a.transposed, p.alpha, p.mode || l > 0)
		}
	case atOnce:
		active[T]().full.mul(c, a, b, p.a.transposed, p.alpha, p.mode)
	}
}
