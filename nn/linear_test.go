package nn_test

import (
	"slices"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/nn"
)

func plainLinear(x, w []float64, width int) (y []float64) {
	for token := range slices.Chunk(x, width) {
		for row := range slices.Chunk(w, width) {
			var sum float64
			for i := range row {
				sum += token[i] * row[i]
			}
			y = append(y, sum)
		}
	}
	return y
}

func TestLinear(t *testing.T) {
	for _, c := range []struct {
		x   []int
		out int
	}{{[]int{5}, 3}, {[]int{1, 7}, 4}, {[]int{6, 1}, 3}, {[]int{4, 5}, 1}, {[]int{2, 3, 9}, 5}, {[]int{150, 3}, 70}} {
		width := c.x[len(c.x)-1]
		w, shape := []int{c.out, width}, append(slices.Clone(c.x[:len(c.x)-1]), c.out)
		opCase{
			[][]int{c.x, w}, shape,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.Linear(in[0], in[1]) },
			func(in [][]float64) []float64 { return plainLinear(in[0], in[1], width) },
		}.check(t)
		opCase{
			[][]int{c.x, w, {c.out}}, shape,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.Linear(in[0], in[1], nn.WithBias(in[2])) },
			func(in [][]float64) []float64 {
				y := plainLinear(in[0], in[1], width)
				for i := range y {
					y[i] += in[2][i%c.out]
				}
				return y
			},
		}.check(t)
	}
}

func TestLinearOfANodeWithItself(t *testing.T) {
	opCase{
		[][]int{{3, 4}}, []int{3, 3},
		func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.Linear(in[0], in[0]) },
		func(in [][]float64) []float64 { return plainLinear(in[0], in[0], 4) },
	}.check(t)
}
