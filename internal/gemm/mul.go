package gemm

import "github.com/gorgonia-rope/rope/internal/elem"

// A Mode says what a product does with the matrix that receives it.
type Mode bool

// The modes. Set does not read the matrix, so NaN in it does not survive.
const (
	Set Mode = false
	Add Mode = true
)

// The largest block that one kernel call covers, since the scheduler cannot
// interrupt assembly.
const (
	maxRows  = 192 // a multiple of every tile's height
	maxCols  = 256
	maxDepth = 256 // of float32, and half that of float64, whose long sums then round less
)

// storeBoundDepth is the largest k for which storing C can take longer than the arithmetic.
const storeBoundDepth = 16

// Mul computes alpha·A·B into C on the calling goroutine, without copying the
// operands. The bits of an element do not depend on how many rows and columns
// are computed along with it.
func Mul[T elem.Float](c, a, b Matrix[T], alpha T, mode Mode) {
	require(a.rows == c.rows && a.cols == b.rows)
	active[T]().full.mul(c, a, b, false, alpha, mode)
}

// MulTransA computes alpha·Aᵀ·B into C, as Mul does.
func MulTransA[T elem.Float](c, a, b Matrix[T], alpha T, mode Mode) {
	require(a.cols == c.rows && a.rows == b.rows)
	active[T]().full.mul(c, a, b, true, alpha, mode)
}

func (u *multiplier[T]) mul(c, a, b Matrix[T], transposed bool, alpha T, mode Mode) {
	m, n, k := c.rows, c.cols, b.rows
	require(b.cols == n)
	aRow, aCol := a.stride, 1
	if transposed {
		aRow, aCol = aCol, aRow
	}
	depth := maxDepth * 4 / elem.Size[T]()
	height := maxRows
	if k <= storeBoundDepth && n >= maxCols/2 && competesForCache[T](c.stride) {
		height = u.height // C is then written along its rows, and not down its columns
	}
	for l := 0; l < k; l += depth {
		for i := 0; i < m; i += height {
			for j := 0; j < n; j += maxCols {
				u.product(c.at(i, j), c.stride, a.at(0, i*aRow+l*aCol), aRow, aCol, b.at(l, j), b.stride, u.width,
					min(height, m-i), min(maxCols, n-j), min(depth, k-l), alpha, mode == Add || l > 0, nil)
			}
		}
	}
}
