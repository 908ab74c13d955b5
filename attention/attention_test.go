package attention_test

import (
	"fmt"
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
	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
	"github.com/gorgonia-rope/rope/machine"
)

func pick[E any](rng *rand.Rand, from ...E) E { return from[rng.IntN(len(from))] }

// trials returns how many random cases to try.
func trials(n int) int {
	if testing.Short() {
		return (n + 7) / 8
	}
	return n
}

// randomProblem draws random options, and sizes just below and above the 32 queries of a tile.
func randomProblem(rng *rand.Rand) *problem {
	keyHeads := 1 + rng.IntN(2)
	p := newProblem(1+rng.IntN(2), pick(rng, 1, 2, 3, 9, 31, 32, 33, 37, 64, 70),
		keyHeads*pick(rng, 1, 1, 2, 3, 4, 5), keyHeads, pick(rng, 2, 6, 8, 16, 24, 34))
	p.valueDim = pick(rng, p.dim, p.dim, 1, 7, 40)
	p.drawKind(rng, pick(rng, 1, 5, 33, 90))
	p.drawOptions(rng)
	return p
}

// drawKind chooses between Causal, Full and Cross, and draws q, k and v.
func (p *problem) drawKind(rng *rand.Rand, crossKeys int) {
	if p.full, p.cross = rng.IntN(4) == 0, rng.IntN(4) == 0; p.cross {
		p.keys = crossKeys
	}
	p.fill(rng)
}

func (p *problem) drawOptions(rng *rand.Rand) {
	p.scale, p.softCap, p.dropout = pick(rng, 0, 0.1), pick(rng, 0, 0, 0.7, 30), pick(rng, 0, 0, 0, 0.25)
	if p.noRoPE = rng.IntN(5) == 0; !p.cross {
		p.window = pick(rng, 0, 0, 0, 0, 1, 2, 7, 32, 33, p.tokens*2/3, math.MaxInt)
	}
	if rng.IntN(3) == 0 {
		p.sinks = reference.Normal[float64](rng, p.heads)
		p.sinks[0] = pick(rng, p.sinks[0], 5, math.Inf(-1))
	}
	if rng.IntN(3) == 0 {
		p.drawBias(rng)
	}
	length := 1 + rng.IntN(max(40, p.tokens))
	id := pick(rng, nil, nil, nil,
		func(b, s int) int { return (s + b) / length },   // packed documents
		func(b, s int) int { return min(0, s-b*length) }, // padding on the left
		func(int, int) int { return rng.IntN(4) - 1 },    // scattered
	)
	if id != nil {
		p.setIDs(id)
		for i := 0; p.cross && i < p.batch*p.keys; i++ {
			p.keyIDs = append(p.keyIDs, id(i/p.keys, i%p.keys))
		}
	}
}

// drawBias draws a bias that may broadcast along any axis, and may mask keys with -Inf.
func (p *problem) drawBias(rng *rand.Rand) {
	p.biasShape = [...]int{pick(rng, 1, p.batch), pick(rng, 1, p.heads), pick(rng, 1, p.tokens, p.tokens), pick(rng, 1, p.keys, p.keys, p.keys)}
	p.bias = reference.Normal[float64](rng, tensor.Shape(p.biasShape[:]).TotalSize())
	hidden := pick(rng, 0, 0.1, 0.7)
	for i := range p.bias {
		if rng.Float64() < hidden {
			p.bias[i] = math.Inf(-1)
		}
	}
}

func TestMatchesTheReference(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range trials(120) {
		randomProblem(rng).check(t)
	}
}

// longProblem draws heads so wide that a few hundred keys already make several key blocks.
func longProblem(rng *rand.Rand) *problem {
	p := newProblem(1, 200+rng.IntN(200), pick(rng, 1, 1, 2), 1, 16)
	p.valueDim = 680 + rng.IntN(4)
	if p.drawKind(rng, 450); p.cross {
		p.tokens = pick(rng, 2, 40)
		p.fill(rng)
	}
	p.drawOptions(rng)
	return p
}

func TestLongSequencesAndWideHeads(t *testing.T) {
	newProblem(1, 300, 4, 1, 8).check(t)
	newProblem(1, 35, 1, 1, 260).check(t)
	newProblem(1, 2, 35, 1, 4).check(t)
	rng := rand.New(rand.NewPCG(5, 6))
	for range trials(8) {
		longProblem(rng).check(t)
	}
}

func TestGradientsOfAllOptions(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	for range trials(30) {
		keyHeads := 1 + rng.IntN(2)
		p := newProblem(1+rng.IntN(2), pick(rng, 1, 2, 3, 5), keyHeads*pick(rng, 1, 2, 3), keyHeads, pick(rng, 2, 4))
		p.valueDim = pick(rng, 1, 3)
		p.drawKind(rng, 4)
		p.drawOptions(rng)
		m := p.build(t, tensor.Float64)
		require.NoError(t, gradcheck.Check(m.out, m.learned), p)
	}
}

