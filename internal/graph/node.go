package graph

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// Inspect returns the dtype and shape of a node, or an error where Gorgonia
// would panic on it. A scalar has an empty shape.
func Inspect(n *gorgonia.Node) (tensor.Dtype, []int, error) {
	if n == nil {
		return tensor.Dtype{}, nil, errors.New("is nil, must be a node")
	}
	element, rank := n.Type(), 0
	switch t := element.(type) {
	case gorgonia.TensorType:
		element, rank = t.Of, t.Dims
	case *gorgonia.TensorType:
		element, rank = t.Of, t.Dims
	}
	dtype, ok := element.(tensor.Dtype)
	if !ok || dtype.Type == nil {
		return tensor.Dtype{}, nil, fmt.Errorf("has type %v, must have a dtype", n.Type())
	}
	shape := slices.Clone([]int(n.Shape()))
	if rank > 0 && len(shape) == 0 {
		return tensor.Dtype{}, nil, errors.New("has no shape, must be declared with gorgonia.WithShape")
	}
	_, err := dense.Size(shape)
	return dtype, shape, err
}

// Of returns the one graph that the nodes belong to. Constants may belong to
// any, or to none. Its error is a whole sentence.
func Of(nodes ...*gorgonia.Node) (*gorgonia.ExprGraph, error) {
	var g, ofConstant *gorgonia.ExprGraph
	for _, n := range nodes {
		switch {
		case n == nil:
		case IsConstant(n):
			if ofConstant == nil {
				ofConstant = n.Graph()
			}
		case n.Graph() == nil || g != nil && n.Graph() != g:
			return nil, fmt.Errorf("node %s is outside the graph, all inputs must be in the same one", n.Name())
		default:
			g = n.Graph()
		}
	}
	if g == nil {
		g = ofConstant
	}
	if g == nil {
		return nil, errors.New("no input is in a graph, at least one must be")
	}
	return g, nil
}

// IsConstant reports whether n is a constant, Gorgonia's or one of Operand's.
func IsConstant(n *gorgonia.Node) bool {
	switch n.Op().(type) {
	case *literal, gorgonia.Valuer:
		return true
	}
	return false
}

// Operand returns the node of g that an op should read for an input. A node
// stands for itself. A slice or a constant is copied into a node of its own,
// because Gorgonia merges constants that differ only in the middle.
func Operand[P *gorgonia.Node | []int](g *gorgonia.ExprGraph, input P) (*gorgonia.Node, error) {
	switch input := any(input).(type) {
	case []int:
		if len(input) == 0 {
			return nil, errors.New("is empty, must have an entry for each token")
		}
		t := tensor.New(tensor.Of(tensor.Int), tensor.WithShape(len(input)))
		copy(t.Ints(), input)
		return newLiteral(g, t), nil
	case *gorgonia.Node:
		_, shape, err := Inspect(input)
		if err != nil {
			return nil, err
		}
		if _, ok := input.Op().(gorgonia.Valuer); !ok {
			return input, nil
		}
		t, err := Tensor(input.Value(), shape)
		if err != nil {
			return nil, err
		}
		if t, err = dense.Copy(t); err != nil {
			return nil, err
		}
		return newLiteral(g, t), nil
	}
	panic("unreachable")
}

// Known returns the value of a node that Operand made from a slice or a
// constant, so that it can be checked before the graph runs.
func Known(n *gorgonia.Node) (gorgonia.Value, bool) {
	if op, ok := n.Op().(*literal); ok {
		return op.value, true
	}
	return nil, false
}

// A literal is a constant that never merges with another.
type literal struct {
	Op
	value *tensor.Dense
}

func newLiteral(g *gorgonia.ExprGraph, t *tensor.Dense) *gorgonia.Node {
	if t.Dims() == 0 {
		_ = t.Reshape(1) // cannot fail; not every dtype has a gorgonia.Scalar
	}
	op := &literal{NewOp("literal", 0, t.Dtype(), t.Shape()), t}
	return gorgonia.NewUniqueNode(
		gorgonia.WithType(op.Type()), gorgonia.WithOp(op), gorgonia.In(g), gorgonia.WithShape(op.shape...))
}

// Do returns a new header each time, since machines write to it and recycle it.
func (op *literal) Do(...gorgonia.Value) (gorgonia.Value, error) { return op.value.ShallowClone(), nil }
