package gradcheck_test

import (
	"math"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/custom"
	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/sample"
)

var (
	must   = gorgonia.Must
	dtypes = []tensor.Dtype{tensor.Float64, tensor.Float32}
)

// A faulty kernel is the identity on its first input, with a gradient that is
// multiplied by a factor for each element.
type faulty[T elem.Float] func(element int) float64

func (faulty[T]) Forward(out []T, in graph.Args[T]) error {
	copy(out, in.Floats(0))
	return nil
}

func (k faulty[T]) Backward(grads [][]T, dy []T, _ graph.Args[T]) error {
	for i, d := range dy {
		grads[0][i] = d * T(k(i))
	}
	return nil
}

func plant(x *gorgonia.Node, factor func(element int) float64) *gorgonia.Node {
	in, _ := graph.Data("x", x)
	spec := graph.Spec{Package: "test", Name: "Faulty", Shape: in.Shape}
	if in.Dtype == tensor.Float32 {
		return must(graph.Apply[float32](spec, faulty[float32](factor), in))
	}
	return must(graph.Apply[float64](spec, faulty[float64](factor), in))
}

func everywhere(factor float64) func(int) float64 { return func(int) float64 { return factor } }

var message = regexp.MustCompile(`^gradcheck: input (\w+), element (\d+) at \[[\d ]*\]: the gradient is (\S+), but central differences give ([^,]+)`)

// requireMismatch returns what the error says.
func requireMismatch(t *testing.T, err error, input *gorgonia.Node) (element int, gradient, difference float64) {
	t.Helper()
	require.Error(t, err)
	parts := message.FindStringSubmatch(err.Error())
	require.NotNil(t, parts, err)
	require.Equal(t, input.Name(), parts[1])
	element, _ = strconv.Atoi(parts[2])
	gradient, _ = strconv.ParseFloat(parts[3], 64)
	difference, _ = strconv.ParseFloat(parts[4], 64)
	return element, gradient, difference
}

func TestPlantedFaults(t *testing.T) {
	for _, dtype := range dtypes {
		for _, width := range []int{4, 96} {
			wrongRow := width - 3
			for name, factor := range map[string]func(int) float64{
				"sign": everywhere(-1), "factor": everywhere(2), "small factor": everywhere(1.05), "none": everywhere(0),
				"NaN": everywhere(math.NaN()),
				"row": func(i int) float64 {
					if i/width == wrongRow {
						return 0
					}
					return 1
				},
			} {
				t.Run(dtype.String()+"/"+strconv.Itoa(width)+"/"+name, func(t *testing.T) {
					b := graphtest.New(dtype, 1)
					x, w := b.Normal(1, 5, width), b.Normal(0.1, width, width)
					y := must(gorgonia.Tanh(must(gorgonia.Mul(x, plant(w, factor)))))
					if width < 10 {
						y = must(gorgonia.Sum(y))
					}
					element, gradient, difference := requireMismatch(t, gradcheck.Check(y, b.Inputs), w)
					require.NotEqual(t, 1.0, factor(element))
					if name != "NaN" {
						require.InDelta(t, factor(element), gradient/difference, 0.02)
					}
				})
			}
		}
	}
}

func TestDroppedShareOfAFanOut(t *testing.T) {
	for _, dtype := range dtypes {
		b := graphtest.New(dtype, 0)
		x := b.Input([]float64{3}, 1)
		y := must(gorgonia.Add(must(gorgonia.Square(x)), plant(x, everywhere(0))))
		_, gradient, difference := requireMismatch(t, gradcheck.Check(y, b.Inputs), x)
		assert.InDelta(t, 6, gradient, 1e-6)
		assert.InDelta(t, 7, difference, 1e-3)
	}
}

func TestGorgoniasInverseSqrt(t *testing.T) {
	for _, dtype := range dtypes {
		b := graphtest.New(dtype, 0)
		x := b.Input([]float64{4})
		_, gradient, difference := requireMismatch(t, gradcheck.Check(must(gorgonia.InverseSqrt(x)), b.Inputs), x)
		assert.InDelta(t, -4, gradient, 1e-6)
		assert.InDelta(t, -0.0625, difference, 1e-4)
	}
}

