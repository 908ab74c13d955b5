package nn_test

import (
	"math"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/nn"
)

var activationShapes = [][]int{nil, {3}, {2, 3, 7}, {41, 101}}

func TestSwiGLU(t *testing.T) {
	for _, shape := range activationShapes {
		opCase{
			[][]int{shape, shape}, shape,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.SwiGLU(in[0], in[1]) },
			func(in [][]float64) (y []float64) {
				for i, gate := range in[0] {
					y = append(y, gate/(1+math.Exp(-gate))*in[1][i])
				}
				return y
			},
		}.check(t)
	}
}

func TestGELU(t *testing.T) {
	for name, c := range map[string]struct {
		op  func(*gorgonia.Node) (*gorgonia.Node, error)
		odd func(float64) float64
	}{
		"exact": {nn.GELU, func(x float64) float64 { return math.Erf(x / math.Sqrt2) }},
		"tanh":  {nn.GELUTanh, func(x float64) float64 { return math.Tanh(math.Sqrt(2/math.Pi) * (x + 0.044715*x*x*x)) }},
	} {
		for _, shape := range activationShapes {
			t.Run(name, opCase{
				[][]int{shape}, shape,
				func(in gorgonia.Nodes) (*gorgonia.Node, error) { return c.op(in[0]) },
				func(in [][]float64) (y []float64) {
					for _, x := range in[0] {
						y = append(y, x*(1+c.odd(x))/2)
					}
					return y
				},
			}.check)
		}
	}
}
