package rope_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// scaleFunc is a user's own scaling.
type scaleFunc func(freq []float64, base, length float64) (float64, error)

func (f scaleFunc) Scale(freq []float64, base, length float64) (float64, error) {
	return f(freq, base, length)
}

var byLength = scaleFunc(func(freq []float64, _, length float64) (float64, error) {
	for i := range freq {
		freq[i] /= 1 + math.Abs(length)/100
	}
	return 1.25, nil
})

func longRoPE(pairs, original int) rope.LongRoPE {
	return rope.LongRoPE{Short: slices.Repeat([]float64{2}, pairs), Long: slices.Repeat([]float64{8}, pairs), OriginalLength: original, Factor: 32}
}

// scalings returns one of each scaling, for the tests that cover them all.
func scalings(pairs int) []rope.Scaling {
	return []rope.Scaling{
		rope.Linear{Factor: 4},
		rope.DynamicNTK{Factor: 2, MaxLength: 16},
		rope.DynamicNTK{Factor: 1, MaxLength: 1 << 20, Alpha: 1000},
		rope.YaRN{Factor: 16, OriginalLength: 256},
		rope.Llama3{Factor: 8, LowFreqFactor: 1, HighFreqFactor: 4, OriginalLength: 256},
		longRoPE(pairs, 16),
		rope.Proportional{Fraction: 0.5, Factor: 2},
		byLength,
	}
}

func describe(width int, s rope.Scaling, length float64) rope.Description {
	return must(rope.Describe(width, rope.WithScaling(s), rope.WithLength(length)))
}

// A scaling that is wrongly taken to depend on the length gives right numbers, but Shift
// refuses it and a KV cache rotates its keys again.
func TestEachScalingKnowsWhetherItDependsOnLength(t *testing.T) {
	for _, s := range scalings(4) {
		short, long := describe(8, s, 1), describe(8, s, 1<<30)
		depends := !slices.Equal(short.Frequencies, long.Frequencies) || short.AttentionFactor != long.AttentionFactor
		require.Equal(t, depends, must(rope.Describe(8, rope.WithScaling(s))).LengthDependent, "%#v: see dependsOnLength", s)
	}
}

func TestScaledFrequencies(t *testing.T) {
	type v = []float64
	// With 8 channels the frequencies start as 1, 0.1, 0.01 and 0.001. In 1000
	// positions they turn 159, 15.9, 1.59 and 0.159 times, and YaRN's default
	// blend runs from pair 0.697 to pair 2.202.
	lo, hi := math.Log10(1000/(64*math.Pi)), math.Log10(1000/(2*math.Pi))
	yarn := func(f, weight float64) float64 { return f * (1 - weight*3/4) }
	truncated := v{1, yarn(0.1, 1./3), yarn(0.01, 2./3), 0.001 / 4}
	h := func(k float64) float64 { return 1 + 0.1*k*math.Log(4) }
	llama := (10/(2*math.Pi) - 1) / 3
	for i, c := range []struct {
		scaling rope.Scaling
		length  float64
		freq    v
		factor  float64
	}{
		{rope.Linear{Factor: 4}, 1, v{0.25, 0.025, 0.0025, 0.00025}, 1},
		{rope.DynamicNTK{Factor: 2, MaxLength: 100}, 100, frequencies(1e4, 8), 1},
		{rope.DynamicNTK{Factor: 2, MaxLength: 100}, 450, frequencies(1e4*math.Pow(8, 8./6), 8), 1},
		{rope.DynamicNTK{Factor: 2, MaxLength: 100, Alpha: 27}, 100, frequencies(1e4*81, 8), 1},
		{rope.DynamicNTK{Factor: 2, MaxLength: 100, Alpha: 27}, 450, frequencies(1e4*81, 8), 1},
		{rope.DynamicNTK{Alpha: 27}, 1e6, frequencies(1e4*81, 8), 1},
		{rope.YaRN{Factor: 4, OriginalLength: 1000}, 1, truncated, h(1)},
		{rope.YaRN{Factor: 4, OriginalLength: 1000, MScale: 2}, 1, truncated, h(1)},
		{rope.YaRN{Factor: 4, OriginalLength: 1000, MScale: 2, MScaleAllDim: 3}, 1, truncated, h(2) / h(3)},
		{rope.YaRN{Factor: 4, OriginalLength: 1000, NoTruncate: true}, 1, v{1, yarn(0.1, (1-lo)/(hi-lo)), yarn(0.01, (2-lo)/(hi-lo)), 0.001 / 4}, h(1)},
		{rope.YaRN{Factor: 4, OriginalLength: 1000, BetaFast: 10, BetaSlow: 1e-9}, 1, v{1, 0.1, yarn(0.01, 1./6), yarn(0.001, 2./6)}, h(1)},
		{rope.YaRN{Factor: 4, OriginalLength: 1000, BetaFast: 5, BetaSlow: 5, NoTruncate: true}, 1, v{1, 0.1, 0.01 / 4, 0.001 / 4}, h(1)},
		{rope.YaRN{Factor: 0.5, OriginalLength: 1000}, 1, v{1, 0.1 * 4 / 3, 0.01 * 5 / 3, 0.002}, 1},
		{rope.Llama3{Factor: 4, LowFreqFactor: 1, HighFreqFactor: 4, OriginalLength: 1000}, 1, v{1, 0.1, yarn(0.01, 1-llama), 0.001 / 4}, 1},
		{rope.Llama3{Factor: 4, LowFreqFactor: 2, HighFreqFactor: 2, OriginalLength: 1000}, 1, v{1, 0.1, 0.01 / 4, 0.001 / 4}, 1},
		{longRoPE(4, 1024), 1024, v{0.5, 0.05, 0.005, 0.0005}, math.Sqrt(1.5)},
		{longRoPE(4, 1024), 1025, v{0.125, 0.0125, 0.00125, 0.000125}, math.Sqrt(1.5)},
		{rope.LongRoPE{Short: v{1, 1, 1, 1}, Long: v{1, 2, 4, 5}, OriginalLength: 8, ShortAttentionFactor: 2, LongAttentionFactor: 3}, 9, v{1, 0.05, 0.0025, 0.0002}, 3},
		{rope.Proportional{Fraction: 0.7}, 1, v{1, 0.1, 0, 0}, 1},
		{rope.Proportional{Fraction: 0.25, Factor: 2}, 1, v{0.5, 0, 0, 0}, 1},
	} {
		t.Run(fmt.Sprintf("%d %T", i, c.scaling), func(t *testing.T) {
			d := describe(8, c.scaling, c.length)
			for pair, want := range c.freq {
				require.InDelta(t, want, d.Frequencies[pair], 1e-14*want, "pair %d", pair)
			}
			require.InDelta(t, c.factor, d.AttentionFactor, 1e-15)
		})
	}
	require.InEpsilonSlice(t, frequencies(1e4*math.Pow(8, 128./126), 128), describe(128, rope.DynamicNTK{Factor: 2, MaxLength: 100}, 450).Frequencies, 1e-14)
	require.Equal(t, v{1}, describe(2, rope.DynamicNTK{Factor: 2, MaxLength: 4}, 99).Frequencies)
}

