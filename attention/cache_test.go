package attention_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/graphtest"
)

// sliceTokens returns x[:, from:to] for an x of shape [lists, n, ...].
func sliceTokens[E any](x []E, lists, n, from, to int) (part []E) {
	width := len(x) / lists / n
	for list := range lists {
		part = append(part, x[(list*n+from)*width:(list*n+to)*width]...)
	}
	return part
}

// part returns the problem restricted to the tokens in [from, to).
func (p problem) part(from, to int) *problem {
	for i, x := range p.qkv {
		p.qkv[i] = sliceTokens(x, p.batch, p.tokens, from, to)
	}
	p.ids = sliceTokens(p.ids, p.batch, p.tokens, from, to)
	p.positions = sliceTokens(p.positions, p.axes*p.batch, p.tokens, from, to)
	if shape := &p.biasShape; shape[2] > 1 {
		p.bias, shape[2] = sliceTokens(p.bias, shape[0]*shape[1], p.tokens, from, to), to-from
	}
	p.tokens, p.keys = to-from, to-from
	return &p
}

// A generator feeds a problem to a cache, with one graph for each step size.
type generator struct {
	*testing.T
	p      *problem
	dtype  tensor.Dtype
	cache  *attention.Cache
	models map[int]model
}

func newGenerator(t *testing.T, p *problem, dtype tensor.Dtype, capacity int) generator {
	return generator{t, p, dtype, newCache(t, capacity), map[int]model{}}
}

// run appends the tokens of p to the cache, and returns their results.
func (g generator) run(p *problem) ([]float64, error) {
	m, ok := g.models[p.tokens]
	if !ok {
		m = p.build(g, g.dtype, attention.WithCache(g.cache))
		g.models[p.tokens] = m
	}
	for i, n := range append(m.qkv, m.positions) {
		require.NoError(g, gorgonia.Let(n, newTensor(n.Dtype(), append(p.qkv[:], p.positions)[i], n.Shape()...)))
	}
	if m.ids != nil {
		require.NoError(g, gorgonia.Let(m.ids, graphtest.Tensor(p.ids, p.batch, p.tokens)))
	}
	if err := graphtest.RunTape(m.g); err != nil {
		return nil, err
	}
	return floats(m.out.Value()), nil
}

// step runs the next n tokens, and compares their results with the op without a cache.
func (g generator) step(n int) {
	from := g.cache.Len()
	got, err := g.run(g.p.part(from, from+n))
	require.NoError(g, err)
	require.Equal(g, from+n, g.cache.Len())
	whole := g.p.part(0, from+n).build(g, g.dtype)
	require.NoError(g, graphtest.RunTape(whole.g))
	want := sliceTokens(floats(whole.out.Value()), g.p.batch, from+n, from, from+n)
	approx.Relative(g, want, got, tolerances[g.dtype], fmt.Sprint(g.p, " from token ", from))
}

func TestCacheMatchesTheOpWithoutOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range trials(40) {
		p := randomProblem(rng)
		if p.cross {
			continue
		}
		p.full, p.noRoPE, p.dropout, p.bias, p.biasShape = false, false, 0, nil, [4]int{}
		capacity := p.tokens
		if p.window > 0 {
			capacity = min(capacity, p.window)
		}
		g := newGenerator(t, p, pick(rng, dtypes...), capacity)
		for g.cache.Len() < p.tokens {
			g.step(min(pick(rng, 1, 1, 1, 1, 1, 2, 5, 35), p.tokens-g.cache.Len()))
		}
	}
}

func TestOneBiasServesEveryStep(t *testing.T) {
	p := newProblem(1, 5, 1, 1, 2)
	p.bias, p.biasShape = []float64{1, math.Inf(-1), 0, -2}, [...]int{1, 1, 1, 4}
	g, whole := newGenerator(t, p, tensor.Float64, 9), p.part(0, 4)
	whole.grad = p.grad[:8]
	want := whole.want(t)[0]
	for s := range 4 {
		got, err := g.run(p.part(s, s+1))
		require.NoError(t, err)
		approx.Relative(t, want[2*s:2*s+2], got, tolerances[tensor.Float64], s)
	}
	_, err := g.run(p.part(4, 5))
	assert.ErrorContains(t, err, "must have a column for each of the 5 tokens")
}

func TestCacheWithEveryVariantOfRoPE(t *testing.T) {
	eachVariant(t, func(t *testing.T, p *problem) {
		p.setPositions(p.axes, func(axis, b, s int) float64 { return float64(s) + 0.25*float64(axis*(s%5)+b) - 3 })
		for _, p.window = range []int{0, 6} {
			g := newGenerator(t, p, tensor.Float32, p.tokens)
			// After a Reset, a length-dependent scaling must go back to its short frequencies.
			for _, length := range []int{p.tokens, 18} {
				for g.step(15); g.cache.Len() < length; {
					g.step(1)
				}
				g.cache.Reset()
			}
		}
	})
}

