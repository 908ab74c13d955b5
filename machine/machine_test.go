package machine_test

import (
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/sample"
	"github.com/gorgonia-rope/rope/machine"
)

var (
	must   = gorgonia.Must
	floats = graphtest.Floats
)

func newMachine(t testing.TB, g *gorgonia.ExprGraph, opts ...machine.Option) *machine.Machine {
	t.Helper()
	m, err := machine.New(g, opts...)
	require.NoError(t, err)
	return m
}

func run(t testing.TB, g *gorgonia.ExprGraph, opts ...machine.Option) *machine.Machine {
	t.Helper()
	m := newMachine(t, g, opts...)
	require.NoError(t, m.RunAll())
	return m
}

func grad(t testing.TB, loss *gorgonia.Node, wrt ...*gorgonia.Node) {
	t.Helper()
	_, err := gorgonia.Grad(loss, wrt...)
	require.NoError(t, err)
}

func vector(values ...float64) *tensor.Dense { return graphtest.Tensor(values, len(values)) }

func TestWhichNodesHaveValues(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Input([]float64{1, 2}, 2)
	doubled := must(gorgonia.Add(x, x))
	squared := must(gorgonia.Square(doubled))
	total := must(gorgonia.Sum(squared))
	unread := must(gorgonia.Neg(squared))
	grad(t, must(gorgonia.Neg(total)), x)

	// Values that another machine has left must not show through.
	require.NoError(t, gorgonia.NewTapeMachine(b.Graph, gorgonia.BindDualValues(x)).RunAll())
	require.NoError(t, gorgonia.Let(x, vector(2, 3)))
	m := run(t, b.Graph, machine.Keep(doubled))
	require.NoError(t, m.Close())

	assert.Equal(t, []float64{2, 3}, floats(x.Value()))
	assert.Equal(t, []float64{4, 6}, floats(doubled.Value()))
	assert.Nil(t, squared.Value())
	assert.Equal(t, []float64{52}, floats(total.Value()))
	assert.Equal(t, []float64{-16, -36}, floats(unread.Value()))
	assert.Equal(t, []float64{-16, -24}, graphtest.Grad(x))
}

func TestValuesOutlastOtherMachines(t *testing.T) {
	var (
		losses gorgonia.Nodes
		want   [][]float64
	)
	for seed := range uint64(8) {
		b := graphtest.New(tensor.Float64, seed)
		results, loss := sample.Random(b, 12)
		grad(t, loss, b.Inputs...)
		run(t, b.Graph, machine.Keep(results[7]))
		for _, n := range []*gorgonia.Node{loss, results[7], b.Inputs[0].Deriv()} {
			losses, want = append(losses, n), append(want, floats(n.Value()))
		}
	}
	for i, n := range losses {
		assert.Equal(t, want[i], floats(n.Value()))
	}
}

func TestEveryRunComputes(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Input([]float64{1, 2}, 2)
	var read, readInput gorgonia.Value
	squared := must(gorgonia.Square(x))
	gorgonia.Read(squared, &read)
	gorgonia.Read(x, &readInput)
	y := must(gorgonia.Neg(squared))
	m := run(t, b.Graph)
	assert.Equal(t, []float64{1, 4}, floats(read))

	x.Value().Data().([]float64)[0] = 3
	assert.Equal(t, []float64{1, 2}, floats(readInput))
	require.NoError(t, m.RunAll())
	assert.Equal(t, []float64{9, 4}, floats(read))

	require.NoError(t, gorgonia.Let(x, vector(5, 6)))
	m.Reset()
	require.NoError(t, m.RunAll())
	assert.Equal(t, []float64{-25, -36}, floats(y.Value()))
}

func TestResultCanBeFedBack(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Input([]float64{1, 2}, 2)
	y := must(gorgonia.Add(must(gorgonia.Square(x)), x))
	m := run(t, b.Graph)
	require.NoError(t, gorgonia.Let(x, y.Value()))
	for range 2 {
		require.NoError(t, m.RunAll())
		assert.Equal(t, []float64{2, 6}, floats(x.Value()))
		assert.Equal(t, []float64{6, 42}, floats(y.Value()))
	}
}

