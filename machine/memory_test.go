package machine_test

import (
	"fmt"
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/sample"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/machine"
)

func TestADroppedMachineIsCollected(t *testing.T) {
	type model struct {
		vm   *machine.Machine
		loss gorgonia.Value
	}
	b := graphtest.New(tensor.Float32, 0)
	grad(t, sample.Transformer(b, 1, 1, 8, 64), b.Inputs...)
	m := new(model)
	gorgonia.Read(b.Inputs[0], &m.loss)
	m.vm = run(t, b.Graph)
	vm, g := weak.Make(m.vm), weak.Make(b.Graph)
	runtime.GC()
	assert.Nil(t, vm.Value())
	assert.Nil(t, g.Value())
}

func TestWarmRunAllocatesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("pools drop their contents under the race detector")
	}
	b := graphtest.New(tensor.Float32, 0)
	x, dy := b.Normal(1, 64, 32), b.Normal(1, 64, 32)
	flat := must(gorgonia.Reshape(must(rope.Apply(x, b.Random.Perm(64))), tensor.Shape{32, 64}))
	y := must(gorgonia.Add(x, must(gorgonia.Reshape(must(rope.Apply(flat, b.Random.Perm(32))), x.Shape()))))
	_, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, gorgonia.Nodes{x})
	require.NoError(t, err)
	m := run(t, b.Graph)
	assert.Zero(t, testing.AllocsPerRun(20, func() { err = m.RunAll() }))
	require.NoError(t, err)
}

// BenchmarkMemoryOfFourLengths reports what four machines for training hold, their
// gradients included, over what the largest holds alone. The weights outweigh the activations.
func BenchmarkMemoryOfFourLengths(b *testing.B) {
	held := func(store *machine.GradientStore, lengths ...int) float64 {
		var (
			graphs   []*graphtest.Builder
			machines []*machine.Machine
		)
		for _, tokens := range lengths {
			g := graphtest.New(tensor.Float32, 0)
			grad(b, sample.Transformer(g, 4, 1, tokens, 512), g.Inputs...)
			graphs = append(graphs, g)
		}
		before := guard.Live()
		for _, g := range graphs {
			machines = append(machines, run(b, g.Graph, machine.WithSharedGradients(store)))
		}
		defer runtime.KeepAlive(machines)
		return guard.Live() - before
	}
	for b.Loop() {
		one := held(nil, 256)
		b.ReportMetric(held(nil, 32, 64, 128, 256)/one, "x-apart")
		b.ReportMetric(held(new(machine.GradientStore), 32, 64, 128, 256)/one, "x-shared")
	}
}

// BenchmarkNew compiles chains of Gorgonia's ops with their gradients.
func BenchmarkNew(b *testing.B) {
	for _, layers := range []int{50, 400} {
		g := graphtest.New(tensor.Float32, 0)
		x := g.Normal(1, 64, 128)
		for range layers {
			x = must(gorgonia.Add(x, must(gorgonia.Tanh(must(gorgonia.BroadcastHadamardProd(x, g.Normal(1, 1, 128), nil, []byte{0}))))))
		}
		grad(b, must(gorgonia.Mean(x)), g.Inputs...)
		b.Run(fmt.Sprint(len(g.Graph.AllNodes()), " nodes"), func(b *testing.B) {
			for b.Loop() {
				newMachine(b, g.Graph)
			}
		})
	}
}

// BenchmarkMachines runs rope.Apply forward and backward.
func BenchmarkMachines(b *testing.B) {
	for _, shape := range [][]int{{1, 1, 8, 64}, {1, 1, 32, 128}, {2, 9, 3, 40}, {8, 128, 4, 32}, {1, 128, 8, 64}, {4, 512, 8, 64}} {
		g := graphtest.New(tensor.Float32, 0)
		x, dy := g.Normal(1, shape...), g.Normal(1, shape...)
		y := must(rope.Apply(x, g.Random.Perm(shape[1]), rope.WithSeqAxis(1), rope.WithPairing(rope.Halves)))
		_, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, gorgonia.Nodes{x})
		require.NoError(b, err)
		for _, vm := range []gorgonia.VM{newMachine(b, g.Graph), gorgonia.NewTapeMachine(g.Graph)} {
			b.Run(fmt.Sprintf("%v/%T", shape, vm), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if vm.Reset(); vm.RunAll() != nil {
						b.Fatal("the run failed")
					}
				}
			})
		}
	}
}
