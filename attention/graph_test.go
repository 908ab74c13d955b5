package attention_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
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

var must = gorgonia.Must

// residualLoss builds a loss through two attention layers. In it, q and v each feed several
// nodes, one node serves as both k and v, and a later node may overwrite a result in place.
func residualLoss(t *testing.T, p *problem) (m model, loss *gorgonia.Node) {
	m = p.build(t, tensor.Float64)
	h := must(gorgonia.Add(m.out, m.qkv[0]))
	h = must(gorgonia.Add(must(attention.Full(h, m.qkv[2], m.qkv[2], m.positions, p.heads)), h))
	return m, must(gorgonia.Sum(must(gorgonia.HadamardProd(h, input(m.g, "weights", tensor.Float64, p.grad, h.Shape()...)))))
}

func TestGradientsMatchCentralDifferences(t *testing.T) {
	p := newProblem(2, 5, 2, 1, 4)
	p.window, p.rope = 3, []rope.Option{rope.WithScaling(rope.YaRN{Factor: 8, OriginalLength: 16})}
	p.setIDs(func(b, s int) int { return (s+b)/2 - 1 + s/4 })

	const step = 1e-5
	var want [3][]float64
	for i, x := range p.qkv {
		for j, centre := range x {
			var difference float64
			for _, sign := range []float64{1, -1} {
				x[j] = centre + sign*step
				m, loss := residualLoss(t, p)
				require.NoError(t, graphtest.RunTape(m.g))
				difference += sign * loss.Value().Data().(float64)
			}
			x[j], want[i] = centre, append(want[i], difference/(2*step))
		}
	}

	for name, machine := range map[string]func(model, *gorgonia.Node) gorgonia.VM{
		"tape": func(m model, loss *gorgonia.Node) gorgonia.VM {
			_, err := gorgonia.Grad(loss, m.qkv...)
			require.NoError(t, err)
			return gorgonia.NewTapeMachine(m.g, gorgonia.BindDualValues(m.qkv...))
		},
		"lisp": func(m model, _ *gorgonia.Node) gorgonia.VM { return gorgonia.NewLispMachine(m.g) },
	} {
		m, loss := residualLoss(t, p)
		vm := machine(m, loss)
		require.NoError(t, vm.RunAll(), name)
		for i, n := range m.qkv {
			grad, err := n.Grad()
			require.NoError(t, err)
			approx.Relative(t, want[i], floats(grad), 100*step*step, name+" "+resultNames[i+1])
			assert.Equal(t, p.qkv[i], floats(n.Value()), "inputs stay as they were")
		}
		require.NoError(t, vm.Close())
	}
}

func TestConstantKeysAndValues(t *testing.T) {
	p := newProblem(1, 5, 1, 1, 4)
	for _, lisp := range []bool{false, true} {
		g := gorgonia.NewGraph()
		constant := func(x []float64) *gorgonia.Node { return gorgonia.NewConstant(newTensor(tensor.Float64, x, 5, 4)) }
		q := input(g, "q", tensor.Float64, p.qkv[0], 5, 4)
		out := must(attention.Causal(q, constant(p.qkv[1]), constant(p.qkv[2]), []int{0, 1, 2, 3, 4}, 1))
		loss := must(gorgonia.Sum(must(gorgonia.HadamardProd(out, input(g, "weights", tensor.Float64, p.grad, 5, 4)))))
		if lisp {
			require.NoError(t, gorgonia.NewLispMachine(g).RunAll())
		} else {
			_, err := gorgonia.Grad(loss, q)
			require.NoError(t, err)
			require.NoError(t, graphtest.RunTape(g))
		}
		grad, err := q.Grad()
		require.NoError(t, err)
		approx.Relative(t, p.want(t)[1], floats(grad), tolerances[tensor.Float64], lisp)
	}
}

