package rope_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// checkGradients runs gradcheck, and holds every machine to the same gradients.
func checkGradients(t *testing.T, shapes [][]int, build func(in gorgonia.Nodes) *gorgonia.Node) {
	t.Helper()
	newInputs := func() gorgonia.Nodes {
		b := graphtest.New(tensor.Float64, 1)
		for _, shape := range shapes {
			b.Normal(1, shape...)
		}
		return b.Inputs
	}
	gradients := func(run runner) (all []float64) {
		in, untouched := newInputs(), newInputs()
		y := build(in)
		for i, grad := range run(t, project(y, graphtest.Tensor(reference.Normal[float64](seeded(99), y.DataSize()), y.Shape()...)), in...) {
			all = append(all, elements[float64](grad)...)
			require.Equal(t, untouched[i].Value().Data(), in[i].Value().Data(), "an input changed")
		}
		return all
	}

	in := newInputs()
	require.NoError(t, gradcheck.Check(build(in), in))
	want := gradients(machines["machine"]) // which gradcheck runs on too
	approx.Absolute(t, want, gradients(machines["tape"]), 1e-12)
	approx.Absolute(t, want, gradients(machines["lisp"]), 1e-12)
}

func TestGradient(t *testing.T) {
	positions := []int{5, -1, 300}
	for name, opts := range map[string][]rope.Option{
		"default": nil,
		"halves":  {rope.WithPairing(rope.Halves), rope.WithRotaryDim(4)},
		"yarn":    {rope.WithScaling(rope.YaRN{Factor: 16, OriginalLength: 64})},
		"reuse":   {rope.WithOutputReuse(), rope.WithHeads(2)},
	} {
		apply := func(x *gorgonia.Node) *gorgonia.Node { return must(rope.Apply(x, positions, opts...)) }
		t.Run(name+"/alone", func(t *testing.T) {
			checkGradients(t, [][]int{{2, 3, 8}}, func(in gorgonia.Nodes) *gorgonia.Node { return apply(in[0]) })
		})
		t.Run(name+"/fan-out", func(t *testing.T) {
			checkGradients(t, [][]int{{3, 8}, {8, 8}}, func(in gorgonia.Nodes) *gorgonia.Node {
				h := must(gorgonia.Mul(in[0], in[1]))
				y := apply(h)
				return must(gorgonia.Add(must(gorgonia.HadamardProd(y, apply(y))), must(gorgonia.Add(apply(h), h))))
			})
		})
	}
}

func TestGradientThroughAttention(t *testing.T) {
	checkGradients(t, [][]int{{4, 6}, {6, 8}, {6, 8}, {6, 8}}, func(in gorgonia.Nodes) *gorgonia.Node {
		heads := func(w *gorgonia.Node) *gorgonia.Node { // [H,S,D]
			split := must(gorgonia.Reshape(must(gorgonia.Mul(in[0], w)), tensor.Shape{4, 2, 4}))
			return must(gorgonia.Transpose(split, 1, 0, 2))
		}
		q, k := must(rope.Apply(heads(in[1]), count(0, 4))), must(rope.Apply(heads(in[2]), count(0, 4)))
		scores := must(gorgonia.BatchedMatMul(q, must(gorgonia.Transpose(k, 0, 2, 1))))
		return must(gorgonia.BatchedMatMul(must(gorgonia.SoftMax(scores)), heads(in[3])))
	})
}

func TestPositionNodeTypes(t *testing.T) {
	x, shape := reference.Normal[float32](seeded(1), 24), []int{3, 8}
	want := rotated(rotated(x, shape, []int{7, 0, 100}), shape, []int{7, 0, 100})
	for _, positions := range []*tensor.Dense{
		graphtest.Tensor([]int{7, 0, 100}, 3), graphtest.Tensor([]int8{7, 0, 100}, 3), graphtest.Tensor([]int16{7, 0, 100}, 3), graphtest.Tensor([]int32{7, 0, 100}, 3),
		graphtest.Tensor([]int64{7, 0, 100}, 1, 3), graphtest.Tensor([]uint{7, 0, 100}, 3), graphtest.Tensor([]uint8{7, 0, 100}, 3), graphtest.Tensor([]uint16{7, 0, 100}, 3),
		graphtest.Tensor([]uint32{7, 0, 100}, 3), graphtest.Tensor([]uint64{7, 0, 100}, 3), graphtest.Tensor([]float32{7, 0, 100}, 3, 1), graphtest.Tensor([]float64{7, 0, 100}, 3),
	} {
		for name, run := range machines {
			g := gorgonia.NewGraph()
			node := input(g, "x", graphtest.Tensor(x, shape...))
			y := must(rope.Apply(must(rope.Apply(node, input(g, "p", positions))), gorgonia.NewConstant(positions)))
			value := watch(name, y)
			run(t, must(gorgonia.Sum(y)), node)
			require.Equal(t, want, value().Data(), "%v on %s", positions.Dtype(), name)
		}
	}
}