func TestAViewOfAResultCanBeFedBack(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Input([]float64{1, 2, 3, 4}, 2, 2)
	y := must(gorgonia.Add(x, x))
	m := run(t, b.Graph)
	view := y.Value().(*tensor.Dense).ShallowClone()
	require.NoError(t, view.T())
	require.NoError(t, gorgonia.Let(x, view))
	require.NoError(t, m.RunAll())
	assert.Equal(t, []float64{2, 6, 4, 8}, floats(x.Value()))
	assert.Equal(t, []float64{4, 12, 8, 16}, floats(y.Value()))
}

func TestLongFloat32SumsStayExact(t *testing.T) {
	const rows = 1 << 19
	for _, shape := range [][]int{{2, rows, 2}, {1, 2 * rows, 2}, {4, rows, 1}} {
		b := graphtest.New(tensor.Float32, 0)
		mean := must(gorgonia.Mean(b.Input(slices.Repeat([]float64{0.1}, 4*rows), shape...), 1))
		run(t, b.Graph)
		assert.InEpsilon(t, 0.1, floats(mean.Value())[0], 2e-5, shape) // adding row by row is off by 4e-3
	}
}

func TestAGraphBeyondAnyMemoryIsRefused(t *testing.T) {
	if math.MaxInt == math.MaxInt32 {
		t.Skip("an int cannot hold the shape")
	}
	x := gorgonia.NewMatrix(gorgonia.NewGraph(), tensor.Float64, gorgonia.WithName("x"), gorgonia.WithShape(1<<25, 1<<25))
	_, err := machine.New(must(gorgonia.Exp(x)).Graph())
	require.ErrorContains(t, err, "must fit in memory")
}

func TestAReadCanBeFedBack(t *testing.T) {
	for _, shape := range [][]int{nil, {1}} {
		b := graphtest.New(tensor.Float64, 0)
		x := b.Input([]float64{1}, shape...)
		var doubled gorgonia.Value
		gorgonia.Read(must(gorgonia.Add(x, x)), &doubled)
		m := run(t, b.Graph)
		require.NoError(t, gorgonia.Let(x, doubled))
		for range 2 {
			require.NoError(t, m.RunAll())
			assert.Equal(t, []float64{2}, floats(x.Value()))
			assert.Equal(t, []float64{4}, floats(doubled))
		}
	}
}

// This is how Gorgonia's examples step through a data set.
func TestASliceCanBeMovedBetweenRuns(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Input([]float64{1, 2, 3, 4, 5, 6}, 3, 2)
	row := must(gorgonia.Slice(x, gorgonia.S(0)))
	loss := must(gorgonia.Sum(must(gorgonia.Square(row))))
	grad(t, loss, x)
	m := run(t, b.Graph)
	require.NoError(t, gorgonia.UnsafeLet(row, gorgonia.S(1)))
	require.NoError(t, m.RunAll())
	assert.Equal(t, []float64{25}, floats(loss.Value()))
	assert.Equal(t, []float64{0, 0, 6, 8, 0, 0}, graphtest.Grad(x))

	require.NoError(t, gorgonia.UnsafeLet(row, gorgonia.S(3)))
	require.ErrorContains(t, m.RunAll(), "gorgonia.Slice")
	assert.Nil(t, loss.Value())
	require.NoError(t, gorgonia.UnsafeLet(row, gorgonia.S(2)))
	require.NoError(t, m.RunAll())
	assert.Equal(t, []float64{61}, floats(loss.Value()))
}

func TestSineOfAHugeFloat32(t *testing.T) {
	b := graphtest.New(tensor.Float32, 0)
	x := b.Input([]float64{1e30, -3e9}, 2)
	y := must(gorgonia.Sin(x))
	run(t, b.Graph)
	for i, angle := range floats(x.Value()) {
		assert.Equal(t, float32(math.Sin(angle)), float32(floats(y.Value())[i]))
	}
}

func TestSharedGradientCanBeFedBack(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	u, v := b.Input([]float64{1, 2}, 2), b.Input([]float64{3, 4}, 2)
	grad(t, must(gorgonia.Sum(must(gorgonia.Square(must(gorgonia.Add(u, v)))))), u, v)
	m := run(t, b.Graph)
	du, err := u.Grad()
	require.NoError(t, err)
	require.NoError(t, gorgonia.Let(v, du))
	for range 2 {
		require.NoError(t, m.RunAll())
		assert.Equal(t, []float64{8, 12}, floats(v.Value()))
		assert.Equal(t, []float64{18, 28}, graphtest.Grad(u))
	}

	require.NoError(t, m.Close())
	require.NoError(t, gorgonia.Let(v, u.Value()))
	require.NoError(t, gorgonia.NewTapeMachine(b.Graph).RunAll())
	assert.Equal(t, []float64{4, 8}, graphtest.Grad(u))
}

