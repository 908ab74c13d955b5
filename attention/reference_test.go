package attention_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
	"github.com/gorgonia-rope/rope/machine"
)

// A problem is a call of attention, with values for its inputs.
type problem struct {
	batch, tokens, keys            int // keys differs from tokens only for Cross
	heads, keyHeads, dim, valueDim int
	full, cross, noRoPE            bool
	window                         int
	scale, softCap, dropout        float64
	rope                           []rope.Option
	axes                           int
	positions                      []float64 // [A, B, S]
	ids, keyIDs                    []int     // [B, S], and for Cross [B, Skeys]
	qkv                            [3][]float64
	sinks, bias                    []float64
	biasShape                      [4]int
	grad                           []float64 // of the result
}

func newProblem(batch, tokens, heads, keyHeads, dim int) *problem {
	p := &problem{batch: batch, tokens: tokens, keys: tokens, heads: heads, keyHeads: keyHeads, dim: dim, valueDim: dim}
	p.fill(rand.New(rand.NewPCG(uint64(tokens), uint64(dim))))
	p.setPositions(1, func(_, b, s int) float64 { return float64(3*b + s) })
	return p
}

// fill draws q, k, v and the result's gradient.
func (p *problem) fill(rng *rand.Rand) {
	queries, keys := p.batch*p.tokens*p.heads, p.batch*p.keys*p.keyHeads
	p.qkv = [3][]float64{reference.Normal[float64](rng, queries*p.dim), reference.Normal[float64](rng, keys*p.dim), reference.Normal[float64](rng, keys*p.valueDim)}
	p.grad = reference.Normal[float64](rng, queries*p.valueDim)
}

func (p *problem) String() string {
	return fmt.Sprintf("B%d,S%d:%d,H%d:%d,D%d:%d,full=%t,cross=%t,rope=%t,window=%d,ids=%t,cap=%v,sinks=%t,bias=%v,dropout=%v",
		p.batch, p.tokens, p.keys, p.heads, p.keyHeads, p.dim, p.valueDim, p.full, p.cross, !p.noRoPE,
		p.window, p.ids != nil, p.softCap, p.sinks != nil, p.biasShape, p.dropout)
}

func (p *problem) setPositions(axes int, of func(axis, b, s int) float64) {
	p.axes, p.positions = axes, make([]float64, axes*p.batch*p.tokens)
	for i := range p.positions {
		p.positions[i] = of(i/p.tokens/p.batch, i/p.tokens%p.batch, i%p.tokens)
	}
}

func (p *problem) setIDs(of func(b, s int) int) {
	p.ids = make([]int, p.batch*p.tokens)
	for i := range p.ids {
		p.ids[i] = of(i/p.tokens, i%p.tokens)
	}
}

// visible returns the keys of sequence b that query s attends to.
func (p *problem) visible(b, s int) (keys []int) {
	keyIDs := p.ids
	if p.cross {
		keyIDs = p.keyIDs
	}
	places := make([]int, p.keys+1) // the number of earlier keys that are not padding
	for key := range p.keys {
		if places[key+1] = places[key]; keyIDs == nil || keyIDs[b*p.keys+key] >= 0 {
			places[key+1]++
		}
	}
	for key := range p.keys {
		if (p.full || p.cross || key <= s) &&
			(p.window == 0 || max(places[s]-places[key], places[key]-places[s]) < p.window) &&
			(p.ids == nil || p.ids[b*p.tokens+s] >= 0 && p.ids[b*p.tokens+s] == keyIDs[b*p.keys+key]) {
			keys = append(keys, key)
		}
	}
	return keys
}

// biasIndex returns the entry of the bias for an index of [B, H, S, Skeys].
func (p *problem) biasIndex(index ...int) (i int) {
	for axis, n := range p.biasShape {
		i = i*n + index[axis]%n
	}
	return i
}

// results are the op's result, followed by the gradients of q, k, v, and of the sinks and
// the bias if the problem has them.
type results [][]float64

var resultNames = [...]string{"result", "gradient of q", "gradient of k", "gradient of v", "gradient 4", "gradient 5"}

// want computes the problem with rope.Apply and the plain formula for attention.
func (p *problem) want(t testing.TB) results {
	r, _ := p.reference(t)
	return r
}

