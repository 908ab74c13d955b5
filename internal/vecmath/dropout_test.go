package vecmath

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/isa/isatest"
)

// keeps reports whether the element with the given index survives.
func (m Mask) keeps(index uint64) bool {
	counter, key := m.stream(index)
	return draw(counter, key) >= m.threshold
}

func TestDropFollowsTheMask(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		for _, p := range []float64{0, 0.1, 0.75, 1} {
			for _, first := range []uint64{0, 13, 1<<32 - 101, 1 << 40} {
				m, x := NewMask(p, rng.Uint64()), slices.Repeat([]float32{inf}, 211)
				Drop(x, x, m, first)
				for i := range x {
					require.Equal(t, m.keeps(first+uint64(i)), x[i] != 0)
				}
				if p == 0 || p == 1 {
					assert.Equal(t, p == 1, slices.Contains(x, 0))
					assert.Equal(t, p == 0, slices.Contains(x, inf))
				}
			}
		}
	})
}

// Two elements are both dropped with probability p², whether they lie in one mask,
// as neighbours in a row or a column, or in the masks of adjacent seeds.
func TestDropsAreIndependent(t *testing.T) {
	const n, p = 1 << 16, 0.3
	for seed := range uint64(3) {
		for _, c := range []struct{ seeds, indices uint64 }{
			{1, 0}, {0, 1}, {0, 2}, {0, 128}, {0, 384}, {0, 8192}, {0, 1 << 16}, {0, 1 << 31}, {0, 1 << 32},
		} {
			a, b := NewMask(p, seed), NewMask(p, seed+c.seeds)
			both := 0
			for i := range uint64(n) {
				if !a.keeps(i) && !b.keeps(i+c.indices) {
					both++
				}
			}
			assert.InDelta(t, n*p*p, both, 5*math.Sqrt(n*p*p), "seed %d, %+v", seed, c)
		}
	}
}
