package table

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/internal/isa"
)

func TestKernelSincos(t *testing.T) {
	// Each is within one rounding of the truth, or in float64 within a few.
	for _, set := range isa.Available() {
		t.Run(string(set)+"/float32", func(t *testing.T) { testSincos[float32](t, kernelsFor(set).f32, 0x1p-23) })
		t.Run(string(set)+"/float64", func(t *testing.T) { testSincos[float64](t, kernelsFor(set).f64, 3*0x1p-52) })
	}
}

func testSincos[T elem.Float](t *testing.T, sincos sincosKernel, bound float64) {
	rng := rand.New(rand.NewPCG(4, 0))
	angles := []float64{0, maxAngle, -maxAngle, math.SmallestNonzeroFloat64}
	for i := -50; i < 50; i++ {
		angles = append(angles, float64(i)*math.Pi/4)
	}
	for len(angles) < 40000 {
		angles = append(angles, math.Ldexp(2*rng.Float64()-1, rng.IntN(53)-10))
	}
	for edge, factor := range map[guard.Edge]float64{guard.Start: 1, guard.End: 1.25} {
		cos, sin := guard.Clone(t, make([]T, len(angles)), edge), guard.Clone(t, make([]T, len(angles)), edge)
		sincos(dense.Cast[byte](cos), dense.Cast[byte](sin), guard.Clone(t, angles, edge), factor)
		for i, angle := range angles {
			if s, c := math.Sincos(angle); !(max(math.Abs(float64(cos[i]-T(factor*c))), math.Abs(float64(sin[i]-T(factor*s)))) <= factor*bound) {
				t.Fatalf("angle %v gives %v and %v, want %v times %v and %v", angle, cos[i], sin[i], factor, c, s)
			}
		}
		require.Equal(t, []T{T(factor), 0}, []T{cos[0], sin[0]})
	}
}

// firstSine returns the first entry of a table of one pair.
func firstSine(t *testing.T, own *Table, freq float64, positions dense.Numbers) float64 {
	got, err := Float64.Acquire(own, &Spec{Freq: []float64{freq}, Factor: 1, Axes: 1}, positions)
	require.NoError(t, err)
	defer got.Release()
	return dense.Cast[float64](got.Sin)[0]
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
