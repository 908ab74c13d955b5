package rope_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
	"github.com/gorgonia-rope/rope/internal/half"
)

func TestWorkedRotation(t *testing.T) {
	got := rotated([]float64{1, 0.5, -0.8, 0.3}, []int{4}, []int{2})
	approx.Absolute(t, []float64{-0.8707955500, 0.7012240086, -0.8058396053, 0.2839410686}, got, 1e-10)

	x := make([]float64, 64)
	x[2] = 1
	y := rotated(x, []int{64}, []int{2000})
	require.InDelta(t, 4.3903155562, math.Atan2(y[3], y[2])+2*math.Pi, 1e-10)
}

func TestWorkedScores(t *testing.T) {
	type v = []float64
	second := must(rope.Describe(64)).Frequencies[1]
	require.InDelta(t, 0.7498942093, second, 1e-10)
	for name, c := range map[string]struct {
		freq, q, k v
		m, n       int
		score      float64
	}{
		"same position":    {v{math.Pi / 6}, v{3, 4}, v{3, 4}, 2, 2, 25},
		"key after query":  {v{math.Pi / 4}, v{1, 0}, v{0, 1}, 1, 4, -0.7071067812},
		"key before query": {v{math.Pi / 4}, v{1, 0}, v{0, 1}, 4, 1, 0.7071067812},
		"zero key":         {v{0.3}, v{5, -2}, v{0, 0}, 7, 3, 0},
		"far positions":    {v{second}, v{1, 0}, v{1, 0}, 2000, 2005, math.Cos(3.7494710467)},
		"two frequencies":  {v{1, 0.5}, v{1, 0, 1, 0}, v{1, 0, 1, 0}, 0, 1, 1.4178848678},
		"a gap of six":     {v{0.2}, v{1, 0}, v{1, 0}, 8, 2, math.Cos(1.2)},
		"that gap, later":  {v{0.2}, v{1, 0}, v{1, 0}, 50, 44, math.Cos(1.2)},
		"before a shift":   {v{math.Pi / 3}, v{2, 1}, v{1, -1}, 2, 5, -1},
		"after a shift":    {v{math.Pi / 3}, v{2, 1}, v{1, -1}, 102, 105, -1},
	} {
		shape, opt := []int{len(c.q)}, rope.WithFrequencies(c.freq)
		assert.InDelta(t, c.score, reference.Dot(rotated(c.q, shape, []int{c.m}, opt), rotated(c.k, shape, []int{c.n}, opt)), 1e-10, name)
	}
}

// requireModel holds every interface to the model, and to each other's bits.
func requireModel[T float](t *testing.T, m model, shape, positions []int, opts ...rope.Option) {
	t.Helper()
	x, at := reference.Normal[T](seeded(1), size(shape)), reference.Convert[float64](positions)
	bound := tolerance[T]() * m.factor
	r, y, dx := must(rope.NewRotator[T](m.width, opts...)), make([]T, len(x)), slices.Clone(x)

	require.NoError(t, r.Forward(y, x, shape, positions))
	approx.Absolute(t, m.apply(reference.Convert[float64](x), shape, at, 1), y, bound)
	require.NoError(t, r.Backward(dx, dx, shape, positions))
	approx.Absolute(t, m.apply(reference.Convert[float64](x), shape, at, -1), dx, bound)

	require.Equal(t, y, rotated(x, shape, positions, opts...))
	require.Equal(t, dx, must(rope.Backward(graphtest.Tensor(x, shape...), positions, opts...)).Data())
	for name, run := range machines {
		node := input(gorgonia.NewGraph(), "x", graphtest.Tensor(x, shape...))
		out := must(rope.Apply(node, positions, opts...))
		value := watch(name, out)
		require.Equal(t, dx, run(t, project(out, graphtest.Tensor(x, shape...)), node)[0].Data(), name)
		require.Equal(t, y, value().Data(), name)
	}
}

func allTypes(t *testing.T, m model, shape, positions []int, opts ...rope.Option) {
	t.Helper()
	requireModel[float32](t, m, shape, positions, opts...)
	requireModel[float64](t, m, shape, positions, opts...)
	requireRounded[half.Float16](t, rope.Float16, m.width, shape, positions, opts...)
	requireRounded[half.BFloat16](t, rope.BFloat16, m.width, shape, positions, opts...)
}

// requireRounded holds each method of a 16-bit Rotator to the bits of float32's, rounded.
func requireRounded[H half.Float](t *testing.T, format rope.Format, width int, shape, positions []int, opts ...rope.Option) {
	t.Helper()
	x, wide := make([]H, size(shape)), make([]float32, size(shape))
	half.Narrow(x, reference.Normal[float32](seeded(1), len(x)))
	half.Widen(wide, x)
	got := everyMethod(must(rope.NewRotator16[H](format, width, opts...)), x, shape, positions)
	for i, y := range everyMethod(must(rope.NewRotator[float32](width, opts...)), wide, shape, positions) {
		half.Narrow(x, y)
		require.True(t, slices.Equal(x, got[i]), "%T, method %d", x, i)
	}
}

