// Package fastblas is a BLAS with a fast float32 matrix product, which is where
// a Gorgonia model spends most of its time. Switch it on before building graphs:
//
//	gorgonia.Use(fastblas.Implementation{})
//
// Importing the package changes nothing.
package fastblas

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gorgonia-rope/rope/internal/gemm"
)

// Implementation is gonum's BLAS with a faster Sgemm. The zero value is ready to use,
// from any number of goroutines.
type Implementation struct {
	gonum.Implementation
}

// Sgemm computes C = alpha·op(A)·op(B) + beta·C for row-major matrices, where
// op(A) is m×k, op(B) is k×n, and op transposes as tA and tB say. C is not read
// when beta is 0, nor are A and B when alpha is 0.
//
// It uses AVX-512, AVX2 or NEON on up to GOMAXPROCS threads, and gives the same
// bits on any number of them. On other CPUs it is gonum's Sgemm. As a BLAS has no
// way to return an error, invalid arguments panic, with gonum's messages.
func (impl Implementation) Sgemm(tA, tB blas.Transpose, m, n, k int, alpha float32, a []float32, lda int,
	b []float32, ldb int, beta float32, c []float32, ldc int) {
	if gemm.Tiny(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc) {
		return
	}
	opA, validA := operand(tA, a, m, k, lda)
	opB, validB := operand(tB, b, k, n, ldb)
	if !validA || !validB || !gemm.Fits(len(c), m, n, ldc) || alpha != 0 && !gemm.Vectorized() {
		// gonum reports the invalid arguments. It also handles empty matrices, and CPUs
		// without our kernels.
		impl.Implementation.Sgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
		return
	}
	result := gemm.Strided(c, m, n, ldc)
	if beta != 1 && (beta != 0 || alpha == 0) {
		gemm.Scale(result, beta)
	}
	if alpha != 0 {
		gemm.Product(result, opA, opB, alpha, beta != 0, gemm.Full)
	}
}

// operand returns op(X) of the given size, and whether it is valid and not empty.
func operand(t blas.Transpose, x []float32, rows, cols, stride int) (op gemm.Operand[float32], valid bool) {
	switch {
	case t == blas.NoTrans && gemm.Fits(len(x), rows, cols, stride):
		return gemm.Strided(x, rows, cols, stride).Plain(), true
	case (t == blas.Trans || t == blas.ConjTrans) && gemm.Fits(len(x), cols, rows, stride):
		return gemm.Strided(x, cols, rows, stride).Transposed(), true
	}
	return op, false
}
