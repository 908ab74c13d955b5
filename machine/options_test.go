package machine_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

func named(name string, n *gorgonia.Node) *gorgonia.Node {
	gorgonia.WithName(name)(n)
	return n
}

func TestNaNWatchNamesTheFirstNode(t *testing.T) {
	for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		b := graphtest.New(dtype, 0)
		input := func(last float64) gorgonia.Value {
			return graphtest.New(dtype, 0).Input(append(slices.Repeat([]float64{2}, 9999), last), 10_000).Value()
		}
		x := b.Normal(1, 10_000)
		root := named("root", must(gorgonia.Sqrt(must(gorgonia.Add(x, x)))))
		ratio := named("ratio", must(gorgonia.HadamardDiv(root, x)))
		// The comparison hides a NaN from every later node.
		y := must(gorgonia.Sum(must(gorgonia.Gt(must(nn.GELU(ratio)), x, true))))
		watching, plain := newMachine(t, b.Graph, machine.WithNaNWatch()), newMachine(t, b.Graph)

		for node, last := range map[string]float64{"x0": math.NaN(), "root": -1, "ratio": 0} {
			require.NoError(t, gorgonia.Let(x, input(last)))
			require.NoError(t, plain.RunAll())
			err := watching.RunAll()
			require.ErrorIs(t, err, machine.ErrNaN)
			require.ErrorContains(t, err, "node "+node+": ")
			assert.Nil(t, y.Value())
		}
		require.NoError(t, gorgonia.Let(x, input(0.01)))
		require.NoError(t, watching.RunAll())
		assert.Equal(t, []float64{1}, floats(y.Value()))
	}
}

func TestNaNWatchSeesGradientsAndConstants(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Input([]float64{0, 1}, 2)
	grad(t, must(gorgonia.Sum(must(gorgonia.Sqrt(must(gorgonia.Square(x)))))), x)
	named("dx", x.Deriv())
	require.Regexp(t, "node dx: .* as the gradient of x0$", newMachine(t, b.Graph, machine.WithNaNWatch()).RunAll())

	g := gorgonia.NewGraph()
	named("logarithm", must(gorgonia.Log(g.Constant(gorgonia.NewF64(-1)))))
	require.ErrorContains(t, newMachine(t, g, machine.WithNaNWatch()).RunAll(), "node logarithm: ")
}

func TestBFloat16RoundsTheOperandsOfProducts(t *testing.T) {
	const nearlyOne = 1 + 1.0/1024 // which bfloat16 rounds to 1
	b := graphtest.New(tensor.Float32, 0)
	input := func(shape ...int) *gorgonia.Node {
		return b.Input(slices.Repeat([]float64{nearlyOne}, tensor.Shape(shape).TotalSize()), shape...)
	}
	products := gorgonia.Nodes{
		must(gorgonia.Mul(input(40, 8), input(8, 40))),
		must(gorgonia.BatchedMatMul(input(3, 40, 8), input(3, 8, 40))),
	}
	want := 8 * nearlyOne * nearlyOne
	if run(t, b.Graph, machine.WithBFloat16()).BFloat16() {
		want = 8
	}
	for _, y := range products {
		assert.Equal(t, want, floats(y.Value())[0])
	}
}

func TestDropoutAndItsGradientShareAMask(t *testing.T) {
	const n, p = 20_000, 0.25
	b := graphtest.New(tensor.Float64, 0)
	x := b.Input(slices.Repeat([]float64{3}, n), n)
	y := must(gorgonia.Dropout(x, p))
	grad(t, must(gorgonia.Sum(y)), x)
	m := run(t, b.Graph, machine.Keep(y))
	first, dropped := floats(y.Value()), 0.0
	for i, dx := range graphtest.Grad(x) {
		if dx == 0 {
			dropped++
		} else {
			require.InDelta(t, 1/(1-p), dx, 1e-15)
		}
		require.InDelta(t, 3*dx, first[i], 1e-15)
	}
	assert.InDelta(t, p, dropped/n, 0.02) // over six deviations
	require.NoError(t, m.RunAll())
	assert.False(t, slices.Equal(first, floats(y.Value())), "the second run has the same mask")

	run(t, b.Graph, machine.Keep(y), machine.WithEvalMode())
	assert.True(t, slices.Equal(floats(x.Value()), floats(y.Value())))
	assert.Equal(t, 1.0, slices.Min(graphtest.Grad(x)))
}

// sumOfSquares returns inputs u and v of n ones, whose gradients are both 2·scale·(u+v).
func sumOfSquares(t *testing.T, n int, scale float64) (u, v *gorgonia.Node) {
	b := graphtest.New(tensor.Float64, 0)
	u, v = b.Input(slices.Repeat([]float64{1}, n), n), b.Input(slices.Repeat([]float64{1}, n), n)
	total := must(gorgonia.Sum(must(gorgonia.Square(must(gorgonia.Add(u, v))))))
	grad(t, must(gorgonia.Mul(total, b.Input([]float64{scale}))), u, v)
	return u, v
}

func TestMachinesShareTheirGradients(t *testing.T) {
	var store machine.GradientStore
	u1, v1 := sumOfSquares(t, 2, 1)
	u2, v2 := sumOfSquares(t, 30, 10)
	first := newMachine(t, u1.Graph(), machine.WithSharedGradients(&store))
	second := newMachine(t, u2.Graph(), machine.WithSharedGradients(&store))
	for range 2 {
		require.NoError(t, first.RunAll())
		assert.Equal(t, [][]float64{{4, 4}, {4, 4}, nil, nil},
			[][]float64{graphtest.Grad(u1), graphtest.Grad(v1), graphtest.Grad(u2), graphtest.Grad(v2)})
		require.NoError(t, second.RunAll())
		forties := slices.Repeat([]float64{40}, 30)
		assert.Equal(t, [][]float64{nil, nil, forties, forties},
			[][]float64{graphtest.Grad(u1), graphtest.Grad(v1), graphtest.Grad(u2), graphtest.Grad(v2)})
	}

	// One machine's gradient lies where the other's will, yet can be an input of the other.
	u3, _ := sumOfSquares(t, 30, 1)
	du, err := u2.Grad()
	require.NoError(t, err)
	require.NoError(t, gorgonia.Let(u3, du))
	run(t, u3.Graph(), machine.WithSharedGradients(&store))
	assert.Equal(t, 40.0, floats(u3.Value())[0])
	assert.Equal(t, 82.0, graphtest.Grad(u3)[0])
	assert.Equal(t, 82.0, floats(du)[0], "the machines do not share memory")
}

func TestMachinesThatShareGradientsMustTakeTurns(t *testing.T) {
	var store machine.GradientStore
	u, _ := sumOfSquares(t, 2, 1)
	inner := newMachine(t, u.Graph(), machine.WithSharedGradients(&store))
	b := graphtest.New(tensor.Float64, 0)
	must(gorgonia.ApplyOp(userOp{do: func(v gorgonia.Value) (gorgonia.Value, error) { return v, inner.RunAll() }}, b.Normal(1, 2)))
	require.ErrorContains(t, newMachine(t, b.Graph, machine.WithSharedGradients(&store)).RunAll(), "must take turns")
	require.NoError(t, inner.RunAll())
}
