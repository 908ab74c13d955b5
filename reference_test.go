package rope_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/machine"
)

type float interface{ float32 | float64 }

// A model is RoPE written plainly, sharing no code with the library.
type model struct {
	width, offset int
	pairing       rope.Pairing
	freq          []float64
	factor        float64
	axisOf        []int // nil for one axis
	axes          int
	seqAxis       int
}

func frequencies(base float64, rotary int) []float64 {
	freq := make([]float64, rotary/2)
	for i := range freq {
		freq[i] = math.Pow(base, -2*float64(i)/float64(rotary))
	}
	return freq
}

func plain(width, seqAxis int, pairing rope.Pairing) model {
	return model{width: width, pairing: pairing, freq: frequencies(10000, width), factor: 1, axes: 1, seqAxis: seqAxis}
}

func (m model) channels(pair int) (a, b int) {
	n := len(m.freq)
	switch m.pairing {
	case rope.Halves:
		a, b = pair, pair+n
	case rope.Quarters:
		a = pair/(n/2)*n + pair%(n/2)
		b = a + n/2
	default:
		a, b = 2*pair, 2*pair+1
	}
	return m.offset + a, m.offset + b
}

// apply rotates x; a sign of −1 gives the gradient.
func (m model) apply(x []float64, shape []int, positions []float64, sign float64) []float64 {
	y := append([]float64(nil), x...)
	seq, tokenSize := 1, len(x)
	if len(shape) > 1 {
		seq, tokenSize = shape[m.seqAxis], size(shape[m.seqAxis+1:])
	}
	perAxis := len(positions) / m.axes
	for at := 0; at < len(x); at += m.width {
		token := at / tokenSize % seq
		if perAxis != seq {
			token += at / (len(x) / shape[0]) * seq
		}
		for pair, f := range m.freq {
			p := positions[token]
			if m.axisOf != nil {
				p = positions[m.axisOf[pair]*perAxis+token]
			}
			sin, cos := math.Sincos(sign * p * f)
			i, j := m.channels(pair)
			a, b := x[at+i], x[at+j]
			y[at+i], y[at+j] = m.factor*(a*cos-b*sin), m.factor*(a*sin+b*cos)
		}
	}
	return y
}

func size(shape []int) int { return tensor.Shape(shape).TotalSize() }

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func count(from, n int) []int {
	positions := make([]int, n)
	for i := range positions {
		positions[i] = from + i
	}
	return positions
}

func scattered(rng *rand.Rand, n, limit int) []int {
	positions := make([]int, n)
	for i := range positions {
		positions[i] = rng.IntN(2*limit+1) - limit
	}
	return positions
}

// tolerance is the promised accuracy for unit-normal input.
func tolerance[T float]() float64 {
	if _, single := any(T(0)).(float32); single {
		return 1e-6
	}
	return 1e-14
}

// must unwraps a result that the test does not expect to fail.
func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

// dense returns a tensor with a copy of data.
func input(g *gorgonia.ExprGraph, name string, t *tensor.Dense) *gorgonia.Node {
	return gorgonia.NewTensor(g, t.Dtype(), t.Dims(),
		gorgonia.WithName(name), gorgonia.WithShape(t.Shape()...), gorgonia.WithValue(t))
}

// elements reads a value in row-major order, one coordinate at a time.
func elements[T float](v gorgonia.Value) []T {
	t := v.(*tensor.Dense)
	data, at := make([]T, t.Size()), make([]int, t.Dims())
	for i := range data {
		for axis, rest := t.Dims()-1, i; axis >= 0; axis-- {
			at[axis], rest = rest%t.Shape()[axis], rest/t.Shape()[axis]
		}
		data[i] = must(t.At(at...)).(T)
	}
	return data
}

// evaluate runs the graph of y forward.
func evaluate[T float](t *testing.T, y *gorgonia.Node) []T {
	t.Helper()
	require.NoError(t, graphtest.RunTape(y.Graph()))
	return y.Value().Data().([]T)
}

// A runner runs the graph of a scalar cost, and returns some gradients.
type runner func(t *testing.T, cost *gorgonia.Node, wrt ...*gorgonia.Node) []gorgonia.Value

var machines = map[string]runner{
	"machine": func(t *testing.T, cost *gorgonia.Node, wrt ...*gorgonia.Node) (values []gorgonia.Value) {
		must(gorgonia.Grad(cost, wrt...))
		require.NoError(t, must(machine.New(cost.Graph())).RunAll())
		for _, n := range wrt {
			values = append(values, must(n.Grad()))
		}
		return values
	},
	"tape": func(t *testing.T, cost *gorgonia.Node, wrt ...*gorgonia.Node) (values []gorgonia.Value) {
		grads := must(gorgonia.Grad(cost, wrt...))
		require.NoError(t, graphtest.RunTape(cost.Graph()))
		for _, n := range grads {
			values = append(values, n.Value())
		}
		return values
	},
	"lisp": func(t *testing.T, cost *gorgonia.Node, wrt ...*gorgonia.Node) (values []gorgonia.Value) {
		vm := gorgonia.NewLispMachine(cost.Graph())
		defer vm.Close()
		require.NoError(t, vm.RunAll())
		for _, n := range wrt {
			values = append(values, must(n.Grad()))
		}
		return values
	},
}

// watch returns the way to the value that n had in a run of the named machine.
// Only the LispMachine keeps a value that other nodes read.
func watch(name string, n *gorgonia.Node) func() gorgonia.Value {
	if name == "lisp" {
		return n.Value
	}
	var value gorgonia.Value
	gorgonia.Read(n, &value)
	return func() gorgonia.Value { return value }
}

// project returns the cost ⟨y, dy⟩, whose gradient at y is dy.
func project(y *gorgonia.Node, dy *tensor.Dense) *gorgonia.Node {
	product := must(gorgonia.HadamardProd(input(y.Graph(), "dy", dy), y))
	return must(gorgonia.Sum(product))
}

// rotated is rope.Forward on a slice.
func rotated[T float](x []T, shape, positions []int, opts ...rope.Option) []T {
	return must(rope.Forward(graphtest.Tensor(x, shape...), positions, opts...)).Data().([]T)
}
