package nn

import (
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/tensorfile"
)

// bytesOfValue returns the elements of v in row-major order. They are its own
// storage, or a copy if it has another layout.
func bytesOfValue(v gorgonia.Value) ([]byte, error) {
	var shape []int
	if t, ok := v.(*tensor.Dense); ok && t != nil {
		shape = t.Shape()
	}
	elements, err := graph.Elements(v, shape)
	return elements.Bytes(), err
}

// writeBack stores row-major elements in v, unless they are its own storage. v has
// passed bytesOfValue, and is row-major if it has 16 bits.
func writeBack(v gorgonia.Value, raw []byte) {
	t, ok := v.(*tensor.Dense)
	switch {
	case !ok || elem.Address(raw) == elem.Address(t.Raw):
	case t.Dtype() == tensor.Float32:
		_ = dense.Store(t, elem.Cast[float32](raw))
	case t.Dtype() == tensor.Float64:
		_ = dense.Store(t, elem.Cast[float64](raw))
	default:
		copy(t.Raw, raw)
	}
}

// stridesOf returns the strides of v, or nil if its elements lie in row-major order.
func stridesOf(v gorgonia.Value) []int {
	if t, ok := v.(*tensor.Dense); ok {
		if raw, _ := bytesOfValue(t); elem.Address(raw) != elem.Address(t.Raw) {
			return t.Strides()
		}
	}
	return nil
}

// elementsAs returns the elements of a valid tensor of floats, in row-major order
// and in the given dtype.
func elementsAs(dtype tensor.Dtype, t *tensor.Dense) []byte {
	raw, _ := bytesOfValue(t)
	return convertElements(dtype, t.Dtype(), raw)
}

// convertElements converts between any two float dtypes, by way of float32.
func convertElements(to, from tensor.Dtype, raw []byte) []byte {
	var floats []float32
	switch from {
	case to:
		return raw
	case tensor.Float32:
		floats = elem.Cast[float32](raw)
	case tensor.Float64:
		floats = convertFloats[float32](elem.Cast[float64](raw))
	default:
		floats = make([]float32, len(raw)/2)
		tensorfile.Widen(floats, raw, from)
	}
	switch to {
	case tensor.Float32:
		return elem.Cast[byte](floats)
	case tensor.Float64:
		return elem.Cast[byte](convertFloats[float64](floats))
	}
	narrow := elem.Cast[byte](make([]uint16, len(floats)))
	tensorfile.Narrow(narrow, floats, to)
	return narrow
}

func convertFloats[To, From elem.Float](src []From) []To {
	dst := make([]To, len(src))
	for i, x := range src {
		dst[i] = To(x)
	}
	return dst
}
