package gradcheck

import (
	"fmt"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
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

// floatsOf returns the value of n, which must be size floats.
func floatsOf(n *gorgonia.Node, size int) (dense.Numbers, error) {
	elements, err := graph.ElementsOfAnyShape(n.Value())
	if err == nil && (elements.Len() != size || !dense.IsFloat(n.Value().Dtype())) {
		err = fmt.Errorf("has %d elements of %s, must have %d floats", elements.Len(), elements.TypeName(), size)
	}
	return elements, err
}
