// Package graph turns this module's kernels into Gorgonia ops. Every op of the module
// is made here.
//
// An op is a [Kernel], which is only its arithmetic. [Apply] does the rest: it
// checks the inputs when the node is made and their values on each run, names
// them in errors, turns panics into errors, supplies buffers, and differentiates
// on the TapeMachine, on the LispMachine and on package machine.
package graph

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/introspect"
)

// A Kernel computes an op. It is immutable, and keeps none of its arguments.
// Unless it is also [Differentiable] or [Transposable], differentiating it is an
// error.
type Kernel[T elem.Float] interface {
	// Forward sets every element of out, whose old contents are undefined.
	Forward(out []T, in Args[T]) error
}

// A Differentiable kernel gives the gradients of all its inputs in one pass.
type Differentiable[T elem.Float] interface {
	Kernel[T]
	// Backward sets every element of each grads[i] that is not nil, given the
	// gradient dy of the result.
	Backward(grads [][]T, dy []T, in Args[T]) error
}

// A Transposable kernel is linear in its first input. The gradient of that input is
// the transposed kernel applied to dy, so the input need not be kept. Backward, if
// the kernel has it, is asked only for the gradients of the other inputs.
type Transposable[T elem.Float] interface {
	Kernel[T]
	Transposed() Transposable[T]
}

// A Stateful kernel changes something besides its result, such as a cache. A
// clone of its graph would share that state, so running it in a clone is an error.
type Stateful interface {
	// Undo reverses the last Forward. It is called when that Forward succeeded, but a
	// later part of the same run failed.
	Undo()
}

// A Spec describes a node. The fields from Reuse on are optional hints, which let a
// machine save time or memory.
type Spec struct {
	Package string // starts every error
	Name    string // of the node
	Shape   []int  // of the result; empty for a scalar

	// Reuse makes each run of a TapeMachine or LispMachine overwrite the results of the last.
	Reuse bool
	// InPlace allows out to be the storage of the first input.
	InPlace bool
	// GradInPlace allows grads[0] to be the storage of dy, and GradOverInput allows
	// it to be the storage of the first input.
	GradInPlace, GradOverInput bool
	// GradAdds says that the kernel honours Args.Add.
	GradAdds bool
	// Recompute says that the result is quick to compute. A machine may then compute it
	// again in the backward pass, instead of holding it until then.
	Recompute bool
	// GradsEarly says that Forward can start on the gradients, through Args.Grad. It
	// has no effect unless Saved is positive.
	GradsEarly bool
	// Saved is the number of elements that the kernel needs in Args.Saved.
	Saved int
	// ReadsResult says that Backward would use Args.Result.
	ReadsResult bool
}

// Args are the values of a node's inputs on one run. They have been checked, and
// the kernel must not change them.
type Args[T elem.Float] struct {
	// Saved is state that Forward saves for Backward, and Result is the result of
	// Forward. Both are nil unless the machine can keep them and a backward pass follows.
	Saved, Result []T
	// Add asks the kernel to add the first input's gradient to its storage, instead of
	// overwriting that.
	Add bool
	// BFloat16 asks for matrix products on operands rounded to bfloat16.
	BFloat16 bool

	in    []dense.Numbers
	grads [][]byte
}

// Grad gives Forward the storage that Backward will get as grads[i]. It is nil unless
// the Spec has GradsEarly and both calls get Saved.
func (a Args[T]) Grad(i int) []T {
	if i >= len(a.grads) {
		return nil
	}
	return elem.Cast[T](a.grads[i])
}

// Floats returns input i, which came from [Data], in row-major order.
func (a Args[T]) Floats(i int) []T { return elem.Cast[T](a.in[i].Bytes()) }

// Numbers returns input i in row-major order.
func (a Args[T]) Numbers(i int) dense.Numbers { return a.in[i] }

// Apply adds a node to the graph of its inputs. After an error the graph is unchanged.
func Apply[T elem.Float](s Spec, k Kernel[T], inputs ...Input) (*gorgonia.Node, error) {
	g, err := checkedGraph(inputs)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Package, err)
	}
	if _, err := dense.Size(s.Shape); err != nil {
		return nil, fmt.Errorf("%s: the result of %s %w", s.Package, s.Name, err)
	}
	for _, in := range inputs {
		if in.role == data && in.Dtype != dense.Dtype[T]() {
			return nil, fmt.Errorf("%s: %s has dtype %v, must be %v like the other inputs", s.Package, in.Name, in.Dtype, dense.Dtype[T]())
		}
	}
	s.Shape, inputs = slices.Clone(s.Shape), slices.Clone(inputs)
	for _, in := range inputs {
		if in.role == frozen && in.Fixed == nil {
			inputs = append(inputs, guardOf(s.Package, in))
		}
	}
	if _, ok := k.(Stateful); ok {
		inputs = append(inputs, runID())
	}
	return (&call[T]{s, k, inputs}).node(nodesIn(g, inputs)), nil
}

// checkedGraph returns the graph of the inputs. It fails if this version of Gorgonia is
// not supported, or if Gorgonia has merged two different slices into one node.
func checkedGraph(inputs []Input) (*gorgonia.ExprGraph, error) {
	if err := introspect.CheckVersion(); err != nil {
		return nil, err
	}
	g, err := graphOf(inputs)
	if err != nil {
		return nil, err
	}
	var operands gorgonia.Nodes
	for _, in := range inputs {
		operands = append(operands, in.node)
	}
	return g, introspect.CheckNewSlices(g, operands, func(n *gorgonia.Node) bool {
		_, ours := n.Op().(*op)
		return ours
	})
}

// A call is a kernel with the inputs that it was given.
type call[T elem.Float] struct {
	Spec
	kernel Kernel[T]
	inputs []Input
}

// node adds the node that runs Forward on the operands.
func (c *call[T]) node(operands gorgonia.Nodes) *gorgonia.Node { return c.op().add(operands) }

func (c *call[T]) op() *op {
	o := newOp(c.Package, c.Name, dense.Dtype[T](), c.Shape, c.inputs)
	o.reuse, o.derivative = c.Reuse, c
	o.Saved, o.ReadsResult = c.Saved*int(o.dtype.Size()), c.ReadsResult
	o.Recompute, o.GradsEarly = c.Recompute, c.GradsEarly
	o.compute = func(f *Frame) error { return c.kernel.Forward(elem.Cast[T](f.Out[0]), argsOf[T](f)) }
	if c.InPlace {
		o.Overwrites = 0
	}
	if s, ok := c.kernel.(Stateful); ok {
		o.Undo = s.Undo
	}
	return o
}

func argsOf[T elem.Float](f *Frame) Args[T] {
	return Args[T]{elem.Cast[T](f.Saved), elem.Cast[T](f.Result), f.Add, f.BFloat16, f.In, f.Grads}
}
