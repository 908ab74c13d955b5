package program_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/sample"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/program"
)

// differentiate returns all the nodes, and those that a program can keep.
func differentiate(t *testing.T, b *graphtest.Builder, loss *gorgonia.Node) (nodes, values gorgonia.Nodes) {
	_, err := gorgonia.Grad(loss, b.Inputs...)
	require.NoError(t, err)
	nodes = introspect.Sorted(b.Graph.AllNodes())
	return nodes, slices.DeleteFunc(slices.Clone(nodes), func(n *gorgonia.Node) bool {
		step, _ := graph.StepOf(n)
		return step != nil && len(step.Results) > 1
	})
}

// run returns a program that has run twice, and the inputs' gradients end to end.
func run(t *testing.T, b *graphtest.Builder, nodes gorgonia.Nodes, keep ...*gorgonia.Node) (p *program.Program, grads []float64) {
	p, err := program.New(nodes, program.Options{Keep: keep})
	require.NoError(t, err)
	require.NoError(t, p.Run())
	require.NoError(t, p.Run())
	for _, n := range b.Inputs {
		grads = append(grads, graphtest.Grad(n)...)
	}
	return p, grads
}

// A program that keeps every value rewrites nothing.
func TestRewritesChangeNoValue(t *testing.T) {
	program.RecomputeAlways(t)
	graphs := uint64(60)
	if testing.Short() {
		graphs = 10
	}
	for seed := range graphs {
		b := graphtest.New(tensor.Float64, seed)
		var loss *gorgonia.Node
		if seed%3 == 0 {
			loss = sample.Transformer(b, 1, 2, 3, 32)
		} else {
			_, loss = sample.Random(b, 15)
		}
		nodes, values := differentiate(t, b, loss)
		_, want := run(t, b, nodes, values...)
		kept := values[b.Random.IntN(len(values))]
		wantKept := graphtest.Floats(kept.Value())

		_, got := run(t, b, nodes, kept)
		require.InDeltaSlice(t, want, got, 1e-11, seed)
		require.InDeltaSlice(t, wantKept, graphtest.Floats(kept.Value()), 1e-11, seed)
	}
}

func TestATransformerIsRewritten(t *testing.T) {
	const layers = 4
	b := graphtest.New(tensor.Float32, 0)
	nodes, _ := differentiate(t, b, sample.Transformer(b, layers, 4, 16, 32))
	p, want := run(t, b, nodes)
	held, _ := p.Bytes()
	assert.Equal(t, 2*layers, p.Loops(), "only the residual sums of the forward pass are left")

	program.RecomputeAlways(t)
	p, got := run(t, b, nodes)
	repeated, _ := p.Bytes()
	assert.Less(t, repeated, held*5/6)
	assert.True(t, slices.Equal(want, got), "repeating has changed the bits")
}
