package attention_test

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/guard"
)

// meanOfVisible runs one head with q = k = 0, which gives each token the mean of the values
// that it sees. The positions are a node of the given shape, or a scalar if that is nil.
func meanOfVisible(values, positions []float64, shape []int, opts ...attention.Option) ([]float64, error) {
	g := gorgonia.NewGraph()
	zero, v := input(g, "zero", tensor.Float64, make([]float64, 2*len(values)), len(values), 2), input(g, "v", tensor.Float64, values, len(values), 1)
	node := gorgonia.NewScalar(g, tensor.Float64, gorgonia.WithName("position"), gorgonia.WithValue(positions[0]))
	if shape != nil {
		node = input(g, "positions", tensor.Float64, positions, shape...)
	}
	y, err := attention.Causal(zero, zero, v, node, 1, opts...)
	if err == nil {
		err = graphtest.RunTape(g)
	}
	if err != nil {
		return nil, err
	}
	return floats(y.Value()), nil
}

func newCache(t testing.TB, capacity int, opts ...attention.CacheOption) *attention.Cache {
	cache, err := attention.NewCache(capacity, opts...)
	require.NoError(t, err)
	return cache
}

type list = []float64

func TestAmbiguousShapesNeedWithBatch(t *testing.T) {
	for name, c := range map[string]struct {
		values, positions list
		shape             []int
		cached            bool
		batch             int
		want              list
	}{
		"decoding by a flat node":     {list{1, 100}, list{0, 0}, []int{2}, true, 2, list{1, 100}},
		"decoding at other positions": {list{1, 100}, list{3, 7}, []int{2}, true, 2, list{1, 100}},
		"decoding at falling ones":    {list{1, 100}, list{7, 3}, []int{2}, true, 2, list{1, 100}},
		"decoding at adjacent ones":   {list{1, 100}, list{5, 6}, []int{2}, true, 2, list{1, 100}},
		"decoding at 0 and 1":         {list{1, 100}, list{0, 1}, []int{2}, true, 2, list{1, 100}},
		"a prompt from 1 on":          {list{3, 6, 9}, list{1, 2, 3}, []int{3}, true, 1, list{3, 4.5, 6}},
		"a prompt from 5 on":          {list{1, 100}, list{5, 6}, []int{2}, true, 1, list{1, 50.5}},
		"a column":                    {list{3, 6, 9}, list{0, 1, 2}, []int{3, 1}, false, 1, list{3, 4.5, 6}},
		"a column for a prompt":       {list{3, 6, 9}, list{0, 1, 2}, []int{3, 1}, true, 1, list{3, 4.5, 6}},
		"a scalar":                    {list{3, 6, 9}, list{0}, nil, false, 3, list{3, 6, 9}},
		"a list of one":               {list{3, 6, 9}, list{0}, []int{1}, false, 3, list{3, 6, 9}},
		"a flat batch":                {list{2, 4, 6, 8}, list{0, 1, 0, 1}, []int{4}, false, 2, list{2, 3, 6, 7}},
	} {
		var opts []attention.Option
		if c.cached {
			opts = append(opts, attention.WithCache(newCache(t, 4)))
		}
		_, err := meanOfVisible(c.values, c.positions, c.shape, opts...)
		assert.ErrorContains(t, err, "give the batch size with WithBatch", name)
		got, err := meanOfVisible(c.values, c.positions, c.shape, append(opts, attention.WithBatch(c.batch))...)
		require.NoError(t, err, name)
		assert.InDeltaSlice(t, c.want, got, 1e-14, name)
	}
}

func TestWithACacheShapesAloneDecideTheBatch(t *testing.T) {
	axial := func(c *call) { with(attention.WithRoPE(rope.WithAxial(rope.SharedFrequencies)))(c) }
	batchOfIDs := func(c *call) { with(attention.WithSegments(c.floats(2, 3)))(c) }
	for _, test := range []struct {
		positions []int // the shape, for a q of 6 rows
		change    func(*call)
		length    int // of the cache after a run, or 0 if the node is refused
	}{
		{[]int{6}, with(), 0},
		{[]int{6, 1}, with(), 0},
		{[]int{6}, batchOfIDs, 0},
		{[]int{12}, axial, 0},
		{[]int{2, 6}, axial, 0},
		{[]int{2, 6, 1}, axial, 0},
		{[]int{6}, with(attention.WithBatch(1)), 6},
		{[]int{6}, with(attention.WithBatch(6)), 1},
		{[]int{1, 6}, with(), 6},
		{[]int{2, 3}, with(), 3},
		{[]int{3}, with(), 3},
		{[]int{1}, with(), 1},
	} {
		c, cache := newCall(), newCache(t, 9)
		test.change(c)
		c.positions, c.opts = c.floats(test.positions...), append(c.opts, attention.WithCache(cache))
		if _, err := c.apply(); test.length == 0 {
			assert.ErrorContains(t, err, "give the batch size with WithBatch", test.positions)
		} else if assert.NoError(t, errors.Join(err, graphtest.RunTape(c.g)), test.positions) {
			assert.Equal(t, test.length, cache.Len(), test.positions)
		}
	}
}