func TestScalarPositions(t *testing.T) {
	x, shape := reference.Normal[float64](seeded(1), 16), []int{2, 1, 8}
	for position, newNode := range map[float64]func(*gorgonia.ExprGraph) *gorgonia.Node{
		1: func(*gorgonia.ExprGraph) *gorgonia.Node { return gorgonia.NewConstant(1) }, // named like Grad's seed
		9: func(g *gorgonia.ExprGraph) *gorgonia.Node {
			return gorgonia.NewScalar(g, tensor.Int, gorgonia.WithName("p"), gorgonia.WithValue(9))
		},
		2.5: func(g *gorgonia.ExprGraph) *gorgonia.Node {
			return gorgonia.NewScalar(g, tensor.Float32, gorgonia.WithName("p"), gorgonia.WithValue(float32(2.5)))
		},
	} {
		for _, run := range machines {
			g := gorgonia.NewGraph()
			node := input(g, "x", graphtest.Tensor(x, shape...))
			dx := run(t, project(must(rope.Apply(node, newNode(g))), graphtest.Tensor(x, shape...)), node)[0]
			approx.Absolute(t, plain(8, 1, rope.Adjacent).apply(x, shape, []float64{position}, -1), elements[float64](dx), 1e-14)
		}
	}
}

func TestConstantsOfTheGraph(t *testing.T) {
	checkGradients(t, [][]int{{2, 4}}, func(in gorgonia.Nodes) *gorgonia.Node {
		g := in[0].Graph()
		y := must(rope.Apply(in[0], g.Constant(graphtest.Tensor([]int{1, 2}, 2))))
		return must(rope.ApplyTables(y, g.Constant(graphtest.Tensor([]float64{1, 2, 3, 4}, 2, 2)), g.Constant(graphtest.Tensor([]float64{5, 6, 7, 8}, 2, 2))))
	})
}

func TestPositionsChangeBetweenRuns(t *testing.T) {
	for _, seq := range []int{2, 300} { // the tables of the two sizes are kept differently
		g, shape := gorgonia.NewGraph(), []int{2, seq, 8}
		x, positions := reference.Normal[float32](seeded(1), size(shape)), graphtest.Tensor(count(0, 2*seq), 2, seq)
		node := input(g, "p", positions)
		y := must(rope.Apply(input(g, "x", graphtest.Tensor(x, shape...)), node))
		vm := gorgonia.NewTapeMachine(g)
		var got, want [][]float32
		run := func(positions []int) {
			vm.Reset()
			require.NoError(t, vm.RunAll())
			got, want = append(got, y.Value().Data().([]float32)), append(want, rotated(x, shape, positions))
		}
		run(positions.Ints())
		positions.Ints()[seq] = -5
		run(positions.Ints())
		require.NoError(t, gorgonia.Let(node, graphtest.Tensor(count(77, 2*seq), 2, seq)))
		run(count(77, 2*seq))
		require.Equal(t, want, got, "earlier results must stay as they were")
		require.NoError(t, vm.Close())
	}
}

