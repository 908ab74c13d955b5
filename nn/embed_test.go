package nn_test

import (
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/nn"
)

func plainEmbed(table []float64, width int, ids ...int) (y []float64) {
	for _, id := range ids {
		y = append(y, table[id*width:][:width]...)
	}
	return y
}

func TestEmbed(t *testing.T) {
	ids := []int{5, 0, 2, 2, 5, 5}
	for name, c := range map[string]struct {
		table, shape []int
		node         func(*gorgonia.ExprGraph) *gorgonia.Node
	}{
		"slice":      {[]int{6, 3}, []int{6, 3}, nil},
		"wide":       {[]int{7, 1500}, []int{6, 1500}, nil},
		"activation": {[]int{2, 3, 4}, []int{6, 4}, nil},
		"ints": {[]int{6, 3}, []int{2, 3, 3}, func(g *gorgonia.ExprGraph) *gorgonia.Node {
			return opIndices(g, ids, 2, 3)
		}},
		"floats": {[]int{6, 1}, []int{6, 1}, func(g *gorgonia.ExprGraph) *gorgonia.Node {
			return opIndices(g, []float32{5, 0, 2, 2, 5, 5}, 6)
		}},
	} {
		t.Run(name, opCase{
			[][]int{c.table}, c.shape,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) {
				if c.node == nil {
					return nn.Embed(in[0], ids)
				}
				return nn.Embed(in[0], c.node(in[0].Graph()))
			},
			func(in [][]float64) []float64 { return plainEmbed(in[0], c.table[len(c.table)-1], ids...) },
		}.check)
	}
}

func TestEmbedOfAScalarGivesOneRow(t *testing.T) {
	opCase{
		[][]int{{4, 3}}, []int{1, 3},
		func(in gorgonia.Nodes) (*gorgonia.Node, error) {
			return nn.Embed(in[0], gorgonia.NodeFromAny(in[0].Graph(), 2, gorgonia.WithName("id")))
		},
		func(in [][]float64) []float64 { return plainEmbed(in[0], 3, 2) },
	}.check(t)
}

func TestATableIsAlsoTheHead(t *testing.T) {
	ids, labels := []int{3, 1, 3, 0}, []int{1, 3, -1, 4}
	opCase{
		[][]int{{5, 3}}, nil,
		func(in gorgonia.Nodes) (*gorgonia.Node, error) {
			return nn.LinearCrossEntropy(gorgonia.Must(nn.Embed(in[0], ids)), in[0], labels)
		},
		func(in [][]float64) []float64 {
			return plainCrossEntropy(plainLinear(plainEmbed(in[0], 3, ids...), in[0], 3), labels)
		},
	}.check(t)
}
