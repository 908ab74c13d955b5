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

// gradientValue returns the gradient of n on a LispMachine, in n's shape. Only
// its size is checked, because Reshape leaves gradients in the wrong shape.
func gradientValue(n *gorgonia.Node) (gorgonia.Value, error) {
	v, _ := n.Grad() // nil on error
	if v == nil {
		return nil, errNoGradient
	}
	elements, err := Elements(v, v.Shape())
	if err != nil {
		return nil, err
	}
	if size := max(1, n.DataSize()); elements.Len() != size {
		return nil, fmt.Errorf("has a gradient of %d elements, must have %d", elements.Len(), size)
	}
	return Over(v.Dtype(), n.Shape(), elements.Bytes()), nil
}

// addGradient adds row-major floats to the gradient of n on a LispMachine.
func addGradient(n *gorgonia.Node, dtype tensor.Dtype, raw []byte) error {
	v, _ := n.Grad() // nil on error
	t, ok := v.(*tensor.Dense)
	if !ok {
		scalar, err := Elements(v, nil)
		if err != nil {
			return errNoGradient
		}
		t = dense.Over(v.Dtype(), nil, scalar.Bytes())
	}
	if dtype == tensor.Float32 {
		return dense.Update(t, elem.Cast[float32](raw), accumulate)
	}
	return dense.Update(t, elem.Cast[float64](raw), accumulate)
}

var errNoGradient = errors.New("has no dense gradient, must have run on a LispMachine")

func accumulate[T elem.Float](dst, src []T) { vecmath.Add(dst, dst, src) }
