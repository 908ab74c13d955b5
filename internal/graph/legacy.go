package graph

import (
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"slices"
	"sync/atomic"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

var serial atomic.Uint64

// Op is embedded in an op and implements all of gorgonia.Op but Do. The op
// must return a value of its own, and write to no input.
//
// Gorgonia silently merges nodes whose ops hash alike. Every Op has a serial
// number and hashes that, so no setting can be left out, not even one that has
// no printed form, such as a user's scaling.
type Op struct {
	name   string
	serial uint64
	arity  int
	dtype  tensor.Dtype
	shape  tensor.Shape
}

// NewOp describes an op for one node, with arity inputs and a result of the
// given dtype and shape. An empty shape means a scalar.
func NewOp(name string, arity int, dtype tensor.Dtype, shape []int) Op {
	return Op{name, serial.Add(1), arity, dtype, slices.Clone(shape)}
}

// Shape returns the shape of the result, which the caller must not change.
func (op *Op) Shape() []int { return op.shape }

// Arity implements gorgonia.Op.
func (op *Op) Arity() int { return op.arity }

// Type implements gorgonia.Op. Type inference recycles the result, so each
// call builds a new one, and takes the variable 'b' for itself.
func (op *Op) Type() hm.Type {
	if op.arity == 0 {
		return op.resultType()
	}
	var types []hm.Type
	for i := range op.arity {
		types = append(types, hm.TypeVariable('c'+i))
	}
	return hm.NewFnType(append(types, op.resultType())...)
}

func (op *Op) resultType() hm.Type {
	if len(op.shape) == 0 {
		return op.dtype
	}
	return gorgonia.TensorType{Dims: len(op.shape), Of: op.dtype}
}

// InferShape implements gorgonia.Op.
func (op *Op) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) { return op.shape.Clone(), nil }

// ReturnsPtr implements gorgonia.Op.
func (*Op) ReturnsPtr() bool { return false }

// CallsExtern implements gorgonia.Op.
func (*Op) CallsExtern() bool { return false }

// OverwritesInput implements gorgonia.Op. Working in place is never safe,
// because Gorgonia does not know that a Reshape shares its source's storage.
func (*Op) OverwritesInput() int { return -1 }

// WriteHash implements gorgonia.Op.
func (op *Op) WriteHash(h hash.Hash) {
	_, _ = fmt.Fprintf(h, "gorgonia-rope %s #%d", op.name, op.serial) // a Hash never fails
}

// Hashcode implements gorgonia.Op.
func (op *Op) Hashcode() uint32 {
	h := fnv.New32a()
	op.WriteHash(h)
	return h.Sum32()
}

func (op *Op) String() string { return op.name }

// DiffWRT implements gorgonia.SDOp for an op without a derivative. Ops that
// have one override it, along with SymDiff.
func (op *Op) DiffWRT(inputs int) []bool { return make([]bool, inputs) }

// SymDiff implements gorgonia.SDOp, without which gorgonia.Grad panics.
func (op *Op) SymDiff(gorgonia.Nodes, *gorgonia.Node, *gorgonia.Node) (gorgonia.Nodes, error) {
	return nil, fmt.Errorf("%s has no derivative", op.name)
}

// CheckArity returns an error unless there is a value for each input.
func (op *Op) CheckArity(values []gorgonia.Value) error {
	if len(values) != op.arity {
		return fmt.Errorf("%s has %d inputs, must have %d", op.name, len(values), op.arity)
	}
	return nil
}

// An Output supplies the storage of one node's result.
type Output[T dense.Float] struct {
	// Reuse makes every run overwrite the result of the last.
	Reuse bool
	kept  []T
}

// Storage returns size elements, of any value, that are apart from the inputs.
// Every call must ask for the same size.
func (o *Output[T]) Storage(size int, inputs ...[]T) []T {
	// The last result may have been fed back as an input.
	if o.kept != nil && !slices.ContainsFunc(inputs, func(in []T) bool { return dense.Overlap(in, o.kept) }) {
		return o.kept
	}
	data := make([]T, size)
	if o.Reuse {
		o.kept = data
	}
	return data
}

