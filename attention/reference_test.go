package attention_test

import (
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
	"github.com/gorgonia-rope/rope/internal/dense"
)

// A problem is a call of attention, with values for its inputs.
type problem struct {
	batch, tokens, heads, keyHeads, dim int
	full                                bool
	window                              int
	scale                               float64
	rope                                []rope.Option
	axes                                int
	positions                           []float64 // [A, B, S]
	ids                                 []int     // [B, S]
	qkv                                 [3][]float64
	grad                                []float64 // of the result
}

// newProblem returns a problem with values that float32 holds exactly.
func newProblem(batch, tokens, heads, keyHeads, dim int) *problem {
	p := &problem{batch: batch, tokens: tokens, heads: heads, keyHeads: keyHeads, dim: dim}
	rng := rand.New(rand.NewPCG(uint64(tokens), uint64(dim)))
	random := func(heads int) []float64 {
		x := make([]float64, batch*tokens*heads*dim)
		for i := range x {
			x[i] = float64(float32(rng.NormFloat64()))
		}
		return x
	}
	p.qkv, p.grad = [3][]float64{random(heads), random(keyHeads), random(keyHeads)}, random(heads)
	p.setPositions(1, func(_, b, s int) float64 { return float64(3*b + s) })
	return p
}

func (p *problem) String() string {
	return fmt.Sprintf("B%d,S%d,H%d:%d,D%d,full=%t,window=%d,ids=%t",
		p.batch, p.tokens, p.heads, p.keyHeads, p.dim, p.full, p.window, p.ids != nil)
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

// sees reports whether a query attends to a key. Both are rows of the batch.
func (p *problem) sees(query, key int) bool {
	distance := 0
	for row := min(query, key); row < max(query, key); row++ {
		if p.ids == nil || p.ids[row] >= 0 {
			distance++
		}
	}
	return query/p.tokens == key/p.tokens && (p.full || key <= query) &&
		(p.window == 0 || distance < p.window) &&
		(p.ids == nil || p.ids[query] >= 0 && p.ids[query] == p.ids[key])
}

// results are the result and then the gradients of q, k and v.
type results [4][]float64

// want computes the problem from rope.Apply and the definition of attention.
func (p *problem) want(t testing.TB) (r results) {
	q, _ := p.rotate(t, p.qkv[0], p.qkv[0])
	k, _ := p.rotate(t, p.qkv[1], p.qkv[1])
	v, scale := p.qkv[2], p.scale
	if scale == 0 {
		scale = 1 / math.Sqrt(float64(p.dim))
	}
	r = results{make([]float64, len(q)), make([]float64, len(q)), make([]float64, len(k)), make([]float64, len(v))}
	for query := range p.batch * p.tokens {
		for h := range p.heads {
			i := (query*p.heads + h) * p.dim
			var keys []int
			var scores []float64
			top, sum, mean := math.Inf(-1), 0.0, 0.0
			for key := query / p.tokens * p.tokens; key < (query/p.tokens+1)*p.tokens; key++ {
				if j := (key*p.keyHeads + h/(p.heads/p.keyHeads)) * p.dim; p.sees(query, key) {
					keys, scores = append(keys, j), append(scores, scale*dot(q[i:i+p.dim], k[j:]))
					top = max(top, scores[len(scores)-1])
				}
			}
			for n, j := range keys {
				scores[n] = math.Exp(scores[n] - top)
				sum += scores[n]
				mean += scores[n] * dot(p.grad[i:i+p.dim], v[j:])
			}
			for n, j := range keys {
				weight := scores[n] / sum
				dScore := scale * weight * (dot(p.grad[i:i+p.dim], v[j:]) - mean/sum)
				addTo(r[0][i:i+p.dim], weight, v[j:])
				addTo(r[1][i:i+p.dim], dScore, k[j:])
				addTo(r[2][j:j+p.dim], dScore, q[i:])
				addTo(r[3][j:j+p.dim], weight, p.grad[i:])
			}
		}
	}
	_, r[1] = p.rotate(t, p.qkv[0], r[1])
	_, r[2] = p.rotate(t, p.qkv[1], r[2])
	return r
}

func dot(x, y []float64) (sum float64) {
	for i := range x {
		sum += x[i] * y[i]
	}
	return sum
}

func addTo(dst []float64, factor float64, x []float64) {
	for i := range dst {
		dst[i] += factor * x[i]
	}
}

// rotate returns rope.Apply of x, and the gradient of x given that of the result.
func (p *problem) rotate(t testing.TB, x, grad []float64) (y, dx []float64) {
	g := gorgonia.NewGraph()
	shape := []int{p.batch, p.tokens, len(x) / (p.batch * p.tokens)}
	in := input(g, "x", tensor.Float64, x, shape...)
	out, err := rope.Apply(in, p.positionsNode(g), append(slices.Clone(p.rope), rope.WithHeads(shape[2]/p.dim))...)
	require.NoError(t, err)
	grads, err := gorgonia.Backpropagate(gorgonia.Nodes{out}, gorgonia.Nodes{input(g, "grad", tensor.Float64, grad, shape...)}, gorgonia.Nodes{in})
	require.NoError(t, err)
	require.NoError(t, runTape(g))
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
	qkv                 gorgonia.Nodes
	positions, ids, out *gorgonia.Node
}

func (p *problem) build(t testing.TB, dtype tensor.Dtype, opts ...attention.Option) model {
	m := model{g: gorgonia.NewGraph()}
	for i, x := range p.qkv {
		rows := p.batch * p.tokens
		m.qkv = append(m.qkv, input(m.g, "qkv"[i:i+1], dtype, x, rows, len(x)/rows))
	}
	m.positions = p.positionsNode(m.g)
	opts = append(opts, attention.WithBatch(p.batch), attention.WithRoPE(p.rope...))
	if p.window != 0 {
		opts = append(opts, attention.WithWindow(p.window))
	}
	if p.scale != 0 {
		opts = append(opts, attention.WithScale(p.scale))
	}
	if p.ids != nil {
		m.ids = gorgonia.NodeFromAny(m.g, ints(p.ids, p.batch, p.tokens), gorgonia.WithName("ids"))
		opts = append(opts, attention.WithSegments(m.ids))
	}
	attend := attention.Causal[*gorgonia.Node]
	if p.full {
		attend = attention.Full[*gorgonia.Node]
	}
	var err error
	m.out, err = attend(m.qkv[0], m.qkv[1], m.qkv[2], m.positions, p.heads, opts...)
	require.NoError(t, err)
	return m
}

// differentiate adds the gradients of q, k and v, given that of the result.
func (m model) differentiate(t testing.TB, grad []float64) gorgonia.Nodes {
	seed := input(m.g, "grad", m.out.Dtype(), grad, m.out.Shape()...)
	grads, err := gorgonia.Backpropagate(gorgonia.Nodes{m.out}, gorgonia.Nodes{seed}, m.qkv)
	require.NoError(t, err)
	return grads
}

// got computes the problem with the op, on a TapeMachine.
func (p *problem) got(t testing.TB, dtype tensor.Dtype) (r results) {
	m := p.build(t, dtype)
	nodes := append(gorgonia.Nodes{m.out}, m.differentiate(t, p.grad)...)
	require.NoError(t, runTape(m.g))
	for i, n := range nodes {
		r[i] = floats(n.Value())
	}
	return r
}

func runTape(g *gorgonia.ExprGraph) error {
	vm := gorgonia.NewTapeMachine(g)
	defer vm.Close()
	return vm.RunAll()
}

func input(g *gorgonia.ExprGraph, name string, dtype tensor.Dtype, data []float64, shape ...int) *gorgonia.Node {
	return gorgonia.NodeFromAny(g, newTensor(dtype, data, shape...), gorgonia.WithName(name))
}

func newTensor(dtype tensor.Dtype, data []float64, shape ...int) *tensor.Dense {
	if dtype == tensor.Float32 {
		return dense.New(shape, convert[float32](data))
	}
	return dense.New(shape, slices.Clone(data))
}

func ints(data []int, shape ...int) *tensor.Dense {
	t := tensor.New(tensor.Of(tensor.Int), tensor.WithShape(shape...))
	copy(t.Ints(), data)
	return t
}

func floats(v gorgonia.Value) []float64 {
	if v.Dtype() == tensor.Float32 {
		return convert[float64](v.(*tensor.Dense).Float32s())
	}
	return slices.Clone(v.(*tensor.Dense).Float64s())
}

func convert[To, From float32 | float64](x []From) []To {
	y := make([]To, len(x))
	for i := range x {
		y[i] = To(x[i])
	}
	return y
}

// tolerances allow 64 roundings, since an exponential magnifies those of a score.
var tolerances = map[tensor.Dtype]float64{tensor.Float32: 64 * 0x1p-24, tensor.Float64: 64 * 0x1p-53}

var dtypes = []tensor.Dtype{tensor.Float32, tensor.Float64}

// requireClose compares within a tolerance relative to the largest element, or
// to 1. Where want is NaN, anything goes.
func requireClose(t testing.TB, want, got []float64, tolerance float64, what any) {
	t.Helper()
	require.Len(t, got, len(want), what)
	largest := 1.0
	for _, x := range want {
		if math.Abs(x) > largest {
			largest = math.Abs(x)
		}
	}
	for i := range want {
		if !math.IsNaN(want[i]) && !(math.Abs(got[i]-want[i]) <= tolerance*largest) {
			t.Fatalf("%v: element %d is %v, want %v", what, i, got[i], want[i])
		}
	}
}

var resultNames = [...]string{"result", "gradient of q", "gradient of k", "gradient of v"}

// check holds the op to the definition, in both dtypes.
func (p *problem) check(t *testing.T) {
	t.Helper()
	want := p.want(t)
	for _, dtype := range dtypes {
		for i, got := range p.got(t, dtype) {
			requireClose(t, want[i], got, tolerances[dtype], fmt.Sprint(p, " ", dtype, " ", resultNames[i]))
		}
	}
}