func TestBFloat16(t *testing.T) {
	const tolerance = 8 * 0x1p-9 // three chained products each round two operands, and the error of a score counts twice
	rng := rand.New(rand.NewPCG(9, 10))
	vm, err := machine.New(newCall().g, machine.WithBFloat16())
	require.NoError(t, err)
	for i := range trials(60) {
		p := randomProblem(rng)
		if i%20 == 1 {
			p = longProblem(rng)
		}
		p.compare(t, p.gotOnMachine(t, tensor.Float32), p.gotOnMachine(t, tensor.Float32, machine.WithBFloat16()), tolerance, "bfloat16")
	}
	p := newProblem(1, 40, 1, 1, 8)
	for dtype, rounds := range map[tensor.Dtype]bool{tensor.Float32: vm.BFloat16(), tensor.Float64: false} {
		assert.Equal(t, !rounds, slices.Equal(p.got(t, dtype)[0], p.gotOnMachine(t, dtype, machine.WithBFloat16())[0]), dtype)
	}
}

func TestWeights(t *testing.T) {
	rng := rand.New(rand.NewPCG(11, 12))
	for range trials(60) {
		p, dtype := randomProblem(rng), pick(rng, dtypes...)
		m, head := p.build(t, dtype), rng.IntN(p.heads)
		weights := must(attention.Weights(m.out, head))
		require.NoError(t, graphtest.RunTape(m.g))
		want, wantWeights := p.reference(t)
		assert.Equal(t, []int{p.batch, p.tokens, p.keys}, []int(weights.Shape()))
		approx.Relative(t, wantWeights[head], floats(weights.Value()), tolerances[dtype], p)
		approx.Relative(t, want[0], floats(m.out.Value()), tolerances[dtype], p)
	}
	m := newProblem(1, 2, 2, 1, 2).build(t, tensor.Float32)
	for want, args := range map[string]struct {
		y    *gorgonia.Node
		head int
	}{"head is 2": {m.out, 2}, "head is -1": {m.out, -1}, "y is not an attention node": {m.qkv[0], 0}, "must be the result of": {nil, 0}} {
		_, err := attention.Weights(args.y, args.head)
		assert.ErrorContains(t, err, want)
	}
}

func TestDropoutMasks(t *testing.T) {
	p := newProblem(2, 64, 4, 2, 2)
	p.full, p.dropout = true, 0.25
	// The mask must be uncorrelated along each axis of [B, S, H, Skeys].
	factors := p.dropoutFactors(t)
	for _, lag := range []int{0, 1, p.keys, p.heads * p.keys, 16 * p.heads * p.keys, len(factors) / 2} {
		want, got := 1.0, reference.Dot(factors[lag:], factors)/float64(len(factors)-lag)
		if lag == 0 {
			want = 1 / (1 - p.dropout)
		}
		assert.InDelta(t, want, got, 0.03, "within four standard deviations, at lag %d", lag)
	}

	p.dropout = 0
	runs := func(seed int, opts ...machine.Option) (ys [2][]float64) {
		m := p.build(t, tensor.Float32, attention.WithDropout(0.5, seed))
		vm, err := machine.New(m.g, opts...)
		require.NoError(t, err)
		for i := range ys {
			require.NoError(t, vm.RunAll())
			ys[i] = floats(m.out.Value())
		}
		return ys
	}
	first := runs(1)
	assert.NotEqual(t, first[0], first[1], "each run has a new mask")
	assert.Equal(t, first, runs(1))
	assert.NotEqual(t, first, runs(2))
	assert.Equal(t, p.got(t, tensor.Float32)[0], runs(1, machine.WithEvalMode())[0])
}

// variants are RoPE options for heads of 16 channels, with the number of position axes of each.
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