func TestCachedPositionsMustAdvance(t *testing.T) {
	cache := newCache(t, 9)
	feed := func(value float64, id int, positions ...float64) ([]float64, error) {
		n := len(positions)
		return meanOfVisible(slices.Repeat(list{value}, n), positions, []int{n},
			attention.WithBatch(1), attention.WithCache(cache), attention.WithSegments(slices.Repeat([]int{id}, n)))
	}
	_, err := feed(100, 0, 0, 1)
	require.NoError(t, err)
	for _, again := range []list{{0, 1}, {1}, {1, 2}} {
		_, err = feed(1, 0, again...)
		assert.ErrorContains(t, err, "a segment's positions must advance")
		assert.Equal(t, 2, cache.Len())
	}
	got, err := feed(1, 1, 0, 1)
	require.NoError(t, err, "another segment may start again")
	assert.Equal(t, list{1, 1}, got)
	_, err = feed(1, 0, 1)
	assert.ErrorContains(t, err, "must advance", "the first segment is still there")
}

func TestPaddingDoesNotCountTowardsTheWindow(t *testing.T) {
	values, positions, ids := list{1, 2, 50, 50, 9}, list{0, 1, 2, 3, 4}, []int{0, 0, -1, -1, 0}
	got, err := meanOfVisible(values, positions, []int{5}, attention.WithWindow(3), attention.WithSegments(ids))
	require.NoError(t, err)
	assert.InDelta(t, 4, got[4], 1e-14)

	cache := newCache(t, 3)
	for i := range values {
		got, err = meanOfVisible(values[i:i+1], positions[i:], nil, attention.WithWindow(3), attention.WithSegments(ids[i:i+1]), attention.WithCache(cache))
		require.NoError(t, err)
	}
	assert.InDelta(t, 4, got[0], 1e-14)
}

func longRoPE(original int) []rope.Option {
	return []rope.Option{rope.WithScaling(rope.LongRoPE{Short: list{1}, Long: list{4}, OriginalLength: original, Factor: 1})}
}

func TestPaddingDoesNotSetTheLengthOfAScaling(t *testing.T) {
	p := newProblem(1, 3, 1, 1, 2)
	p.rope, p.ids = longRoPE(2), []int{0, 0, -1}
	want := p.part(0, 2).build(t, tensor.Float64)
	require.NoError(t, graphtest.RunTape(want.g))
	for _, opts := range [][]attention.Option{nil, {attention.WithCache(newCache(t, 3))}} {
		got := p.build(t, tensor.Float64, opts...)
		require.NoError(t, graphtest.RunTape(got.g))
		assert.InDeltaSlice(t, floats(want.out.Value()), floats(got.out.Value())[:4], 1e-14)
	}
}

func TestCacheRefusesScalingsThatDifferAtOtherLengths(t *testing.T) {
	cached := attention.WithCache(newCache(t, 9))
	for i, original := range []int{4096, 4096, 4} {
		_, err := meanOfVisible(list{1}, list{float64(i)}, nil, cached, attention.WithRoPE(longRoPE(original)...))
		if original == 4 {
			assert.ErrorContains(t, err, "other RoPE options")
		} else {
			assert.NoError(t, err)
		}
	}
}

func TestMergedSlicesAreRefused(t *testing.T) {
	for _, width := range []int{64, 128, 256, 768} {
		c := newCall()
		fused := c.floats(3, 3*width)
		part := func(i int) *gorgonia.Node { return must(gorgonia.Slice(fused, nil, gorgonia.S(i*width, (i+1)*width))) }
		_, err := attention.Causal(part(0), part(1), part(2), c.positions, 2)
		if width == 64 {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, "nn.Split", width)
		}
	}
}

func TestACloneCannotShareACache(t *testing.T) {
	cache := newCache(t, 9)
	m := newProblem(1, 2, 1, 1, 2).build(t, tensor.Float32, attention.WithCache(cache))
	for _, ran := range []bool{false, true} {
		if ran {
			require.NoError(t, graphtest.RunTape(m.g))
			cache.Reset()
		}
		assert.ErrorContains(t, graphtest.RunTape(m.g.Clone().(*gorgonia.ExprGraph)), "clone")
		assert.ErrorContains(t, runMachine(m.g.Clone().(*gorgonia.ExprGraph)), "clone")
		assert.Zero(t, cache.Len())
	}
}