func TestAConstantBiasInTheGraphGetsNoGradient(t *testing.T) {
	p := newProblem(1, 3, 1, 1, 2)
	bias := gorgonia.NewConstant(newTensor(tensor.Float64, []float64{1, 2, 3}, 1, 3))
	g := gorgonia.NewGraph()
	var qkv [3]*gorgonia.Node
	for i, x := range p.qkv {
		qkv[i] = input(g, "qkv"[i:i+1], tensor.Float64, x, 3, 2)
	}
	out := must(attention.Causal(qkv[0], qkv[1], qkv[2], []int{0, 1, 2}, 1, attention.WithBias(g.AddNode(bias))))
	must(gorgonia.Sum(must(gorgonia.HadamardProd(out, input(g, "weights", tensor.Float64, p.grad, 3, 2)))))
	require.NoError(t, gorgonia.NewLispMachine(g).RunAll())
	assert.Equal(t, []bool{true, true, true, false, false}, out.Op().(gorgonia.SDOp).DiffWRT(5))
	p.bias, p.biasShape = []float64{1, 2, 3}, [...]int{1, 1, 1, 3}
	for i, want := range p.want(t)[1:4] {
		approx.Relative(t, want, graphtest.Grad(qkv[i]), tolerances[tensor.Float64], resultNames[i+1])
	}
}

func TestBackwardPassIsOneNode(t *testing.T) {
	p := newProblem(1, 3, 1, 1, 2)
	m := p.build(t, tensor.Float32)
	m.differentiate(t, p.grad)
	others := func(n *gorgonia.Node) bool { return fmt.Sprint(n.Op()) != "AttentionGrad" }
	assert.Len(t, slices.DeleteFunc(slices.Clone(m.g.AllNodes()), others), 1)
}

// rerun runs one graph three times, with other positions and more padding each time. It checks
// the results of each run, and returns their tensors with the values that those should hold.
func rerun(t *testing.T, tokens int, opts ...attention.Option) (values []*tensor.Dense, wants [][]float64) {
	p := newProblem(2, tokens, 2, 1, 4)
	p.setIDs(func(int, int) int { return 0 })
	m := p.build(t, tensor.Float64, opts...)
	nodes := append(gorgonia.Nodes{m.out}, m.differentiate(t, p.grad)...)
	vm := gorgonia.NewTapeMachine(m.g)
	defer vm.Close()
	for run := range 3 {
		p.setPositions(1, func(_, b, s int) float64 { return float64(b + s*(run+1)) })
		p.setIDs(func(b, s int) int { return min(0, s-b*run*tokens/2) })
		require.NoError(t, gorgonia.Let(m.positions, newTensor(tensor.Float64, p.positions, p.batch, tokens)))
		require.NoError(t, gorgonia.Let(m.ids, graphtest.Tensor(p.ids, p.batch, tokens)))
		require.NoError(t, vm.RunAll())
		vm.Reset()
		for i, want := range p.want(t) {
			approx.Relative(t, want, floats(nodes[i].Value()), tolerances[tensor.Float64], resultNames[i])
			values, wants = append(values, nodes[i].Value().(*tensor.Dense)), append(wants, want)
		}
	}
	return values, wants
}

func TestLaterRunsDoNotOverwriteResults(t *testing.T) {
	values, wants := rerun(t, 9)
	for i, v := range values {
		approx.Relative(t, wants[i], floats(v), tolerances[tensor.Float64], i)
	}
}

func TestOutputReuse(t *testing.T) {
	for _, tokens := range []int{2, 40} {
		values, _ := rerun(t, tokens, attention.WithOutputReuse())
		for i, later := range values[len(values)/3:] {
			assert.Same(t, &values[i].Float64s()[0], &later.Float64s()[0])
		}
	}
}

func TestReusedOutputMayBeFedBack(t *testing.T) {
	p := newProblem(1, 5, 1, 1, 4)
	m := p.build(t, tensor.Float64, attention.WithOutputReuse())
	require.NoError(t, graphtest.RunTape(m.g))
	p.qkv[2] = floats(m.out.Value())
	require.NoError(t, gorgonia.Let(m.qkv[2], m.out.Value()))
	require.NoError(t, graphtest.RunTape(m.g))
	assert.Equal(t, p.qkv[2], floats(m.qkv[2].Value()))
	approx.Relative(t, p.want(t)[0], floats(m.out.Value()), tolerances[tensor.Float64], "second result")
}

func TestClonesRunConcurrently(t *testing.T) {
	p := newProblem(2, 40, 2, 2, 8)
	m := p.build(t, tensor.Float32)
	gorgonia.WithName("out")(m.out)
	want := p.got(t, tensor.Float32)[0]
	var wg sync.WaitGroup
	for range 4 {
		g := m.g.Clone().(*gorgonia.ExprGraph)
		wg.Add(1)
		go func() {
			defer wg.Done()
			if assert.NoError(t, graphtest.RunTape(g)) {
				assert.Equal(t, want, floats(g.ByName("out")[0].Value()))
			}
		}()
	}
	wg.Wait()
}

