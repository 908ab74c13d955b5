package graph

import (
	"fmt"
	"hash"
	"hash/fnv"
	"slices"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/introspect"
)

// An op is the gorgonia.Op of one node, and of that node's clones.
//
// Gorgonia silently merges nodes whose hashes are equal. So an op's hash comes from a
// serial number that is unique in its graph, and not from its settings. Hashing those
// could miss one, and some cannot be hashed at all, such as a user's scaling.
type op struct {
	Step
	name   string
	serial int
	dtype  tensor.Dtype
	shape  tensor.Shape
	node   *gorgonia.Node

	derivative derivative // nil if the op has none
	isGradient bool
	draws      uint64 // numbers the graph's ops that make a draw, from 1; 0 for other ops
	vmState
}

var (
	_ gorgonia.SDOp         = (*op)(nil)
	_ gorgonia.ADOp         = (*op)(nil)
	_ gorgonia.TrainModeOp  = (*op)(nil)
	_ introspect.ModelessOp = (*op)(nil)
)

// newOp returns an op with one result.
func newOp(pkg, name string, dtype tensor.Dtype, shape []int, inputs []Input) *op {
	step := Step{Results: []int{bytesIn(dtype, shape)}, Overwrites: -1, Part: -1, pkg: pkg, inputs: inputs}
	return &op{Step: step, name: name, dtype: dtype, shape: shape}
}

func bytesIn(dtype tensor.Dtype, shape []int) int { return dense.Len(shape) * int(dtype.Size()) }

// add creates the node of o, in the graph of its operands.
func (o *op) add(operands gorgonia.Nodes) *gorgonia.Node {
	return o.addTo(operands[0].Graph(), operands)
}

func (o *op) addTo(g *gorgonia.ExprGraph, operands gorgonia.Nodes) *gorgonia.Node {
	o.serial = len(g.AllNodes())
	for introspect.HashTaken(g, o, o.resultType(), o.shape, operands) {
		o.serial++
	}
	o.node = gorgonia.NewUniqueNode(gorgonia.WithType(o.resultType()), gorgonia.WithOp(o),
		gorgonia.WithChildren(slices.Clone(operands)), gorgonia.In(g), gorgonia.WithShape(o.shape...))
	return o.node
}

// WriteHash implements gorgonia.Op.
func (o *op) WriteHash(h hash.Hash) { fmt.Fprintf(h, "gorgonia-rope %s #%d", o.name, o.serial) }

// Hashcode implements gorgonia.Op.
func (o *op) Hashcode() uint32 {
	h := fnv.New32a()
	o.WriteHash(h)
	return h.Sum32()
}

func (o *op) String() string { return o.name }

// Arity implements gorgonia.Op.
func (o *op) Arity() int { return len(o.inputs) }

// Type implements gorgonia.Op. Each call builds a new type, because Gorgonia's type
// inference recycles it. The variables start at 'c', because the inference uses 'b'.
func (o *op) Type() hm.Type {
	if len(o.inputs) == 0 {
		return o.resultType()
	}
	var types []hm.Type
	for i := range o.inputs {
		types = append(types, hm.TypeVariable('c'+i))
	}
	return hm.NewFnType(append(types, o.resultType())...)
}

func (o *op) resultType() hm.Type {
	if len(o.shape) == 0 {
		return o.dtype
	}
	return gorgonia.TensorType{Dims: len(o.shape), Of: o.dtype}
}

// InferShape implements gorgonia.Op.
func (o *op) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) { return o.shape.Clone(), nil }

// ReturnsPtr implements gorgonia.Op.
func (*op) ReturnsPtr() bool { return false }

// CallsExtern implements gorgonia.Op.
func (*op) CallsExtern() bool { return false }

// OverwritesInput implements gorgonia.Op. Working in place is never safe on the
// TapeMachine, which does not know that a Reshape shares its source's storage.
func (*op) OverwritesInput() int { return -1 }
