package gemm

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
)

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
	// maxDot is the depth for dot products, which have only one row.
	maxDot = 4096
)

// Mul computes alpha·A·B into C. The bits of an element do not depend on how
// many rows and columns are computed along with it.
func Mul[T Float](c, a, b Matrix[T], alpha T, mode Mode) {
	require(a.rows == c.rows && a.cols == b.rows)
	mul(c, a, b, blas.NoTrans, alpha, mode)
}

// MulTransA computes alpha·Aᵀ·B into C, as Mul does.
func MulTransA[T Float](c, a, b Matrix[T], alpha T, mode Mode) {
	require(a.cols == c.rows && a.rows == b.rows)
	mul(c, a, b, blas.Trans, alpha, mode)
}

func mul[T Float](c, a, b Matrix[T], tA blas.Transpose, alpha T, mode Mode) {
	m, n, k := c.rows, c.cols, b.rows
	require(b.cols == n)
	if !Vectorized[T]() {
		portable(c, a, b, tA, blas.NoTrans, k, alpha, mode)
		return
	}
	aRow, aCol := a.stride, 1
	if tA == blas.Trans {
		aRow, aCol = aCol, aRow
	}
	for l := 0; l < k; l += maxDepth {
		for i := 0; i < m; i += maxRows {
			for j := 0; j < n; j += maxCols {
				product(c.at(i, j), c.stride, a.at(0, i*aRow+l*aCol), aRow, aCol, b.at(l, j), b.stride,
					min(maxRows, m-i), min(maxCols, n-j), min(maxDepth, k-l), float32(alpha), mode == Add || l > 0)
			}
		}
	}
}

// MulTransB computes alpha·A·Bᵀ into C as dot products. With more than a few
// rows and columns in C, Transpose followed by Mul is faster.
func MulTransB[T Float](c, a, b Matrix[T], alpha T, mode Mode) {
	m, n, k := c.rows, c.cols, a.cols
	require(a.rows == m && b.rows == n && b.cols == k)
	if !Vectorized[T]() {
		portable(c, a, b, blas.NoTrans, blas.Trans, k, alpha, mode)
		return
	}
	const band = 32 // rows of B that stay cached for the next row of A
	for l := 0; l < k; l += maxDot {
		for j := 0; j < n; j += band {
			for i := range m {
				dots(c.at(i, j), a.at(i, l), b.at(j, l), b.stride,
					min(band, n-j), min(maxDot, k-l), float32(alpha), mode == Add || l > 0)
			}
		}
	}
}

func portable[T Float](c, a, b Matrix[T], tA, tB blas.Transpose, k int, alpha T, mode Mode) {
	var beta T
	if mode == Add {
		beta = 1
	}
	if is32[T]() {
		gonum.Implementation{}.Sgemm(tA, tB, c.rows, c.cols, k, float32(alpha), as[float32](a.Data()), a.stride,
			as[float32](b.Data()), b.stride, float32(beta), as[float32](c.Data()), c.stride)
	} else {
		gonum.Implementation{}.Dgemm(tA, tB, c.rows, c.cols, k, float64(alpha), as[float64](a.Data()), a.stride,
			as[float64](b.Data()), b.stride, float64(beta), as[float64](c.Data()), c.stride)
	}
}
