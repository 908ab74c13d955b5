package nn

import (
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A weightMatrix is the input of an op that may be stored in 16 bits.
type weightMatrix struct {
	dims
	name   string
	input  int // its index among the op's inputs
	dtype  tensor.Dtype
	format elem.Format
}

// weightMatrix adds such an input, and also returns its shape. All axes but the last
// count as rows.
func (b *builder) weightMatrix(name string, n *gorgonia.Node) (weightMatrix, []int) {
	in, err := graph.Weight(name, n)
	shape, d := b.asMatrix(name, b.add(in, err))
	return weightMatrix{d, name, len(b.inputs) - 1, in.Dtype, dense.FormatOf(in.Dtype)}, shape
}

// projectionWeight adds w, the [out, in] matrix for tokens of the given width.
func (b *builder) projectionWeight(w *gorgonia.Node, width int) weightMatrix {
	m, shape := b.weightMatrix("w", w)
	b.require(len(shape) == 2 && m.cols == width, "w has shape %v, must be [out %d] since x has %[2]d channels", shape, width)
	return m
}

// check returns an error unless the value of this run has the dtype of its node.
func (w weightMatrix) check(value dense.Numbers) error {
	if !value.Is(w.dtype) {
		return fmt.Errorf("%s has dtype %s, must be %v", w.name, value.TypeName(), w.dtype)
	}
	return nil
}

// rowsOf returns the value of w, from which rows can be loaded in any format.
func rowsOf[T elem.Float](w *weightMatrix, in *graph.Args[T]) vecmath.Rows[T] {
	return vecmath.Rows[T]{Data: in.Numbers(w.input).Bytes(), Format: w.format, Width: w.cols, Stride: w.cols}
}

// A projection computes y = x·wᵀ and its gradients, for any number of tokens.
type projection[T elem.Float] struct {
	w         gemm.Operand[T]
	in, out   int
	precision gemm.Precision
}

func newProjection[T elem.Float](w weightMatrix, in graph.Args[T]) (projection[T], error) {
	value := in.Numbers(w.input)
	if err := w.check(value); err != nil {
		return projection[T]{}, err
	}
	return projection[T]{gemm.Stored[T](value.Bytes(), w.format, w.rows, w.cols), w.cols, w.rows, gemm.Precision(in.BFloat16)}, nil
}

// outputs returns the projection onto n of the outputs, from the given one on.
func (p projection[T]) outputs(first, n int) projection[T] {
	p.w, p.out = p.w.Block(first, 0, n, p.in), n
	return p
}

func matrixOf[T elem.Float](data []T, cols int) gemm.Matrix[T] {
	return gemm.Dense(data, len(data)/cols, cols)
}

func (p projection[T]) forward(y, x []T) {
	gemm.Product(matrixOf(y, p.out), matrixOf(x, p.in).Plain(), p.w.Transposed(), 1, gemm.Set, p.precision)
}

func (p projection[T]) inputGradient(dx, dy []T, mode gemm.Mode) {
	gemm.Product(matrixOf(dx, p.in), matrixOf(dy, p.out).Plain(), p.w, 1, mode, p.precision)
}

func (p projection[T]) weightGradient(dw, dy, x []T, mode gemm.Mode) {
	gemm.Product(matrixOf(dw, p.in), matrixOf(dy, p.out).Transposed(), matrixOf(x, p.in).Plain(), 1, mode, p.precision)
}