func everyMethod[T float | ~uint16](r *rope.Rotator[T], x []T, shape, positions []int) (y [6][]T) {
	for i := range y {
		y[i] = slices.Clone(x)
	}
	fractional := reference.Convert[float64](positions)
	fractional[0] += 0.25
	check(r.Forward(y[0], x, shape, positions))
	check(r.Backward(y[1], y[1], shape, positions))
	check(r.ForwardAt(y[2], y[2], shape, fractional))
	check(r.BackwardAt(y[3], x, shape, fractional))
	for i, deltas := range [][]int{positions, {-7}} {
		if err := r.Shift(y[4+i], shape, deltas); err != nil && !strings.Contains(err.Error(), "WithLength") {
			panic(err)
		}
	}
	return y
}

func TestShapes(t *testing.T) {
	heads, seqAxis := rope.WithHeads(3), rope.WithSeqAxis
	for _, c := range []struct {
		shape   []int
		seqAxis int
		opts    []rope.Option
	}{
		{[]int{12}, 0, nil},
		{[]int{36}, 0, []rope.Option{heads}},
		{[]int{1, 12}, 0, nil},
		{[]int{5, 12}, 0, nil},
		{[]int{10, 36}, 0, []rope.Option{heads}},
		{[]int{2, 5, 36}, 1, []rope.Option{heads}},
		{[]int{3, 3, 3, 12}, 2, nil}, // a wrong axis would fit too
		{[]int{3, 3, 3, 12}, 1, []rope.Option{seqAxis(1)}},
		{[]int{5, 2, 3, 12}, 0, []rope.Option{seqAxis(0)}},
		{[]int{2, 4, 1, 12}, 2, nil},
		{[]int{2, 2, 3, 2, 36}, 2, []rope.Option{seqAxis(2), heads}},
	} {
		for _, pairing := range []rope.Pairing{rope.Adjacent, rope.Halves, rope.Quarters} {
			t.Run(fmt.Sprint(c.shape, c.seqAxis, pairing), func(t *testing.T) {
				m, opts := plain(12, c.seqAxis, pairing), append([]rope.Option{rope.WithPairing(pairing)}, c.opts...)
				seq := 1
				if len(c.shape) > 1 {
					seq = c.shape[c.seqAxis]
				}
				allTypes(t, m, c.shape, scattered(seeded(2), seq, 50), opts...)
				if c.seqAxis > 0 {
					allTypes(t, m, c.shape, scattered(seeded(3), c.shape[0]*seq, 50), opts...)
				}
			})
		}
	}
}

// TestLargeShapes crosses the edges of tiles along each axis, on several threads.
func TestLargeShapes(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, shape := range [][]int{{2, 3, 2101, 1, 8}, {3, 701, 3, 1, 16}, {2, 2, 3, 501, 40}, {2, 1, 67, 5, 96}, {1, 1, 2, 2, 20000}} {
		for _, pairing := range bothPairings {
			for _, rotary := range []int{shape[4], 4} {
				m := plain(shape[4], 2, pairing)
				m.freq = frequencies(10000, rotary)
				opts := []rope.Option{rope.WithSeqAxis(2), rope.WithPairing(pairing), rope.WithRotaryDim(rotary)}
				r := must(rope.NewRotator[float32](shape[4], opts...))
				x, positions := reference.Normal[float32](seeded(1), size(shape)), scattered(seeded(2), shape[0]*shape[2], 1e6)
				serial, parallel := make([]float32, len(x)), make([]float32, len(x))
				runtime.GOMAXPROCS(1)
				require.NoError(t, r.Forward(serial, x, shape, positions))
				approx.Absolute(t, m.apply(reference.Convert[float64](x), shape, reference.Convert[float64](positions), 1), serial, 1e-6)
				runtime.GOMAXPROCS(5)
				if !testing.Short() {
					requireRounded[half.BFloat16](t, rope.BFloat16, shape[4], shape, positions, opts...)
				}
				for range 3 {
					require.NoError(t, r.Forward(parallel, x, shape, positions))
					require.True(t, slices.Equal(serial, parallel))
				}
			}
		}
	}
}

func TestPairingLightsOnlyThePartner(t *testing.T) {
	for pairing, partner := range map[rope.Pairing]int{rope.Adjacent: 0, rope.Halves: 7, rope.Quarters: 4} {
		x := make([]float32, 12)
		x[1] = 1
		for _, y := range [][]float32{
			rotated(x, []int{12}, []int{3}, rope.WithPairing(pairing)),
			rotated(x, []int{12}, []int{3, 4, 5}, rope.WithPairing(pairing), rope.WithMRoPE(rope.Sectioned, 2, 2, 2)),
		} {
			for i, v := range y {
				assert.Equal(t, i == 1 || i == partner, v != 0, "%v, channel %d", pairing, i)
			}
		}
	}
}