// Split gives an op several results, which Gorgonia has no notion of. The op
// packs them end to end into one vector that nothing else reads, and Split
// returns a node of each shape, which shares its part of that storage.
func Split[T dense.Float](packed *gorgonia.Node, shapes ...[]int) (gorgonia.Nodes, error) {
	parts := make(gorgonia.Nodes, len(shapes))
	start := 0
	for i, shape := range shapes {
		end := start + tensor.Shape(shape).TotalSize()
		op := &oldPart[T]{NewOp("part", 1, dense.Dtype[T](), shape), []int{packed.DataSize()}, start, end}
		var err error
		if parts[i], err = gorgonia.ApplyOp(op, packed); err != nil {
			return nil, err
		}
		start = end
	}
	return parts, nil
}

type oldPart[T dense.Float] struct {
	Op
	packedShape []int
	start, end  int
}

func (op *oldPart[T]) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	if err := op.CheckArity(values); err != nil {
		return nil, err
	}
	data, err := Floats[T](values[0], op.packedShape)
	if err != nil {
		return nil, fmt.Errorf("packed result %w", err)
	}
	return dense.New(op.shape, data[op.start:op.end:op.end]), nil
}

// Floats returns the elements of v in row-major order, for reading only.
func Floats[T dense.Float](v gorgonia.Value, shape []int) ([]T, error) {
	t, err := Tensor(v, shape)
	if err != nil {
		return nil, err
	}
	data, _, err := dense.Floats[T](t)
	return data, err
}

// Numbers returns the elements of v, which may have any numeric dtype.
func Numbers(v gorgonia.Value, shape []int) (dense.Numbers, error) {
	t, err := Tensor(v, shape)
	if err != nil {
		return dense.Numbers{}, err
	}
	return dense.NumbersOf(t)
}

// Values returns the values that the nodes hold.
func Values(nodes gorgonia.Nodes) []gorgonia.Value {
	values := make([]gorgonia.Value, len(nodes))
	for i, n := range nodes {
		values[i] = n.Value()
	}
	return values
}

// Grad returns the gradient of n on a LispMachine, for reading only. Only its
// size is checked, because Reshape leaves gradients in the wrong shape.
func Grad[T dense.Float](n *gorgonia.Node) ([]T, error) {
	t, err := oldGradient(n)
	if err != nil {
		return nil, err
	}
	data, _, err := dense.Floats[T](t)
	if err == nil && len(data) != n.DataSize() {
		return nil, fmt.Errorf("has a gradient of %d elements, must have %d", len(data), n.DataSize())
	}
	return data, err
}

// AddGrad adds row-major data to the gradient of n on a LispMachine.
func AddGrad[T dense.Float](n *gorgonia.Node, data []T) error {
	t, err := oldGradient(n)
	if err != nil {
		return err
	}
	return dense.Add(t, data)
}

func oldGradient(n *gorgonia.Node) (*tensor.Dense, error) {
	v, _ := n.Grad() // nil on error
	if t, ok := v.(*tensor.Dense); ok {
		return t, nil
	}
	return nil, errors.New("has no dense gradient, must have run on a LispMachine")
}

// NewInput checks an operand.
func NewInput[P *gorgonia.Node | []int](operand P) (Input, error) { return newInput(operand) }

// Of returns the inputs' graph.
func Of(inputs ...Input) (*gorgonia.ExprGraph, error) { return graphOf(inputs) }

// Nodes returns the inputs' nodes.
func Nodes(g *gorgonia.ExprGraph, inputs ...Input) gorgonia.Nodes { return nodesIn(g, inputs) }

// IsConstant reports whether n is a constant.
func IsConstant(n *gorgonia.Node) bool { return isConstant(n) }

// Tensor returns v as a tensor.
func Tensor(v gorgonia.Value, shape []int) (*tensor.Dense, error) {
	if s, ok := v.(gorgonia.Scalar); ok {
		v = tensor.New(tensor.FromScalar(s.Data()))
	}
	_, err := Elements(v, shape)
	t, _ := v.(*tensor.Dense)
	return t, err
}
