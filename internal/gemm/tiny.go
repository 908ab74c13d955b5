package gemm

import "gonum.org/v1/gonum/blas"

const (
	// tinySide is the largest m of a tiny product, and its largest k unless B is transposed.
	tinySide = 32
	// minDotLength is the least k for which the dots kernel pays.
	minDotLength = 8
)

// Tiny computes what Sgemm does, if the product is so small that planning it would take
// as long as computing it. It reports whether it did. It declines invalid arguments and an alpha of 0.
func Tiny(tA, tB blas.Transpose, m, n, k int, alpha float32, a []float32, lda int,
	b []float32, ldb int, beta float32, c []float32, ldc int) bool {
	kernels := &chosen.for32
	if !kernels.vectorized || m > tinySide || n > maxCols || k > maxDot || alpha == 0 || !Fits(len(c), m, n, ldc) {
		return false
	}
	if tB == blas.Trans && k == 1 && ldb == 1 { // a column without gaps is a row
		tB, ldb = blas.NoTrans, n
	}
	plainA := tA == blas.NoTrans && Fits(len(a), m, k, lda)
	transA := tA == blas.Trans && Fits(len(a), k, m, lda)
	plainB := tB == blas.NoTrans && k <= tinySide && Fits(len(b), k, n, ldb)
	small := m*n <= tinySide && (plainA || k < minDotLength) || k < minDotLength && m <= 3
	transB := tB == blas.Trans && small && Fits(len(b), n, k, ldb)
	if !plainA && !transA || !plainB && !transB {
		return false
	}

	add := beta != 0
	if add && beta != 1 {
		Scale(Matrix[float32]{&c[0], m, n, ldc}, beta)
	}
	aRow, aCol := lda, 1
	if transA {
		aRow, aCol = aCol, aRow
	}
	switch {
	case plainB:
		kernels.full.product(&c[0], ldc, &a[0], aRow, aCol, &b[0], ldb, kernels.full.width, m, n, k, alpha, add, nil)
	case plainA && k >= minDotLength:
		kernels.full.dots(&c[0], ldc, &a[0], lda, &b[0], ldb, m, n, k, alpha, add)
	default:
		for i := range m { // a row of C is B times a row of A, taken as a column
			kernels.full.product(&c[i*ldc], 1, &b[0], ldb, 1, &a[i*aRow], aCol, 0, n, 1, k, alpha, add, nil)
		}
	}
	return true
}
