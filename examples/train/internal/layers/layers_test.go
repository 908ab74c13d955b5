package layers

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// The sizes leave a partial band, and part of each row for the Go loops.
const rows, cols = bandRows + 3, 37

// An operand is a matrix or a vector, in float64 for the reference formulas.
type operand struct {
	shape []int
	data  []float64
}

func normal(random *rand.Rand, shape ...int) operand {
	o := operand{shape, make([]float64, tensor.Shape(shape).TotalSize())}
	for i := range o.data {
		o.data[i] = float64(float32(random.NormFloat64()))
	}
	return o
}

// tokens returns a token for each row. Some repeat.
func tokens(random *rand.Rand, vocab int) operand {
	o := operand{[]int{rows}, make([]float64, rows)}
	for i := range o.data {
		o.data[i] = float64(random.IntN(vocab))
	}
	return o
}

func (o operand) node(g *gorgonia.ExprGraph, name string) *gorgonia.Node {
	if len(o.shape) == 0 {
		return gorgonia.NodeFromAny(g, float32(o.data[0]), gorgonia.WithName(name))
	}
	t := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(o.shape...))
	for i, x := range o.data {
		t.Set(i, float32(x))
	}
	return gorgonia.NodeFromAny(g, t, gorgonia.WithName(name))
}

func elements(n *gorgonia.Node) []float32 {
	if x, ok := n.Value().Data().(float32); ok {
		return []float32{x}
	}
	return n.Value().Data().([]float32)
}

// A formula gives element (i, j) of a layer's result.
type formula func(a, b []float64, i, j int) float64

func rmsNormFormula(x, gain []float64, i, j int) float64 {
	var sum float64
	for _, v := range x[i*cols:][:cols] {
		sum += v * v
	}
	return x[i*cols+j] / math.Sqrt(sum/cols+1e-5) * gain[j]
}

func swiGLUFormula(gate, up []float64, i, j int) float64 {
	g := gate[i*cols+j]
	return g / (1 + math.Exp(-g)) * up[i*cols+j]
}

func linearFormula(x, w []float64, i, j int) (sum float64) {
	depth := len(w) / cols
	for k := range depth {
		sum += x[i*depth+k] * w[k*cols+j]
	}
	return sum
}

func crossEntropyFormula(logits, targets []float64, _, _ int) (mean float64) {
	for i, target := range targets {
		var sum float64
		for _, logit := range logits[i*cols:][:cols] {
			sum += math.Exp(logit)
		}
		mean += (math.Log(sum) - logits[i*cols+int(target)]) / rows
	}
	return mean
}

// residual has an addition in each direction, for Engine.
func residual(a, b *gorgonia.Node) *gorgonia.Node {
	return gorgonia.Must(gorgonia.Add(SwiGLU(a, b), a))
}

func TestValuesAndGradients(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	matrix := func() operand { return normal(random, rows, cols) }
	// These overflow a float32 exponential, in both directions.
	extreme := func() operand {
		o := matrix()
		for i := 0; i < len(o.data); i += 11 {
			o.data[i] = 120 * math.Copysign(1, o.data[i])
		}
		return o
	}
	for _, c := range []struct {
		name    string
		layer   func(a, b *gorgonia.Node) *gorgonia.Node
		a, b    operand
		tokens  bool // b has no gradient
		formula formula
	}{
		{"residual", residual, matrix(), matrix(), false,
			func(a, b []float64, i, j int) float64 { return swiGLUFormula(a, b, i, j) + a[i*cols+j] }},
		{"Linear", Linear, normal(random, rows, 5), normal(random, 5, cols), false, linearFormula},
		{"RMSNorm", RMSNorm, matrix(), normal(random, cols), false, rmsNormFormula},
		{"SwiGLU", SwiGLU, matrix(), matrix(), false, swiGLUFormula},
		{"SwiGLU extreme", SwiGLU, extreme(), matrix(), false, swiGLUFormula},
		{"CrossEntropy", CrossEntropy, matrix(), tokens(random, cols), true, crossEntropyFormula},
		{"CrossEntropy extreme", CrossEntropy, extreme(), tokens(random, cols), true, crossEntropyFormula},
		{"Embed", Embed, normal(random, 9, cols), tokens(random, 9), true,
			func(table, tokens []float64, i, j int) float64 { return table[int(tokens[i])*cols+j] }},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := gorgonia.NewGraph()
			inputs := gorgonia.Nodes{c.a.node(g, "a"), c.b.node(g, "b")}
			y := c.layer(inputs[0], inputs[1])
			if c.tokens {
				inputs = inputs[:1]
			}
			dy := normal(random, y.Shape()...)
			grads, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy.node(g, "dy")}, inputs)
			require.NoError(t, err)
			machine := gorgonia.NewTapeMachine(g, gorgonia.WithEngine(Engine{}))
			for range 2 { // the second run finds used buffers
				machine.Reset()
				require.NoError(t, machine.RunAll())
			}

			want := func(i int) float64 { return c.formula(c.a.data, c.b.data, i/cols, i%cols) }
			for i, got := range elements(y) {
				requireClose(t, want(i), got, "y", i)
			}
			for n, grad := range grads {
				x := []operand{c.a, c.b}[n].data
				for i := 0; i < len(x); i += 1 + len(x)/200 {
					requireClose(t, slope(&x[i], dy.data, want), elements(grad)[i], "gradient of "+inputs[n].Name(), i)
				}
			}
		})
	}
}

