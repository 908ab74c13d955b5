// Package dense gives checked access to the elements of Gorgonia's tensors.
//
// Package tensor's own layout checks and copies are wrong for some views, so this
// package relies only on a tensor's shape, strides and storage length. Errors have no
// prefix. The caller puts an operand's name in front of them: "x " + err.Error().
package dense

import (
	"fmt"
	"math"
	"math/bits"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/strided"
)

// Dtype returns the dtype of T.
func Dtype[T elem.Float]() tensor.Dtype {
	if elem.IsFloat32[T]() {
		return tensor.Float32
	}
	return tensor.Float64
}

// IsFloat reports whether a dtype is float32 or float64.
func IsFloat(dtype tensor.Dtype) bool { return dtype == tensor.Float32 || dtype == tensor.Float64 }

// Size returns the number of elements of a shape. It is an error for an axis
// to be empty or for the number to overflow.
func Size(shape []int) (int, error) {
	size := uint(1)
	for _, n := range shape {
		var overflow uint
		if overflow, size = bits.Mul(size, uint(n)); n <= 0 {
			return 0, fmt.Errorf("has shape %s, every axis must be positive", Format(shape))
		} else if overflow != 0 || size > math.MaxInt/8 {
			return 0, fmt.Errorf("has shape %s, its size must fit in memory", Format(shape))
		}
	}
	return int(size), nil
}

// Len is [Size] for a shape that has been checked. A scalar has one element.
func Len(shape []int) int { return tensor.Shape(shape).TotalSize() }

// SplitShape returns a shape as three axes. The middle one merges the axes from first up
// to, but not including, end.
func SplitShape(shape tensor.Shape, first, end int) (outer, length, inner int) {
	return shape[:first].TotalSize(), shape[first:end].TotalSize(), shape[end:].TotalSize()
}

// Format prints a shape. It copies the shape, so that the caller's stays on the stack.
func Format(shape []int) string { return fmt.Sprint(append([]int{}, shape...)) }

// New returns a row-major tensor backed by data, which must fit the shape.
func New[T elem.Float](shape []int, data []T) *tensor.Dense {
	return Over(Dtype[T](), shape, elem.Cast[byte](data))
}

// Over is like New, but takes the elements as bytes, of any dtype without pointers.
func Over(dtype tensor.Dtype, shape []int, raw []byte) *tensor.Dense {
	// tensor.WithBacking needs a typed slice, and briefly holds it only as a uintptr.
	t := tensor.New(tensor.Of(dtype))
	own := tensor.Shape(shape).Clone()
	t.AP, t.Raw = tensor.MakeAP(own, own.CalcStrides(), 0, tensor.NotTriangle), raw
	return t
}

// Elements returns the elements of t in row-major order. They are t's own storage, or a
// copy if t has another layout. The dtype must be one for which Plain is true.
func Elements(t *tensor.Dense) (Numbers, error) {
	size, view, err := viewOf(t)
	if err != nil {
		return Numbers{}, err
	}
	if !Plain(t.Dtype()) {
		return Numbers{}, CheckNumeric(t.Dtype())
	}
	list := NumbersOver(t.Dtype(), nil)
	bytes := size << list.shift
	if view == nil {
		return list.Over(t.Raw[:bytes:bytes]), nil
	}
	list.raw = make([]byte, bytes)
	strided.CopyBits(list.raw, t.Raw, *view)
	return list, nil
}

// Store writes row-major elements to t, unless they are its own storage. t must have
// passed Elements, and must be float32 or float64 unless it is row-major.
func Store(t *tensor.Dense, raw []byte) {
	if elem.Address(raw) == elem.Address(t.Raw) {
		return
	}
	switch _, view, _ := viewOf(t); {
	case view == nil:
		copy(t.Raw, raw)
	case t.Dtype() == tensor.Float32:
		strided.Scatter(elem.Cast[float32](t.Raw), elem.Cast[float32](raw), *view, 0)
	default:
		strided.Scatter(elem.Cast[float64](t.Raw), elem.Cast[float64](raw), *view, 0)
	}
}
