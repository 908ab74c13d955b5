package rope_test

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

func errorOf[V any](_ V, err error) error { return err }

func assertRefused(t *testing.T, err error, message string) {
	t.Helper()
	if assert.ErrorContains(t, err, message) {
		assert.Regexp(t, "^rope: ", err.Error())
	}
}

func TestBadOptions(t *testing.T) {
	type opts = []rope.Option
	four, scaled := rope.WithFrequencies([]float64{1, 1, 1, 1}), func(s rope.Scaling) opts { return opts{rope.WithScaling(s)} }
	for message, opts := range map[string]opts{
		"option 1 is nil":                           {rope.WithBase(2), nil},
		"base is 0, must be finite":                 {rope.WithBase(0)},
		"base is -1":                                {rope.WithBase(-1)},
		"base is NaN":                               {rope.WithBase(math.NaN())},
		"base is +Inf":                              {rope.WithBase(math.Inf(1))},
		"WithBase conflicts":                        {four, rope.WithBase(10000)},
		"frequencies has 0 entries":                 {rope.WithFrequencies(nil)},
		"frequencies has 4 entries":                 {four, rope.WithRotaryDim(4)},
		"frequency 2 is NaN":                        {rope.WithFrequencies([]float64{1, 1, math.NaN(), 1})},
		"frequency 0 is 1e+300":                     {rope.WithFrequencies([]float64{1e300, 1, 1, 1})},
		"pairing is 9":                              {rope.WithPairing(9)},
		"rotary width is 0":                         {rope.WithRotaryDim(0)},
		"rotary width is 3":                         {rope.WithRotaryDim(3)},
		"rotary width is 10":                        {rope.WithRotaryDim(10)},
		"rotary width is 4 from channel 6":          {rope.WithRotaryDim(4), rope.WithRotaryOffset(6)},
		"multiple of 4 for Quarters":                {rope.WithRotaryDim(6), rope.WithPairing(rope.Quarters)},
		"rotary offset is -2":                       {rope.WithRotaryOffset(-2)},
		"heads is 0":                                {rope.WithHeads(0)},
		"sequence axis is -1":                       {rope.WithSeqAxis(-1)},
		"length is -5, must be finite and positive": {rope.WithLength(-5)},
		"length is 0":                               {rope.WithLength(0)},
		"scaling rope_test.scaleFunc: panic: oops":  scaled(scaleFunc(func([]float64, float64, float64) (float64, error) { panic("oops") })),
		"length is NaN":                             {rope.WithLength(math.NaN())},
		"sections are [1 1 1]":                      {rope.WithMRoPE(rope.Sectioned, 1, 1, 1)},
		"sections are [4 -1 1]":                     {rope.WithMRoPE(rope.Sectioned, 4, -1, 1)},
		"layout is 7":                               {rope.WithMRoPE(7, 2, 1, 1)},
		"axes is 0":                                 {rope.WithAxisMap(0, nil)},
		"axis map has 1 entries":                    {rope.WithAxisMap(2, []int{0})},
		"axis of pair 3 is 2":                       {rope.WithAxisMap(2, []int{0, 1, 0, 2})},
		"axial kind is 5":                           {rope.WithAxial(5)},
		"multiple of 4 for WithAxial":               {rope.WithAxial(rope.SharedFrequencies), rope.WithRotaryDim(6)},
		"WithAxial conflicts":                       {rope.WithAxial(rope.SharedFrequencies), four},
		"scaling is nil":                            scaled(nil),
		"scaling is nil, must":                      scaled((*rope.Linear)(nil)),
		"Linear.Factor is 0":                        scaled(rope.Linear{}),
		"DynamicNTK.MaxLength is 0":                 scaled(rope.DynamicNTK{Factor: 2}),
		"YaRN.OriginalLength is 0":                  scaled(rope.YaRN{Factor: 2}),
		"YaRN.BetaFast is 0.5":                      scaled(rope.YaRN{Factor: 2, OriginalLength: 8, BetaFast: 0.5}),
		"YaRN conflicts":                            append(scaled(rope.YaRN{Factor: 2, OriginalLength: 8}), four),
		"base is 1, must exceed 1":                  append(scaled(rope.YaRN{Factor: 2, OriginalLength: 8}), rope.WithBase(1)),
		"Llama3.HighFreqFactor is 1":                scaled(rope.Llama3{Factor: 2, LowFreqFactor: 2, HighFreqFactor: 1, OriginalLength: 8}),
		"LongRoPE.Short has 3 entries":              scaled(longRoPE(3, 8)),
		"LongRoPE.Long[1] is 0":                     scaled(rope.LongRoPE{Short: []float64{1, 1, 1, 1}, Long: []float64{1, 0, 1, 1}, OriginalLength: 8, Factor: 2}),
		"Proportional.Fraction is 1.5":              scaled(rope.Proportional{Fraction: 1.5}),
		"attention factor is 1e+39":                 scaled(rope.YaRN{Factor: 2, OriginalLength: 8, AttentionFactor: 1e39}),
		"attention factor is 0, must be finite":     scaled(scaleFunc(func([]float64, float64, float64) (float64, error) { return 0, nil })),
	} {
		x := graphtest.Tensor(make([]float32, 8), 1, 8)
		assertRefused(t, errorOf(rope.NewRotator[float32](8, opts...)), message)
		assertRefused(t, errorOf(rope.NewRotator16[uint16](rope.Float16, 8, opts...)), message)
		assertRefused(t, errorOf(rope.Forward(x, []int{0}, opts...)), message)
		assertRefused(t, errorOf(rope.Apply(input(gorgonia.NewGraph(), "x", x), []int{0}, opts...)), message)
	}
	for _, width := range []int{-2, 0, 7, math.MaxInt - 1} {
		assertRefused(t, errorOf(rope.NewRotator[float64](width)), "head width is "+strconv.Itoa(width))
	}
	assertRefused(t, errorOf(rope.NewRotator16[uint16](0, 8)), "format is 0, must be Float16 or BFloat16")
}