func TestOpsNeverMerge(t *testing.T) {
	g, shape := gorgonia.NewGraph(), []int{20, 20, 8}
	x := reference.Normal[float32](seeded(1), size(shape))
	node, first, second := input(g, "x", graphtest.Tensor(x, shape...)), count(0, 20), count(0, 20)
	second[10] = 500
	want := map[*gorgonia.Node][]float32{}
	for _, positions := range [][]int{first, second} {
		for _, opt := range []rope.Option{
			rope.WithBase(10000), rope.WithBase(10001), rope.WithPairing(rope.Halves), rope.WithRotaryDim(4), rope.WithRotaryOffset(4),
			rope.WithSeqAxis(0), rope.WithHeads(2), rope.WithClockwise(), rope.WithScaling(byLength), rope.WithScaling(rope.Linear{Factor: 2}),
		} {
			y, list := rotated(x, shape, positions, opt), slices.Clone(positions)
			constant := graphtest.Tensor(positions, 20)
			want[must(rope.Apply(node, list, opt))] = y
			want[must(rope.Apply(node, gorgonia.NewConstant(constant), opt))] = y
			clear(list)
			constant.Zero()
		}
	}
	require.Len(t, want, 40)
	require.NoError(t, graphtest.RunTape(g))
	for n, y := range want {
		require.Equal(t, y, n.Value().Data())
	}
	require.Len(t, g.Inputs(), 1, "positions must not show up as inputs to train")
}

func TestOutputReuse(t *testing.T) {
	g, shape, positions := gorgonia.NewGraph(), []int{3, 8}, count(1, 3)
	x := reference.Normal[float32](seeded(1), 24)
	node := input(g, "x", graphtest.Tensor(x, shape...))
	y := must(rope.Apply(node, positions, rope.WithOutputReuse()))
	first := evaluate[float32](t, y)
	g.UnbindAllNonInputs() // recycles the result's header
	bystander := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...))
	second := evaluate[float32](t, y)
	require.Same(t, &first[0], &second[0])
	require.Equal(t, rotated(x, shape, positions), second)
	require.Equal(t, make([]float32, 24), bystander.Data())

	require.NoError(t, gorgonia.Let(node, y.Value()))
	third := evaluate[float32](t, y)
	require.Equal(t, rotated(x, shape, positions), second, "a result fed back is an input")
	require.Equal(t, rotated(second, shape, positions), third)
}

func TestClonedGraph(t *testing.T) {
	g, x := gorgonia.NewGraph(), reference.Normal[float32](seeded(1), 24)
	gorgonia.WithName("y")(must(rope.Apply(input(g, "x", graphtest.Tensor(x, 3, 8)), count(1, 3))))
	clone := g.Clone().(*gorgonia.ExprGraph)
	require.Equal(t, rotated(x, []int{3, 8}, count(1, 3)), evaluate[float32](t, clone.ByName("y")[0]))
	require.Contains(t, g.ToDot(), "RoPE")
}

func TestRunRejectsBadValues(t *testing.T) {
	good := func() *tensor.Dense { return graphtest.Tensor(make([]float32, 24), 3, 8) }
	for message, c := range map[string]struct{ x, positions *tensor.Dense }{
		"x holds a value of shape [2 4], must match":       {graphtest.Tensor(make([]float32, 8), 2, 4), graphtest.Tensor([]float64{0, 1, 2}, 3)},
		"x holds a value of shape [8 3], must match":       {graphtest.Tensor(make([]float32, 24), 8, 3), graphtest.Tensor([]float64{0, 1, 2}, 3)},
		"positions holds a value of shape [2], must match": {good(), graphtest.Tensor([]float64{0, 1}, 2)},
		"positions has NaN at index 1":                     {good(), graphtest.Tensor([]float64{0, math.NaN(), 2}, 3)},
		"positions has -Inf at index 2":                    {good(), graphtest.Tensor([]float64{0, 1, math.Inf(-1)}, 3)},
		"positions has 4.294967297e+09 at index 0":         {good(), graphtest.Tensor([]float64{1<<32 + 1, 1, 2}, 3)},
	} {
		g := gorgonia.NewGraph()
		x := gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithName("x"), gorgonia.WithShape(3, 8), gorgonia.WithValue(c.x))
		p := gorgonia.NewVector(g, tensor.Float64, gorgonia.WithName("p"), gorgonia.WithShape(3), gorgonia.WithValue(c.positions))
		op := must(rope.Apply(x, p)).Op()
		require.ErrorContains(t, graphtest.RunTape(g), message)

		_, err := op.Do(graphtest.Tensor(make([]float64, 24), 3, 8), graphtest.Tensor([]float64{0, 1, 2}, 3))
		require.ErrorContains(t, err, "x has dtype float64, must be float32")
		_, err = op.Do(nil, nil)
		require.ErrorContains(t, err, "must hold a dense tensor")
		_, err = op.Do(c.x)
		require.ErrorContains(t, err, "must have 2")
	}
}
