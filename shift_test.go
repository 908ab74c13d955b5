package rope_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

func TestShiftEqualsRotatingLater(t *testing.T) {
	shape := []int{2, 3, 4, 20}
	x := reference.Normal[float64](seeded(1), size(shape))
	for _, s := range scalings(6) {
		for axes, axisOpt := range map[int]rope.Option{1: rope.WithPairing(rope.Halves), 3: rope.WithMRoPE(rope.Sectioned, 2, 2, 2)} {
			opts := []rope.Option{rope.WithScaling(s), rope.WithLength(500), rope.WithRotaryDim(12), rope.WithRotaryOffset(4), axisOpt}
			positions := scattered(seeded(2), axes*8, 100)
			for _, deltas := range [][]int{{-37}, scattered(seeded(3), axes*8, 100)} {
				later := slices.Clone(positions)
				for i := range later {
					later[i] += deltas[i%len(deltas)]
				}
				k := graphtest.Tensor(rotated(x, shape, positions, opts...), shape...)
				require.NoError(t, rope.Shift(k, deltas, opts...))
				approx.Absolute(t, rotated(x, shape, later, opts...), k.Float64s(), 1e-12)
			}
		}
	}
}

func TestShiftRefusesAnUnknownLength(t *testing.T) {
	k := graphtest.Tensor([]float32{1, 2}, 2)
	require.ErrorContains(t, rope.Shift(k, []int{1}, rope.WithScaling(rope.DynamicNTK{Factor: 2, MaxLength: 8})), "WithLength")
	require.ErrorContains(t, rope.Shift(k, []int{1, 2}), "deltas has 2 entries")
	require.Equal(t, []float32{1, 2}, k.Data())
}
