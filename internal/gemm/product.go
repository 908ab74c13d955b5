package gemm

import (
	"time"
	"unsafe"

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
	p := job[T]{a: a, b: b, c: c, k: k, alpha: alpha, mode: mode, multiplier: &active[T]().full}
	p.turnColumns()
	if rounding := active[T]().bfloat16; precision == BFloat16 && rounding != nil {
		p.multiplier = rounding
	} else {
		p.method = p.bestMethod()
	}
	if p.work() <= small {
		p.block(0, 0, p.c.rows, p.c.cols)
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
// order that the method and k decide, whatever the cut.
type job[T Float] struct {
	*multiplier[T]
	a, b  Operand[T]
	c     Matrix[T]
	k     int
	alpha T
	mode  Mode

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
	// few is the most rows of C for which it does not pay to copy B, and fewDots
	// the most for which it does not pay to transpose it.
	few, fewDots = 4, 24
	// fewDepth is how many rows of an uncopied B the prefetcher can follow.
	fewDepth = 16
	// panelDepth keeps a tile's rows of A in the first-level cache.
	panelDepth = 256
	// tall is so many rows that copying B for them costs next to nothing.
	tall = 1024
	// plenty is so many blocks for each thread that all finish at about one time.
	plenty = 8
)

func (p *job[T]) work() int64 { return int64(p.c.rows) * int64(p.c.cols) * int64(p.k) }

func (p *job[T]) cost() time.Duration {
	// With few rows, fetching B takes longer than the arithmetic.
	return time.Duration(int64(max(p.c.rows, 2*few)) * int64(p.c.cols) * int64(p.k) / PerNanosecond)
}

// turnColumns restates the product so that it has no single columns.
func (p *job[T]) turnColumns() {
	if isColumn(p.c) { // Cᵀ = Bᵀ·Aᵀ
		p.a, p.b, p.c = Operand[T]{p.b.Matrix, !p.b.transposed}, Operand[T]{p.a.Matrix, !p.a.transposed}, asRow(p.c)
	}
	if p.a.transposed && isColumn(p.a.Matrix) {
		p.a = asRow(p.a.Matrix).Plain()
	}
	if isColumn(p.b.Matrix) {
		p.b = Operand[T]{asRow(p.b.Matrix), !p.b.transposed}
	}
}

func (p *job[T]) bestMethod() method {
	const deep = 32 // terms, from which summing a vector's lanes is a small part
	m, n := p.c.rows, p.c.cols
	switch {
	case !p.b.transposed && p.work() <= small:
		return atOnce
	case !p.b.transposed && m <= few:
		return byRows
	case p.b.transposed && !p.a.transposed && (m <= few || p.k >= deep && n < 2*few || m <= fewDots && p.k >= deep*m/few):
		return byDots
	}
	return byPanels
}

// depth returns how many terms a panel holds. All panels are about alike.
func (p *job[T]) depth() int {
	return share(p.k, parts(p.k, panelDepth*p.packing()), perLine[T]()*p.packing())
}

// divide chooses blocks as large as caches allow and threads can share evenly.
func (p *job[T]) divide(threads int) {
	m, n := p.c.rows, p.c.cols
	down, across := 1, 1
	// Each cut down the middle has A read again, and each cut across B.
	slimness := 4 // the rows for each column at which these cost the same
	if p.a.transposed || p.packing() > 1 {
		slimness = 1
	}
	if p.method == byPanels {
		columnBytes := max(parts(p.depth(), p.packing()), panelDepth/2) * int(unsafe.Sizeof(p.alpha))
		across = parts(n, p.panelBytes/columnBytes)
	}
	for {
		p.rows, p.cols = share(m, down, p.height), share(n, across, p.width)
		blocks, narrowest := p.blocks(), p.cols == p.width
		even := blocks%threads == 0 && p.rows <= tall
		switch {
		case threads == 1, even, blocks >= plenty*threads, narrowest && p.rows == p.height:
			return
		case narrowest || p.rows > min(tall, slimness*p.cols):
			down++
		default:
			across++
		}
	}
}

func (p *job[T]) blocks() int { return parts(p.c.rows, p.rows) * parts(p.c.cols, p.cols) }

// parts returns how many parts of the given size cover n.
func parts(n, size int) int { return (n + size - 1) / size }

// share returns the least multiple of unit of which count cover n.
func share(n, count, unit int) int { return parts(parts(n, count), unit) * unit }

// Run implements parallel.Task.
func (p *job[T]) Run(item int) {
	across := parts(p.c.cols, p.cols)
	i, j := item/across*p.rows, item%across*p.cols
	p.block(i, j, min(p.rows, p.c.rows-i), min(p.cols, p.c.cols-j))
}

// block computes the part of C that has the given size and starts at (i, j).
func (p *job[T]) block(i, j, rows, cols int) {
	c := p.c.Block(i, j, rows, cols)
	switch p.method {
	case byPanels:
		p.byPanels(c, i, j)
	case byDots:
		MulTransB(c, p.a.Band(i, rows), p.b.Band(j, cols), p.alpha, p.mode)
	case byRows:
		for l := 0; l < p.k; l += fewDepth {
			depth := min(fewDepth, p.k-l)
			mul(c, p.a.block(i, l, rows, depth), p.b.block(l, j, depth, cols), p.a.transposed, p.alpha, p.mode || l > 0)
		}
	case atOnce:
		mul(c, p.a.Matrix, p.b.Matrix, p.a.transposed, p.alpha, p.mode)
	}
}

// byPanels computes the block c, which starts at (i, j). A panel of B stays in
// the second-level cache, and a tile's rows of A in the first.
func (p *job[T]) byPanels(c Matrix[T], i, j int) {
	pack := packers[T]().Get()
	pack.multiplier = p.multiplier
	for l, step := 0, p.depth(); l < p.k; l += step {
		depth := min(step, p.k-l)
		b := pack.panel(&p.b, l, j, depth, c.cols)
		for top := 0; top < c.rows; top += packRows {
			a := pack.band(&p.a, i+top, l, min(packRows, c.rows-top), depth)
			for row := 0; row < a.rows; row += p.height {
				p.product(c.at(top+row, 0), c.stride, a.at(row, 0), a.stride, 1, b.first, p.width, b.stride,
					min(p.height, a.rows-row), c.cols, a.cols, p.alpha, p.mode == Add || l > 0)
			}
		}
	}
	packers[T]().Put(pack)
}