func TestBadSlices(t *testing.T) {
	r, memory := must(rope.NewRotator[float32](4)), reference.Normal[float32](seeded(1), 48)
	before, dst, src := slices.Clone(memory), memory[:24], memory[24:]
	shape, positions := []int{2, 3, 4}, count(1, 3)
	for message, err := range map[string]error{
		"shape [], must have at least one axis":    r.Forward(dst, src, nil, positions),
		"shape [2 0 4], every axis":                r.Forward(dst, src, []int{2, 0, 4}, positions),
		"shape [-2 -3 4], every axis":              r.Forward(dst, src, []int{-2, -3, 4}, positions),
		"must fit in memory":                       r.Forward(dst, src, []int{math.MaxInt/2 + 3, 3, 4}, positions),
		"last axis of x is 8":                      r.Forward(dst, src, []int{3, 8}, positions),
		"src has 0 elements, must have 24":         r.Forward(dst, nil, shape, positions),
		"dst has 23 elements, must have 24":        r.Backward(dst[1:], src, shape, positions),
		"partly overlap":                           r.Forward(dst, memory[23:47], shape, positions),
		"partly overlap, must":                     r.Forward(memory[1:25], dst, shape, positions),
		"positions has 0 entries":                  r.Forward(dst, src, shape, nil),
		"3 for a sequence of 3, or 6 for a batch":  r.Forward(dst, src, shape, count(0, 4)),
		"positions has NaN at index 2":             r.ForwardAt(dst, src, shape, []float64{1, 2, math.NaN()}),
		"sequence axis is 2, must come before":     must(rope.NewRotator[float32](4, rope.WithSeqAxis(2))).Forward(dst, src, shape, positions),
		"must have 6 for a sequence of 3 on 2 axe": must(rope.NewRotator[float32](4, rope.WithAxial(0))).Forward(dst, src, shape, positions),
		"Rotator is nil or zero":                   new(rope.Rotator[float32]).Forward(dst, src, shape, positions),
		"must come from NewRotator":                (*rope.Rotator[float32])(nil).Shift(dst, shape, positions),
	} {
		assertRefused(t, err, message)
	}
	if strconv.IntSize == 64 {
		assertRefused(t, r.Forward(dst, src, shape, []int{1, 2, math.MaxInt}), "positions has 9223372036854775807 at index 2")
		assertRefused(t, r.Forward(dst, src, shape, []int{math.MinInt, 2, 3}), "within ±2^32")
	}
	require.Equal(t, before, memory)
}

func TestBadTensors(t *testing.T) {
	truncated := graphtest.Tensor(make([]float32, 8), 2, 4)
	truncated.Raw = truncated.Raw[:28]
	for message, x := range map[string]*tensor.Dense{
		"x is nil":                  nil,
		"x has no dtype":            new(tensor.Dense),
		"x has dtype int, must be":  graphtest.Tensor(count(0, 8), 2, 4),
		"at least one axis":         tensor.New(tensor.FromScalar(1.0)),
		"head width is 3":           graphtest.Tensor(make([]float64, 6), 2, 3),
		"over 7 stored elements":    truncated,
		"every axis must be positi": tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(0, 4)),
	} {
		assertRefused(t, errorOf(rope.Forward(x, count(0, 2))), message)
		assertRefused(t, errorOf(rope.Backward(x, count(0, 2))), message)
		assertRefused(t, rope.Shift(x, count(0, 2)), message)
	}
}

