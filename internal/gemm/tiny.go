package gemm

import "gonum.org/v1/gonum/blas"

// tinySide is the largest m and n of a tiny product.
const tinySide = 32

// Tiny does the job of Sgemm if it is so small that describing its operands as
// a Matrix would take as long, and reports whether it did. It declines invalid
// arguments, an alpha of 0, and a beta other than 0 and 1.
func Tiny(tA, tB blas.Transpose, m, n, k int, alpha float32, a []float32, lda int,
	b []float32, ldb int, beta float32, c []float32, ldc int) bool {
	if active == none || m > tinySide || n > tinySide || k > maxDot ||
		alpha == 0 || beta != 0 && beta != 1 || !Fits(len(c), m, n, ldc) {
		return false
	}
	plainA := tA == blas.NoTrans && Fits(len(a), m, k, lda)
	transA := tA == blas.Trans && Fits(len(a), k, m, lda)
	plainB := tB == blas.NoTrans && k <= tinySide && Fits(len(b), k, n, ldb)
	transB := tB == blas.Trans && m*n <= tinySide && Fits(len(b), n, k, ldb)
	add := beta == 1
	switch {
	case plainA && plainB:
		product(&c[0], ldc, &a[0], lda, 1, &b[0], ldb, m, n, k, alpha, add)
	case transA && plainB:
		product(&c[0], ldc, &a[0], 1, lda, &b[0], ldb, m, n, k, alpha, add)
	case plainA && transB && m*n*k > tinySide/2:
		for i := range m {
			dots(&c[i*ldc], &a[i*lda], &b[0], ldb, n, k, alpha, add)
		}
	case (plainA || transA) && transB && m*n*k <= 4*tinySide:
		aRow, aCol := lda, 1
		if transA {
			aRow, aCol = aCol, aRow
		}
		for i := range m {
			for j := range n {
				var sum float32
				for l, x := range b[j*ldb:][:k] {
					sum += a[i*aRow+l*aCol] * x
				}
				if sum *= alpha; add {
					sum += c[i*ldc+j]
				}
				c[i*ldc+j] = sum
			}
		}
	default:
		return false
	}
	return true
}
