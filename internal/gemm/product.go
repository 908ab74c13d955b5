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
	// BFloat16 rounds them to nearest even, sums in float32, and treats subnormal
	// numbers as 0. For float64, and unless [HasBFloat16], it is the same as Full.
	// With a 16-bit B and few rows it may also be, since memory limits such a product.
	BFloat16 Precision = true
)

// Product computes alpha·A·B into C. It divides the work among threads, gives the
// same bits on any number of them, and allocates nothing once warm.
func Product[T elem.Float](c Matrix[T], a, b Operand[T], alpha T, mode Mode, precision Precision) {
	runProduct(c, &a, &b, alpha, mode, precision, false)
}

// SerialProduct is [Product] on the calling goroutine alone, with the same bits.
func SerialProduct[T elem.Float](c Matrix[T], a, b Operand[T], alpha T, mode Mode, precision Precision) {
	runProduct(c, &a, &b, alpha, mode, precision, true)
}

func runProduct[T elem.Float](c Matrix[T], a, b *Operand[T], alpha T, mode Mode, precision Precision, serial bool) {
	if tinyProduct(c, a, b, alpha, mode, precision) {
		return
	}
	p := job[T]{a: *a, b: *b, c: c.Plain(), alpha: alpha, mode: mode}
	p.plan(precision)
	switch {
	case p.work() <= smallWork:
		p.computeBlock(p.c.matrix(), p.a, p.b)
	case serial:
		p.divide(1)
		for item := range p.blocks() {
			p.Run(item)
		}
	default:
		p.divide(parallel.Threads())
		jobs := pool.For[T, job[T]](&jobPools)
		shared := jobs.Get()
		*shared = p
		parallel.Do(shared, p.blocks(), p.cost())
		*shared = job[T]{}
		jobs.Put(shared)
	}
}

// A job is a product, cut into blocks of C. The order in which an element sums its
// terms depends on the job's sizes alone, and not on the blocks.
type job[T elem.Float] struct {
	*multiplier[T]
	a, b, c Operand[T]
	m, n, k int
	alpha   T
	mode    Mode

	method     method
	transposeB bool // the method needs a copy of B in the other storage order
	rows, cols int  // of a block
}

var jobPools pool.Pair[job[float32], job[float64]]

// A method is a way to compute a block.
type method int

const (
	byPanels  method = iota // from packed copies of B
	byDots                  // as dot products with the stored rows of a transposed B
	byRows                  // from a few rows of B at a time, without copying them
	unblocked               // in one piece, with no regard for caches
)

const (
	// Threads do not pay for up to smallWork multiply-adds, nor panels for up to
	// mediumWork.
	smallWork, mediumWork = 1 << 16, 1 << 22
	// cachedB is the most elements of a B that stays cached whatever its stride.
	cachedB = 1 << 15
	// veryFewRows is the most rows of C for which it never pays to transpose B.
	veryFewRows = 4
	// fewRows is the most rows of C for which it may not pay to copy B at all.
	fewRows = 8
	// maxSwappedRows is the most rows of C for which it pays to transpose A and C
	// instead of B.
	maxSwappedRows = 128
	// rowsAtOnce is how many rows of an uncopied B the CPU's prefetcher can follow.
	rowsAtOnce = 32
	// dotsBytes is a part of B that is so large that starting to stream it costs
	// next to nothing.
	dotsBytes = 1 << 20
	// manyRows is so many rows of C that copying B for them costs next to nothing.
	manyRows = 1024
)

func (p *job[T]) work() int64 { return int64(p.m) * int64(p.n) * int64(p.k) }

func (p *job[T]) cost() time.Duration {
	// With few rows, fetching B takes longer than the arithmetic.
	return time.Duration(int64(max(p.m, fewRows)) * int64(p.n) * int64(p.k) / PerNanosecond)
}

// plan chooses the kernels and the method, and restates the
// product to suit them.
func (p *job[T]) plan(precision Precision) {
	m, k := p.a.size()
	_, n := p.b.size()
	p.m, p.n, p.k, p.multiplier = m, n, k, &active[T]().full
	if rounding := active[T]().bfloat16; precision == BFloat16 && rounding != nil {
		p.multiplier = rounding
	}

	p.replaceColumns()
	// After the swap, C is transposed instead of B, and so is A unless it already was.
	if p.b.transposed && !p.suitsDots() && p.m <= maxSwappedRows && 2*p.m < p.k && (p.a.transposed || 2*p.m < p.n) {
		p.swapOperands()
	}
	switch {
	case p.suitsDots():
		p.method, p.transposeB = byDots, !p.b.transposed
	case p.termsPerElement() > 1, p.a.isHalf(), p.b.isHalf(): // packing converts them
		p.method = byPanels
	case !p.b.transposed && p.m <= fewRows && p.work() > smallWork:
		p.method = byRows
	case p.work() <= smallWork, p.work() <= mediumWork && p.k*p.n <= cachedB:
		p.method, p.transposeB = unblocked, p.b.transposed
	}
}

