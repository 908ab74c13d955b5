// Package graph holds what the module's Gorgonia ops have in common.
//
// Errors have no prefix, and read as the continuation of an operand's name:
// "x " + err.Error().
package graph

import (
	"fmt"
	"hash"
	"hash/fnv"
	"slices"
	"sync/atomic"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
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
