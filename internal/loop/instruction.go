// Package loop runs a chain of array operations as one loop over blocks, so that
// the results in between stay in the cache. It knows nothing of Gorgonia.
//
// A loop cuts each of its arrays into the same number of equal parts, such that
// part p of every result depends only on part p of the other results. Arrays may
// differ in size. In an RMS norm of [1024, 128], a part is one row:
//
//	array          elements in a part    kept in
//	x              128                   memory
//	t = x²         128                   a register
//	s = √(Σt/128)  1                     a register
//	y = x/s        128                   memory
//
// A block is as many parts as fit in the first-level cache, and a register is a temporary
// buffer for one block of an array, not a CPU register. The loop runs all its
// instructions on one block, each as a call to a vector kernel, before it goes on to the
// next. Threads take ranges of blocks. Neither blocks nor ranges depend on the number of
// threads, so the results do not either.
package loop

import (
	"github.com/gorgonia-rope/rope/internal/strided"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A Kind says what an instruction computes. Below, x, a and b are its operands.
type Kind uint8

// The kinds of instruction. Each comment names the fields of [Op] that it uses.
const (
	// Copy copies the elements of x.
	Copy Kind = iota
	// Unary applies the function Unary to each element of x.
	Unary
	// Binary applies the function Binary to each pair of elements of a and b.
	Binary
	// Dropout applies Mask to x.
	Dropout
	// Softmax normalizes each of the Outer rows of x. If Log is set it gives logarithms.
	Softmax
	// SoftmaxGrad takes y and dy of a Softmax with the same fields, and gives dx.
	SoftmaxGrad
	// Concat puts each operand i into the view Into[i] of the result. Those views are
	// slices of the result's Outer rows, and cover them.
	Concat
	// Scatter adds x to the view Into[0] of the result, which is a slice of its Outer
	// rows. The result starts as the second operand, or as zeros if there is none.
	Scatter
	// Reduce takes x as [Outer, Count, Inner], and combines the middle axis with
	// Binary, which is OpAdd or OpMax. x must be contiguous, unless Inner is 1 or
	// the instruction [Op.Accumulates].
	Reduce
	// Product multiplies Outer pairs of matrices, a of [M, K] and b of [K, N], for
	// which [IsMatrices] must hold. It adds a third operand, if there is one. With
	// BFloat16 it rounds a and b to that type.
	Product
)

// An Op is a kind of instruction with its settings.
type Op struct {
	Kind                Kind
	Unary               vecmath.Unary
	Binary              vecmath.Binary
	Outer, Count, Inner int
	M, N, K             int
	Log, BFloat16       bool
	Into                []strided.View
	Mask                *vecmath.Mask // the caller changes it between runs
}

// An Array is an input or a result of a loop. Unless it is Stored in memory, it is
// a result that exists one block at a time.
type Array struct {
	Len    int
	Stored bool
}

// An Operand is a view of the array with the given index.
type Operand struct {
	Array int
	View  strided.View
}

// An Instruction computes the array with index Out. Its operands are inputs of the
// loop, or results of earlier instructions.
type Instruction struct {
	Op
	In  []Operand
	Out int
}

const (
	// maxSerialProduct is the most multiply-adds in a matrix product that one thread
	// takes alone. A larger one is shared among threads by package gemm.
	maxSerialProduct = 1 << 23
	// minAccumulated is the least number of rows that are worth partial sums.
	minAccumulated = 32
	// maxWholeRow is the widest row that a Reduce with Inner > 1 reads in one piece.
	maxWholeRow = 2048
)

// Accumulates reports whether every part adds to the same result. That result must
// be stored, and is complete only when the loop has ended.
func (op *Op) Accumulates() bool {
	return op.Kind == Reduce && op.Outer == 1 && (op.Inner == 1 || op.Count >= minAccumulated)
}

// cutsColumns reports whether a Reduce has rows so wide that it takes some of their
// columns at a time.
func (op *Op) cutsColumns() bool {
	return op.Kind == Reduce && op.Inner > maxWholeRow && !op.Accumulates()
}

// Parts returns the most parts into which the instruction can be cut, given the length of
// its result. The number of parts of its loop must divide that number.
func (op *Op) Parts(out int) int {
	switch {
	case op.Accumulates():
		return op.Count
	case op.Kind == Product && int64(op.M)*int64(op.N)*int64(op.K) > maxSerialProduct:
		return 1
	case op.Kind == Softmax, op.Kind == SoftmaxGrad, op.Kind == Product, op.Kind == Reduce && !op.cutsColumns():
		return op.Outer
	}
	return out
}

// readsByRows reports whether the given operand must be cut between rows. With any finer
// cut, one part of the result would need other parts of the operand.
func (op *Op) readsByRows(operand int) bool {
	return operand < len(op.Into) || op.cutsColumns()
}

// PartsReading returns the most parts that a loop can have if it computes an operand of
// the instruction as well. That operand is the view v of an array of n elements.
func (op *Op) PartsReading(operand int, v strided.View, n int) int {
	if op.readsByRows(operand) {
		return GCD(op.Outer, v.Parts(n))
	}
	return v.Parts(n)
}

// Span returns the number of elements that decides how large the instruction's parts
// are for the cache: the length of its result, or of its longest operand.
func (op *Op) Span(out int) int {
	switch {
	case op.Kind == Reduce && !op.cutsColumns():
		return out * op.Count
	case op.Kind == Product:
		return max(out, op.Outer*op.K*max(op.M, op.N))
	}
	return out
}

// inPlace reports whether the result may have the storage of the given operand.
func (op *Op) inPlace(operand int) bool {
	return op.Kind != Reduce && (op.Kind != Product || operand == 2)
}

// GCD returns the greatest common divisor of two positive numbers.
func GCD(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
