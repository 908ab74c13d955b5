// Package gemm multiplies and copies strided matrices, with kernels for AVX2,
// AVX-512 and NEON. [Product] takes matrices of any size and uses every thread.
// The other functions work on the calling goroutine, and all but [SerialProduct] are
// meant for matrices that fit in its cache.
//
// A product is C = A·B, where C is m×n and each sum has k terms. A large one is cut
// up in the usual way (Goto and van de Geijn, 2008):
//
//	block   the part of C that one thread computes
//	panel   a packed copy of part of B, which stays in the L2 cache
//	strip   the columns of a panel that one tile covers
//	tile    the part of C whose sums a kernel keeps in registers
//
// A result must not overlap an operand. Sizes that do not agree are a bug in
// the caller, and panic before any kernel runs.
package gemm

import (
	"math/bits"
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// A Matrix is a row-major view of one or more elements. It is checked when it is
// made, so a kernel may trust it. It holds a pointer and not a slice because the
// compiler keeps at most four words in registers, and that matters to small products.
type Matrix[T elem.Float] struct {
	first              *T
	rows, cols, stride int
}

// Fits reports whether n elements hold a matrix, which must not be empty.
func Fits(n, rows, cols, stride int) bool {
	overflow, last := bits.Mul(uint(rows-1), uint(stride))
	return 0 < rows && 0 < cols && cols <= stride && cols <= n && overflow == 0 && last <= uint(n-cols)
}

func require(fits bool) {
	if !fits {
		panic("gemm: matrix does not fit")
	}
}

// Strided returns the start of data as a matrix whose rows start stride apart.
func Strided[T elem.Float](data []T, rows, cols, stride int) Matrix[T] {
	require(Fits(len(data), rows, cols, stride))
	return Matrix[T]{&data[0], rows, cols, stride}
}

// Dense returns the start of data as a matrix without gaps.
func Dense[T elem.Float](data []T, rows, cols int) Matrix[T] { return Strided(data, rows, cols, cols) }

// Rows returns the number of rows.
func (m Matrix[T]) Rows() int { return m.rows }

// Cols returns the number of columns.
func (m Matrix[T]) Cols() int { return m.cols }

// Compact reports whether there are no gaps between the rows.
func (m Matrix[T]) Compact() bool { return m.stride == m.cols }

// Data returns the storage from the first element to the last.
func (m Matrix[T]) Data() []T { return unsafe.Slice(m.first, (m.rows-1)*m.stride+m.cols) }

// Row returns row i.
func (m Matrix[T]) Row(i int) []T { return unsafe.Slice(m.RowRange(i, 1).first, m.cols) }

// RowRange returns the given number of rows, from row i on.
func (m Matrix[T]) RowRange(i, rows int) Matrix[T] {
	require(0 <= i && 0 < rows && rows <= m.rows-i)
	return Matrix[T]{m.at(i, 0), rows, m.cols, m.stride}
}

// Block returns the part of m that has the given size and starts at (i, j).
func (m Matrix[T]) Block(i, j, rows, cols int) Matrix[T] {
	require(0 <= i && 0 < rows && rows <= m.rows-i && 0 <= j && 0 < cols && cols <= m.cols-j)
	return Matrix[T]{m.at(i, j), rows, cols, m.stride}
}

// at returns the address of element (i, j), which must exist.
func (m Matrix[T]) at(i, j int) *T { return advance(m.first, i*m.stride+j) }
