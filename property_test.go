package rope_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// forAll checks a property on random heads, settings and inputs.
func forAll(t *testing.T, property func(t *testing.T, rng *rand.Rand, shape []int, x, y []float64, opts []rope.Option)) {
	for seed := range uint64(200) {
		rng := seeded(seed)
		rotary, offset := 4*(1+rng.IntN(20)), rng.IntN(3)
		shape := []int{1 + rng.IntN(3), 1 + rng.IntN(6), rotary + offset + rng.IntN(3)}
		property(t, rng, shape, reference.Normal[float64](rng, size(shape)), reference.Normal[float64](rng, size(shape)), []rope.Option{
			rope.WithPairing(rope.Pairing(rng.IntN(3))), rope.WithBase(math.Pow(10, 1+5*rng.Float64())),
			rope.WithRotaryDim(rotary), rope.WithRotaryOffset(offset),
		})
	}
}

func unrotated(dy []float64, shape, positions []int, opts ...rope.Option) []float64 {
	return must(rope.Backward(graphtest.Tensor(dy, shape...), positions, opts...)).Float64s()
}

func TestNormIsKept(t *testing.T) {
	forAll(t, func(t *testing.T, rng *rand.Rand, shape []int, x, _ []float64, opts []rope.Option) {
		y := rotated(x, shape, scattered(rng, shape[1], 1<<29), opts...)
		require.InEpsilon(t, reference.Dot(x, x), reference.Dot(y, y), 1e-14)
	})
}

func TestScoreDependsOnTheGapAlone(t *testing.T) {
	forAll(t, func(t *testing.T, rng *rand.Rand, shape []int, q, k []float64, opts []rope.Option) {
		m, n := rng.IntN(100), rng.IntN(100)
		score := func(shift int) float64 {
			return reference.Dot(rotated(q, shape, count(m+shift, shape[1]), opts...), rotated(k, shape, count(n+shift, shape[1]), opts...))
		}
		require.InDelta(t, score(0), score(1e6), 1e6*0x1p-52*float64(len(q))) // the rounding of the angles
	})
}

func TestBackwardUndoesForward(t *testing.T) {
	forAll(t, func(t *testing.T, rng *rand.Rand, shape []int, x, _ []float64, opts []rope.Option) {
		positions := scattered(rng, shape[0]*shape[1], 1<<29)
		approx.Absolute(t, x, unrotated(rotated(x, shape, positions, opts...), shape, positions, opts...), 1e-14)
	})
}

func TestBackwardIsTheAdjointUnderEveryScaling(t *testing.T) {
	forAll(t, func(t *testing.T, rng *rand.Rand, shape []int, x, dy []float64, opts []rope.Option) {
		positions := scattered(rng, shape[1], 1000)
		for _, s := range scalings(len(must(rope.Describe(shape[2], opts...)).Frequencies)) {
			opts := append(opts, rope.WithScaling(s))
			require.InDelta(t, reference.Dot(rotated(x, shape, positions, opts...), dy), reference.Dot(x, unrotated(dy, shape, positions, opts...)), 1e-12, "%T", s)
		}
	})
}
