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

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// A history applies random runs and edits to a cache. It applies the same to a plain list
// of tokens, from which the reference computes what the cache should give.
type history struct {
	*testing.T
	rng       *rand.Rand
	template  *problem // has the sizes and options for every run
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
	h := &history{T: t, rng: rng, template: p, dtype: pick(rng, dtypes...)}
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

// run appends n random tokens, and compares their results with the reference.
func (h *history) run(n int) {
	from, p := h.len(), *h.template
	if from == 0 {
		h.sequences = make([][]token, 1+h.rng.IntN(3))
	}
	p.batch, p.tokens, p.keys, p.qkv, p.ids = len(h.sequences), from+n, from+n, [3][]float64{}, nil
	for b := range h.sequences {
		for range n {
			q, k, v := reference.Normal[float64](h.rng, p.heads*p.dim), reference.Normal[float64](h.rng, p.keyHeads*p.dim), reference.Normal[float64](h.rng, p.keyHeads*p.valueDim)
			h.sequences[b] = append(h.sequences[b], token{[3][]float64{q, k, v}, pick(h.rng, 0, 0, 0, 0, 1, -1)})
		}
		for _, token := range h.sequences[b] {
			for i := range p.qkv {
				p.qkv[i] = append(p.qkv[i], token.qkv[i]...)
			}
		}
	}
	if h.template.ids != nil {
		p.setIDs(func(b, s int) int { return h.sequences[b][s].id })
	}
	if p.bias != nil {
		p.drawBias(h.rng)
	}
	p.countPositions()
	p.grad = make([]float64, p.batch*p.tokens*p.heads*p.valueDim)
	h.longest, h.log = max(h.longest, p.tokens), append(h.log, fmt.Sprint("run ", n))

	m, head := p.part(from, from+n).build(h, h.dtype, attention.WithCache(h.cache)), h.rng.IntN(p.heads)
	weights := must(attention.Weights(m.out, head))
	require.NoError(h, graphtest.RunTape(m.g), h.log)
	want, wantWeights := p.reference(h)
	what := fmt.Sprint(&p, h.log)
	approx.Relative(h, sliceTokens(want[0], p.batch, p.tokens, from, p.tokens), floats(m.out.Value()), h.tolerance, what)
	approx.Relative(h, sliceTokens(wantWeights[head], p.batch, p.tokens, from, p.tokens),
		sliceTokens(floats(weights.Value()), p.batch*n, historyCapacity, 0, p.tokens), h.tolerance, what)
}

// remove mirrors a call of Truncate or Evict that returned err. Only a window may make one fail.
func (h *history) remove(from, to int, err error) {
	h.log = append(h.log, fmt.Sprint("remove ", from, "-", to, " ", err == nil))
	if err != nil {
		require.ErrorContains(h, err, "that the window has dropped", h.log)
		require.True(h, 0 < h.template.window && h.template.window < h.longest, h.log)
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
		_ = src.Evict(0, src.Len()/2) // this must not affect the copy
	}
}

// countPositions numbers the tokens of each sequence, without counting padding.
func (p *problem) countPositions() {
	var count int
	p.setPositions(p.axes, func(axis, b, s int) float64 {
		if s == 0 {
			count = 0
		} else if p.ids == nil || p.ids[b*p.tokens+s-1] >= 0 {
			count++
		}
		return float64(count) + 0.5*float64(axis)
	})
}

func TestEditedCacheMatchesTheReference(t *testing.T) {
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
		require.NoError(t, graphtest.RunTape(p.build(t, tensor.Float64, attention.WithCache(cache)).g))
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

func TestTruncateUndoesDraftsUnderAWindow(t *testing.T) {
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

func TestRepeatedEvictionAddsNoRoundingError(t *testing.T) {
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

// evict removes tokens from the cache, and from the problem that it is compared with.
func (g *generator) evict(from, to int) {
	require.NoError(g, g.cache.Evict(from, to))
	before, after := g.p.part(0, from), g.p.part(to, g.p.tokens)
	p := g.p.part(0, before.tokens+after.tokens)
	p.ids, p.qkv = nil, [3][]float64{}
	for b := range p.batch {
		for _, side := range []*problem{before, after} {
			p.ids = append(p.ids, side.ids[b*side.tokens:][:side.tokens]...)
			for i, x := range side.qkv {
				p.qkv[i] = append(p.qkv[i], x[b*len(x)/p.batch:(b+1)*len(x)/p.batch]...)
			}
		}
	}
	p.countPositions()
	g.p = p
}

func TestEvictDoesNotCountPaddingAsPositions(t *testing.T) {
	// The first prompt has 3 tokens and is padded to 6. The second has 6.
	p := newProblem(2, 9, 1, 1, 4)
	p.setIDs(func(b, s int) int {
		if b == 0 && 3 <= s && s < 6 {
			return -1
		}
		return 0
	})
	p.countPositions()
	g := newGenerator(t, p, tensor.Float64, 9)
	g.step(6)
	g.step(2)
	g.evict(3, 6)
	g.step(1)
}

func TestEvictCountsTokensThatAWindowHasDropped(t *testing.T) {
	// Under dynamic NTK, the largest position among the dropped tokens matters too.
	for _, opts := range [][]rope.Option{nil, {rope.WithScaling(rope.DynamicNTK{Factor: 4, MaxLength: 8})}} {
		p := newProblem(2, 53, 1, 1, 4)
		p.window, p.rope = 4, opts
		p.setIDs(func(b, s int) int { return -b * (s % 7 / 6) }) // every seventh token of the second sequence is padding
		p.countPositions()
		g := newGenerator(t, p, tensor.Float64, 4)
		g.step(50)
		g.step(1)
		for _, gone := range [][2]int{{2, 22}, {1, 11}} {
			g.evict(gone[0], gone[1])
			g.step(1)
		}
	}
}

func TestEvictRefusesToMoveKeysOntoEarlierPositions(t *testing.T) {
	// Text, an image of 2×2 patches that takes up two positions, and more text.
	rows, columns := []float64{0, 1, 1, 2, 2, 3, 4}, []float64{0, 1, 2, 1, 2, 3, 4}
	p := newProblem(1, 7, 1, 1, 4)
	p.rope, p.axes, p.positions = []rope.Option{rope.WithAxial(rope.SharedFrequencies)}, 2, slices.Concat(rows, columns)
	g := newGenerator(t, p, tensor.Float64, 9)
	g.step(6)
	assert.ErrorContains(t, g.cache.Evict(1, 5), "would have position -1 after the cached 0")
	g.step(1)
	assert.NoError(t, g.cache.Evict(5, 6))
}

func TestTruncateNeedsAWholeWindow(t *testing.T) {
	p := newProblem(1, 51, 1, 1, 4)
	p.window = 4
	g := newGenerator(t, p, tensor.Float64, 4)
	g.step(50)
	g.step(1) // The cache now holds tokens 43 to 50, and a token sees the three before it.
	require.ErrorContains(t, g.cache.Truncate(45), "that the window has dropped")
	require.NoError(t, g.cache.Truncate(46))
	g.step(1)
}
