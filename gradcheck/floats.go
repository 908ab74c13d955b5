package gradcheck

import (
	"fmt"
	"math"
	"reflect"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
)

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// rootMeanSquare counts NaN and the infinities as 0, since a mask may hold -Inf.
func rootMeanSquare(values []float64) (norm float64) {
	for _, v := range values {
		if finite(v) {
			norm = math.Hypot(norm, v)
		}
	}
	return norm / math.Sqrt(float64(len(values)))
}

// floats is the storage of a float32 or float64 value.
type floats dense.Numbers

func floatsOf(n *gorgonia.Node, size int) (floats, error) {
	v := n.Value()
	elements, err := graph.Elements(v, v.Shape())
	if err == nil && (elements.Len() != size || !dense.IsFloat(v.Dtype())) {
		err = fmt.Errorf("has %d elements of %v, must have %d floats", elements.Len(), v.Dtype(), size)
	}
	return floats(elements), err
}

func (s floats) at(i int) float64 {
	list := dense.Numbers(s)
	if list.Kind() == reflect.Float32 {
		return float64(elem.Cast[float32](list.Bytes())[i])
	}
	return elem.Cast[float64](list.Bytes())[i]
}

func (s floats) all() []float64 {
	values := make([]float64, dense.Numbers(s).Len())
	for i := range values {
		values[i] = s.at(i)
	}
	return values
}

func (s floats) set(from int, values []float64) {
	list := dense.Numbers(s)
	if list.Kind() == reflect.Float64 {
		copy(elem.Cast[float64](list.Bytes())[from:], values)
		return
	}
	for i, v := range values {
		elem.Cast[float32](list.Bytes())[from+i] = float32(v)
	}
}
