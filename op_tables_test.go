package rope_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

func tablesFor(positions []int, freq []float64) (cos, sin []float64) {
	for _, p := range positions {
		for _, f := range freq {
			cos, sin = append(cos, math.Cos(float64(p)*f)), append(sin, math.Sin(float64(p)*f))
		}
	}
	return cos, sin
}

func TestTablesOnTheCircleAreApply(t *testing.T) {
	shape := []int{2, 3, 20, 12}
	x := reference.Normal[float64](seeded(1), size(shape))
	opts := []rope.Option{rope.WithPairing(rope.Halves), rope.WithRotaryDim(8), rope.WithRotaryOffset(2)}
	for _, layout := range [][]int{{20, 4}, {1, 20, 4}, {2, 20, 4}} {
		g := gorgonia.NewGraph()
		node, positions := input(g, "x", graphtest.Tensor(x, shape...)), count(0, size(layout)/4)
		want := map[*gorgonia.Node][]float64{}
		for range 2 { // constants that differ only in the middle
			cos, sin := tablesFor(positions, frequencies(10000, 8))
			y := must(rope.ApplyTables(node, gorgonia.NewConstant(graphtest.Tensor(cos, layout...)), gorgonia.NewConstant(graphtest.Tensor(sin, layout...)), opts...))
			want[y] = rotated(x, shape, positions, opts...)
			positions[10] = 99
		}
		for y, values := range want {
			approx.Absolute(t, values, evaluate[float64](t, y), 1e-14)
		}
	}
}

func TestTableGradients(t *testing.T) {
	for _, pairing := range []rope.Pairing{rope.Adjacent, rope.Halves, rope.Quarters} {
		for _, table := range [][]int{{3, 2}, {2, 3, 2}} {
			t.Run(fmt.Sprint(pairing, table), func(t *testing.T) {
				checkGradients(t, [][]int{{2, 3, 12}, table, table}, func(in gorgonia.Nodes) *gorgonia.Node {
					opts := []rope.Option{rope.WithPairing(pairing), rope.WithHeads(2), rope.WithRotaryDim(4), rope.WithRotaryOffset(1)}
					return must(rope.ApplyTables(must(rope.ApplyTables(in[0], in[1], in[2], opts...)), in[1], in[2], opts...))
				})
			})
		}
	}
	t.Run("one table twice", func(t *testing.T) {
		checkGradients(t, [][]int{{3, 4}, {3, 2}}, func(in gorgonia.Nodes) *gorgonia.Node {
			return must(rope.ApplyTables(in[0], in[1], in[1]))
		})
	})
	t.Run("one table constant", func(t *testing.T) {
		checkGradients(t, [][]int{{3, 4}, {3, 2}}, func(in gorgonia.Nodes) *gorgonia.Node {
			return must(rope.ApplyTables(in[0], gorgonia.NewConstant(graphtest.Tensor(reference.Normal[float64](seeded(7), 6), 3, 2)), in[1]))
		})
	})
}

// TestLargeTableGradients uses that the result is linear in the tables.
func TestLargeTableGradients(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	shape, table := []int{2, 3, 700, 32}, []int{2, 700, 16}
	random := func(seed uint64, shape []int) []float64 { return reference.Normal[float64](seeded(seed), size(shape)) }
	var first []float64
	for _, threads := range []int{1, 4} {
		runtime.GOMAXPROCS(threads)
		g := gorgonia.NewGraph()
		cos, sin := input(g, "cos", graphtest.Tensor(random(1, table), table...)), input(g, "sin", graphtest.Tensor(random(2, table), table...))
		cost := project(must(rope.ApplyTables(input(g, "x", graphtest.Tensor(random(3, shape), shape...)), cos, sin)), graphtest.Tensor(random(4, shape), shape...))
		grads := machines["tape"](t, cost, cos, sin)
		got := slices.Concat(grads[0].Data().([]float64), grads[1].Data().([]float64))
		require.InDelta(t, cost.Value().Data(), reference.Dot(got, slices.Concat(random(1, table), random(2, table))), 1e-9)
		if first == nil {
			first = got
		}
		require.True(t, slices.Equal(first, got))
	}
}

// TestTableGradientsOfAGradient differentiates the transposed node, which Grad
// allows as long as nothing that it reads has a gradient yet.
func TestTableGradientsOfAGradient(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", graphtest.Tensor([]float64{1, 2}, 1, 2))
	dy := input(g, "dy", graphtest.Tensor([]float64{3, 5}, 1, 2))
	cos, sin := input(g, "cos", graphtest.Tensor([]float64{0.6}, 1, 1)), input(g, "sin", graphtest.Tensor([]float64{0.8}, 1, 1))
	dx := must(gorgonia.Backpropagate(gorgonia.Nodes{must(rope.ApplyTables(x, cos, sin))}, gorgonia.Nodes{dy}, gorgonia.Nodes{x}))[0]
	// dx is (3·cos + 5·sin, 5·cos − 3·sin), and the cost weighs it by (7, 11).
	weights := input(g, "weights", graphtest.Tensor([]float64{7, 11}, 1, 2))
	grads := must(gorgonia.Backpropagate(gorgonia.Nodes{dx}, gorgonia.Nodes{weights}, gorgonia.Nodes{cos, sin}))
	require.Equal(t, []float64{7*3 + 11*5}, evaluate[float64](t, grads[0]))
	require.Equal(t, []float64{7*5 - 11*3}, evaluate[float64](t, grads[1]))
}

func TestConstantTablesGetNoGradient(t *testing.T) {
	g := gorgonia.NewGraph()
	x, table := input(g, "x", randomTensor(3, 4)), gorgonia.NewConstant(randomTensor(3, 2))
	y, dy := must(rope.ApplyTables(x, table, table)), input(g, "dy", randomTensor(3, 4))
	before := len(g.AllNodes())
	must(gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, gorgonia.Nodes{x}))
	require.Len(t, g.AllNodes(), before+1, "the gradient of x is the only new node")
}

func TestTableGradientsAreReused(t *testing.T) {
	g := gorgonia.NewGraph()
	x, cos, sin := input(g, "x", randomTensor(3, 4)), input(g, "cos", randomTensor(3, 2)), input(g, "sin", randomTensor(3, 2))
	grads := must(gorgonia.Grad(project(must(rope.ApplyTables(x, cos, sin, rope.WithOutputReuse())), randomTensor(3, 4)), cos, sin))
	for _, grad := range grads {
		first := evaluate[float32](t, grad)
		want := slices.Clone(first)
		second := evaluate[float32](t, grad)
		require.Same(t, &first[0], &second[0])
		require.Equal(t, want, second)
	}
}
