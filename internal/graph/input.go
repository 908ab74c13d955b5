package graph

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/introspect"
)

// An Input is an operand that has been checked but not yet added to a graph, so
// that a call which fails can leave the graph as it was. The functions that make
// one return errors that start with its name. The caller adds the package's name.
type Input struct {
	Name  string
	Dtype tensor.Dtype
	Shape []int // empty for a scalar
	// Fixed is a copy of the value of a slice or a constant, and otherwise nil.
	Fixed *tensor.Dense

	role role
	node *gorgonia.Node
}

type role uint8

const (
	index  role = iota // numbers of any type
	data               // floats of the op's type
	frozen             // 16-bit floats, which have no gradient
	seed               // the seed of a stream of random numbers
	guard              // the result or the operand of a gradient guard: see guardOf
)

// Data returns an input of float32 or float64, which has a gradient unless it is
// a constant.
func Data(name string, n *gorgonia.Node) (Input, error) {
	in, err := newInput(n)
	switch {
	case err != nil, in.Dtype == tensor.Float32, in.Dtype == tensor.Float64:
	case dense.IsHalf(in.Dtype):
		err = dense.ErrHalf(in.Dtype)
	default:
		err = fmt.Errorf("has dtype %v, must be float32 or float64", in.Dtype)
	}
	return in.as(name, data, err)
}

// Weight is [Data] for a weight that may also be float16 or bfloat16, in which case
// it has no gradient. The kernel must check the dtype of such a weight's value.
func Weight(name string, n *gorgonia.Node) (Input, error) {
	if in, err := newInput(n); err != nil || dense.IsHalf(in.Dtype) {
		return in.as(name, frozen, err)
	}
	return Data(name, n)
}

// Index returns an input of any integer or float type that has no gradient, such
// as positions or labels.
func Index[P *gorgonia.Node | []int](name string, operand P) (Input, error) {
	in, err := newInput(operand)
	if err == nil {
		err = dense.CheckIndex(in.Dtype)
	}
	return in.as(name, index, err)
}

func (in Input) as(name string, r role, err error) (Input, error) {
	if err != nil {
		return Input{}, fmt.Errorf("%s %w", name, err)
	}
	in.Name, in.role = name, r
	return in, nil
}

func (in Input) hasGradient() bool { return in.role == data && in.Fixed == nil }

// newInput checks an operand, and copies its value if that is fixed.
func newInput[P *gorgonia.Node | []int](operand P) (Input, error) {
	if list, ok := any(operand).([]int); ok {
		if len(list) == 0 {
			return Input{}, errors.New("is empty, must have an entry for each token")
		}
		shape := []int{len(list)}
		return Input{Dtype: tensor.Int, Shape: shape, Fixed: dense.Over(tensor.Int, shape, dense.Ints(slices.Clone(list)).Bytes())}, nil
	}
	n := any(operand).(*gorgonia.Node)
	dtype, shape, err := introspect.Inspect(n)
	if err != nil {
		return Input{}, err
	}
	in := Input{Dtype: dtype, Shape: shape, node: n}
	if isConstant(n) {
		elements, err := Elements(n.Value(), shape)
		if err != nil {
			return Input{}, err
		}
		in.Fixed = dense.Over(dtype, shape, slices.Clone(elements.Bytes()))
	}
	return in, nil
}

// graphOf returns the one graph that the inputs belong to. A constant may belong
// to any graph, or to none.
func graphOf(inputs []Input) (*gorgonia.ExprGraph, error) {
	var g, ofConstant *gorgonia.ExprGraph
	for _, in := range inputs {
		switch n := in.node; {
		case n == nil: // a slice or a number
		case isConstant(n):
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

func isConstant(n *gorgonia.Node) bool {
	_, constant := n.Op().(gorgonia.Valuer)
	return constant
}

// nodesIn returns the nodes of g that an op should read for its inputs.
func nodesIn(g *gorgonia.ExprGraph, inputs []Input) gorgonia.Nodes {
	nodes := make(gorgonia.Nodes, len(inputs))
	for i, in := range inputs {
		nodes[i] = in.node
		if in.Fixed != nil {
			nodes[i] = in.literal(g)
		}
		if in.role == seed {
			nodes[i] = in.draws(nodes[i])
		}
	}
	return nodes
}

// literal gives a fixed value a node of its own, because Gorgonia merges
// constants whose first and last elements are equal.
func (in Input) literal(g *gorgonia.ExprGraph) *gorgonia.Node {
	// A constant that is already in g must still be an operand of some node, or a
	// LispMachine would treat it as a cost.
	var (
		ignored  []Input
		operands gorgonia.Nodes
	)
	if in.node != nil && in.node.Graph() == g {
		ignored, operands = []Input{{Name: in.Name, Shape: in.Shape}}, gorgonia.Nodes{in.node}
	}
	shape := in.Shape
	if len(shape) == 0 {
		shape = []int{1} // not every dtype has a gorgonia.Scalar
	}
	o := newOp("rope", "literal", in.Dtype, shape, ignored)
	o.Literal = in.Fixed.Raw
	return o.addTo(g, operands)
}
