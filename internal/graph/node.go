package graph

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// inspect returns the dtype and shape of a node, or an error where Gorgonia
// would panic on it. A scalar has an empty shape.
func inspect(n *gorgonia.Node) (tensor.Dtype, []int, error) {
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

// Of returns the one graph that the inputs belong to. Constants may belong to
// any, or to none. Its error is a whole sentence.
func Of(inputs ...Input) (*gorgonia.ExprGraph, error) {
	var g, ofConstant *gorgonia.ExprGraph
	for _, in := range inputs {
		switch n := in.node; {
		case n == nil: // a slice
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

// IsConstant reports whether n is a constant, Gorgonia's or one of an Input's.
func IsConstant(n *gorgonia.Node) bool {
	switch n.Op().(type) {
	case *literal, gorgonia.Valuer:
		return true
	}
	return false
}

// An Input is an operand that has been checked but not yet added to a graph, so
// that a call which fails can leave the graph as it was.
type Input struct {
	Dtype tensor.Dtype
	Shape []int
	// Fixed is a copy of the value of a slice or a constant, and otherwise nil.
	Fixed *tensor.Dense

	node *gorgonia.Node
}

// NewInput checks an operand, and copies its value if that is fixed.
func NewInput[P *gorgonia.Node | []int](operand P) (Input, error) {
	if list, ok := any(operand).([]int); ok {
		if len(list) == 0 {
			return Input{}, errors.New("is empty, must have an entry for each token")
		}
		t := tensor.New(tensor.Of(tensor.Int), tensor.WithShape(len(list)))
		copy(t.Ints(), list)
		return Input{Dtype: tensor.Int, Shape: []int{len(list)}, Fixed: t}, nil
	}
	n := any(operand).(*gorgonia.Node)
	dtype, shape, err := inspect(n)
	if err != nil {
		return Input{}, err
	}
	in := Input{Dtype: dtype, Shape: shape, node: n}
	if _, constant := n.Op().(gorgonia.Valuer); constant {
		if in.Fixed, err = Tensor(n.Value(), shape); err == nil {
			in.Fixed, err = dense.Copy(in.Fixed)
		}
	}
	return in, err
}

// Nodes returns the nodes of g that an op should read for its inputs.
func Nodes(g *gorgonia.ExprGraph, inputs ...Input) gorgonia.Nodes {
	nodes := make(gorgonia.Nodes, len(inputs))
	for i, in := range inputs {
		nodes[i] = in.nodeIn(g)
	}
	return nodes
}

// nodeIn returns the node for one input. A fixed value gets a node of its own,
// because Gorgonia merges constants that differ only in the middle.
func (in Input) nodeIn(g *gorgonia.ExprGraph) *gorgonia.Node {
	if in.Fixed == nil {
		return in.node
	}
	if in.Fixed.Dims() == 0 {
		_ = in.Fixed.Reshape(1) // cannot fail; not every dtype has a gorgonia.Scalar
	}
	// A constant that is already in g needs a reader all the same, or else a
	// LispMachine takes it for a cost.
	var ignored gorgonia.Nodes
	if in.node != nil && in.node.Graph() == g {
		ignored = gorgonia.Nodes{in.node}
	}
	op := &literal{NewOp("literal", len(ignored), in.Dtype, in.Fixed.Shape()), in.Fixed}
	return gorgonia.NewUniqueNode(gorgonia.WithType(op.resultType()), gorgonia.WithOp(op),
		gorgonia.WithChildren(ignored), gorgonia.In(g), gorgonia.WithShape(op.shape...))
}

// A literal is a constant that never merges with another.
type literal struct {
	Op
	value *tensor.Dense
}

// Do returns a new header each time, since machines write to it and recycle it.
func (op *literal) Do(...gorgonia.Value) (gorgonia.Value, error) { return op.value.ShallowClone(), nil }