func TestPartialRotation(t *testing.T) {
	for _, pairing := range bothPairings {
		m, with := plain(21, 1, pairing), rope.WithPairing(pairing)
		m.freq = frequencies(10000, 8)
		allTypes(t, m, []int{2, 3, 21}, count(4, 3), with, rope.WithRotaryDim(8))
		m.offset = 5
		allTypes(t, m, []int{2, 3, 21}, count(4, 3), with, rope.WithRotaryDim(8), rope.WithRotaryOffset(5))
		m.offset = 13
		allTypes(t, m, []int{2, 3, 21}, count(4, 3), with, rope.WithRotaryOffset(13))

		x := append(reference.Normal[float64](seeded(1), 12), math.Inf(1), math.Copysign(0, -1), math.NaN(), 7)
		y := rotated(x, []int{16}, []int{9}, with, rope.WithRotaryDim(8), rope.WithScaling(rope.YaRN{Factor: 1, OriginalLength: 64, AttentionFactor: 2}))
		for i := 8; i < 16; i++ {
			require.Equal(t, math.Float64bits(x[i]), math.Float64bits(y[i]), "channel %d must be copied", i)
		}
		partial := rotated(x, []int{16}, []int{9}, with, rope.WithRotaryDim(8))
		require.Equal(t, rotated(x[:8], []int{8}, []int{9}, with), partial[:8])
		require.NotEqual(t, rotated(x, []int{16}, []int{9}, with, rope.WithScaling(rope.Proportional{Fraction: 0.5}))[2], partial[2])
	}
}

func TestFrequencyOptions(t *testing.T) {
	m, shape, positions := plain(8, 0, rope.Adjacent), []int{3, 8}, []int{7, -2, 7}
	m.freq = frequencies(5e5, 8)
	allTypes(t, m, shape, positions, rope.WithBase(1), rope.WithBase(5e5))

	m.freq = []float64{0.5, 0, -2, 1e9}
	given := slices.Clone(m.freq)
	opt := rope.WithFrequencies(given)
	clear(given)
	allTypes(t, m, shape, positions, opt)
	allTypes(t, m, shape, positions, rope.WithFrequencies([]float64{-0.5, 0, 2, -1e9}), rope.WithClockwise())
}

// TestAccuracy compares with angles that carry twice the digits of a float64.
func TestAccuracy(t *testing.T) {
	const width, seq = 128, 64
	shape, x := []int{8, seq, width}, reference.Normal[float32](seeded(1), 8*seq*width)
	for _, last := range []int{4096, 1 << 17, 1 << 20, 1<<24 + 1, -1 << 24} {
		want, positions := make([]float64, len(x)), count(last-seq+1, seq)
		freq := frequencies(10000, width)
		for i := 0; i < len(x); i += 2 {
			p, f := float64(positions[i/width%seq]), freq[i%width/2]
			angle := float64(p * f)
			sin, cos := math.Sincos(angle)
			rest := math.FMA(p, f, -angle)
			sin, cos = sin+rest*cos, cos-rest*sin
			a, b := float64(x[i]), float64(x[i+1])
			want[i], want[i+1] = a*cos-b*sin, a*sin+b*cos
		}
		approx.Absolute(t, want, rotated(x, shape, positions), 1e-6)
	}
}

func TestFractionalAndExtremePositions(t *testing.T) {
	shape, positions := []int{4, 16}, []float64{0.5, -1e-3, 1 << 32, -1 << 32}
	m, r := plain(16, 0, rope.Adjacent), must(rope.NewRotator[float64](16))
	x, y := reference.Normal[float64](seeded(1), 64), make([]float64, 64)
	require.NoError(t, r.ForwardAt(y, x, shape, positions))
	approx.Absolute(t, m.apply(x, shape, positions, 1), y, 1e-14)
	require.NoError(t, r.BackwardAt(y, x, shape, positions))
	approx.Absolute(t, m.apply(x, shape, positions, -1), y, 1e-14)
}

func TestGroupedHeadsShareARotator(t *testing.T) {
	r, positions := must(rope.NewRotator[float32](16, rope.WithSeqAxis(1))), count(3, 5)
	for _, heads := range []int{8, 2, 1} {
		shape := []int{2, 5, heads, 16}
		x := reference.Normal[float32](seeded(uint64(heads)), size(shape))
		want := plain(16, 1, rope.Adjacent).apply(reference.Convert[float64](x), shape, reference.Convert[float64](positions), 1)
		require.NoError(t, r.Forward(x, x, shape, positions))
		approx.Absolute(t, want, x, 1e-6)
	}
}

// TestConcurrentCalls has more lists of positions in use than there are tables.
func TestConcurrentCalls(t *testing.T) {
	r := must(rope.NewRotator[float32](64, rope.WithScaling(rope.DynamicNTK{Factor: 2, MaxLength: 64})))
	var wg sync.WaitGroup
	for worker := range 24 {
		shape := []int{16, 1 + worker%3*64, 64}
		x, positions := reference.Normal[float32](seeded(1), size(shape)), count(worker*9, shape[1])
		want, got := make([]float32, len(x)), make([]float32, len(x))
		require.NoError(t, r.Forward(want, x, shape, positions))
		wg.Add(1)
		go func() {
			defer wg.Done()
			for range 20 {
				assert.NoError(t, r.Forward(got, x, shape, positions))
				assert.True(t, slices.Equal(want, got))
			}
		}()
	}
	wg.Wait()
}
