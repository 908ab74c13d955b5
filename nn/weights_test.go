package nn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/nn"
)

func TestGraphsShareWeights(t *testing.T) {
	w := nn.Weights{"b": vectorOf(1.0, 2.0), "a": vectorOf(3.0), "scalar": tensor.New(tensor.FromScalar(4.0)), "unused": vectorOf(5.0)}
	graphs := []*gorgonia.ExprGraph{gorgonia.NewGraph(), gorgonia.NewGraph()}
	for _, g := range graphs {
		b, a, scalar := gorgonia.Must(w.Node(g, "b")), gorgonia.Must(w.Node(g, "a")), gorgonia.Must(w.Node(g, "scalar"))
		gorgonia.NodeFromAny(g, vectorOf(6.0), gorgonia.WithName("input"))
		assert.Same(t, b, gorgonia.Must(w.Node(g, "b")))
		assert.Equal(t, gorgonia.Nodes{a, b, scalar}, w.Nodes(g))
		assert.Equal(t, tensor.Shape{1}, a.Shape())
		assert.True(t, scalar.IsScalar())
	}

	require.NoError(t, w.CopyFrom(nn.Weights{
		"b": vectorOf[float32](7, 8), "a": vectorOf(9.0), "scalar": tensor.New(tensor.FromScalar(10.0)), "unused": vectorOf(0.0),
	}))
	for _, g := range graphs {
		assert.Equal(t, []float64{7, 8}, w.Nodes(g)[1].Value().Data())
		assert.Equal(t, 10.0, w.Nodes(g)[2].Value().Data())
	}
}

func TestNodeRefusesBadWeights(t *testing.T) {
	g, w := gorgonia.NewGraph(), nn.Weights{"taken": vectorOf(1.0), "nil": nil}
	gorgonia.NodeFromAny(g, vectorOf(1.0), gorgonia.WithName("taken"))
	for name, want := range map[string]string{"typo": `no weight "typo"`, "nil": `"nil" is nil`, "taken": "holds another tensor"} {
		_, err := w.Node(g, name)
		assert.ErrorContains(t, err, want)
	}
	_, err := w.Node(nil, "taken")
	assert.ErrorContains(t, err, "the graph is nil")
}

func TestCopyFromAnotherModelChangesNothing(t *testing.T) {
	w, other := nn.Weights{"a": vectorOf(1.0), "b": vectorOf(2.0, 3.0)}, vectorOf(9.0)
	for want, src := range map[string]nn.Weights{
		`the source lacks weight "b"`:       {"a": other},
		`"c", which the model lacks`:        {"a": other, "b": vectorOf(9.0, 9.0), "c": other},
		`"b" has shape [1] in the source`:   {"a": other, "b": other},
		`"b" has shape [2 1] in the source`: {"a": other, "b": tensor.New(tensor.Of(tensor.Float64), tensor.WithShape(2, 1))},
		`"b" has dtype int`:                 {"a": other, "b": vectorOf(9, 9)},
		`"b" is nil`:                        {"a": other, "b": nil},
	} {
		assert.ErrorContains(t, w.CopyFrom(src), want)
		assert.Equal(t, []float64{1}, w["a"].Float64s())
	}
}

func TestAScalarWeightTrainsThroughGorgoniasOps(t *testing.T) {
	for name, prepare := range solverMachines {
		t.Run(name, func(t *testing.T) {
			g, w := gorgonia.NewGraph(), nn.Weights{"a": tensor.New(tensor.FromScalar(2.0))}
			run := prepare(t, gorgonia.Must(gorgonia.Square(gorgonia.Must(w.Node(g, "a")))), w.Nodes(g))
			solver := newSolver(t, 0.5, nn.WithWeightDecay(0))
			require.NoError(t, run())
			require.NoError(t, solver.Step(gorgonia.NodesToValueGrads(w.Nodes(g))))
			assert.Equal(t, 4.0, solver.GradientNorm())
			assert.InDelta(t, 1.5, w["a"].Data(), 1e-8)
		})
	}
}

func TestCopyFromWithSharedTensors(t *testing.T) {
	a, b := vectorOf(1.0, 2.0), vectorOf(3.0, 4.0)
	require.NoError(t, nn.Weights{"a": a, "b": b}.CopyFrom(nn.Weights{"a": b, "b": a}))
	assert.Equal(t, [][]float64{{3, 4}, {1, 2}}, [][]float64{a.Float64s(), b.Float64s()})

	tied := nn.Weights{"table": a, "head": a}
	assert.ErrorContains(t, tied.CopyFrom(nn.Weights{"table": b, "head": vectorOf(5.0, 6.0)}), `"head" and "table" differ in the source`)
	assert.Equal(t, []float64{3, 4}, a.Float64s())
	require.NoError(t, tied.CopyFrom(nn.Weights{"table": b, "head": vectorOf[float32](1, 2)}))
	assert.Equal(t, []float64{1, 2}, a.Float64s())

	for i, name := range []string{"table", "head"} { // transformers stores only one of them
		src := nn.Weights{name: vectorOf(float64(i), 9)}
		require.NoError(t, tied.CopyFrom(src))
		assert.Equal(t, []float64{float64(i), 9}, a.Float64s())
		assert.Len(t, src, 1)
	}
	assert.ErrorContains(t, tied.CopyFrom(nil), "the source lacks")
}
