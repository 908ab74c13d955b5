package attention_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/attention"
)

// A history is a cache, with the tokens that it should act as if it had been fed.
type history struct {
	*testing.T
	rng       *rand.Rand
	like      *problem // has the sizes and options
	dtype     tensor.Dtype
	format    []attention.CacheOption
	tolerance float64
	cache     *attention.Cache

	sequences [][]token
	longest   int
	log       []string
}

type token struct {
	qkv [3][]float64
	id  int
}

const historyCapacity = 400

func newHistory(t *testing.T, rng *rand.Rand) *history {
	keyHeads := 1 + rng.IntN(2)
	p := newProblem(1, 1, keyHeads*pick(rng, 1, 2, 3, 6), keyHeads, 16)
	p.valueDim = pick(rng, 16, 3, 41, 120)
	p.drawOptions(rng)
	p.window, p.dropout = pick(rng, 0, 0, 0, 1, 3, 40), 0
	if v := variants[pick(rng, slices.Sorted(maps.Keys(variants))...)]; !p.noRoPE {
		p.axes, p.rope = v.axes, v.opts
	}
	h := &history{T: t, rng: rng, like: p, dtype: pick(rng, dtypes...)}
	// A key is rounded up to three times, and a value once.
	switch h.tolerance = tolerances[h.dtype]; rng.IntN(5) {
	case 0:
		h.format, h.tolerance = []attention.CacheOption{attention.WithFloat16()}, 8*0x1p-12
	case 1:
		h.format, h.tolerance = []attention.CacheOption{attention.WithBFloat16()}, 8*0x1p-9
	}
	h.cache = newCache(h, historyCapacity, h.format...)
	return h
}

func (h *history) len() int {
	if len(h.sequences) == 0 {
		return 0
	}
	return len(h.sequences[0])
}

// run feeds n new tokens, and holds their results to the definition.
func (h *history) run(n int) {
	from, p := h.len(), *h.like
	if from == 0 {
		h.sequences = make([][]token, 1+h.rng.IntN(3))
	}
	p.batch, p.tokens, p.keys, p.qkv, p.ids = len(h.sequences), from+n, from+n, [3][]float64{}, nil
	for b := range h.sequences {
		for range n {
			q, k, v := normal(h.rng, p.heads*p.dim), normal(h.rng, p.keyHeads*p.dim), normal(h.rng, p.keyHeads*p.valueDim)
			h.sequences[b] = append(h.sequences[b], token{[3][]float64{q, k, v}, pick(h.rng, 0, 0, 0, 0, 1, -1)})
		}
		for _, token := range h.sequences[b] {
			for i := range p.qkv {
				p.qkv[i] = append(p.qkv[i], token.qkv[i]...)
			}
		}
	}
	if h.like.ids != nil {
		p.setIDs(func(b, s int) int { return h.sequences[b][s].id })
	}
	if p.bias != nil {
		p.drawBias(h.rng)
	}
	p.setPositions(p.axes, func(axis, _, s int) float64 { return float64(s) + 0.5*float64(axis) })
	p.grad = make([]float64, p.batch*p.tokens*p.heads*p.valueDim)
	h.longest, h.log = max(h.longest, p.tokens), append(h.log, fmt.Sprint("run ", n))

	m, head := p.part(from, from+n).build(h, h.dtype, attention.WithCache(h.cache)), h.rng.IntN(p.heads)
	weights := must(attention.Weights(m.out, head))
	require.NoError(h, runTape(m.g), h.log)
	want, wantWeights := p.define(h)
	what := fmt.Sprint(&p, h.log)
	requireClose(h, cut(want[0], p.batch, p.tokens, from, p.tokens), floats(m.out.Value()), h.tolerance, what)
	requireClose(h, cut(wantWeights[head], p.batch, p.tokens, from, p.tokens),
		cut(floats(weights.Value()), p.batch*n, historyCapacity, 0, p.tokens), h.tolerance, what)
}

// remove follows a method that drops tokens, which only a window may stop.
func (h *history) remove(from, to int, err error) {
	h.log = append(h.log, fmt.Sprint("remove ", from, "-", to, " ", err == nil))
	if err != nil {
		require.ErrorContains(h, err, "the window has dropped", h.log)
		require.True(h, 0 < h.like.window && h.like.window < h.longest, h.log)
		return
	}
	for b, s := range h.sequences {
		h.sequences[b] = slices.Delete(s, from, to)
	}
}

