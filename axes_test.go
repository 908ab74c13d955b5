package rope_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

func TestAxes(t *testing.T) {
	usual := frequencies(10000, 16)
	even, odd := []float64{usual[0], usual[2], usual[4], usual[6]}, []float64{usual[1], usual[3], usual[5], usual[7]}
	halves := []int{0, 0, 0, 0, 1, 1, 1, 1}
	for name, c := range map[string]struct {
		opt    rope.Option
		axes   int
		axisOf []int
		freq   []float64
	}{
		"sectioned":     {rope.WithMRoPE(rope.Sectioned, 4, 3, 1), 3, []int{0, 0, 0, 0, 1, 1, 1, 2}, usual},
		"empty section": {rope.WithMRoPE(rope.Sectioned, 5, 3, 0), 3, []int{0, 0, 0, 0, 0, 1, 1, 1}, usual},
		"interleaved":   {rope.WithMRoPE(rope.Interleaved, 4, 3, 1), 3, []int{0, 1, 2, 0, 1, 0, 0, 1}, usual},
		"alternating":   {rope.WithMRoPE(rope.Alternating, 3, 3, 2), 3, []int{1, 2, 1, 2, 1, 2, 0, 0}, usual},
		"own map":       {rope.WithAxisMap(4, []int{3, 1, 0, 2, 2, 0, 1, 3}), 4, []int{3, 1, 0, 2, 2, 0, 1, 3}, usual},
		"axial":         {rope.WithAxial(rope.SharedFrequencies), 2, halves, slices.Concat(even, even)},
		"staggered":     {rope.WithAxial(rope.StaggeredFrequencies), 2, halves, slices.Concat(even, odd)},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.axisOf, must(rope.Describe(16, c.opt)).AxisOfPair)
			for _, pairing := range []rope.Pairing{rope.Adjacent, rope.Halves, rope.Quarters} {
				m := model{width: 16, pairing: pairing, freq: c.freq, factor: 1, axisOf: c.axisOf, axes: c.axes, seqAxis: 2}
				for _, perAxis := range []int{3, 9} {
					allTypes(t, m, []int{3, 3, 3, 16}, scattered(seeded(1), c.axes*perAxis, 50), c.opt, rope.WithPairing(pairing))
				}
			}
		})
	}
}

func TestEqualAxesArePlainRoPE(t *testing.T) {
	shape, positions := []int{2, 200, 24}, count(7, 200)
	x := reference.Normal[float32](seeded(1), size(shape))
	require.Equal(t, rotated(x, shape, positions), rotated(x, shape, slices.Repeat(positions, 3), rope.WithMRoPE(rope.Interleaved, 4, 4, 4)))
}

func TestOneAxisMayBeSpelledOut(t *testing.T) {
	g, shape := gorgonia.NewGraph(), []int{2, 3, 4}
	x := reference.Normal[float32](seeded(1), size(shape))
	y := must(rope.Apply(input(g, "x", graphtest.Tensor(x, shape...)), input(g, "p", graphtest.Tensor(count(0, 6), 1, 2, 3)), rope.WithAxisMap(1, []int{0, 0})))
	require.Equal(t, rotated(x, shape, count(0, 6)), evaluate[float32](t, y))
}

func TestPositionNodesWithAxes(t *testing.T) {
	shape, opts := []int{2, 5, 12}, []rope.Option{rope.WithMRoPE(rope.Sectioned, 2, 2, 2), rope.WithScaling(rope.DynamicNTK{Factor: 2, MaxLength: 4})}
	x := reference.Normal[float32](seeded(1), size(shape))
	for _, layout := range [][]int{{3, 5}, {3, 1, 5}, {3, 2, 5}} {
		g, positions := gorgonia.NewGraph(), scattered(seeded(2), size(layout), 50)
		y := must(rope.Apply(input(g, "x", graphtest.Tensor(x, shape...)), input(g, "p", graphtest.Tensor(positions, layout...)), opts...))
		require.Equal(t, rotated(x, shape, positions, opts...), evaluate[float32](t, y))
	}
}
