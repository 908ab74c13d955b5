package attention_test

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
)

func pick[E any](rng *rand.Rand, from ...E) E { return from[rng.IntN(len(from))] }

// randomProblem draws sizes on either side of a tile's, and any kind of mask.
func randomProblem(rng *rand.Rand) *problem {
	keyHeads := 1 + rng.IntN(2)
	p := newProblem(1+rng.IntN(2), pick(rng, 1, 2, 3, 9, 31, 32, 33, 37, 64, 70),
		keyHeads*pick(rng, 1, 1, 2, 5), keyHeads, pick(rng, 2, 6, 8, 16, 24, 34))
	p.full, p.window, p.scale = rng.IntN(3) == 0, pick(rng, 0, 0, 0, 1, 2, 7, 32, 33, math.MaxInt), pick(rng, 0, 0.1)
	switch length := 1 + rng.IntN(40); rng.IntN(6) {
	case 0: // packed documents
		p.setIDs(func(b, s int) int { return (s + b) / length })
	case 1: // padding on the left
		p.setIDs(func(b, s int) int { return min(0, s-b*length) })
	case 2: // scattered
		p.setIDs(func(int, int) int { return rng.IntN(4) - 1 })
	}
	return p
}

func TestMatchesTheDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		randomProblem(rng).check(t)
	}
}

func TestLongSequencesAndWideHeads(t *testing.T) {
	newProblem(1, 300, 4, 1, 8).check(t)
	newProblem(1, 35, 1, 1, 260).check(t)
}

// variants are rotations for heads of 16, with the number of axes of each.
var variants = map[string]struct {
	axes int
	opts []rope.Option
}{
	"halves":  {1, []rope.Option{rope.WithPairing(rope.Halves), rope.WithBase(500)}},
	"partial": {1, []rope.Option{rope.WithRotaryDim(6), rope.WithRotaryOffset(4), rope.WithClockwise()}},
	"none":    {1, []rope.Option{rope.WithFrequencies(make([]float64, 8))}},
	"yarn":    {1, []rope.Option{rope.WithScaling(rope.YaRN{Factor: 8, OriginalLength: 16})}},
	"dynamic": {1, []rope.Option{rope.WithScaling(rope.DynamicNTK{Factor: 4, MaxLength: 20})}},
	"fixed":   {1, []rope.Option{rope.WithScaling(rope.DynamicNTK{Factor: 4, MaxLength: 20}), rope.WithLength(25)}},
	"axial":   {2, []rope.Option{rope.WithAxial(rope.SharedFrequencies), rope.WithPairing(rope.Halves)}},
	"mrope":   {3, []rope.Option{rope.WithMRoPE(rope.Sectioned, 2, 3, 3), rope.WithScaling(rope.DynamicNTK{Factor: 2, MaxLength: 30})}},
	"longrope": {1, []rope.Option{rope.WithScaling(rope.LongRoPE{
		Short: slices.Repeat([]float64{1}, 8), Long: slices.Repeat([]float64{3}, 8), OriginalLength: 24,
		Factor: 4, ShortAttentionFactor: 1.1, LongAttentionFactor: 1.3,
	})}},
}

// eachVariant runs a test on each variant, at fractional, unordered positions.
func eachVariant(t *testing.T, test func(*testing.T, *problem)) {
	for name, v := range variants {
		p := newProblem(2, 40, 4, 2, 16)
		p.rope = v.opts
		p.setPositions(v.axes, func(axis, b, s int) float64 { return float64(s^2) + 0.25*float64(axis*(s%5)+b) - 3 })
		t.Run(name, func(t *testing.T) { test(t, p) })
	}
}

func TestEveryVariantOfRoPE(t *testing.T) {
	eachVariant(t, func(t *testing.T, p *problem) { p.check(t) })
}

func TestScoresOfAnySizeAreSafe(t *testing.T) {
	for _, tokens := range []int{2, 40} {
		p := newProblem(2, tokens, 2, 2, 8)
		p.scale = 1e6 // which makes each token pick one value
		want, got := p.want(t), p.got(t, tensor.Float32)
		for _, i := range []int{0, 3} {
			requireClose(t, want[i], got[i], tolerances[tensor.Float32], resultNames[i])
		}
		assert.False(t, slices.ContainsFunc(slices.Concat(got[:]...), math.IsNaN))
	}
}

func TestPaddingGivesZeros(t *testing.T) {
	for _, tokens := range []int{1, 40} {
		p := newProblem(2, tokens, 2, 1, 8)
		p.setIDs(func(b, _ int) int { return b - 1 })
		for _, got := range p.got(t, tensor.Float32) {
			assert.Equal(t, make([]float64, len(got)/2), got[:len(got)/2])
		}
	}
}

