// Package dense gives checked access to the elements of Gorgonia's tensors.
//
// Package tensor's own layout checks and copies are wrong for some views, so this
// package relies only on a tensor's shape, strides and storage length. Errors have no
// prefix. The caller puts an operand's name in front of them: "x " + err.Error().
package dense

import (
	"errors"
	"fmt"
	"math"
	"math/bits"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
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

// Floats returns the elements of t in row-major order. They are t's own
// storage if shared is true, and a copy that the caller may keep otherwise.
func Floats[T elem.Float](t *tensor.Dense) (data []T, shared bool, err error) {
	v, err := floatView[T](t)
	if err != nil {
		return nil, false, err
	}
	data, shared = rowMajor[T](v)
	return data, shared, nil
}

// Store writes row-major data into t, whatever its layout.
func Store[T elem.Float](t *tensor.Dense, data []T) error {
	return Update(t, data, func(dst, src []T) { copy(dst, src) })
}

// Update calls apply on each run of t's storage, whatever its layout, with the matching
// part of the row-major data.
func Update[T elem.Float](t *tensor.Dense, data []T, apply func(dst, src []T)) error {
	v, err := floatView[T](t)
	if err != nil {
		return err
	}
	if v.size != len(data) {
		return fmt.Errorf("has shape %v, must hold %d elements", v.shape, len(data))
	}
	storage := elem.Cast[T](v.raw)
	v.eachRun(func(index, offset, n, stride int) {
		if stride == 1 {
			apply(storage[offset:offset+n], data[index:index+n])
			return
		}
		for i := range n {
			apply(storage[offset+i*stride:][:1], data[index+i:][:1])
		}
	})
	return nil
}

func floatView[T elem.Float](t *tensor.Dense) (view, error) {
	v, err := newView(t)
	if err == nil && t.Dtype() != Dtype[T]() {
		err = fmt.Errorf("has dtype %v, must be %v", t.Dtype(), Dtype[T]())
	}
	return v, err
}

var errNil = errors.New("is nil, must be a tensor")
