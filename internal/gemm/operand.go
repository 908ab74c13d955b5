package gemm

// An Operand is a matrix as it is stored, and whether its transpose is meant.
type Operand[T Float] struct {
	Matrix[T]
	transposed bool
}

// Plain returns m as an operand.
func (m Matrix[T]) Plain() Operand[T] { return Operand[T]{m, false} }

// Transposed returns the transpose of m as an operand.
func (m Matrix[T]) Transposed() Operand[T] { return Operand[T]{m, true} }

func (o *Operand[T]) size() (rows, cols int) {
	if o.transposed {
		return o.cols, o.rows
	}
	return o.rows, o.cols
}

// block returns the stored form of a block of the operand.
func (o *Operand[T]) block(i, j, rows, cols int) Matrix[T] {
	if o.transposed {
		return o.Block(j, i, cols, rows)
	}
	return o.Block(i, j, rows, cols)
}

// isColumn reports whether m is a single column with no gaps.
func isColumn[T Float](m Matrix[T]) bool { return m.cols == 1 && m.rows > 1 && m.Compact() }

// asRow returns such a column as a row, which fills a vector's lanes.
func asRow[T Float](column Matrix[T]) Matrix[T] { return Dense(column.Data(), 1, column.rows) }
