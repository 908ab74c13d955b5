package layers

import (
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// Engine speeds up the additions in a graph: the residual connections, and the
// sums of gradients that gorgonia.Grad inserts. Give it to gorgonia.WithEngine.
type Engine struct{ gorgonia.StandardEngine }

// Add uses vectors and every thread where a machine adds one contiguous float32
// matrix into another, and is otherwise the standard Add.
func (e Engine) Add(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	x, y := contiguous(a), contiguous(b)
	if x == nil || y == nil || !a.Shape().Eq(b.Shape()) || tensor.ParseFuncOpts(opts...).Reuse() != a {
		return e.StandardEngine.Add(a, b, opts...)
	}
	g := grid{a.Shape()[0], a.Shape()[1]}
	g.eachRow(func(i int) {
		x, y, n := g.row(x, i), g.row(y, i), g.vectorCols()
		addVector(n, x, y)
		for j := n; j < len(x); j++ {
			x[j] += y[j]
		}
	})
	return a, nil
}

// contiguous returns the storage of a row-major float32 matrix, or else nil.
func contiguous(t tensor.Tensor) []float32 {
	if t, ok := t.(*tensor.Dense); ok && t.Dims() == 2 {
		if data, shared, _ := dense.Floats[float32](t); shared {
			return data
		}
	}
	return nil
}