func TestScalingsReachEveryInterface(t *testing.T) {
	for _, s := range scalings(8) {
		// The length comes from the largest position of any row.
		d, m := describe(16, s, 41), plain(16, 1, rope.Halves)
		m.freq, m.factor = d.Frequencies, d.AttentionFactor
		allTypes(t, m, []int{2, 3, 16}, []int{0, 1, 2, 3, 40, -70}, rope.WithScaling(s), rope.WithPairing(rope.Halves))
	}
}

func TestExplicitAttentionFactorReplacesTheDerivedOne(t *testing.T) {
	x := reference.Normal[float64](seeded(1), 64)
	for _, factor := range []float64{1, 1.5} {
		y := rotated(x, []int{64}, []int{77}, rope.WithScaling(rope.YaRN{Factor: 64, OriginalLength: 4096, AttentionFactor: factor}))
		require.InEpsilon(t, factor, math.Sqrt(reference.Dot(y, y)/reference.Dot(x, x)), 1e-15)
	}
}

func TestSoftmaxMultiplier(t *testing.T) {
	deepSeek := rope.YaRN{Factor: 40, OriginalLength: 4096, MScale: 1, MScaleAllDim: 1}
	require.InDelta(t, 1.8739, deepSeek.SoftmaxMultiplier(), 1e-4)
	require.Equal(t, 1.0, describe(64, deepSeek, 1).AttentionFactor)
	require.Equal(t, 1.0, rope.YaRN{Factor: 40}.SoftmaxMultiplier())
}

func TestLengthComesFromTheCallAlone(t *testing.T) {
	for _, s := range []rope.Scaling{rope.DynamicNTK{Factor: 2, MaxLength: 4096}, longRoPE(8, 4096), byLength} {
		r, x := must(rope.NewRotator[float64](16, rope.WithScaling(s))), reference.Normal[float64](seeded(1), 16)
		for _, position := range []int{5, 90000, 5, 6000, 4095, 4096, 4095} {
			got := make([]float64, 16)
			require.NoError(t, r.Forward(got, x, []int{16}, []int{position}))
			require.Equal(t, rotated(x, []int{16}, []int{position}, rope.WithScaling(s), rope.WithLength(float64(position+1))), got)
		}
		require.True(t, must(rope.Describe(16, rope.WithScaling(s))).LengthDependent)
		require.False(t, describe(16, s, 9).LengthDependent)
	}
}

func TestScalingsAreCopied(t *testing.T) {
	long, linear := longRoPE(4, 16), &rope.Linear{Factor: 2}
	opts := []rope.Option{rope.WithScaling(long), rope.WithScaling(&long), rope.WithScaling(linear)}
	clear(long.Short)
	linear.Factor = 8
	for _, opt := range opts {
		require.Equal(t, 0.5, must(rope.Describe(8, opt)).Frequencies[0])
	}
	require.False(t, must(rope.Describe(8, opts[2])).LengthDependent)
}

func TestScalingThatFailsLaterLeavesDstAlone(t *testing.T) {
	tooLong := errors.New("too long")
	r := must(rope.NewRotator[float32](2, rope.WithScaling(scaleFunc(func(freq []float64, _, length float64) (float64, error) {
		if length > 10 {
			freq[0] = 99
			return 0, tooLong
		}
		return 1, nil
	}))))
	x := []float32{1, 0}
	require.NoError(t, r.Forward(x, x, []int{2}, []int{1}))
	require.ErrorIs(t, r.Forward(x, x, []int{2}, []int{10}), tooLong)
	require.NoError(t, r.Forward(x, x, []int{2}, []int{1}))
	approx.Absolute(t, []float64{math.Cos(2), math.Sin(2)}, x, 1e-6)
}

// Keys that are cached under Alpha stay valid however long the text grows.
func TestAlphaDoesNotDependOnLength(t *testing.T) {
	for alpha, want := range map[float64]bool{0: true, 1000: false} {
		d, err := rope.Describe(8, rope.WithScaling(rope.DynamicNTK{Factor: 1, MaxLength: 16, Alpha: alpha}))
		require.NoError(t, err)
		require.Equal(t, want, d.LengthDependent, "Alpha %v", alpha)
	}
}