func TestAnEmptyCacheTakesAnyBatchSize(t *testing.T) {
	cache := newCache(t, 9)
	of := func(batch int) *gorgonia.ExprGraph {
		return newProblem(batch, 2, 1, 1, 2).build(t, tensor.Float32, attention.WithCache(cache)).g
	}
	four, three := of(4), of(3)
	require.NoError(t, graphtest.RunTape(three))
	assert.ErrorContains(t, graphtest.RunTape(four), "op has 4 sequences, must match the 3 that the cache holds")
	cache.Reset()
	assert.NoError(t, graphtest.RunTape(four))
}

func TestLispMachineGradientErrorLeavesTheCacheUnchanged(t *testing.T) {
	cache := newCache(t, 9)
	m := newProblem(1, 2, 1, 1, 2).build(t, tensor.Float64, attention.WithCache(cache))
	must(gorgonia.Sum(m.out))
	assert.ErrorContains(t, gorgonia.NewLispMachine(m.g).RunAll(), "has no gradient")
	assert.Zero(t, cache.Len())
}

func TestMachineUndoesAFailedRunInEveryCache(t *testing.T) {
	p, caches := newProblem(1, 2, 1, 1, 2), []*attention.Cache{newCache(t, 9), newCache(t, 2)}
	p.noRoPE = true
	m := p.build(t, tensor.Float32, attention.WithCache(caches[0]))
	must(attention.Causal(m.out, m.out, m.out, m.positions, 1, attention.WithoutRoPE(), attention.WithBatch(1), attention.WithCache(caches[1])))
	require.NoError(t, runMachine(m.g))
	assert.ErrorContains(t, runMachine(m.g), "cache is full")
	assert.Equal(t, 2, caches[0].Len())
}

func TestSecondDerivativeIsAnError(t *testing.T) {
	p := newProblem(1, 3, 1, 1, 2)
	m := p.build(t, tensor.Float64)
	penalty := must(gorgonia.Sum(must(gorgonia.Square(m.differentiate(t, p.grad)[0]))))
	_, err := gorgonia.Grad(must(gorgonia.Add(penalty, must(gorgonia.Sum(m.qkv[0])))), m.qkv...)
	assert.ErrorContains(t, err, "cannot be differentiated again")
}

func TestOptionsCopyTheirSlices(t *testing.T) {
	ids := []int{0, 1}
	segments := attention.WithSegments(ids)
	ids[1] = 0
	got, err := meanOfVisible(list{1, 3}, list{0, 1}, []int{2}, segments)
	require.NoError(t, err)
	assert.Equal(t, list{1, 3}, got)
}

// panickingScaling is a scaling that panics beyond a length.
type panickingScaling float64

func (p panickingScaling) Scale(_ []float64, _, length float64) (float64, error) {
	if length > float64(p) {
		panic("too long")
	}
	return 1, nil
}

func TestAScalingThatPanicsIsAnError(t *testing.T) {
	cache := newCache(t, 9)
	scaling := attention.WithRoPE(rope.WithScaling(panickingScaling(5)))
	for _, opts := range [][]attention.Option{{scaling}, {scaling, attention.WithCache(cache)}} {
		_, err := meanOfVisible(list{1}, list{9}, nil, opts...)
		assert.ErrorContains(t, err, "too long")
	}
	assert.Zero(t, cache.Len())
}

func TestSixteenBitCachesRoundToNearestEven(t *testing.T) {
	for i, format := range []attention.CacheOption{attention.WithFloat16(), attention.WithBFloat16()} {
		ulp := [...]float64{0x1p-10, 0x1p-7}[i]
		got, err := meanOfVisible(list{1 + ulp/2, 1 + 3*ulp/2, -1 - 0.6*ulp, 0x1p17}, list{0}, nil, attention.WithCache(newCache(t, 1, format)))
		require.NoError(t, err)
		assert.Equal(t, list{1, 1 + 2*ulp, -1 - ulp, [...]float64{math.Inf(1), 0x1p17}[i]}, got)
	}
}

func TestCacheMemoryOverheadIsSmall(t *testing.T) {
	for size, format := range map[int][]attention.CacheOption{4: nil, 2: {attention.WithFloat16()}} {
		p, cache := newProblem(1, 9, 8, 8, 256), newCache(t, 1<<20, format...)
		p.noRoPE = true
		m := p.build(t, tensor.Float32, attention.WithCache(cache))
		require.NoError(t, graphtest.RunTape(m.g))
		cache.Reset()
		before := guard.Live()
		for cache.Len() < 288 {
			require.NoError(t, graphtest.RunTape(m.g))
		}
		content := float64(cache.Len() * 2 * p.keyHeads * p.dim * size)
		assert.Less(t, guard.Live()-before, 1.25*content, fmt.Sprint(size, " bytes an element"))
		runtime.KeepAlive(m)
	}
}
