package layers

import (
	"fmt"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/graph"
)

// The defaults of Kingma and Ba, "Adam: A Method for Stochastic Optimization".
const beta1, beta2, adamEpsilon = 0.9, 0.999, 1e-8

// Adam makes the updates of gorgonia.AdamSolver, in one pass over each weight
// where that takes a dozen.
type Adam struct {
	weights, grads gorgonia.Nodes
	mean, variance [][]float32 // of the gradients of each weight
	rate, steps    float64
}

// NewAdam returns a solver for weights, whose gradients are the values of
// grads, as gorgonia.Grad returns them.
func NewAdam(weights, grads gorgonia.Nodes, rate float64) *Adam {
	a := &Adam{weights: weights, grads: grads, rate: rate}
	for _, w := range weights {
		a.mean = append(a.mean, make([]float32, w.DataSize()))
		a.variance = append(a.variance, make([]float32, w.DataSize()))
	}
	return a
}

// Step updates the weights in place, from the latest run of their graph.
func (a *Adam) Step() error {
	a.steps++
	// The averages start at zero. Their corrections fold into two constants.
	root := math.Sqrt(1 - math.Pow(beta2, a.steps))
	size, epsilon := float32(a.rate*root/(1-math.Pow(beta1, a.steps))), float32(adamEpsilon*root)

	for k, node := range a.weights {
		grad, err := graph.Floats[float32](a.grads[k].Value(), node.Shape())
		if err != nil {
			return fmt.Errorf("layers: gradient of %s %w", node.Name(), err)
		}
		weight, cols := node.Value().Data().([]float32), node.Shape()[node.Dims()-1]
		g := grid{len(weight) / cols, cols}
		g.eachRow(func(i int) {
			w, grad, n := g.row(weight, i), g.row(grad, i), g.vectorCols()
			mean, variance := g.row(a.mean[k], i), g.row(a.variance[k], i)
			adamVector(n, w, mean, variance, grad, 1-beta1, 1-beta2, size, epsilon)
			for j := n; j < len(w); j++ {
				mean[j] += (1 - beta1) * (grad[j] - mean[j])
				variance[j] += (1 - beta2) * (grad[j]*grad[j] - variance[j])
				w[j] -= size * mean[j] / (sqrt(variance[j]) + epsilon)
			}
		})
	}
	return nil
}