func TestResultMayBeReshapedOrRecycled(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	y := must(rope.Apply(b.Normal(1, 2, 4), []int{1, 2}))
	m := run(t, b.Graph)
	want := floats(y.Value())
	for _, change := range []func(){
		func() { require.NoError(t, y.Value().(*tensor.Dense).T()) },
		func() { require.NoError(t, y.Value().(*tensor.Dense).Reshape(8)) },
		b.Graph.UnbindAllNonInputs,
	} {
		change()
		require.NoError(t, m.RunAll())
		assert.Equal(t, tensor.Shape{2, 4}, y.Value().Shape())
		assert.Equal(t, want, floats(y.Value()))
	}
}

func TestViewsAsInputs(t *testing.T) {
	view := tensor.New(tensor.WithShape(3, 2), tensor.WithBacking([]float64{1, 4, 2, 5, 3, 6}))
	require.NoError(t, view.T())
	g := gorgonia.NewGraph()
	x := gorgonia.NodeFromAny(g, view, gorgonia.WithName("x"))
	y := must(gorgonia.Reshape(x, tensor.Shape{6}))
	run(t, g)
	assert.Equal(t, []float64{1, 2, 3, 4, 5, 6}, floats(y.Value()))
	assert.Equal(t, []float64{1, 4, 2, 5, 3, 6}, view.Data())
}

// Solvers clear a gradient as they use it.
func TestGorgoniasSolverOnGradientsThatAreOneNode(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	u, v, s := b.Input([]float64{1, 2}, 2), b.Input([]float64{3, 4}, 2), b.Input([]float64{5})
	grad(t, must(gorgonia.Add(must(gorgonia.Sum(must(gorgonia.Add(u, v)))), s)), u, v, s)
	m := newMachine(t, b.Graph)
	solver := gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.5))
	for range 2 {
		require.NoError(t, m.RunAll())
		require.NoError(t, solver.Step(gorgonia.NodesToValueGrads(b.Inputs)))
	}
	assert.Equal(t, []float64{0, 1}, floats(u.Value()))
	assert.Equal(t, []float64{2, 3}, floats(v.Value()))
	assert.Equal(t, []float64{4}, floats(s.Value()))
}

func TestSubgraphAndClone(t *testing.T) {
	b := graphtest.New(tensor.Float64, 3)
	_, loss := sample.Random(b, 20)
	grad(t, loss, b.Inputs...)
	clone := b.Graph.Clone().(*gorgonia.ExprGraph)
	run(t, b.Graph.SubgraphRoots(loss))
	want := floats(loss.Value())
	assert.Nil(t, b.Inputs[0].Deriv().Value())

	run(t, b.Graph)
	run(t, clone)
	assert.Equal(t, want, floats(loss.Value()))
	assert.Equal(t, graphtest.Grad(b.Inputs[0]), graphtest.Grad(clone.ByName("x0")[0]))
}

func TestNodesWhoseHashesCollide(t *testing.T) {
	g := gorgonia.NewGraph()
	input := func(name string, values ...int) *gorgonia.Node {
		return gorgonia.NewVector(g, tensor.Int, gorgonia.WithName(name), gorgonia.WithShape(3), gorgonia.WithValue(tensor.New(tensor.WithBacking(values))))
	}
	p, q := input("pos_6b46c02", 1, 2, 3), input("pos_ea840f94", 10, 20, 30)
	require.Equal(t, p.Hashcode(), q.Hashcode())
	sum := must(gorgonia.Add(p, q))
	run(t, g)
	assert.Equal(t, []int{11, 22, 33}, sum.Value().Data())
}

