package nn_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

// BenchmarkOps runs a chain of each op forward, on one token and on a batch.
func BenchmarkOps(b *testing.B) {
	type node = *gorgonia.Node
	const width, head, chain = 576, 64, 30
	for _, op := range []struct {
		name  string
		build func(g *graphtest.Builder, x node) (node, error)
	}{
		{"RMSNorm", func(g *graphtest.Builder, x node) (node, error) { return nn.RMSNorm(x, g.Normal(1, width), 1e-5) }},
		{"RMSNormOfHeads", func(g *graphtest.Builder, x node) (node, error) { return nn.RMSNorm(x, g.Normal(1, head), 1e-5) }},
		{"LayerNorm", func(g *graphtest.Builder, x node) (node, error) {
			return nn.LayerNorm(x, g.Normal(1, width), g.Normal(1, width), 1e-5)
		}},
		{"SwiGLU", func(g *graphtest.Builder, x node) (node, error) { return nn.SwiGLU(g.Inputs[0], x) }},
		{"GELU", func(_ *graphtest.Builder, x node) (node, error) { return nn.GELU(x) }},
		{"Dropout", func(_ *graphtest.Builder, x node) (node, error) { return nn.Dropout(x, 0.1, 1) }},
		{"Embed", func(g *graphtest.Builder, x node) (node, error) { return nn.Embed(x, g.Random.Perm(x.Shape()[0])) }},
		{"Add", func(g *graphtest.Builder, x node) (node, error) { return gorgonia.Add(x, g.Inputs[0]) }},
	} {
		for _, rows := range []int{1, 256} {
			b.Run(fmt.Sprint(op.name, "/", rows), func(b *testing.B) {
				g := graphtest.New(tensor.Float32, 0)
				x := g.Normal(1, rows, width)
				for range chain {
					x = gorgonia.Must(op.build(g, x))
				}
				vm, err := machine.New(g.Graph)
				require.NoError(b, err)
				for b.Loop() {
					if err := vm.RunAll(); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/chain, "ns/op")
			})
		}
	}
}

// BenchmarkFusedLosses runs both passes of each loss, by tokens×width×classes.
func BenchmarkFusedLosses(b *testing.B) {
	for _, s := range [][3]int{{512, 576, 49152}, {1024, 256, 32000}, {2048, 64, 4096}, {16, 128, 1000}} {
		for i, head := range []string{"frozen", "trained"} {
			for _, name := range []string{"LinearCrossEntropy", "LinearLogProbs"} {
				b.Run(fmt.Sprintf("%dx%dx%d/%s/%s", s[0], s[1], s[2], head, name), func(b *testing.B) {
					g := graphtest.New(tensor.Float32, 0)
					y := gorgonia.Must(fusedLosses[name](g.Normal(1, s[0], s[1]), g.Normal(0.05, s[2], s[1]), make([]int, s[0])))
					if !y.IsScalar() {
						y = gorgonia.Must(gorgonia.Sum(y))
					}
					vm := opMachines["machine"](b, y, g.Inputs[:1+i])
					require.NoError(b, errors.Join(vm.RunAll(), vm.RunAll()))
					for b.Loop() {
						if err := vm.RunAll(); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		}
	}
}
