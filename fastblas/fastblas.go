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

// Implementation is gonum's BLAS with another Sgemm. The zero value is ready to
// use, from any number of goroutines.
type Implementation struct {
	gonum.Implementation
}

// Sgemm computes C = alpha·op(A)·op(B) + beta·C for row-major matrices, where
// op(A) is m×k, op(B) is k×n, and op transposes as tA and tB say. C is not read
// when beta is 0, nor are A and B when alpha is 0.
//
// It uses AVX-512 or AVX2 on up to GOMAXPROCS threads, and gives the same bits
// on any number of them. On other CPUs it is gonum's Sgemm. As a BLAS has no way
// to return an error, invalid arguments panic, with gonum's messages.
func (impl Implementation) Sgemm(tA, tB blas.Transpose, m, n, k int, alpha float32, a []float32, lda int,
	b []float32, ldb int, beta float32, c []float32, ldc int) {
	if gemm.Tiny(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc) {
		return
	}
	var p product
	valid := p.a.set(tA, a, m, k, lda) && p.b.set(tB, b, k, n, ldb) && gemm.Fits(len(c), m, n, ldc)
	if !valid || alpha != 0 && !gemm.Vectorized[float32]() {
		// Empty matrices go this way too.
		impl.Implementation.Sgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
		return
	}
	p.c, p.k, p.alpha, p.mode = gemm.Strided(c, m, n, ldc), k, alpha, beta != 0
	if beta != 1 && (beta != 0 || alpha == 0) {
		gemm.Scale(p.c, beta)
	}
	if alpha != 0 {
		p.compute()
	}
}

type matrix = gemm.Matrix[float32]

// An operand is a matrix as it is stored, and whether its transpose is meant.
type operand struct {
	matrix
	transposed bool
}

// set makes o an operand of the given size after transposition, and reports
// whether that is valid and not empty.
func (o *operand) set(t blas.Transpose, data []float32, rows, cols, stride int) bool {
	if o.transposed = t == blas.Trans || t == blas.ConjTrans; o.transposed {
		rows, cols = cols, rows
	}
	if !o.transposed && t != blas.NoTrans || !gemm.Fits(len(data), rows, cols, stride) {
		return false
	}
	o.matrix = gemm.Strided(data, rows, cols, stride)
	return true
}

// isColumn reports whether m is a single column with no gaps.
func isColumn(m matrix) bool { return m.Cols() == 1 && m.Rows() > 1 && m.Compact() }

// asRow returns such a column as a row, which fills a vector's lanes.
func asRow(column matrix) matrix { return gemm.Dense(column.Data(), 1, column.Rows()) }

// block returns the stored form of a block of the operand.
func (o *operand) block(i, j, rows, cols int) matrix {
	if o.transposed {
		return o.Block(j, i, cols, rows)
	}
	return o.Block(i, j, rows, cols)
}