// Frequent garbage collections also show whether a scalar is freed while Gorgonia's own op uses it.
func TestGoroutinesShareAWeight(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	weight := graphtest.New(tensor.Float64, 0).Normal(1, 8, 8).Value()
	var wg sync.WaitGroup
	for seed := range uint64(4) {
		b := graphtest.New(tensor.Float64, seed)
		x, w := b.Normal(1, 3+int(seed), 8), gorgonia.NodeFromAny(b.Graph, weight, gorgonia.WithName("w"))
		h := must(gorgonia.Mul(must(gorgonia.Tanh(must(gorgonia.Mul(x, w)))), must(gorgonia.Transpose(w))))
		grad(t, must(gorgonia.Sum(must(gorgonia.Square(h)))), w, x)
		m := run(t, b.Graph)
		want := graphtest.Grad(w)
		wg.Add(1)
		go func() {
			defer wg.Done()
			for range 200 {
				if !assert.NoError(t, m.RunAll()) || !assert.Equal(t, want, graphtest.Grad(w)) {
					return
				}
			}
		}()
	}
	wg.Wait()
}

// A userOp is gorgonia.Iop, which returns its operand, with another Do.
type userOp struct {
	gorgonia.Iop
	do func(gorgonia.Value) (gorgonia.Value, error)
}

func (op userOp) Do(values ...gorgonia.Value) (gorgonia.Value, error) { return op.do(values[0]) }

func TestOpThatReturnsItsOperand(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	squared := must(gorgonia.Square(b.Input([]float64{2, 3}, 2)))
	same := must(gorgonia.ApplyOp(gorgonia.Iop{}, squared))
	y := must(gorgonia.Sub(must(gorgonia.Neg(squared)), same))
	run(t, b.Graph)
	assert.Equal(t, []float64{-8, -18}, floats(y.Value()))
}

func TestFailuresNameTheNode(t *testing.T) {
	cause := errors.New("planted")
	for name, c := range map[string]struct {
		do   func(gorgonia.Value) (gorgonia.Value, error)
		is   error
		text string
	}{
		"error":         {func(gorgonia.Value) (gorgonia.Value, error) { return nil, cause }, cause, "planted"},
		"panic":         {func(gorgonia.Value) (gorgonia.Value, error) { panic(cause) }, cause, "panic: planted"},
		"panic in text": {func(gorgonia.Value) (gorgonia.Value, error) { panic("in text") }, nil, "panic: in text"},
		"no result":     {func(gorgonia.Value) (gorgonia.Value, error) { return nil, nil }, nil, "returned no value"},
	} {
		b := graphtest.New(tensor.Float64, 0)
		failing := false
		y := must(gorgonia.ApplyOpWithName(userOp{do: func(v gorgonia.Value) (gorgonia.Value, error) {
			if failing {
				return c.do(v)
			}
			return v, nil
		}}, "culprit", b.Input([]float64{1, 2}, 2)))
		m := run(t, b.Graph)

		failing = true
		err := m.RunAll()
		require.ErrorContains(t, err, "machine: node culprit: ", name)
		require.ErrorContains(t, err, c.text, name)
		if c.is != nil {
			require.ErrorIs(t, err, c.is, name)
		}
		assert.Nil(t, y.Value(), name)

		failing = false
		require.NoError(t, m.RunAll(), name)
		assert.Equal(t, []float64{1, 2}, floats(y.Value()), name)
	}
}

func TestBadInputs(t *testing.T) {
	g := gorgonia.NewGraph()
	x := gorgonia.NewVector(g, tensor.Float64, gorgonia.WithName("x"), gorgonia.WithShape(4))
	must(rope.Apply(x, []int{1}))
	m := newMachine(t, g)
	err := m.RunAll()
	require.ErrorIs(t, err, machine.ErrNoValue)
	require.ErrorContains(t, err, "node x: ")

	gorgonia.WithValue(vector(1, 2))(x)
	require.ErrorContains(t, m.RunAll(), "node x: holds a value of shape [2]")
}

func TestBadArguments(t *testing.T) {
	b, other := graphtest.New(tensor.Float64, 0), graphtest.New(tensor.Float64, 0)
	x := b.Normal(1, 2)
	for text, opt := range map[string]machine.Option{
		"option 0 is nil": nil,
		"kept node 0":     machine.Keep(nil),
		"kept node 1":     machine.Keep(x, other.Normal(1, 2)),
	} {
		_, err := machine.New(b.Graph, opt)
		require.ErrorContains(t, err, text)
	}
	_, err := machine.New(nil)
	require.ErrorContains(t, err, "graph is nil")
	require.Error(t, new(machine.Machine).RunAll())
	run(t, gorgonia.NewGraph())

	set := gorgonia.Set(x, b.Normal(1, 2))
	_, err = machine.New(b.Graph)
	require.ErrorContains(t, err, fmt.Sprintf("node %s: gorgonia.Set", set.Name()))
}
