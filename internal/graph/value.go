package graph

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Elements returns the elements of v in row-major order, for reading only. It
// checks that v has the shape that its node declared, which Gorgonia does not
// ensure. Axes of length 1 are ignored, since Gorgonia adds and drops them freely.
// The caller puts the node's name in front of an error.
func Elements(v gorgonia.Value, shape []int) (elements dense.Numbers, err error) {
	var actual []int
	if t, ok := v.(*tensor.Dense); ok && t != nil {
		actual = t.Shape()
		elements, err = dense.Elements(t)
	} else if s, ok := v.(gorgonia.Scalar); ok && reflect.TypeOf(s).Kind() == reflect.Pointer && !reflect.ValueOf(s).IsNil() {
		elements = dense.NumbersOver(s.Dtype(), unsafe.Slice((*byte)(reflect.ValueOf(s).UnsafePointer()), s.Dtype().Size()))
	} else {
		return elements, fmt.Errorf("holds a %T, must hold a dense tensor", v)
	}
	if !sameAxes(actual, shape) {
		err = fmt.Errorf("holds a value of shape %v, must match its node's shape %v", actual, shape)
	}
	return elements, err
}

// ElementsOfAnyShape is [Elements] without the check of the shape.
func ElementsOfAnyShape(v gorgonia.Value) (dense.Numbers, error) {
	if t, ok := v.(*tensor.Dense); ok && t != nil {
		return dense.Elements(t)
	}
	return Elements(v, nil)
}

// Store writes back the elements that [Elements] returned for v, after they have changed.
// It does nothing if they are v's own storage, as a scalar's always are.
func Store(v gorgonia.Value, raw []byte) {
	if t, ok := v.(*tensor.Dense); ok {
		dense.Store(t, raw)
	}
}

// sameAxes reports whether two shapes are equal apart from axes of length 1.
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

// Over returns a value whose storage is raw: a scalar if the shape is empty and
// Gorgonia has one of that dtype, and otherwise a row-major tensor.
func Over(dtype tensor.Dtype, shape []int, raw []byte) gorgonia.Value {
	if len(shape) == 0 {
		switch first := unsafe.Pointer(&raw[0]); dtype {
		case tensor.Float32:
			return (*gorgonia.F32)(first)
		case tensor.Float64:
			return (*gorgonia.F64)(first)
		case tensor.Int:
			return (*gorgonia.I)(first)
		case tensor.Int32:
			return (*gorgonia.I32)(first)
		case tensor.Int64:
			return (*gorgonia.I64)(first)
		case tensor.Uint8:
			return (*gorgonia.U8)(first)
		case tensor.Bool:
			return (*gorgonia.B)(first)
		}
	}
	return dense.Over(dtype, shape, raw)
}

// gradientOf returns the gradient of n on a LispMachine, and its elements. Only their
// dtype and number are checked, because Reshape leaves gradients in the wrong shape.
func gradientOf(n *gorgonia.Node) (gorgonia.Value, dense.Numbers, error) {
	v, _ := n.Grad() // nil on error
	if v == nil {
		return nil, dense.Numbers{}, errors.New("has no dense gradient, must have run on a LispMachine")
	}
	elements, err := ElementsOfAnyShape(v)
	if size := max(1, n.DataSize()); err == nil && (elements.Len() != size || !elements.Is(n.Dtype())) {
		err = fmt.Errorf("has a gradient of %d elements of %s, must have %d of %v", elements.Len(), elements.TypeName(), size, n.Dtype())
	}
	return v, elements, err
}

// addGradient adds row-major floats to the gradient of n on a LispMachine.
func addGradient(n *gorgonia.Node, raw []byte) error {
	v, sum, err := gradientOf(n)
	if err != nil {
		return err
	}
	if sum.Is(tensor.Float32) {
		accumulate[float32](sum.Bytes(), raw)
	} else {
		accumulate[float64](sum.Bytes(), raw)
	}
	Store(v, sum.Bytes())
	return nil
}

func accumulate[T elem.Float](sum, term []byte) {
	vecmath.Add(elem.Cast[T](sum), elem.Cast[T](sum), elem.Cast[T](term))
}
