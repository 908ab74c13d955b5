package table

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// firstSine returns the first entry of a table of one pair.
func firstSine(t *testing.T, own *Table, freq float64, positions dense.Numbers) float64 {
	got, err := Float64.Acquire(own, &Spec{Freq: []float64{freq}, Factor: 1, Axes: 1}, positions)
	require.NoError(t, err)
	defer got.Release()
	return elem.Cast[float64](got.Sin)[0]
}

func TestAnglesBeyondTheKernels(t *testing.T) {
	own := new(Table)
	for _, freq := range []float64{1, 1e9, 1, -1e30, 1e250} {
		require.InDelta(t, math.Sin(1e9*freq), firstSine(t, own, freq, dense.Ints([]int{1e9})), 1e-15, "frequency %v", freq)
	}
}

func TestPositionsWithTheSameBitsDiffer(t *testing.T) {
	for _, tokens := range []int{1, maxSmallEntries + 1} {
		own, raw := new(Table), slices.Repeat([]byte{200}, tokens)
		require.InDelta(t, math.Sin(200), firstSine(t, own, 1, dense.NumbersOver(tensor.Uint8, raw)), 1e-15)
		require.InDelta(t, math.Sin(-56), firstSine(t, own, 1, dense.NumbersOver(tensor.Int8, raw)), 1e-15)
	}
}

func TestOwnTableServesBothTypes(t *testing.T) {
	own, positions := new(Table), dense.Ints([]int{2})
	_, err := Float32.Acquire(own, &Spec{Freq: []float64{1}, Factor: 1, Axes: 1}, positions)
	require.NoError(t, err)
	require.InDelta(t, math.Sin(2), firstSine(t, own, 1, positions), 1e-15)
}
