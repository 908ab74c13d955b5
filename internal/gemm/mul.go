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
	maxDepth = 256
	// The same for dot products, which have few rows.
	maxDotRows, maxDotCols, maxDot = 24, 512, 4096
)

// Mul computes alpha·A·B into C on the calling goroutine, from the operands where
// they lie. The bits of an element do not depend on how many rows and columns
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
	for l := 0; l < k; l += maxDepth {
		for i := 0; i < m; i += maxRows {
			for j := 0; j < n; j += maxCols {
				u.product(c.at(i, j), c.stride, a.at(0, i*aRow+l*aCol), aRow, aCol, b.at(l, j), b.stride, u.width,
					min(maxRows, m-i), min(maxCols, n-j), min(maxDepth, k-l), alpha, mode == Add || l > 0, nil)
			}
		}
	}
}

// MulTransB computes alpha·A·Bᵀ into C as dot products. With more than a few
// rows and columns in C, Transpose followed by Mul is faster.
func MulTransB[T elem.Float](c, a, b Matrix[T], alpha T, mode Mode) {
	active[T]().full.mulTransB(c, a, b, alpha, mode)
}

func (u *multiplier[T]) mulTransB(c, a, b Matrix[T], alpha T, mode Mode) {
	m, n, k := c.rows, c.cols, a.cols
	require(a.rows == m && b.rows == n && b.cols == k)
	for j := 0; j < n; j += maxDotCols {
		for l := 0; l < k; l += maxDot {
			for i := 0; i < m; i += maxDotRows {
				u.dots(c.at(i, j), c.stride, a.at(i, l), a.stride, b.at(j, l), b.stride,
					min(maxDotRows, m-i), min(maxDotCols, n-j), min(maxDot, k-l), alpha, mode == Add || l > 0)
			}
		}
	}
}
