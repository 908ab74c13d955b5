package gemm

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// An Operand is a factor of a [Product] that computes in T: a matrix as it is
// stored, and whether its transpose is meant.
type Operand[T elem.Float] struct {
	first              unsafe.Pointer
	rows, cols, stride int // as stored
	format             elem.Format
	transposed         bool
}

// Plain returns m as an operand.
func (m Matrix[T]) Plain() Operand[T] {
	return Operand[T]{first: unsafe.Pointer(m.first), rows: m.rows, cols: m.cols, stride: m.stride}
}

// Transposed returns the transpose of m as an operand.
func (m Matrix[T]) Transposed() Operand[T] { return m.Plain().Transposed() }

// Stored returns the start of data as a matrix without gaps, in any format. One
// in 16 bits can only be the right operand, B. The product converts a small part
// of it at a time.
func Stored[T elem.Float](data []byte, format elem.Format, rows, cols int) Operand[T] {
	require(Fits(len(data)/elem.StoredSize[T](format), rows, cols, cols))
	return Operand[T]{first: unsafe.Pointer(&data[0]), rows: rows, cols: cols, stride: cols, format: format}
}

// Transposed returns the transpose of o.
func (o Operand[T]) Transposed() Operand[T] {
	o.transposed = !o.transposed
	return o
}

// matrix returns the matrix that is stored, which must not be in 16 bits.
func (o Operand[T]) matrix() Matrix[T] { return Matrix[T]{(*T)(o.first), o.rows, o.cols, o.stride} }

func (o *Operand[T]) isHalf() bool { return o.format != elem.Plain }

// elementBytes returns the size of a stored element.
func (o Operand[T]) elementBytes() int { return elem.StoredSize[T](o.format) }

// at returns the address of element (i, j) of the stored matrix.
func (o Operand[T]) at(i, j int) unsafe.Pointer {
	return unsafe.Add(o.first, (i*o.stride+j)*o.elementBytes())
}

// size returns the size of the operand, after any transposition.
func (o *Operand[T]) size() (rows, cols int) {
	if o.transposed {
		return o.cols, o.rows
	}
	return o.rows, o.cols
}

// strides returns the distance between the operand's rows and between its
// columns, after any transposition.
func (o Operand[T]) strides() (row, col int) {
	if o.transposed {
		return 1, o.stride
	}
	return o.stride, 1
}

// Block returns the block of the given size at (i, j), cut off at the operand's
// edges. If nothing is left of it, the result has no rows.
func (o Operand[T]) Block(i, j, rows, cols int) Operand[T] {
	if o.transposed {
		i, j, rows, cols = j, i, cols, rows
	}
	if i >= o.rows || j >= o.cols {
		return Operand[T]{}
	}
	o.first, o.rows, o.cols = o.at(i, j), min(rows, o.rows-i), min(cols, o.cols-j)
	return o
}

// isColumn reports whether o is stored as a single column with no gaps.
func (o Operand[T]) isColumn() bool { return o.cols == 1 && o.rows > 1 && o.stride == 1 }

// asRow returns the same operand, with such a column taken as a transposed row.
// Kernels can then fill their vectors from it.
func (o Operand[T]) asRow() Operand[T] {
	o.rows, o.cols, o.stride = 1, o.rows, o.rows
	return o.Transposed()
}
