package vecmath

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/internal/isa/isatest"
)

// smallInts returns values that every format holds, and whose sums are exact.
func smallInts(t *testing.T, rng *rand.Rand, n int) []float32 {
	x := guarded(t, rng, n, 1)
	for i := range x {
		x[i] = float32(rng.IntN(17) - 8)
	}
	return x
}

func TestRows(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		for i, width := range []int{1, 2, 7, 8, 9, 16, 24, 31, 32, 48, 64, 65, 96, 127, 128, 300} {
			for _, format := range []elem.Format{elem.Plain, elem.Float16, elem.BFloat16} {
				for _, vectors := range []int{1, Together, 3 * Together} {
					count, stride, lanes := 1+rng.IntN(70), width+rng.IntN(3), vectors+rng.IntN(2)
					values := smallInts(t, rng, (count-1)*stride+width)
					data := guard.Clone(t, make([]uint16, len(values)*elem.StoredSize[float32](format)/2), []guard.Edge{guard.Start, guard.End}[i%2])
					rows := Rows[float32]{elem.Cast[byte](data), format, width, stride}
					rows.Store(values)
					loaded := guarded(t, rng, len(values), 1)
					rows.Load(loaded)
					require.Equal(t, values, loaded)

					x, scores := smallInts(t, rng, vectors*width), smallInts(t, rng, count*lanes)
					wantScores, wantSums := slices.Clone(scores), slices.Clone(x)
					for row := range count {
						for j := range vectors {
							score := &wantScores[row*lanes+j]
							*score = 0
							for l, e := range values[row*stride:][:width] {
								*score += 0.5 * e * x[j*width+l]
							}
							for l, e := range values[row*stride:][:width] {
								wantSums[j*width+l] += *score * e
							}
						}
					}
					rows.Dots(scores, x, lanes, count, 0.5)
					require.Equal(t, wantScores, scores, "%v, width %d", format, width)
					rows.AddWeighted(x, scores, lanes, count)
					require.Equal(t, wantSums, x, "%v, width %d", format, width)
				}
			}
		}
	})
}

func TestRowsThatDoNotFitPanic(t *testing.T) {
	rows, x := Rows[float32]{make([]byte, 16), elem.Plain, 2, 2}, make([]float32, 8)
	assert.Panics(t, func() { rows.Dots(x, x[:2], 1, 3, 1) })
	assert.Panics(t, func() { rows.Dots(x[:7], x, 4, 2, 1) })
	assert.Panics(t, func() { rows.AddWeighted(x[:6], x, 4, 2) })
}

func TestFinite(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		for _, n := range []int{1, 7, 64, 100, chunkSize + 3} {
			x := slices.Repeat([]float32{math.MaxFloat32}, n)
			require.True(t, Finite(x))
			for _, i := range []int{0, rng.IntN(n), n - 1} {
				for _, x[i] = range []float32{nan, inf, -inf, 1} {
					require.Equal(t, x[i] == 1, Finite(x))
				}
			}
		}
	})
}

func TestSoftCapAndItsGradient(t *testing.T) {
	const limit = 4
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		for _, spread := range []float64{1e-20, 0.01, 4, 1e30} {
			x, grad := guarded(t, rng, 1003, spread), guarded(t, rng, 1003, 1)
			scores, given := slices.Clone(x), slices.Clone(grad)
			SoftCap(x, limit)
			SoftCapGrad(grad, x, limit)
			for i, score := range scores {
				tanh, g := math.Tanh(float64(score)/limit), float64(given[i])
				near(t, limit*tanh, x[i], 4*epsilon*math.Abs(limit*tanh))
				near(t, g*(1-tanh*tanh), grad[i], 4*epsilon*math.Abs(g))
			}
		}
		x, grad := []float32{inf, -inf, nan}, make([]float32, 3)
		SoftCap(x, limit)
		SoftCapGrad(grad, x, limit)
		assert.False(t, slices.ContainsFunc(x, func(e float32) bool { return !math.IsNaN(float64(e)) }))
		assert.Equal(t, make([]float32, 3), grad)
	})
}