func TestScalarPositionForDecoding(t *testing.T) {
	p := newProblem(2, 4, 2, 1, 4)
	p.setPositions(1, func(_, _, s int) float64 { return float64(s) })
	cache, err := attention.NewCache(p.tokens)
	require.NoError(t, err)
	m, want := p.part(0, 1).build(t, tensor.Float64), p.want(t)[0]
	position := gorgonia.NewScalar(m.g, tensor.Int, gorgonia.WithName("position"))
	out := must(attention.Causal(m.qkv[0], m.qkv[1], m.qkv[2], position, p.heads, attention.WithCache(cache)))
	for s := range p.tokens {
		for i, n := range m.qkv {
			copy(n.Value().(*tensor.Dense).Float64s(), p.part(s, s+1).qkv[i])
		}
		require.NoError(t, gorgonia.Let(position, cache.Len()))
		require.NoError(t, gorgonia.NewLispMachine(m.g, gorgonia.ExecuteFwdOnly()).RunAll())
		approx.Relative(t, sliceTokens(want, p.batch, p.tokens, s, s+1), floats(out.Value()), tolerances[tensor.Float64], s)
	}
}

// failingScaling is a scaling that fails beyond a length.
type failingScaling float64

func (l failingScaling) Scale(_ []float64, _, length float64) (float64, error) {
	if length > float64(l) {
		return 0, errors.New("too long")
	}
	return 1 + length/100, nil
}

func TestFailedRunLeavesTheCacheUnchanged(t *testing.T) {
	p := newProblem(1, 9, 2, 1, 4)
	p.rope = []rope.Option{rope.WithScaling(failingScaling(50))}
	for _, p.window = range []int{0, 7} {
		g := newGenerator(t, p, tensor.Float64, 6)
		g.step(4)
		_, err := g.run(p.part(4, 8))
		assert.ErrorContains(t, err, "attention: cache is full")
		for want, position := range map[string]float64{"positions has NaN": math.NaN(), "too long": 99} {
			bad := p.part(4, 5)
			bad.positions[0] = position
			_, err = g.run(bad)
			assert.ErrorContains(t, err, want)
		}
		g.step(1)
		g.step(1)
		_, err = g.run(p.part(6, 7))
		assert.ErrorContains(t, err, "attention: cache is full")
		assert.Equal(t, 6, g.cache.Len())
	}
}

func TestMisuseOfACacheIsAnError(t *testing.T) {
	_, err := attention.NewCache(0)
	require.EqualError(t, err, "attention: capacity is 0, must be positive")

	cache, err := attention.NewCache(4)
	require.NoError(t, err)
	cached := attention.WithCache(cache)
	first := newCall()
	first.opts = []attention.Option{cached}
	out := must(first.apply())

	_, err = first.apply()
	assert.ErrorContains(t, err, "each layer must have its own")
	_, err = attention.Full(first.q, first.k, first.v, first.positions, first.heads, cached)
	assert.ErrorContains(t, err, "must be given to Causal")
	_, err = gorgonia.Grad(must(gorgonia.Sum(must(gorgonia.Add(out, first.q)))), first.q)
	assert.ErrorContains(t, err, "has no gradient")

	for _, c := range []struct {
		want   string
		change func(*call)
	}{
		{"cache is full", func(c *call) { c.positions = c.floats(1, 6) }},
		{"4 key heads of 4", func(c *call) { c.k, c.v = c.q, c.q }},
		{"float64", func(c *call) { c.q, c.k = c.zeros(tensor.Float64, 6, 16), c.zeros(tensor.Float64, 6, 8); c.v = c.k }},
		{"window 2", with(attention.WithWindow(2))},
		{"segments true", with(attention.WithSegments([]int{0, 0, 0}))},
		{"other RoPE options", with(attention.WithRoPE(rope.WithClockwise()))},
		{"other RoPE options", with(attention.WithRoPE(rope.WithPairing(rope.Halves)))},
		{"other RoPE options", with(attention.WithRoPE(rope.WithScaling(rope.DynamicNTK{Factor: 2, MaxLength: 1 << 22})))},
	} {
		other := newCall()
		c.change(other)
		other.opts = append(slices.Clone(other.opts), cached)
		_, err := other.apply()
		assert.ErrorContains(t, err, c.want)
	}
}