// suitsDots reports whether dot products are faster than tiles. They are when few
// rows multiply a transposed B, and when long sums would fill few of a tile's lanes.
func (p *job[T]) suitsDots() bool {
	const long = 32 // terms, from which adding up a vector's lanes is a small part
	narrow := p.n < 2*veryFewRows && p.k >= long
	switch {
	case p.a.transposed, p.a.isHalf():
		return false
	case p.b.transposed:
		return narrow || p.m <= veryFewRows || p.k >= 2*long && p.m <= p.maxRowsForDots()
	}
	return narrow && p.m >= long && p.k <= maxDot && !p.b.isHalf()
}

// maxRowsForDots returns the most rows for which dot products with a transposed B
// are faster than swapping the operands, which makes the rows a tile's width. More
// rows fill that width better, and shorter sums spend more time adding up lanes.
func (p *job[T]) maxRowsForDots() int {
	const termsPerRow = 16
	most := p.width / 2
	if p.b.isHalf() { // after a swap, B would have to be widened in a pass of its own
		most = p.width * 7 / 8
	} else if p.termsPerElement() > 1 { // the dots kernel rounds B again for each tile
		most = fewRows
	}
	return max(fewRows, min(most, p.k/termsPerRow))
}

// swapOperands restates the product as Cᵀ = Bᵀ·Aᵀ.
func (p *job[T]) swapOperands() {
	p.a, p.b, p.c, p.m, p.n = p.b.Transposed(), p.a.Transposed(), p.c.Transposed(), p.n, p.m
}

// replaceColumns restates the product so that single columns become rows.
func (p *job[T]) replaceColumns() {
	if p.c.isColumn() {
		p.swapOperands()
		p.c = p.c.asRow()
	}
	if p.a.transposed && p.a.isColumn() {
		p.a = p.a.asRow()
	}
	if p.b.isColumn() {
		p.b = p.b.asRow()
	}
}

// divide chooses the largest blocks that the threads can share about evenly. Each
// cut makes one operand be read again, and square blocks need the least of that.
func (p *job[T]) divide(threads int) {
	across := 1
	if p.method == byDots && p.m <= p.maxRowsForDots() {
		// Cuts cost little here, and let one thread take over from a slower one.
		across = threads * ceilDiv(p.n, threads*ceilDiv(dotsBytes/p.b.elementBytes(), p.k))
	}
	for down := ceilDiv(p.m, manyRows); ; {
		p.rows, p.cols = partSize(p.m, down, p.height), partSize(p.n, across, p.width)
		blocks, lowest, narrowest := p.blocks(), p.rows == p.height, p.cols == p.width
		idle := ceilDiv(blocks, threads)*threads - blocks // threads in the last round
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

func (p *job[T]) blocks() int { return ceilDiv(p.m, p.rows) * ceilDiv(p.n, p.cols) }

// ceilDiv returns n/size, rounded up.
func ceilDiv(n, size int) int { return (n + size - 1) / size }

// partSize returns the least multiple of unit such that count parts of that size
// cover n.
func partSize(n, count, unit int) int { return ceilDiv(ceilDiv(n, count), unit) * unit }

// Run implements parallel.Task.
func (p *job[T]) Run(item int) {
	across := ceilDiv(p.n, p.cols)
	i, j := item/across*p.rows, item%across*p.cols
	p.computeBlock(p.c.Block(i, j, p.rows, p.cols).matrix(), p.a.Block(i, 0, p.rows, p.k), p.b.Block(0, j, p.k, p.cols))
}

// computeBlock computes a block of C, given as it is stored, from its rows of A and
// its columns of B.
func (p *job[T]) computeBlock(c Matrix[T], a, b Operand[T]) {
	if p.method != byPanels && !p.transposeB && !p.c.transposed && !b.isHalf() {
		p.multiply(nil, c, a, b)
		return
	}
	packers := pool.For[T, packer[T]](&packerPools)
	pack := packers.Get()
	pack.multiplier = p.multiplier
	if p.transposeB {
		copied, wasTransposed := scratch(&pack.b, b.cols, b.rows), b.transposed
		Transpose(copied, b.matrix())
		b = copied.Plain()
		b.transposed = !wasTransposed
	}
	if p.c.transposed {
		copied := scratch(&pack.c, c.cols, c.rows)
		if p.mode == Add {
			Transpose(copied, c)
		}
		p.multiply(pack, copied, a, b)
		Transpose(c, copied)
	} else {
		p.multiply(pack, c, a, b)
	}
	packers.Put(pack)
}

// multiply applies the job's method.
func (p *job[T]) multiply(pack *packer[T], c Matrix[T], a, b Operand[T]) {
	switch p.method {
	case byPanels:
		p.byPanels(pack, c, a, b)
	case byDots:
		p.byDots(pack, c, a.matrix(), b)
	case byRows:
		depth := rowsAtOnce
		if p.m == 1 && p.n*elem.Size[T]()%cacheWay == 0 {
			depth = cacheWays // more rows would evict each other
		}
		for l := 0; l < p.k; l += depth {
			active[T]().full.mul(c, a.Block(0, l, c.rows, depth).matrix(), b.Block(l, 0, depth, c.cols).matrix(),
				a.transposed, p.alpha, p.mode || l > 0)
		}
	case unblocked:
		active[T]().full.mul(c, a.matrix(), b.matrix(), a.transposed, p.alpha, p.mode)
	}
}
