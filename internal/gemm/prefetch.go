package gemm

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// Below minInterval, a kernel would ask for memory faster than that can deliver.
// Above maxInterval, the CPU would mispredict the end of the kernel's inner loop.
const minInterval, maxInterval = 2, 16

// A prefetcher makes a kernel prefetch the blocks that will be packed next, two
// cache lines at a time between its multiply-adds. That hides the wait for memory,
// whereas a burst of prefetches would stall the core. The assembly kernels depend
// on the layout of this struct.
type prefetcher struct {
	interval int    // steps along k between two prefetches
	a, b     cursor // b starts when a has ended
}

// A cursor is the part of a block that remains to be prefetched. Its sizes, apart
// from rows, are in bytes.
type cursor struct {
	row                         uintptr
	offset, width, stride, rows int
}

func cursorOver[T elem.Float](o Operand[T]) cursor {
	size := o.elementBytes()
	c := cursor{row: uintptr(o.first), offset: 0, width: o.cols * size, stride: o.stride * size, rows: o.rows}
	if (c.row|uintptr(c.stride))%pool.CacheLine != 0 {
		c.width += pool.CacheLine - 1 // a row may reach into one more line
	}
	return c
}

func (c *cursor) prefetches() int { return c.rows * ceilDiv(c.width, 2*pool.CacheLine) }

// setInterval chooses the interval for the next block of A, which takes the given
// number of steps. During that block, the kernel prefetches all of a, and an equal
// part of b for each of the blocks of A that are left.
func (p *prefetcher) setInterval(steps, blocksLeft int) {
	p.interval = max(minInterval, min(maxInterval, steps/(1+p.a.prefetches()+p.b.prefetches()/blocksLeft)))
}
