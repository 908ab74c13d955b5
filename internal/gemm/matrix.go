// Package gemm multiplies and copies strided matrices on the calling goroutine.
// For float32 it has AVX2 and AVX-512 kernels, and otherwise gonum serves.
//
// Operands must not be empty, and a result must not overlap an operand. Sizes
// that do not agree are a bug in the caller, and panic before any kernel runs.
package gemm

import (
	"math/bits"
	"unsafe"
)

// Float is the element type of a matrix.
type Float interface{ float32 | float64 }

// A Matrix is a view of Rows rows of Cols elements, which start Stride apart.
type Matrix[T Float] struct {
	Data               []T
	Rows, Cols, Stride int
}

// Dense returns the start of data as a matrix without gaps.
func Dense[T Float](data []T, rows, cols int) Matrix[T] {
	return Matrix[T]{data[:rows*cols], rows, cols, cols}
}

// Row returns row i.
func (m Matrix[T]) Row(i int) []T { return m.Data[i*m.Stride:][:m.Cols] }

// Block returns the part of m that has the given size and starts at (i, j).
func (m Matrix[T]) Block(i, j, rows, cols int) Matrix[T] {
	return Matrix[T]{m.Data[i*m.Stride+j:], rows, cols, m.Stride}
}

// Band returns the given number of rows, from row i on.
func (m Matrix[T]) Band(i, rows int) Matrix[T] { return m.Block(i, 0, rows, m.Cols) }

// check panics unless m has the given size and lies within its data.
func (m *Matrix[T]) check(rows, cols int) {
	if m.Rows != rows || m.Cols != cols || !Fits(len(m.Data), rows, cols, m.Stride) {
		panic("gemm: matrix does not fit")
	}
}

// at returns the address of element (i, j) for a kernel. T must be float32.
func (m *Matrix[T]) at(i, j int) *float32 {
	return (*float32)(unsafe.Pointer(&m.Data[i*m.Stride+j]))
}

// Fits reports whether n elements hold a matrix, which must not be empty.
func Fits(n, rows, cols, stride int) bool {
	overflow, last := bits.Mul(uint(rows-1), uint(stride))
	return 0 < rows && 0 < cols && cols <= stride && cols <= n && overflow == 0 && last <= uint(n-cols)
}