func TestHugeScoresDoNotOverflowTheSoftmax(t *testing.T) {
	for _, tokens := range []int{2, 40} {
		p := newProblem(2, tokens, 2, 2, 8)
		p.scale = 1e6 // so large that each token attends to a single key
		want, got := p.want(t), p.got(t, tensor.Float32)
		for _, i := range []int{0, 3} {
			approx.Relative(t, want[i], got[i], tolerances[tensor.Float32], resultNames[i])
		}
		assert.False(t, slices.ContainsFunc(slices.Concat(got...), math.IsNaN))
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

func TestNaNInMaskedTokensDoesNotLeak(t *testing.T) {
	const token = 35
	for name, hide := range map[string]func(*problem){
		"future":  func(*problem) {},
		"window":  func(p *problem) { p.full, p.window = true, 3 },
		"segment": func(p *problem) { p.setIDs(func(_, s int) int { return s / 9 }) },
		"padding": func(p *problem) { p.setIDs(func(_, s int) int { return -(s % 2) }) },
		"cap":     func(p *problem) { p.softCap, p.dropout = 2, 0.25 },
		"bias":    func(p *problem) { p.maskByBias(token) },
		"blocks": func(p *problem) {
			*p = *newProblem(1, 200, 1, 1, 8)
			p.valueDim, p.window = 700, 180
			p.fill(rand.New(rand.NewPCG(1, 1)))
		},
	} {
		if name == "blocks" && testing.Short() {
			continue
		}
		for badInput := range 4 {
			p := newProblem(1, 50, 2, 1, 8)
			hide(p)
			x := append(p.qkv[:], p.grad)[badInput]
			x[token*len(x)/p.tokens] = math.NaN()
			want := p.want(t)
			for i, bad := range []float64{math.NaN(), math.Inf(1)} {
				x[token*len(x)/p.tokens] = bad
				how := fmt.Sprint(name, " with ", bad, " in input ", badInput)
				p.compare(t, want, p.got(t, dtypes[i]), tolerances[dtypes[i]], how)
				p.compare(t, want, p.gotOnMachine(t, dtypes[1-i]), tolerances[dtypes[1-i]], how)
			}
		}
	}
}

// maskByBias uses the bias to hide a token from every query, and every key from that token.
func (p *problem) maskByBias(token int) {
	p.bias, p.biasShape = make([]float64, p.tokens*p.keys), [...]int{1, 1, p.tokens, p.keys}
	for i := range p.bias {
		if i/p.keys == token || i%p.keys == token {
			p.bias[i] = math.Inf(-1)
		}
	}
}

func TestNaNInMaskedTokensDoesNotLeakIntoDecoding(t *testing.T) {
	for badInput := range 3 {
		p := newProblem(1, 2, 3, 1, 8)
		p.full = true
		p.maskByBias(1)
		p.qkv[badInput][len(p.qkv[badInput])-1] = math.NaN()
		p.check(t)
	}
}

func TestOverflowingScoresGiveNaN(t *testing.T) {
	for _, tokens := range []int{1, 40} {
		for _, softCap := range []float64{0, 30} {
			p := newProblem(1, tokens, 1, 1, 2)
			p.noRoPE, p.softCap = true, softCap
			for i, x := range []float64{-1e20, 1e20, 5} {
				p.qkv[i] = slices.Repeat([]float64{x}, 2*tokens)
			}
			for _, y := range p.got(t, tensor.Float32)[0] {
				require.True(t, math.IsNaN(y), y)
			}
		}
	}
}

func TestNaNInVisibleTokensGivesNaN(t *testing.T) {
	for _, tokens := range []int{2, 40} {
		for badInput := range 3 {
			p := newProblem(1, tokens, 1, 1, 8)
			p.qkv[badInput][0] = math.NaN()
			assert.True(t, math.IsNaN(p.got(t, tensor.Float32)[0][0]))
		}
	}
}

func TestSameBitsOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	shared := newProblem(3, 70, 4, 2, 32)
	shared.sinks, shared.bias, shared.biasShape = shared.grad[:4], shared.grad[:70*70], [...]int{1, 1, 70, 70}
	for _, p := range []*problem{newProblem(1, 300, 4, 1, 16), newProblem(3, 70, 4, 2, 32), shared} {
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
		"list":                    {[]int{6}, once, nil},
		"node":                    {[]int{6}, graphtest.Tensor(once, 3), nil},
		"node of one row":         {[]int{6}, graphtest.Tensor(once, 1, 3), nil},
		"float32 node":            {[]int{6}, newTensor(tensor.Float32, p.positions, 2, 3), nil},
		"constant":                {[]int{6}, gorgonia.NewConstant(graphtest.Tensor(twice, 2, 3)), nil},
		"packed":                  {[]int{6}, twice, []attention.Option{attention.WithSegments([]int{0, 0, 0, 1, 1, 1})}},
		"shared segments":         {[]int{6}, once, []attention.Option{attention.WithSegments([]int{4, 4, 4})}},
		"a position for each row": {[]int{6}, twice, []attention.Option{attention.WithBatch(2)}},
		"a column of them":        {[]int{6}, graphtest.Tensor(twice, 6, 1), []attention.Option{attention.WithBatch(2)}},
		"a row of them":           {[]int{6}, graphtest.Tensor(twice, 1, 6), []attention.Option{attention.WithBatch(2)}},
		"axes for a batch of as many": {[]int{6}, slices.Concat(once, []int{9, 0, 4}),
			[]attention.Option{attention.WithBatch(2), attention.WithRoPE(rope.WithAxisMap(2, []int{0, 0}))}},
		"3-D":                {[]int{2, 3}, once, nil},
		"3-D, flat list":     {[]int{2, 3}, twice, nil},
		"3-D, node":          {[]int{2, 3}, graphtest.Tensor(twice, 2, 3), nil},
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
		require.NoError(t, graphtest.RunTape(g), name)
		assert.Equal(t, []int(qkv[0].Shape()), []int(out.Value().Shape()), name)
		approx.Relative(t, want, floats(out.Value()), tolerances[tensor.Float64], name)
	}
}
