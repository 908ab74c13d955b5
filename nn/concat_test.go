package nn_test

import (
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/nn"
)

// plainConcat takes turns between the parts, for each of the given number of rows.
func plainConcat(rows int, parts ...[]float64) (y []float64) {
	for i := range rows {
		for _, part := range parts {
			y = append(y, part[i*len(part)/rows:(i+1)*len(part)/rows]...)
		}
	}
	return y
}

func TestConcat(t *testing.T) {
	for _, c := range []struct {
		axis  int
		parts [][]int
		shape []int
	}{
		{0, [][]int{{3}}, []int{3}},
		{0, [][]int{{1}, {2}}, []int{3}},
		{0, [][]int{{2, 3}, {1, 3}}, []int{3, 3}},
		{1, [][]int{{2, 1, 4}, {2, 3, 4}, {2, 2, 4}}, []int{2, 6, 4}},
		{2, [][]int{{2, 3, 1}, {2, 3, 5}}, []int{2, 3, 6}},
		{1, [][]int{{9, 256}, {9, 256}, {9, 384}}, []int{9, 896}},
	} {
		rows := tensor.ProdInts(slices.Concat([]int{1}, c.shape[:c.axis]))
		opCase{
			c.parts, c.shape,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.Concat(c.axis, in...) },
			func(in [][]float64) []float64 { return plainConcat(rows, in...) },
		}.check(t)
	}
}

func TestConcatOfOneNodeManyTimes(t *testing.T) {
	const times = 40
	opCase{
		[][]int{{2, 3}}, []int{2, 3 * times},
		func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.Concat(1, slices.Repeat(in, times)...) },
		func(in [][]float64) []float64 { return plainConcat(2, slices.Repeat(in, times)...) },
	}.check(t)
}
