package nn

import (
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// bytesOfValue returns the elements of v in row-major order. They are its own
// storage, or a copy if it has another layout.
func bytesOfValue(v gorgonia.Value) ([]byte, error) {
	elements, err := graph.ElementsOfAnyShape(v)
	return elements.Bytes(), err
}

// stridesOf returns the strides of v, or nil if its elements lie in row-major order.
func stridesOf(v gorgonia.Value) []int {
	if t, ok := v.(*tensor.Dense); ok && dense.IsStrided(t) {
		return t.Strides()
	}
	return nil
}

// elementsAs returns the elements of a valid tensor of floats, in row-major order
// and in the given dtype.
func elementsAs(dtype tensor.Dtype, t *tensor.Dense) []byte {
	elements, _ := dense.Elements(t)
	return elements.As(dtype).Bytes()
}