func TestHiddenTokensDoNotLeak(t *testing.T) {
	const token = 35
	for name, hide := range map[string]func(*problem){
		"future":  func(*problem) {},
		"window":  func(p *problem) { p.full, p.window = true, 3 },
		"segment": func(p *problem) { p.setIDs(func(_, s int) int { return s / 9 }) },
		"padding": func(p *problem) { p.setIDs(func(_, s int) int { return -(s % 2) }) },
	} {
		for spoiled := range 4 {
			p := newProblem(1, 50, 2, 1, 8)
			hide(p)
			x := append(p.qkv[:], p.grad)[spoiled]
			x[token*len(x)/p.tokens] = math.NaN()
			want := p.want(t)
			for _, x[token*len(x)/p.tokens] = range []float64{math.NaN(), math.Inf(1)} {
				for _, dtype := range dtypes {
					for i, got := range p.got(t, dtype) {
						requireClose(t, want[i], got, tolerances[dtype], []any{name, spoiled, dtype, resultNames[i]})
					}
				}
			}
		}
	}
}

func TestVisibleNaNShows(t *testing.T) {
	for _, tokens := range []int{2, 40} {
		for spoiled := range 3 {
			p := newProblem(1, tokens, 1, 1, 8)
			p.qkv[spoiled][0] = math.NaN()
			assert.True(t, math.IsNaN(p.got(t, tensor.Float32)[0][0]))
		}
	}
}

func TestSameBitsOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, p := range []*problem{newProblem(1, 300, 4, 1, 16), newProblem(3, 70, 4, 2, 32)} {
		runtime.GOMAXPROCS(1)
		want := p.got(t, tensor.Float32)
		for _, threads := range []int{2, 7} {
			runtime.GOMAXPROCS(threads)
			assert.Equal(t, want, p.got(t, tensor.Float32), p)
		}
	}
}

func TestEveryFormOfInput(t *testing.T) {
	p := newProblem(2, 3, 2, 1, 4)
	p.setPositions(1, func(_, _, s int) float64 { return float64(5 + s) })
	want := p.want(t)[0]
	once, twice := []int{5, 6, 7}, []int{5, 6, 7, 5, 6, 7}
	type form struct {
		rows      []int
		positions any
		opts      []attention.Option
	}
	for name, f := range map[string]form{
		"list":               {[]int{6}, once, nil},
		"node":               {[]int{6}, ints(once, 3), nil},
		"node of one row":    {[]int{6}, ints(once, 1, 3), nil},
		"float32 node":       {[]int{6}, newTensor(tensor.Float32, p.positions, 2, 3), nil},
		"constant":           {[]int{6}, gorgonia.NewConstant(ints(twice, 2, 3)), nil},
		"packed":             {[]int{6}, twice, []attention.Option{attention.WithSegments([]int{0, 0, 0, 1, 1, 1})}},
		"shared segments":    {[]int{6}, once, []attention.Option{attention.WithSegments([]int{4, 4, 4})}},
		"3-D":                {[]int{2, 3}, once, nil},
		"3-D, flat list":     {[]int{2, 3}, twice, nil},
		"3-D, node":          {[]int{2, 3}, ints(twice, 2, 3), nil},
		"layout of the RoPE": {[]int{6}, once, []attention.Option{attention.WithRoPE(rope.WithHeads(2), rope.WithSeqAxis(0), rope.WithOutputReuse())}},
		"axes in a flat list": {[]int{6}, slices.Concat(once, []int{9, 0, 4, 1, 1, 1}),
			[]attention.Option{attention.WithRoPE(rope.WithAxisMap(3, []int{0, 0}))}},
	} {
		g := gorgonia.NewGraph()
		var qkv [3]*gorgonia.Node
		for i, x := range p.qkv {
			qkv[i] = input(g, "qkv"[i:i+1], tensor.Float64, x, append(f.rows, len(x)/6)...)
		}
		if value, ok := f.positions.(*tensor.Dense); ok {
			f.positions = gorgonia.NodeFromAny(g, value, gorgonia.WithName("positions"))
		}
		var out *gorgonia.Node
		var err error
		if list, ok := f.positions.([]int); ok {
			out, err = attention.Causal(qkv[0], qkv[1], qkv[2], list, 2, f.opts...)
		} else {
			out, err = attention.Causal(qkv[0], qkv[1], qkv[2], f.positions.(*gorgonia.Node), 2, f.opts...)
		}
		require.NoError(t, err, name)
		require.NoError(t, runTape(g), name)
		assert.Equal(t, []int(qkv[0].Shape()), []int(out.Value().Shape()), name)
		requireClose(t, want, floats(out.Value()), tolerances[tensor.Float64], name)
	}
}