// reference is want, and also returns the attention weights, as [H][B, S, Skeys].
func (p *problem) reference(t testing.TB) (r results, weights [][]float64) {
	q, _ := p.rotate(t, p.qkv[0], p.qkv[0])
	k, _ := p.rotate(t, p.qkv[1], p.qkv[1])
	v, scale, factors := p.qkv[2], cmp.Or(p.scale, 1/math.Sqrt(float64(p.dim))), p.dropoutFactors(t)
	zeros := func(like []float64) []float64 { return make([]float64, len(like)) }
	y, dq, dk, dv, dSinks, dBias := zeros(p.grad), zeros(q), zeros(k), zeros(v), zeros(p.sinks), zeros(p.bias)
	for h := range p.heads {
		weights = append(weights, make([]float64, p.batch*p.tokens*p.keys))
		var sinkWeights, means []float64 // of each query
		for row := range p.batch * p.tokens {
			type term struct {
				key, at, bias             int
				score, slope, keep, dTerm float64
			}
			b, s, i := row/p.tokens, row%p.tokens, row*p.heads+h
			query, dy := q[i*p.dim:][:p.dim], p.grad[i*p.valueDim:][:p.valueDim]
			var terms []term
			sink := math.Inf(-1)
			if p.sinks != nil {
				sink = p.sinks[h]
			}
			top := sink
			for _, key := range p.visible(b, s) {
				e := term{key: key, at: (b*p.keys+key)*p.keyHeads + h/(p.heads/p.keyHeads), slope: scale, keep: 1}
				if e.score = scale * reference.Dot(query, k[e.at*p.dim:]); p.softCap != 0 {
					tanh := math.Tanh(e.score / p.softCap)
					e.score, e.slope = p.softCap*tanh, scale*(1-tanh*tanh)
				}
				if p.bias != nil {
					e.bias = p.biasIndex(b, h, s, key)
					if e.score += p.bias[e.bias]; math.IsInf(p.bias[e.bias], -1) {
						continue
					}
				}
				if factors != nil {
					e.keep = factors[i*p.keys+key]
				}
				e.dTerm = e.keep * reference.Dot(dy, v[e.at*p.valueDim:])
				terms, top = append(terms, e), max(top, e.score)
			}
			if len(terms) == 0 {
				continue
			}
			sum, mean := math.Exp(sink-top), 0.0
			for _, e := range terms {
				sum += math.Exp(e.score - top)
				mean += math.Exp(e.score-top) * e.dTerm
			}
			if mean /= sum; p.sinks != nil {
				sinkWeights, means = append(sinkWeights, math.Exp(sink-top)/sum), append(means, mean)
			}
			for _, e := range terms {
				weight := math.Exp(e.score-top) / sum
				weights[h][row*p.keys+e.key] = weight
				dScore := weight * (e.dTerm - mean)
				addTo(y[i*p.valueDim:][:p.valueDim], weight*e.keep, v[e.at*p.valueDim:])
				addTo(dv[e.at*p.valueDim:][:p.valueDim], weight*e.keep, dy)
				addTo(dq[i*p.dim:][:p.dim], dScore*e.slope, k[e.at*p.dim:])
				addTo(dk[e.at*p.dim:][:p.dim], dScore*e.slope, query)
				if p.bias != nil {
					dBias[e.bias] += dScore
				}
			}
		}
		if p.sinks != nil {
			dSinks[h] = -reference.Dot(sinkWeights, means)
		}
	}
	_, dq = p.rotate(t, p.qkv[0], dq)
	_, dk = p.rotate(t, p.qkv[1], dk)
	return slices.DeleteFunc(results{y, dq, dk, dv, dSinks, dBias}, func(x []float64) bool { return len(x) == 0 }), weights
}

// dropoutFactors returns the dropout mask as [B, S, H, Skeys], with 0 or 1/(1-p) for each
// weight. It gets the mask by running the op with the same seed on one-hot values.
func (p problem) dropoutFactors(t testing.TB) []float64 {
	if p.dropout == 0 {
		return nil
	}
	p.qkv[0], p.qkv[1] = make([]float64, len(p.qkv[0])), make([]float64, len(p.qkv[1]))
	p.valueDim, p.bias, p.qkv[2] = p.keys, nil, make([]float64, p.batch*p.keys*p.keyHeads*p.keys)
	for i := range p.batch * p.keys * p.keyHeads {
		p.qkv[2][i*p.keys+i/p.keyHeads%p.keys] = 1
	}
	m := p.build(t, tensor.Float32)
	require.NoError(t, graphtest.RunTape(m.g))
	factors := floats(m.out.Value())
	for i, weight := range factors {
		factors[i] = math.Ceil(min(weight, 1)) / (1 - p.dropout)
	}
	return factors
}

