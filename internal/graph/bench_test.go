package graph_test

import (
	"fmt"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graphtest"
)

// Gorgonia's own op is the baseline: it searches the graph for each new node, and
// so does any other op.
func BenchmarkBuildingAGraph(b *testing.B) {
	for name, op := range map[string]func(*gorgonia.Node) (*gorgonia.Node, error){
		"rope.Apply":   func(x *gorgonia.Node) (*gorgonia.Node, error) { return rope.Apply(x, []int{0, 1}) },
		"gorgonia.Sin": gorgonia.Sin,
	} {
		for _, ops := range []int{1000, 8000} {
			b.Run(fmt.Sprintf("%s/%d", name, ops), func(b *testing.B) {
				for b.Loop() {
					x := graphtest.New(tensor.Float32, 0).Normal(1, 2, 8)
					for range ops {
						x = gorgonia.Must(op(x))
					}
				}
			})
		}
	}
}