// slope is the central difference of dy·y with respect to x.
func slope(x *float64, dy []float64, y func(i int) float64) (sum float64) {
	const h = 1e-5
	middle := *x
	for _, sign := range []float64{1, -1} {
		*x = middle + sign*h
		for i, d := range dy {
			sum += sign * d * y(i) / (2 * h)
		}
	}
	*x = middle
	return sum
}

// requireClose allows for some dozens of float32 roundings.
func requireClose(t *testing.T, want float64, got float32, name string, i int) {
	t.Helper()
	require.InDelta(t, want, got, 4e-6*(1+math.Abs(want)), "%s at %d", name, i)
}

func TestAdamMatchesGorgonia(t *testing.T) {
	start := normal(rand.New(rand.NewPCG(1, 2)), rows, cols)
	minimize := func(stock bool) []float32 {
		g := gorgonia.NewGraph()
		weights := gorgonia.Nodes{start.node(g, "w")}
		grads, err := gorgonia.Grad(gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.Sin(weights[0])))), weights...)
		require.NoError(t, err)
		step := NewAdam(weights, grads, 0.1).Step
		if stock {
			solver := gorgonia.NewAdamSolver(gorgonia.WithLearnRate(0.1))
			step = func() error { return solver.Step(gorgonia.NodesToValueGrads(weights)) }
		}
		machine := gorgonia.NewTapeMachine(g, gorgonia.BindDualValues(weights...))
		for range 5 {
			machine.Reset()
			require.NoError(t, machine.RunAll())
			require.NoError(t, step())
		}
		return slices.Clone(elements(weights[0]))
	}
	// The stock solver rounds 1-β₂ in float32, which changes a step by 1e-5.
	assert.InDeltaSlice(t, minimize(true), minimize(false), 1e-5)
}

func TestEngineLeavesOtherSumsToGorgonia(t *testing.T) {
	matrix := func() *tensor.Dense { return dense.New([]int{2, 2}, []float32{1, 2, 3, 4}) }
	a, transposed := matrix(), matrix()
	require.NoError(t, transposed.T())

	sum, err := Engine{}.Add(a, matrix())
	require.NoError(t, err)
	assert.Equal(t, []float32{2, 4, 6, 8}, sum.Data())
	assert.Equal(t, []float32{1, 2, 3, 4}, a.Data())

	sum, err = Engine{}.Add(a, transposed, tensor.WithReuse(matrix()))
	require.NoError(t, err)
	assert.Equal(t, []float32{2, 5, 5, 8}, sum.Data())
}

func TestOperandsMustFit(t *testing.T) {
	random, g := rand.New(rand.NewPCG(1, 2)), gorgonia.NewGraph()
	a, b := normal(random, 4, 6).node(g, "a"), normal(random, 4, 5).node(g, "b")
	for _, layer := range []func(a, b *gorgonia.Node) *gorgonia.Node{Linear, RMSNorm, SwiGLU, CrossEntropy} {
		assert.Panics(t, func() { layer(a, b) })
	}

	SwiGLU(a, gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithShape(4, 6), gorgonia.WithValue(b.Value())))
	assert.ErrorContains(t, gorgonia.NewTapeMachine(g).RunAll(), "input 1 of SwiGLU holds a value of shape [4 5]")
}