func TestGorgoniaDoesNotMergeDifferentOps(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", tensor.Float64, newProblem(1, 10, 1, 1, 4).grad, 10, 4)
	straight, bent := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, []int{0, 1, 2, 3, 4, 4, 6, 7, 8, 9}
	nodes := gorgonia.Nodes{
		must(attention.Causal(x, x, x, gorgonia.NewConstant(graphtest.Tensor(straight, 10)), 1)),
		must(attention.Causal(x, x, x, gorgonia.NewConstant(graphtest.Tensor(bent, 10)), 1)),
		must(attention.Causal(x, x, x, straight, 2)),
		must(attention.Full(x, x, x, straight, 1)),
	}
	for _, opt := range []attention.Option{
		attention.WithWindow(2), attention.WithScale(3), attention.WithRoPE(rope.WithBase(7)),
		attention.WithSegments(straight), attention.WithSegments(bent),
	} {
		nodes = append(nodes, must(attention.Causal(x, x, x, straight, 1, opt)))
	}
	require.NoError(t, graphtest.RunTape(g))
	distinct := map[string]bool{}
	for _, n := range nodes {
		distinct[fmt.Sprint(floats(n.Value()))] = true
	}
	assert.Len(t, distinct, len(nodes))
}

func TestTransposedValuesMatchTheirCopies(t *testing.T) {
	p := newProblem(2, 3, 2, 1, 4)
	m := p.build(t, tensor.Float32)
	for _, n := range append(m.qkv, m.positions) {
		stored, err := tensor.Transpose(n.Value().(*tensor.Dense))
		require.NoError(t, err)
		view := newTensor(n.Dtype(), floats(stored), stored.Shape()...)
		require.NoError(t, view.T())
		require.NoError(t, gorgonia.Let(n, view))
	}
	require.NoError(t, graphtest.RunTape(m.g))
	assert.Equal(t, p.got(t, tensor.Float32)[0], floats(m.out.Value()))
}

// A call is a valid call of Causal, which a test then changes.
type call struct {
	g                  *gorgonia.ExprGraph
	q, k, v, positions *gorgonia.Node
	heads              int
	opts               []attention.Option
}

func (c *call) zeros(dtype tensor.Dtype, shape ...int) *gorgonia.Node {
	value := tensor.New(tensor.Of(dtype), tensor.WithShape(shape...))
	return gorgonia.NodeFromAny(c.g, value, gorgonia.WithName(fmt.Sprint("n", len(c.g.AllNodes()))))
}

func (c *call) floats(shape ...int) *gorgonia.Node { return c.zeros(tensor.Float32, shape...) }

func newCall() *call {
	c := &call{g: gorgonia.NewGraph(), heads: 4}
	c.q, c.k, c.v, c.positions = c.floats(6, 16), c.floats(6, 8), c.floats(6, 8), c.floats(3)
	return c
}

func (c *call) apply() (*gorgonia.Node, error) {
	return attention.Causal(c.q, c.k, c.v, c.positions, c.heads, c.opts...)
}

func with(opts ...attention.Option) func(*call) { return func(c *call) { c.opts = opts } }