func addTo(dst []float64, factor float64, x []float64) {
	for i := range dst {
		dst[i] += factor * x[i]
	}
}

// rotate returns rope.Apply of x, and the gradient of x given that of the result.
func (p problem) rotate(t testing.TB, x, grad []float64) (y, dx []float64) {
	if p.noRoPE || p.cross {
		return x, grad
	}
	// The positions of padding must not set the length that a scaling sees.
	least := slices.Min(p.positions)
	p.positions = slices.Clone(p.positions)
	for i := range p.positions {
		if p.ids != nil && p.ids[i%len(p.ids)] < 0 {
			p.positions[i] = least
		}
	}
	g := gorgonia.NewGraph()
	shape := []int{p.batch, p.tokens, len(x) / (p.batch * p.tokens)}
	in := input(g, "x", tensor.Float64, x, shape...)
	out, err := rope.Apply(in, p.positionsNode(g), append(slices.Clone(p.rope), rope.WithHeads(shape[2]/p.dim))...)
	require.NoError(t, err)
	grads, err := gorgonia.Backpropagate(gorgonia.Nodes{out}, gorgonia.Nodes{input(g, "grad", tensor.Float64, grad, shape...)}, gorgonia.Nodes{in})
	require.NoError(t, err)
	require.NoError(t, graphtest.RunTape(g))
	return floats(out.Value()), floats(grads[0].Value())
}

func (p *problem) positionsNode(g *gorgonia.ExprGraph) *gorgonia.Node {
	if p.axes == 1 {
		return input(g, "positions", tensor.Float64, p.positions, p.batch, p.tokens)
	}
	return input(g, "positions", tensor.Float64, p.positions, p.axes, p.batch, p.tokens)
}

// A model is a problem in a graph.
type model struct {
	g                   *gorgonia.ExprGraph
	qkv, learned        gorgonia.Nodes // learned has q, k, v and any sinks and bias
	positions, ids, out *gorgonia.Node
}

func (p *problem) build(t testing.TB, dtype tensor.Dtype, opts ...attention.Option) model {
	m := model{g: gorgonia.NewGraph()}
	for i, x := range p.qkv {
		rows := p.batch * [...]int{p.tokens, p.keys, p.keys}[i]
		m.qkv = append(m.qkv, input(m.g, "qkv"[i:i+1], dtype, x, rows, len(x)/rows))
	}
	m.learned = slices.Clone(m.qkv)
	add := func(wanted bool, opt attention.Option) {
		if wanted {
			opts = append(opts, opt)
		}
	}
	add(!p.cross, attention.WithBatch(p.batch))
	add(!p.cross && !p.noRoPE, attention.WithRoPE(p.rope...))
	add(p.noRoPE, attention.WithoutRoPE())
	add(p.window != 0, attention.WithWindow(p.window))
	add(p.scale != 0, attention.WithScale(p.scale))
	add(p.softCap != 0, attention.WithSoftCap(p.softCap))
	add(p.dropout != 0, attention.WithDropout(p.dropout, gorgonia.NewConstant(7)))
	if p.sinks != nil {
		m.learned = append(m.learned, input(m.g, "sinks", dtype, p.sinks, p.heads))
		opts = append(opts, attention.WithSinks(m.learned[3]))
	}
	if shape := p.biasShape[:]; p.bias != nil {
		if shape[0]*shape[1] == 1 && p.tokens%2 == 1 {
			shape = shape[2:]
		}
		m.learned = append(m.learned, input(m.g, "bias", dtype, p.bias, shape...))
		opts = append(opts, attention.WithBias(m.learned[len(m.learned)-1]))
	}
	if p.ids != nil {
		m.ids = gorgonia.NodeFromAny(m.g, graphtest.Tensor(p.ids, p.batch, p.tokens), gorgonia.WithName("ids"))
		add(!p.cross, attention.WithSegments(m.ids))
		add(p.cross, attention.WithCrossSegments(m.ids, p.keyIDs))
	}
	if !p.noRoPE && !p.cross {
		m.positions = p.positionsNode(m.g)
	}
	var err error
	switch q, k, v := m.qkv[0], m.qkv[1], m.qkv[2]; {
	case p.cross:
		m.out, err = attention.Cross(q, k, v, p.batch, p.heads, opts...)
	case p.full:
		m.out, err = attention.Full(q, k, v, m.positions, p.heads, opts...)
	default:
		m.out, err = attention.Causal(q, k, v, m.positions, p.heads, opts...)
	}
	require.NoError(t, err, p)
	return m
}