func TestOneWrongElementInAMillion(t *testing.T) {
	if testing.Short() {
		t.Skip("large")
	}
	const wrong = 777_777
	b := graphtest.New(tensor.Float64, 0)
	w := b.Normal(0.03, 1024, 1024)
	y := must(gorgonia.Mul(b.Normal(1, 2, 1024), plant(w, func(i int) float64 { return min(1, math.Abs(float64(i-wrong))) })))
	element, _, _ := requireMismatch(t, gradcheck.Check(y, gorgonia.Nodes{w}), w)
	assert.Equal(t, wrong, element)
}

func TestNoFalseAlarmOnRandomGraphs(t *testing.T) {
	graphs := 60
	if testing.Short() {
		graphs = 6
	}
	for seed := range uint64(graphs) {
		b := graphtest.New(dtypes[seed%2], seed)
		_, loss := sample.Random(b, 1+int(seed)%15)
		assert.NoError(t, gradcheck.Check(loss, b.Inputs, gradcheck.WithSeed(seed)), seed)
	}
}

// A loss is large beside the gradients of most weights.
func TestFaultsInASmallGradient(t *testing.T) {
	for dtype, scale := range map[tensor.Dtype]float64{tensor.Float64: 1e-7, tensor.Float32: 2e-4} {
		for _, factor := range []float64{1, 0, -1} {
			b := graphtest.New(dtype, 0)
			x := b.Input([]float64{0.01, -0.02, 0.03}, 3)
			small := must(gorgonia.Mul(must(gorgonia.Sum(plant(x, everywhere(factor)))), b.Input([]float64{scale})))
			if err := gradcheck.Check(must(gorgonia.Add(small, b.Input([]float64{5}))), gorgonia.Nodes{x}); factor == 1 {
				require.NoError(t, err, dtype)
			} else {
				require.ErrorContains(t, err, "central differences", "%v times %v", dtype, factor)
			}
		}
	}
}

// A rotation keeps lengths, so this gradient is rounding alone.
func TestTermsThatCancel(t *testing.T) {
	squares := func(x *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Sum(must(gorgonia.Square(x)))) }
	for _, dtype := range dtypes {
		for seed := range uint64(8) {
			b := graphtest.New(dtype, seed)
			x := b.Normal(1, 4, 8)
			y := must(gorgonia.Sub(squares(must(rope.Apply(x, []int{0, 1, 2, 3}))), squares(x)))
			require.NoError(t, gradcheck.Check(y, b.Inputs), "%v, seed %d", dtype, seed)
		}
	}
}

func TestKinksOnBothSides(t *testing.T) {
	b := graphtest.New(tensor.Float32, 0)
	x := b.Input([]float64{0})
	kink := func(at float64) *gorgonia.Node {
		return must(gorgonia.Abs(must(gorgonia.Sub(x, b.Input([]float64{at})))))
	}
	y := must(gorgonia.Add(must(gorgonia.Sub(kink(-1e-5), kink(1e-5))), b.Input([]float64{1000})))
	require.NoError(t, gradcheck.Check(y, gorgonia.Nodes{x}))
}

func TestAwkwardValues(t *testing.T) {
	type node = *gorgonia.Node
	for _, dtype := range dtypes {
		for name, c := range map[string]struct {
			values []float64
			op     func(node) (node, error)
		}{
			"zeros":                 {[]float64{0, 0, 0}, gorgonia.Exp},
			"tiny":                  {[]float64{1e-9, -2e-9, 3e-9}, gorgonia.Exp},
			"large":                 {[]float64{1000, 2000, -3000}, gorgonia.Sin},
			"at and near a kink":    {[]float64{1, 0, 1e-7}, gorgonia.Rectify},
			"near the domain's end": {[]float64{1, 1e-3, 2}, gorgonia.Log},
			"masked":                {[]float64{1, math.Inf(-1), 2}, func(x node) (node, error) { return gorgonia.SoftMax(x) }},
		} {
			b := graphtest.New(dtype, 0)
			x := b.Input(c.values, 3)
			require.NoError(t, gradcheck.Check(must(c.op(x)), b.Inputs), "%s in %v", name, dtype)
			err := gradcheck.Check(must(c.op(plant(x, everywhere(0.5)))), b.Inputs)
			require.ErrorContains(t, err, "central differences", "%s in %v", name, dtype)
		}
	}
}

