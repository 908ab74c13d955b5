package dense

import (
	"reflect"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// This file converts lists of floats: float32, float64 and the 16-bit ones. Converting a
// list of another type is a bug in the caller, and panics.

// As returns the list in the given dtype. That is l itself if it has that dtype.
func (l Numbers) As(dtype tensor.Dtype) Numbers {
	if l.Is(dtype) {
		return l
	}
	converted := NumbersOver(dtype, make([]byte, l.Len()*int(dtype.Size())))
	converted.CopyFrom(l)
	return converted
}

// ToFloat64s returns a copy of the entries, as float64.
func (l Numbers) ToFloat64s() []float64 {
	copied := make([]float64, l.Len())
	Float64s(copied).CopyFrom(l)
	return copied
}

// Float returns entry i of a list of float32 or float64.
func (l Numbers) Float(i int) float64 {
	if reflect.Kind(l.kind) == reflect.Float32 {
		return float64(elem.Cast[float32](l.raw)[i])
	}
	return elem.Cast[float64](l.raw)[i]
}

// CopyFrom sets the entries of l to those of src, which must be as long. Between two
// float dtypes it converts by way of float32, and rounds to nearest with ties to even.
func (l Numbers) CopyFrom(src Numbers) {
	switch to32, from32 := l.Is(tensor.Float32), src.Is(tensor.Float32); {
	case l.kind == src.kind:
		copy(l.raw, src.raw)
	case to32 && src.Is(tensor.Float64):
		convert(elem.Cast[float32](l.raw), elem.Cast[float64](src.raw))
	case to32:
		src.asRows().Load(elem.Cast[float32](l.raw))
	case from32 && l.Is(tensor.Float64):
		convert(elem.Cast[float64](l.raw), elem.Cast[float32](src.raw))
	case from32:
		l.asRows().Store(elem.Cast[float32](src.raw))
	default:
		l.CopyFrom(src.As(tensor.Float32))
	}
}

func convert[To, From elem.Float](dst []To, src []From) {
	for i, x := range src {
		dst[i] = To(x)
	}
}

// asRows returns a list of 16-bit floats as vecmath.Rows, which converts to and from float32.
func (l Numbers) asRows() vecmath.Rows[float32] {
	switch l.kind {
	case kindFloat16:
		return vecmath.Rows[float32]{Data: l.raw, Format: elem.Float16}
	case kindBFloat16:
		return vecmath.Rows[float32]{Data: l.raw, Format: elem.BFloat16}
	}
	panic("dense: cannot convert a list of " + l.TypeName())
}
