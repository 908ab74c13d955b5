package gemm

import "github.com/gorgonia-rope/rope/internal/elem"

// An Operand is a matrix as it is stored, and whether its transpose is meant.
type Operand[T elem.Float] struct {
	Matrix[T]
	transposed bool
}

// Plain returns m as an operand.
func (m Matrix[T]) Plain() Operand[T] { return Operand[T]{m, false} }

// Transposed returns the transpose of m as an operand.
func (m Matrix[T]) Transposed() Operand[T] { return Operand[T]{m, true} }

// flipped returns the transpose of o.
func (o Operand[T]) flipped() Operand[T] { return Operand[T]{o.Matrix, !o.transposed} }

func (o Operand[T]) size() (rows, cols int) {
	if o.transposed {
		return o.cols, o.rows
	}
	return o.rows, o.cols
}

// steps returns how far apart the operand's rows lie, and its columns.
func (o Operand[T]) steps() (row, col int) {
	if o.transposed {
		return 1, o.stride
	}
	return o.stride, 1
}

// part returns as much as exists of the block of the given size at (i, j). If
// none does, the result has no rows.
func (o Operand[T]) part(i, j, rows, cols int) Operand[T] {
	if o.transposed {
		i, j, rows, cols = j, i, cols, rows
	}
	if i >= o.rows || j >= o.cols {
		return Operand[T]{}
	}
	return Operand[T]{Matrix[T]{o.at(i, j), min(rows, o.rows-i), min(cols, o.cols-j), o.stride}, o.transposed}
}

// isColumn reports whether m is a single column with no gaps.
func isColumn[T elem.Float](m Matrix[T]) bool { return m.cols == 1 && m.rows > 1 && m.Compact() }

// asRow returns such a column as a row, which fills a vector's lanes.
func asRow[T elem.Float](column Matrix[T]) Matrix[T] { return Dense(column.Data(), 1, column.rows) }