func TestGraphIsLeftAsItWas(t *testing.T) {
	b := graphtest.New(tensor.Float64, 5)
	_, loss := sample.Random(b, 10)
	snapshot := func() (values [][]float64) {
		for _, n := range b.Graph.AllNodes() {
			if n.Dtype() == tensor.Float64 {
				values = append(values, graphtest.Floats(n.Value()))
			}
		}
		return values
	}
	before := snapshot()
	require.NoError(t, gradcheck.Check(loss, b.Inputs))
	require.Equal(t, before, snapshot())
	require.Nil(t, b.Inputs[0].Deriv())

	_, err := gorgonia.Grad(loss, b.Inputs...)
	require.NoError(t, err)
	require.NoError(t, gorgonia.NewTapeMachine(b.Graph).RunAll())
	before = snapshot()
	require.NoError(t, gradcheck.Check(loss, b.Inputs))
	require.Equal(t, before, snapshot())
}

func TestRandomNodesAndStatisticsStayFixed(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Normal(1, 2, 2, 3, 3)
	normal, _, _, op, err := gorgonia.BatchNorm(x, b.Normal(1, 1, 2, 1, 1), b.Normal(1, 1, 2, 1, 1), 0.9, 1e-5)
	require.NoError(t, err)
	y := must(gorgonia.HadamardProd(normal, gorgonia.GaussianRandomNode(b.Graph, tensor.Float64, 0, 1, 2, 2, 3, 3)))
	mean, _ := op.Stats()
	before := graphtest.Floats(mean)
	require.NoError(t, gradcheck.Check(y, b.Inputs))
	mean, _ = op.Stats()
	assert.Equal(t, before, graphtest.Floats(mean))
}

func TestSeedAndTolerance(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	y := plant(b.Normal(1, 4), everywhere(1.001))
	first := gradcheck.Check(y, b.Inputs)
	require.Error(t, first)
	assert.Equal(t, first.Error(), gradcheck.Check(y, b.Inputs).Error())
	assert.NotEqual(t, first.Error(), gradcheck.Check(y, b.Inputs, gradcheck.WithSeed(1)).Error())
	assert.NoError(t, gradcheck.Check(y, b.Inputs, gradcheck.WithTolerance(0.01)))
}

func TestBadArguments(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x, unused := b.Normal(1, 64), b.Normal(1, 64)
	empty := gorgonia.NewVector(b.Graph, tensor.Float64, gorgonia.WithName("empty"), gorgonia.WithShape(64))
	y, wrt := must(gorgonia.Sin(x)), gorgonia.Nodes{x}
	drifting := must(custom.Apply("Noise", nil, func(y []float64, _ [][]float64) error {
		y[0] = b.Random.Float64()
		return nil
	}, func([][]float64, []float64, [][]float64) error { return nil }, x))
	for text, err := range map[string]error{
		"y is nil":                           gradcheck.Check(nil, wrt),
		"wrt is empty":                       gradcheck.Check(y, nil),
		"wrt[0] is nil":                      gradcheck.Check(y, gorgonia.Nodes{nil}),
		"must be an input":                   gradcheck.Check(y, gorgonia.Nodes{y}),
		"does not depend on input x1":        gradcheck.Check(y, gorgonia.Nodes{unused}),
		"node empty: the input has no value": gradcheck.Check(must(gorgonia.Add(x, empty)), wrt),
		"of y is NaN":                        gradcheck.Check(must(gorgonia.Log(x)), wrt),
		"changes from run to run":            gradcheck.Check(drifting, wrt),
		"option 0 is nil":                    gradcheck.Check(y, wrt, nil),
		"tolerance is NaN":                   gradcheck.Check(y, wrt, gradcheck.WithTolerance(math.NaN())),
	} {
		assert.ErrorContains(t, err, text)
	}
}

func TestTransformer(t *testing.T) {
	for _, dtype := range dtypes {
		b := graphtest.New(dtype, 0)
		assert.NoError(t, gradcheck.Check(sample.Transformer(b, 1, 2, 3, 32), b.Inputs))
	}
}

func BenchmarkAMillionWeights(b *testing.B) {
	for _, dtype := range dtypes {
		for _, length := range []int{8, 128} {
			g := graphtest.New(dtype, 0)
			loss := sample.Transformer(g, 5, 2, length, 128)
			b.Run(dtype.String()+"/"+strconv.Itoa(2*length)+" tokens", func(b *testing.B) {
				for b.Loop() {
					require.NoError(b, gradcheck.Check(loss, g.Inputs))
				}
			})
		}
	}
}
