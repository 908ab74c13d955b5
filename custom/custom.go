// Package custom adds an op of your own to a Gorgonia graph. You write its
// arithmetic on slices, and [Apply] supplies the rest of Gorgonia's Op interface.
//
// The op runs on package machine, where a warm run allocates nothing, and on
// Gorgonia's TapeMachine and LispMachine. Test its gradient with package gradcheck.
package custom

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// Apply returns a node of the given shape whose value forward computes from the
// inputs. An empty shape is a scalar. The inputs must all have the dtype T, and
// may have any shapes. The name appears in errors and in the name of the node.
//
// forward sets the result y, given the elements x[i] of each input. backward sets
// the gradient dx[i] of each input, given the gradient dy of the result. If backward
// is nil, differentiating the node is an error. For both functions:
//
//   - All slices are in row-major order.
//   - y and each dx[i] start as zeros, so you may add to them or skip elements.
//     dx[i] is there even if that gradient is not needed.
//   - x and dy are for reading only, and no slice may be kept after the call.
//   - An error or a panic fails the run, and the machine returns it.
func Apply[T float32 | float64](
	name string,
	shape tensor.Shape,
	forward func(y []T, x [][]T) error,
	backward func(dx [][]T, dy []T, x [][]T) error,
	inputs ...*gorgonia.Node,
) (*gorgonia.Node, error) {
	switch {
	case name == "":
		return nil, errors.New("custom: name is empty, must name the op")
	case forward == nil:
		return nil, fmt.Errorf("custom: %s: forward is nil, must be a function", name)
	case len(inputs) == 0:
		return nil, fmt.Errorf("custom: %s: there is no input, must have at least one", name)
	}
	spec := graph.Spec{Package: "custom: " + name, Name: name, Shape: shape}
	checked := make([]graph.Input, len(inputs))
	for i, n := range inputs {
		in, err := graph.Data(fmt.Sprint("input ", i), n)
		if err == nil && in.Dtype != dense.Dtype[T]() {
			err = fmt.Errorf("%s has dtype %v, must be %v like the slices of forward", in.Name, in.Dtype, dense.Dtype[T]())
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", spec.Package, err)
		}
		checked[i] = in
	}
	k := &kernel[T]{inputs: len(inputs), forward: forward}
	if backward == nil {
		return graph.Apply(spec, k, checked...)
	}
	return graph.Apply(spec, differentiable[T]{k, backward}, checked...)
}

// A kernel calls the user's forward function.
type kernel[T elem.Float] struct {
	inputs  int
	forward func(y []T, x [][]T) error
}

// arguments has the lists of slices for one call.
type arguments[T elem.Float] struct {
	x, dx  [][]T
	unused [][]T // storage for the gradients that are not needed
}

var argumentPools pool.Pair[arguments[float32], arguments[float64]]

func argumentPool[T elem.Float]() *pool.Of[arguments[T]] {
	return pool.For[T, arguments[T]](&argumentPools)
}

func (k *kernel[T]) arguments(in graph.Args[T]) *arguments[T] {
	a := argumentPool[T]().Get()
	for i := range pool.Resize(&a.x, k.inputs) {
		a.x[i] = in.Floats(i)
	}
	return a
}

func (a *arguments[T]) release() {
	clear(a.x)
	clear(a.dx)
	argumentPool[T]().Put(a)
}

func (k *kernel[T]) Forward(y []T, in graph.Args[T]) error {
	a := k.arguments(in)
	defer a.release()
	clear(y)
	return k.forward(y, a.x)
}

// A differentiable kernel also calls the user's backward function.
type differentiable[T elem.Float] struct {
	*kernel[T]
	backward func(dx [][]T, dy []T, x [][]T) error
}

func (k differentiable[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	a := k.arguments(in)
	defer a.release()
	pool.Resize(&a.unused, k.inputs)
	for i := range pool.Resize(&a.dx, k.inputs) {
		if a.dx[i] = grads[i]; len(grads[i]) == 0 {
			a.dx[i] = pool.Resize(&a.unused[i], len(a.x[i]))
		}
		clear(a.dx[i])
	}
	if err := k.backward(a.dx, dy, a.x); err != nil {
		return err
	}
	for i, g := range grads[:k.inputs] {
		if len(g) > 0 && elem.Address(g) != elem.Address(a.dx[i]) {
			return fmt.Errorf("backward has replaced the slice dx[%d], must write to its elements", i)
		}
	}
	return nil
}