func TestBadCallsAreErrors(t *testing.T) {
	constant := func(data ...int) *gorgonia.Node { return gorgonia.NewConstant(graphtest.Tensor(data, len(data))) }
	for want, change := range map[string]func(*call){
		"q is nil":                      func(c *call) { c.q = nil },
		"v is nil":                      func(c *call) { c.v = nil },
		"positions is nil":              func(c *call) { c.positions = nil },
		"q has dtype int":               func(c *call) { c.q = c.zeros(tensor.Int, 6, 16) },
		"k has dtype float64":           func(c *call) { c.k = c.zeros(tensor.Float64, 6, 8) },
		"positions has dtype bool":      func(c *call) { c.positions = c.zeros(tensor.Bool, 3) },
		"q has shape [2 3 4 4]":         func(c *call) { c.q = c.floats(2, 3, 4, 4) },
		"k has shape [3 8]":             func(c *call) { c.k = c.floats(3, 8) },
		"k has shape [2 3 8]":           func(c *call) { c.k = c.floats(2, 3, 8) },
		"v has width 7":                 func(c *call) { c.v = c.floats(6, 7) },
		"k has width 12":                func(c *call) { c.k = c.floats(6, 12); c.v = c.k },
		"k has width 2":                 func(c *call) { c.k = c.floats(6, 2); c.v = c.k },
		"k has width 32":                func(c *call) { c.k = c.floats(6, 32); c.v = c.k },
		"heads is 0":                    func(c *call) { c.heads = 0 },
		"heads is 3":                    func(c *call) { c.heads = 3 },
		"must be even":                  func(c *call) { c.heads = 16 },
		"positions has shape [4]":       func(c *call) { c.positions = c.floats(4) },
		"positions has shape [12]":      func(c *call) { c.positions = c.floats(12) },
		"positions has shape [3 3]":     func(c *call) { c.positions = c.floats(3, 3) },
		"positions has shape [1 2 3]":   func(c *call) { c.positions = c.floats(1, 2, 3) },
		"positions steps backwards":     func(c *call) { c.positions = constant(0, 1, 2, 0, 1, 2) },
		"positions has 1e+10":           func(c *call) { c.positions = gorgonia.NewConstant(newTensor(tensor.Float64, []float64{0, 1e10}, 2)) },
		"outside the graph":             func(c *call) { c.k = newCall().k },
		"for the A = 2 axes":            with(attention.WithRoPE(rope.WithAxial(rope.SharedFrequencies))),
		"base is -1":                    with(attention.WithRoPE(rope.WithBase(-1))),
		"option 0 is nil":               with(nil),
		"scale is 0":                    with(attention.WithScale(0)),
		"scale is NaN":                  with(attention.WithScale(math.NaN())),
		"scale is 1e+39":                with(attention.WithScale(1e39)),
		"batch is 0":                    with(attention.WithBatch(0)),
		"must hold a batch of 4":        with(attention.WithBatch(4)),
		"B = 3 sequences of S = 2":      with(attention.WithBatch(3)),
		"length is -5":                  with(attention.WithRoPE(rope.WithLength(-5))),
		"heads is -7":                   with(attention.WithRoPE(rope.WithHeads(-7))),
		"conflicts with WithoutRoPE":    with(attention.WithoutRoPE(), attention.WithRoPE(rope.WithBase(9))),
		"the batch size is unknown":     func(c *call) { c.positions, c.opts = nil, []attention.Option{attention.WithoutRoPE()} },
		"soft cap is 0":                 with(attention.WithSoftCap(0)),
		"soft cap is +Inf":              with(attention.WithSoftCap(math.Inf(1))),
		"dropout is 1":                  with(attention.WithDropout(1, 0)),
		"dropout is NaN":                with(attention.WithDropout(math.NaN(), 0)),
		"sinks is nil":                  with(attention.WithSinks(nil)),
		"sinks has shape [2]":           func(c *call) { with(attention.WithSinks(c.floats(2)))(c) },
		"sinks has dtype float64":       func(c *call) { with(attention.WithSinks(c.zeros(tensor.Float64, 4)))(c) },
		"bias has shape [4 3 3]":        func(c *call) { with(attention.WithBias(c.floats(4, 3, 3)))(c) },
		"bias has shape [3 4]":          func(c *call) { with(attention.WithBias(c.floats(3, 4)))(c) },
		"bias has shape [2 2 3 3]":      func(c *call) { with(attention.WithBias(c.floats(2, 2, 3, 3)))(c) },
		"WithCrossSegments is given":    with(attention.WithCrossSegments([]int{0}, []int{0})),
		"window is 0":                   with(attention.WithWindow(0)),
		"segments has shape [2]":        with(attention.WithSegments([]int{0, 1})),
		"segments is empty":             with(attention.WithSegments([]int{})),
		"segments is nil":               with(attention.WithSegments[*gorgonia.Node](nil)),
		"cache is nil":                  with(attention.WithCache(nil)),
		"zero, must come from NewCache": with(attention.WithCache(new(attention.Cache))),
	} {
		c := newCall()
		change(c)
		nodes := len(c.g.AllNodes())
		_, err := c.apply()
		if assert.ErrorContains(t, err, want) {
			assert.True(t, strings.HasPrefix(err.Error(), "attention: "), err)
		}
		assert.Len(t, c.g.AllNodes(), nodes, "%s: the graph stays as it was", want)
	}
}

