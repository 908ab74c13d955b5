// Package graphtest builds small graphs for tests.
package graphtest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// A Builder adds seeded inputs to a graph.
type Builder struct {
	Graph  *gorgonia.ExprGraph
	Dtype  tensor.Dtype
	Inputs gorgonia.Nodes
	Random *rand.Rand
}

// New returns a builder with an empty graph.
func New(dtype tensor.Dtype, seed uint64) *Builder {
	return &Builder{Graph: gorgonia.NewGraph(), Dtype: dtype, Random: rand.New(rand.NewPCG(seed, 1))}
}

// Normal adds an input of normal values with the given deviation.
func (b *Builder) Normal(deviation float64, shape ...int) *gorgonia.Node {
	values := make([]float64, dense.Len(shape))
	for i := range values {
		values[i] = deviation * b.Random.NormFloat64()
	}
	return b.Input(values, shape...)
}

// Input adds an input with a copy of the values. Inputs are named x0, x1 and so on.
func (b *Builder) Input(values []float64, shape ...int) *gorgonia.Node {
	raw := dense.Float64s(slices.Clone(values)).As(b.Dtype).Bytes()
	n := gorgonia.NodeFromAny(b.Graph, graph.Over(b.Dtype, shape, raw), gorgonia.WithName(fmt.Sprint("x", len(b.Inputs))))
	b.Inputs = append(b.Inputs, n)
	return n
}

// Constant returns a scalar constant of the builder's dtype.
func (b *Builder) Constant(c float64) *gorgonia.Node {
	if b.Dtype == tensor.Float32 {
		return gorgonia.NewConstant(float32(c))
	}
	return gorgonia.NewConstant(c)
}

// Tensor returns a tensor of the given shape with a copy of the data.
func Tensor[E any](data []E, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(slices.Clone(data)))
}

// BroadcastAxes returns the axes along which each of two shapes must be repeated to match the other.
func BroadcastAxes(a, b []int) (left, right []byte) {
	for axis := range min(len(a), len(b)) {
		if a[axis] < b[axis] {
			left = append(left, byte(axis))
		} else if a[axis] > b[axis] {
			right = append(right, byte(axis))
		}
	}
	return left, right
}

// Floats returns a copy of the elements of a float32 or float64 value, and nil
// for nil.
func Floats(v gorgonia.Value) []float64 {
	if v == nil {
		return nil
	}
	elements, err := graph.ElementsOfAnyShape(v)
	if err != nil {
		panic(err)
	}
	return elements.ToFloat64s()
}

// Grad returns the elements of the gradient of n.
func Grad(n *gorgonia.Node) []float64 {
	v, err := n.Grad()
	if err != nil {
		panic(err)
	}
	return Floats(v)
}

// RunTape runs a graph once on Gorgonia's TapeMachine.
func RunTape(g *gorgonia.ExprGraph) error {
	vm := gorgonia.NewTapeMachine(g)
	defer vm.Close()
	return vm.RunAll()
}