// differentiate adds the gradients, given that of the result.
func (m model) differentiate(t testing.TB, grad []float64) gorgonia.Nodes {
	seed := input(m.g, "grad", m.out.Dtype(), grad, m.out.Shape()...)
	grads, err := gorgonia.Backpropagate(gorgonia.Nodes{m.out}, gorgonia.Nodes{seed}, m.learned)
	require.NoError(t, err)
	return grads
}

// got computes the problem with the op, on a TapeMachine.
func (p *problem) got(t testing.TB, dtype tensor.Dtype) results {
	return p.gotWith(t, dtype, func(g *gorgonia.ExprGraph, _ gorgonia.Nodes) error { return graphtest.RunTape(g) })
}

// gotOnMachine is got on package machine, which passes the result and the softmax
// statistics of the forward pass to the backward pass.
func (p *problem) gotOnMachine(t testing.TB, dtype tensor.Dtype, opts ...machine.Option) results {
	return p.gotWith(t, dtype, func(g *gorgonia.ExprGraph, keep gorgonia.Nodes) error {
		return runMachine(g, append(opts, machine.Keep(keep...))...)
	})
}

func (p *problem) gotWith(t testing.TB, dtype tensor.Dtype, run func(*gorgonia.ExprGraph, gorgonia.Nodes) error) (r results) {
	m := p.build(t, dtype)
	nodes := append(gorgonia.Nodes{m.out}, m.differentiate(t, p.grad)...)
	require.NoError(t, run(m.g, nodes), p)
	for _, n := range nodes {
		r = append(r, floats(n.Value()))
	}
	return r
}

func runMachine(g *gorgonia.ExprGraph, opts ...machine.Option) error {
	vm, err := machine.New(g, opts...)
	if err != nil {
		return err
	}
	defer vm.Close()
	return vm.RunAll()
}

func input(g *gorgonia.ExprGraph, name string, dtype tensor.Dtype, data []float64, shape ...int) *gorgonia.Node {
	return gorgonia.NodeFromAny(g, newTensor(dtype, data, shape...), gorgonia.WithName(name))
}

func newTensor(dtype tensor.Dtype, data []float64, shape ...int) *tensor.Dense {
	return dense.Over(dtype, shape, dense.Float64s(slices.Clone(data)).As(dtype).Bytes())
}

var floats = graphtest.Floats

// tolerances allow 64 roundings, since an exponential magnifies those of a score.
var tolerances = map[tensor.Dtype]float64{tensor.Float32: 64 * 0x1p-24, tensor.Float64: 64 * 0x1p-53}

var dtypes = []tensor.Dtype{tensor.Float32, tensor.Float64}

// check compares the op with the reference, in both dtypes, on Gorgonia's TapeMachine and on
// package machine.
func (p *problem) check(t *testing.T) {
	t.Helper()
	want := p.want(t)
	for _, dtype := range dtypes {
		p.compare(t, want, p.got(t, dtype), tolerances[dtype], dtype)
		p.compare(t, want, p.gotOnMachine(t, dtype), tolerances[dtype], fmt.Sprint(dtype, " on a Machine"))
	}
}

func (p *problem) compare(t *testing.T, want, got results, tolerance float64, how any) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		// Where the reference is NaN, any result will do.
		wanted, actual := slices.Clone(want[i]), slices.Clone(got[i])
		for j, w := range wanted {
			if math.IsNaN(w) {
				wanted[j], actual[j] = 0, 0
			}
		}
		approx.Relative(t, wanted, actual, tolerance, fmt.Sprint(p, " ", how, " ", resultNames[i]))
	}
}