func TestBadNodes(t *testing.T) {
	g := gorgonia.NewGraph()
	node := func(dtype tensor.Dtype, shape ...int) *gorgonia.Node {
		return gorgonia.NewTensor(g, dtype, len(shape), gorgonia.WithName(dtype.Name()+label(shape)), gorgonia.WithShape(shape...))
	}
	x, table, positions := node(tensor.Float32, 2, 3, 8), node(tensor.Float32, 3, 4), count(0, 3)
	ints, flipped, bools, narrow := node(tensor.Int, 3, 8), node(tensor.Int, 3, 2), node(tensor.Bool, 3), node(tensor.Float32, 3, 2)
	doubles, batched, long := node(tensor.Float64, 3, 4), node(tensor.Float32, 2, 3, 4), node(tensor.Float32, 5, 4)
	shapeless := gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithName("shapeless"))
	foreign := input(gorgonia.NewGraph(), "foreign", graphtest.Tensor(positions, 3))
	nodes := len(g.AllNodes())
	for message, err := range map[string]error{
		"x is nil":                            errorOf(rope.Apply(nil, positions)),
		"x has no shape":                      errorOf(rope.Apply(shapeless, positions)),
		"x has dtype int":                     errorOf(rope.Apply(ints, positions)),
		"must be a multiple of 3 heads":       errorOf(rope.Apply(x, positions, rope.WithHeads(3))),
		"no input is in a graph":              errorOf(rope.Apply(gorgonia.NewConstant(graphtest.Tensor([]float32{1, 2}, 2)), []int{0})),
		"positions is nil":                    errorOf(rope.Apply(x, (*gorgonia.Node)(nil))),
		"positions has type <nil>":            errorOf(rope.Apply(x, new(gorgonia.Node))),
		"positions is empty":                  errorOf(rope.Apply(x, []int{})),
		"positions has 2 entries":             errorOf(rope.Apply(x, []int{1, 2})),
		"shape [3 2], must have [3] or [2 3]": errorOf(rope.Apply(x, flipped)),
		"positions has dtype bool":            errorOf(rope.Apply(x, bools)),
		"positions has +Inf":                  errorOf(rope.Apply(x, gorgonia.NewConstant(graphtest.Tensor([]float64{0, 1, math.Inf(1)}, 3)))),
		"foreign is outside the graph":        errorOf(rope.Apply(x, foreign)),
		"sin is nil":                          errorOf(rope.ApplyTables(x, table, nil)),
		"cos has dtype float64":               errorOf(rope.ApplyTables(x, doubles, table)),
		"must end in 4":                       errorOf(rope.ApplyTables(x, narrow, narrow)),
		"must have the shape of cos":          errorOf(rope.ApplyTables(x, table, batched)),
		"has 5 entries, must have 3":          errorOf(rope.ApplyTables(x, long, long)),
		"conflict with ApplyTables":           errorOf(rope.ApplyTables(x, table, table, rope.WithBase(2))),
	} {
		assertRefused(t, err, message)
	}
	require.Len(t, g.AllNodes(), nodes, "a failed call must add no node")
}

func TestScalingPanicsAtSomeLength(t *testing.T) {
	const message = "rope: scaling rope_test.scaleFunc: panic: too long"
	opt := rope.WithScaling(scaleFunc(func(_ []float64, _, length float64) (float64, error) {
		if length > 5 {
			panic("too long")
		}
		return 1, nil
	}))
	x, r := graphtest.Tensor([]float32{1, 2}, 1, 2), must(rope.NewRotator[float32](2, opt))
	assertRefused(t, errorOf(rope.Forward(x, []int{9}, opt)), message)
	assertRefused(t, errorOf(rope.Describe(2, opt, rope.WithLength(9))), message)
	assertRefused(t, rope.Shift(x, []int{1}, opt, rope.WithLength(9)), message)
	assertRefused(t, r.Backward(x.Float32s(), x.Float32s(), x.Shape(), []int{9}), message)
	require.NoError(t, r.Forward(x.Float32s(), x.Float32s(), x.Shape(), []int{0}))
	require.Equal(t, []float32{1, 2}, x.Data())

	g := gorgonia.NewGraph()
	must(gorgonia.Sum(must(rope.Apply(input(g, "x", x), []int{9}, opt))))
	require.ErrorContains(t, graphtest.RunTape(g), message)
	// A LispMachine would go on to its backward pass after RunAll has returned.
	require.ErrorContains(t, gorgonia.NewLispMachine(g, gorgonia.ExecuteFwdOnly()).RunAll(), message)
}

func TestErrorsSuggestTheSequenceAxis(t *testing.T) {
	x := tensor.New(tensor.WithShape(3, 16, 2, 8), tensor.Of(tensor.Float32))
	g := gorgonia.NewGraph()
	node := gorgonia.NodeFromAny(g, x, gorgonia.WithName("x"))
	_, ofSlice := rope.Apply(node, make([]int, 16))
	_, ofNode := rope.Apply(node, gorgonia.NewMatrix(g, tensor.Int, gorgonia.WithShape(3, 16), gorgonia.WithName("positions")))
	_, ofTensor := rope.Forward(x, make([]int, 48))
	for _, err := range []error{ofSlice, ofNode, ofTensor, rope.Shift(x, make([]int, 16))} {
		require.ErrorContains(t, err, "if the sequence is axis 1 of shape [3 16 2 8], pass WithSeqAxis(1)")
	}
	_, err := rope.Apply(node, make([]int, 5))
	require.NotContains(t, err.Error(), "WithSeqAxis")
}