func TestBadCallsOfCrossAreErrors(t *testing.T) {
	three := []int{0, 0, 0}
	for want, opt := range map[string]attention.Option{
		"which rotates nothing":         attention.WithRoPE(rope.WithBase(9)),
		"window is given to Cross":      attention.WithWindow(2),
		"must be given to Causal":       attention.WithCache(newCache(t, 9)),
		"use WithCrossSegments":         attention.WithSegments(three),
		"key segments has shape [3]":    attention.WithCrossSegments(three, three),
		"must match the batch given to": attention.WithBatch(1),
	} {
		c := newCall()
		k := c.floats(2, 5, 8)
		_, err := attention.Cross(c.q, k, k, 2, c.heads, opt)
		assert.ErrorContains(t, err, want)
	}
	c := newCall()
	k := c.floats(5, 8)
	_, err := attention.Cross(c.q, k, k, 2, c.heads)
	assert.ErrorContains(t, err, "k has shape [5 8], must hold a batch of 2")
}

func TestBadValuesAreErrors(t *testing.T) {
	list := func(c *call, data ...float64) *gorgonia.Node {
		return input(c.g, "list", tensor.Float64, data, len(data))
	}
	for want, change := range map[string]func(*call){
		"positions has NaN":         func(c *call) { c.positions = list(c, 0, math.NaN()) },
		"positions steps backwards": func(c *call) { c.positions = list(c, 0, 1, 2, 0, 1, 2) },
		"segments has +Inf":         func(c *call) { with(attention.WithSegments(list(c, 0, 0, math.Inf(1))))(c) },
		"v holds a":                 func(c *call) { require.NoError(t, gorgonia.Let(c.v, float32(1))) },
	} {
		c := newCall()
		change(c)
		_, err := c.apply()
		require.NoError(t, err, want)
		assert.ErrorContains(t, graphtest.RunTape(c.g), "attention: "+want)
	}
}

func TestFlatBatchNeedsDistinctSegmentIDs(t *testing.T) {
	flat := []int{0, 1, 2, 0, 1, 2}
	run := func(segments func(c *call) attention.Option) ([]float64, error) {
		c, p := newCall(), newProblem(2, 3, 4, 4, 4)
		x := input(c.g, "x", tensor.Float64, p.qkv[0], 6, 16)
		out, err := attention.Causal(x, x, x, flat, 4, segments(c))
		if err == nil {
			err = graphtest.RunTape(c.g)
		}
		if err != nil {
			return nil, err
		}
		return floats(out.Value()), nil
	}
	mask := []float64{0, 0, -1, 0, 0, 0}
	for _, padding := range []func(*call) attention.Option{
		func(*call) attention.Option { return attention.WithSegments([]int{0, 0, -1, 0, 0, 0}) },
		func(c *call) attention.Option {
			return attention.WithSegments(input(c.g, "ids", tensor.Float64, mask, 6))
		},
	} {
		_, err := run(padding)
		assert.ErrorContains(t, err, "steps backwards at row 3")
	}
	_, err := run(func(*call) attention.Option { return attention.WithSegments([]int{0, 0, 1, 0, 0, 1}) })
	assert.ErrorContains(t, err, "steps backwards at row 3", "a packed batch whose ids recur")
	byID, err := run(func(*call) attention.Option { return attention.WithSegments([]int{0, 0, -1, 1, 1, 1}) })
	require.NoError(t, err)
	byShape, err := run(func(c *call) attention.Option {
		return attention.WithSegments(input(c.g, "ids", tensor.Float64, mask, 2, 3))
	})
	require.NoError(t, err)
	approx.Relative(t, byID, byShape, tolerances[tensor.Float64], "ids of shape [B, S]")
}

func TestPositionsWithoutTheirAxesAreRefused(t *testing.T) {
	c := newCall()
	_, err := attention.Causal(c.q, c.k, c.v, []int{0, 1, 2, 3, 4, 5}, c.heads, attention.WithRoPE(rope.WithAxial(rope.SharedFrequencies)))
	assert.ErrorContains(t, err, "one entry for each row of q")
}

func TestImagePositionsAreOneSequence(t *testing.T) {
	c := newCall()
	axial := attention.WithRoPE(rope.WithAxial(rope.SharedFrequencies))
	_, err := attention.Full(c.q, c.k, c.v, []int{0, 0, 0, 1, 1, 1, 0, 1, 2, 0, 1, 2}, c.heads, axial)
	require.NoError(t, err, "one image of 2×3")
	_, err = attention.Full(c.q, c.k, c.v, []int{0, 0, 0, 0, 0, 0, 0, 1, 2, 0, 1, 2}, c.heads, axial)
	assert.ErrorContains(t, err, "steps backwards at row 3", "two images of 1×3")
}
