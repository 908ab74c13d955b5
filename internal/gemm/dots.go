package gemm

import "github.com/gorgonia-rope/rope/internal/elem"

// The largest block that one call of a dots kernel covers.
const maxDotRows, maxDotCols, maxDot = 36, 512, 4096

// halfStep must divide k in the dots kernels for a 16-bit B. AVX2 cannot load a
// part of a vector of 16-bit elements.
const halfStep = 16

// widenedRows is how many rows of a 16-bit B are widened at a time, where no dots
// kernel reads them directly.
const widenedRows = 4

// A dotsKernel computes, for each i < m and j < n,
//
//	sum := Σ a[i*aRow+l] * b[j*bRow+l] over l < k
//	c[i*cRow+j] = alpha*sum, plus what it held if add is true
//
// The last n%4 columns may be summed in another order than the rest.
type dotsKernel[T elem.Float, B any] func(c *T, cRow int, a *T, aRow int, b *B, bRow, m, n, k int, alpha T, add bool)

// MulTransB computes alpha·A·Bᵀ into C as dot products. With more than a few
// rows and columns in C, Transpose followed by Mul is faster.
func MulTransB[T elem.Float](c, a, b Matrix[T], alpha T, mode Mode) {
	require(a.rows == c.rows && b.rows == c.cols && b.cols == a.cols)
	active[T]().full.dots.run(c, a, b.first, b.stride, alpha, mode)
}

// run computes alpha·A·Bᵀ into C, for a B of a matching size that starts at b.
func (kernel dotsKernel[T, B]) run(c, a Matrix[T], b *B, bRow int, alpha T, mode Mode) {
	m, n, k := c.rows, c.cols, a.cols
	for j := 0; j < n; j += maxDotCols {
		for l := 0; l < k; l += maxDot {
			for i := 0; i < m; i += maxDotRows {
				kernel(c.at(i, j), c.stride, a.at(i, l), a.stride, advance(b, j*bRow+l), bRow,
					min(maxDotRows, m-i), min(maxDotCols, n-j), min(maxDot, k-l), alpha, mode == Add || l > 0)
			}
		}
	}
}

// byDots computes a block of C from its rows of A and the stored rows of a
// transposed B. It uses pack only if B is in 16 bits.
func (p *job[T]) byDots(pack *packer[T], c, a Matrix[T], b Operand[T]) {
	direct := active[T]().dotsHalf[b.format]
	switch {
	case !b.isHalf():
		p.dots.run(c, a, b.matrix().first, b.stride, p.alpha, p.mode)
	case p.isPaired(b):
		pairs := pack.packAlong(b)
		for i := 0; i < c.rows; i += maxDotRows {
			rows := min(maxDotRows, c.rows-i)
			p.dotsPairs.run(c.RowRange(i, rows), pack.packAlong(a.RowRange(i, rows).Plain()), pairs.first, pairs.stride, p.alpha, p.mode)
		}
	case direct != nil && p.k%halfStep == 0:
		direct.run(c, a, (*uint16)(b.first), b.stride, p.alpha, p.mode)
	default:
		for j := 0; j < c.cols; j += widenedRows {
			wide := pack.widen(b.Block(0, j, p.k, widenedRows))
			p.dots.run(c.Block(0, j, c.rows, wide.rows), a, wide.first, wide.stride, p.alpha, p.mode)
		}
	}
}
