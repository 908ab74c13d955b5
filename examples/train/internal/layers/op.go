// Package layers holds the float32 ops that the example needs around attention.
// Each replaces a chain of stock ops that is slow, or has a wrong gradient.
//
// Activations are matrices with a row for each token. The ops differentiate on
// the TapeMachine, and each run overwrites the results of the one before. The
// example's sizes are constants, so operands that do not fit are a bug in it,
// and panic.
package layers

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
)

// A kernel is the arithmetic of y = f(a, b), on row-major slices.
type kernel interface {
	forward(y, a, b []float32)
	// backward sets the gradients of a and b, given dy, the gradient of y.
	backward(da, db, dy, a, b []float32)
}

// apply adds a node with the given shape to the graph of a and b.
func apply(name string, k kernel, a, b *gorgonia.Node, shape ...int) *gorgonia.Node {
	return gorgonia.Must(gorgonia.ApplyOp(&forwardOp{newOp(name, k, gorgonia.Nodes{a, b}, shape)}, a, b))
}

// An op is what both directions share.
type op struct {
	graph.Op
	kernel
	inputs gorgonia.Nodes
	result []float32
}

func newOp(name string, k kernel, inputs gorgonia.Nodes, shape []int) op {
	size := max(1, tensor.Shape(shape).TotalSize())
	return op{graph.NewOp(name, len(inputs), tensor.Float32, shape), k, inputs, make([]float32, size)}
}

// read returns the elements of each value.
func (o *op) read(values []gorgonia.Value) ([][]float32, error) {
	in := make([][]float32, len(values))
	errs := []error{o.CheckArity(values)}
	for i, n := range o.inputs {
		var err error
		if in[i], err = graph.Floats[float32](values[i], n.Shape()); err != nil {
			errs = append(errs, fmt.Errorf("layers: input %d of %v %w", i, o, err))
		}
	}
	return in, errors.Join(errs...)
}

type forwardOp struct{ op }

func (o *forwardOp) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	in, err := o.read(values)
	if err != nil {
		return nil, err
	}
	o.forward(o.result, in[0], in[1])
	if len(o.Shape()) == 0 {
		return gorgonia.NewF32(o.result[0]), nil
	}
	return dense.New(o.Shape(), o.result), nil
}

func (*forwardOp) DiffWRT(int) []bool { return []bool{true, true} }

func (o *forwardOp) SymDiff(inputs gorgonia.Nodes, _, dy *gorgonia.Node) (gorgonia.Nodes, error) {
	a, b := inputs[0], inputs[1]
	inputs = gorgonia.Nodes{a, b, dy}
	both := []int{a.DataSize() + b.DataSize()}
	packed, err := gorgonia.ApplyOp(&backwardOp{newOp(o.String()+" gradient", o.kernel, inputs, both)}, inputs...)
	if err != nil {
		return nil, err
	}
	return graph.Split[float32](packed, a.Shape(), b.Shape())
}

// A backwardOp gives both gradients, end to end.
type backwardOp struct{ op }

func (o *backwardOp) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	in, err := o.read(values)
	if err != nil {
		return nil, err
	}
	a, b, dy := in[0], in[1], in[2]
	o.backward(o.result[:len(a)], o.result[len(a):], dy, a, b)
	return dense.New(o.Shape(), o.result), nil
}

// mustHave panics unless n has the given shape.
func mustHave(n *gorgonia.Node, shape ...int) {
	if !slices.Equal(n.Shape(), shape) {
		panic(fmt.Sprintf("layers: %s has shape %v, must be %v", n.Name(), n.Shape(), shape))
	}
}

// bandRows is how many rows a thread takes at a time. It is fixed, so that sums
// over bands have the same bits on any number of threads.
const bandRows = 32

// A grid is the size of a matrix.
type grid struct{ rows, cols int }

func gridOf(n *gorgonia.Node) grid { return grid{n.Shape()[0], n.Shape()[1]} }

func (g grid) bands() int { return (g.rows + bandRows - 1) / bandRows }

// row returns row i of a matrix as wide as g.
func (g grid) row(data []float32, i int) []float32 { return data[i*g.cols:][:g.cols] }

// eachRow calls do for each row, in parallel, but in order within a band.
func (g grid) eachRow(do func(i int)) {
	parallel.Do(parallel.Func(func(band int) {
		for i := band * bandRows; i < min(g.rows, (band+1)*bandRows); i++ {
			do(i)
		}
	}), g.bands(), time.Duration(g.rows*g.cols)*time.Nanosecond)
}