func (h *history) edit() {
	from := h.rng.IntN(h.len() + 1)
	switch h.rng.IntN(5) {
	case 0:
		from = max(from, h.len()-h.rng.IntN(4))
		fallthrough
	case 1:
		h.remove(from, h.len(), h.cache.Truncate(from))
	case 2:
		to := min(h.len(), from+h.rng.IntN(9))
		h.remove(from, to, h.cache.Evict(from, to))
	case 3:
		if h.len() == 0 {
			return
		}
		old, rows := h.sequences, make([]int, 1+h.rng.IntN(3))
		h.sequences = nil
		for i := range rows {
			rows[i] = h.rng.IntN(len(old))
			h.sequences = append(h.sequences, slices.Clone(old[rows[i]]))
		}
		h.log = append(h.log, fmt.Sprint("select ", rows))
		require.NoError(h, h.cache.Select(rows))
	case 4:
		src := h.cache
		h.cache, h.log = newCache(h, historyCapacity, h.format...), append(h.log, "copy")
		require.NoError(h, h.cache.CopyFrom(src))
		require.Equal(h, h.len(), src.Len())
		_ = src.Evict(0, src.Len()/2) // which the copy must not feel
	}
}

func TestEditsOfACacheMatchTheDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range trials(40) {
		h := newHistory(t, rng)
		for range 10 {
			h.run(pick(rng, 1, 1, 1, 1, 2, 5, 35))
			for range rng.IntN(3) {
				h.edit()
				require.Equal(t, h.len(), h.cache.Len(), h.log)
			}
		}
	}
}

func TestBadEditsLeaveTheCacheUnchanged(t *testing.T) {
	p := newProblem(2, 60, 2, 1, 4)
	p.window = 4
	g := newGenerator(t, p, tensor.Float64, 4)
	g.step(50)
	g.step(1)
	cacheOf := func(p *problem, opts ...attention.CacheOption) *attention.Cache {
		cache := newCache(t, 100, opts...)
		require.NoError(t, runTape(p.build(t, tensor.Float64, attention.WithCache(cache)).g))
		return cache
	}
	c := g.cache
	for want, err := range map[string]error{
		"length to keep is -1":         c.Truncate(-1),
		"length to keep is 52":         c.Truncate(52),
		"without tokens 20 to 51":      c.Truncate(20),
		"without tokens 10 to 50":      c.Evict(10, 50),
		"tokens to evict are -1 to 2":  c.Evict(-1, 2),
		"tokens to evict are 3 to 2":   c.Evict(3, 2),
		"tokens to evict are 50 to 52": c.Evict(50, 52),
		"rows is empty":                c.Select(nil),
		"rows has 2 at index 1":        c.Select([]int{0, 2}),
		"rows has -1":                  c.Select([]int{-1}),
		"src is nil":                   c.CopyFrom(nil),
		"src stores float16":           c.CopyFrom(cacheOf(p, attention.WithFloat16())),
		"src has window 0":             c.CopyFrom(cacheOf(newProblem(2, 3, 2, 1, 4))),
		"cache is full":                c.CopyFrom(cacheOf(newProblem(2, 5, 2, 1, 4))),
		"must come from NewCache":      new(attention.Cache).Truncate(0),
	} {
		assert.ErrorContains(t, err, want)
	}
	require.NoError(t, c.CopyFrom(c))
	require.Equal(t, 51, c.Len())
	g.step(1)
}

func TestDraftsCanBeTakenBackUnderAWindow(t *testing.T) {
	p := newProblem(1, 100, 1, 1, 4)
	p.window = 8
	g := newGenerator(t, p, tensor.Float64, p.window)
	for g.step(20); g.cache.Len() < 60; {
		for range p.window {
			g.step(1)
		}
		g.step(12)
		require.NoError(t, g.cache.Truncate(g.cache.Len()-12-p.window))
		g.step(7)
	}
}

func TestEvictingAgainAndAgainAddsNoError(t *testing.T) {
	const kept, steps = 12, 300
	p := newProblem(1, kept+steps, 1, 1, 8)
	g := newGenerator(t, p, tensor.Float32, p.tokens)
	g.step(p.tokens - 1)
	for range steps {
		require.NoError(t, g.cache.Evict(0, 1))
		probe := p.part(p.tokens-1, p.tokens)
		probe.positions[0] = float64(g.cache.Len())
		_, err := g.run(probe)
		require.NoError(t, err)
		require.NoError(t, g.cache.Truncate(g.cache.Len()-1))
	}
	g.p = p.part(steps, p.tokens)
	g.p.setPositions(1, func(_, _, s int) float64 { return float64(s) })
	g.step(1)
}
