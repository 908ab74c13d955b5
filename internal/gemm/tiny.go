package gemm

import (
	"gonum.org/v1/gonum/blas"

	"github.com/gorgonia-rope/rope/internal/elem"
)

const (
	// tinySide is the largest m of a tiny product, and its largest k unless B is transposed.
	tinySide = 32
	// minDotLength is the least k for which the dots kernel pays.
	minDotLength = 8
	// tinyWork is the most multiply-adds for which [Product] tries to do without a plan.
	tinyWork = 1 << 12
)

// Tiny computes what Sgemm does, if the product is so small that planning it would take
// as long as computing it. It reports whether it did. It declines invalid arguments,
// an alpha of 0, and a beta other than 0 and 1.
func Tiny(tA, tB blas.Transpose, m, n, k int, alpha float32, a []float32, lda int,
	b []float32, ldb int, beta float32, c []float32, ldc int) bool {
	kernels := &chosen.for32
	fitsA := tA == blas.NoTrans && Fits(len(a), m, k, lda) || tA == blas.Trans && Fits(len(a), k, m, lda)
	fitsB := tB == blas.NoTrans && Fits(len(b), k, n, ldb) || tB == blas.Trans && Fits(len(b), n, k, ldb)
	return kernels.vectorized && fitsA && fitsB && Fits(len(c), m, n, ldc) && alpha != 0 && (beta == 0 || beta == 1) &&
		kernels.full.tiny(&c[0], ldc, &a[0], lda, tA == blas.Trans, &b[0], ldb, tB == blas.Trans, m, n, k, alpha, beta != 0)
}

// tinyProduct is [Tiny] for the arguments of [Product].
func tinyProduct[T elem.Float](c Matrix[T], a, b *Operand[T], alpha T, mode Mode, precision Precision) bool {
	m, k := a.size()
	depth, n := b.size()
	require(m == c.rows && n == c.cols && k == depth && !a.isHalf())
	kernels := active[T]()
	return int64(m)*int64(n)*int64(k) <= tinyWork && !b.isHalf() && (precision == Full || kernels.bfloat16 == nil) &&
		kernels.full.tiny(c.first, c.stride, (*T)(a.first), a.stride, a.transposed, (*T)(b.first), b.stride, b.transposed, m, n, k, alpha, mode == Add)
}

// tiny computes a product straight from its operands, if it is small and they suit
// a kernel. It reports whether it did.
func (u *multiplier[T]) tiny(c *T, ldc int, a *T, lda int, transA bool, b *T, ldb int, transB bool, m, n, k int, alpha T, add bool) bool {
	if ldb == 1 && (transB || k >= minDotLength && !transA) { // B is stored as a column without gaps, which is also a row
		transB, ldb = !transB, n*k
	}
	aRow, aCol := lda, 1
	if transA {
		aRow, aCol = aCol, aRow
	}
	switch {
	case m > tinySide || n > maxCols || k > maxDot:
		return false
	case !transB && k <= tinySide:
		u.product(c, ldc, a, aRow, aCol, b, ldb, u.width, m, n, k, alpha, add, nil)
	case transB && !transA && k >= minDotLength && m*n <= tinySide:
		u.dots(c, ldc, a, lda, b, ldb, m, n, k, alpha, add)
	case transB && k < minDotLength && (m*n <= tinySide || m <= 3):
		for i := range m { // a row of C is B times a row of A, taken as a column
			u.product(advance(c, i*ldc), 1, b, ldb, 1, advance(a, i*aRow), aCol, 0, n, 1, k, alpha, add, nil)
		}
	default:
		return false
	}
	return true
}
