package graph

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// Tensor returns v as a tensor, provided that it has the shape that its node
// declared, which Gorgonia does not ensure. Axes of length 1 are ignored, since
// Gorgonia adds and drops them freely.
func Tensor(v gorgonia.Value, shape []int) (*tensor.Dense, error) {
	var t *tensor.Dense
	switch v := v.(type) {
	case *tensor.Dense:
		t = v
	case gorgonia.Scalar:
		t = tensor.New(tensor.FromScalar(v.Data()))
	}
	if t == nil {
		return nil, fmt.Errorf("holds a %T, must hold a dense tensor", v)
	}
	if !sameAxes(t.Shape(), shape) {
		return nil, fmt.Errorf("holds a value of shape %v, must match its node's shape %v", []int(t.Shape()), shape)
	}
	return t, nil
}

func sameAxes(a, b []int) bool {
	for {
		switch {
		case len(a) > 0 && a[0] == 1:
			a = a[1:]
		case len(b) > 0 && b[0] == 1:
			b = b[1:]
		case len(a) > 0 && len(b) > 0 && a[0] == b[0]:
			a, b = a[1:], b[1:]
		default:
			return len(a) == 0 && len(b) == 0
		}
	}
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
	t, err := gradient(n)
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
	t, err := gradient(n)
	if err != nil {
		return err
	}
	return dense.Add(t, data)
}

func gradient(n *gorgonia.Node) (*tensor.Dense, error) {
	v, _ := n.Grad() // nil on error
	if t, ok := v.(*tensor.Dense); ok {
		return t, nil
	}
	return nil, errors.New("has no dense gradient, must have run on a LispMachine")
}
