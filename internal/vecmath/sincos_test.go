package vecmath

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/internal/isa/isatest"
)

func TestSinCos(t *testing.T) {
	// Each is within one rounding of the truth, or in float64 within a few.
	isatest.Each(t, useKernels, func(t *testing.T, _ *rand.Rand) {
		testSinCos[float32](t, 0x1p-23)
		testSinCos[float64](t, 3*0x1p-52)
	})
}

func testSinCos[T elem.Float](t *testing.T, bound float64) {
	rng := rand.New(rand.NewPCG(4, 0))
	angles := []float64{0, MaxAngle, -MaxAngle, math.SmallestNonzeroFloat64}
	for i := -50; i < 50; i++ {
		angles = append(angles, float64(i)*math.Pi/4)
	}
	for len(angles) < 40024 { // the last steps are shorter than the rest
		angles = append(angles, math.Ldexp(2*rng.Float64()-1, rng.IntN(53)-10))
	}
	for edge, factor := range map[guard.Edge]float64{guard.Start: 1, guard.End: 1.25} {
		cos, sin := guard.Clone(t, make([]T, len(angles)), edge), guard.Clone(t, make([]T, len(angles)), edge)
		for at, all := 0, guard.Clone(t, angles, edge); at < len(all); at += chunkSize {
			SinCos(chunk(cos, at), chunk(sin, at), chunk(all, at), factor, false)
		}
		for i, angle := range angles {
			if s, c := math.Sincos(angle); !(max(math.Abs(float64(cos[i]-T(factor*c))), math.Abs(float64(sin[i]-T(factor*s)))) <= factor*bound) {
				t.Fatalf("angle %v gives %v and %v, want %v times %v and %v", angle, cos[i], sin[i], factor, c, s)
			}
		}
		require.Equal(t, []T{T(factor), 0}, []T{cos[0], sin[0]})
	}
}
