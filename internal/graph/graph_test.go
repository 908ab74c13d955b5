package graph_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/sample"
	"github.com/gorgonia-rope/rope/machine"
)

type (
	node = *gorgonia.Node
	args = graph.Args[float64]
)

var (
	must = gorgonia.Must
)

// A forward is a kernel without a gradient.
type forward func(out []float64, in args) error

func (k forward) Forward(out []float64, in args) error { return k(out, in) }

// product is a·b. It counts the backward passes that were given what they asked for.
type product struct{ served *int }

func (product) Forward(out []float64, in args) error {
	for i, a := range in.Floats(0) {
		out[i] = a * in.Floats(1)[i]
	}
	copy(in.Saved, out)
	return nil
}

func (k product) Backward(grads [][]float64, dy []float64, in args) error {
	if in.Saved != nil && slices.Equal(in.Saved, in.Result) {
		*k.served++
	}
	for i, d := range dy {
		for input, grad := range grads {
			if grad != nil {
				grad[i] = d * in.Floats(1 - input)[i]
			}
		}
	}
	return nil
}

func apply(t *testing.T, s graph.Spec, k graph.Kernel[float64], operands ...node) node {
	t.Helper()
	var inputs []graph.Input
	for i, n := range operands {
		in, err := graph.Data(string(rune('a'+i)), n)
		require.NoError(t, err)
		inputs = append(inputs, in)
	}
	s.Package, s.Name, s.Shape = "test", "Op", inputs[0].Shape
	return must(graph.Apply(s, k, inputs...))
}

func multiply(t *testing.T, a, b node, served *int) node {
	return apply(t, graph.Spec{InPlace: true, GradInPlace: true, Saved: max(1, a.DataSize()), ReadsResult: true}, product{served}, a, b)
}

func newVM(t *testing.T, kind string, g *gorgonia.ExprGraph, evaluating bool) gorgonia.VM {
	var (
		vmOpts []gorgonia.VMOpt
		own    []machine.Option
	)
	if evaluating {
		vmOpts, own = append(vmOpts, gorgonia.EvalMode()), append(own, machine.WithEvalMode())
	}
	switch kind {
	case "tape":
		return gorgonia.NewTapeMachine(g, vmOpts...)
	case "traced":
		return gorgonia.NewTapeMachine(g, append(vmOpts, gorgonia.TraceExec())...)
	case "lisp":
		return gorgonia.NewLispMachine(g, vmOpts...)
	case "lisp forward":
		return gorgonia.NewLispMachine(g, append(vmOpts, gorgonia.ExecuteFwdOnly())...)
	}
	m, err := machine.New(g, own...)
	require.NoError(t, err)
	return m
}

func TestGradientsOnEveryMachine(t *testing.T) {
	for _, kind := range []string{"tape", "lisp", "machine"} {
		b, served := graphtest.New(tensor.Float64, 0), 0
		u, v, s := b.Input([]float64{1, 2}, 2), b.Input([]float64{3, 4}, 2), b.Input([]float64{5})
		constant := gorgonia.NewConstant(tensor.New(tensor.WithBacking([]float64{10, 100})))
		y := multiply(t, multiply(t, multiply(t, u, v, &served), u, &served), constant, &served)
		loss := multiply(t, must(gorgonia.Sum(y)), s, &served)
		if kind != "lisp" {
			_, err := gorgonia.Grad(loss, b.Inputs...)
			require.NoError(t, err)
		}
		require.NoError(t, newVM(t, kind, b.Graph, false).RunAll(), kind)
		assert.Equal(t, []float64{300, 8000}, graphtest.Grad(u), kind)
		assert.Equal(t, []float64{50, 2000}, graphtest.Grad(v), kind)
		assert.Equal(t, []float64{1630}, graphtest.Grad(s), kind)
		assert.Equal(t, map[string]int{"machine": 4}[kind], served, kind)
		require.NoError(t, gradcheck.Check(loss, b.Inputs))
	}
}

func TestSecondDerivativeIsAnError(t *testing.T) {
	for _, operands := range []int{1, 2, 0} { // one gradient, packed ones, and a transposed kernel
		b := graphtest.New(tensor.Float64, 0)
		x := b.Normal(1, 2)
		y := must(rope.Apply(x, []int{1}))
		switch operands {
		case 1:
			y = multiply(t, x, gorgonia.NewConstant(tensor.New(tensor.WithBacking([]float64{1, 2}))), new(int))
		case 2:
			y = multiply(t, x, b.Normal(1, 2), new(int))
		}
		_, err := gorgonia.Grad(must(gorgonia.Sum(must(gorgonia.Square(y)))), x)
		require.NoError(t, err)
		_, err = gorgonia.Grad(must(gorgonia.Sum(must(gorgonia.Add(must(gorgonia.Square(x.Deriv())), x)))), x)
		require.ErrorContains(t, err, "cannot be differentiated again", operands)
	}
}

func TestFailingKernels(t *testing.T) {
	cause := errors.New("planted")
	for _, kind := range []string{"tape", "machine"} {
		for text, k := range map[string]forward{
			"test: planted":        func([]float64, args) error { return cause },
			"test: panic: planted": func([]float64, args) error { panic(cause) },
		} {
			b := graphtest.New(tensor.Float64, 0)
			y := apply(t, graph.Spec{}, k, b.Normal(1, 2))
			require.ErrorContains(t, newVM(t, kind, b.Graph, false).RunAll(), text)
			_, err := gorgonia.Grad(must(gorgonia.Sum(y)), b.Inputs...)
			require.ErrorContains(t, err, "test: Op has no gradient")
		}
	}
}

func TestFailingCallLeavesTheGraphAlone(t *testing.T) {
	b := graphtest.New(tensor.Float32, 0)
	x, err := graph.Data("x", b.Normal(1, 2))
	require.NoError(t, err)
	list, err := graph.Index("list", []int{1})
	require.NoError(t, err)
	_, err = graph.Apply(graph.Spec{Package: "test"}, forward(nil), list, x)
	require.ErrorContains(t, err, "test: x has dtype float32")
	assert.Len(t, b.Graph.AllNodes(), 1)
}

// A counter has a state.
type counter struct{ runs *int }

func (k counter) Forward(out []float64, in args) error {
	*k.runs++
	copy(out, in.Floats(0))
	return nil
}

func (k counter) Undo() { *k.runs-- }

func TestStatefulKernel(t *testing.T) {
	build := func(runs *int) (*graphtest.Builder, node) {
		b := graphtest.New(tensor.Float64, 0)
		return b, apply(t, graph.Spec{}, counter{runs}, apply(t, graph.Spec{}, counter{runs}, b.Normal(1, 2)))
	}
	for _, kind := range []string{"tape", "traced", "lisp forward", "machine"} {
		runs := 0
		b, _ := build(&runs)
		for range 2 {
			require.NoError(t, newVM(t, kind, b.Graph, false).RunAll(), kind)
		}
		assert.Equal(t, 4, runs, kind)
	}

	runs := 0
	b, y := build(&runs)
	require.NoError(t, gorgonia.NewTapeMachine(b.Graph).RunAll())
	clone := b.Graph.Clone().(*gorgonia.ExprGraph)
	require.ErrorContains(t, gorgonia.NewTapeMachine(clone).RunAll(), "in a clone of its graph")
	_, err := machine.New(clone)
	require.ErrorContains(t, err, "in a clone of its graph")
	assert.Equal(t, 2, runs)

	apply(t, graph.Spec{}, forward(func([]float64, args) error { return errors.New("planted") }), y)
	require.Error(t, newVM(t, "machine", b.Graph, false).RunAll())
	assert.Equal(t, 2, runs)

	b, y = build(&runs)
	must(gorgonia.Sum(y))
	require.ErrorContains(t, gorgonia.NewLispMachine(b.Graph).RunAll(), "has no gradient")
	assert.Equal(t, 2, runs)
}

// draws returns what two nodes of one seed draw on each of two runs.
func draws[S int | node](t *testing.T, kind string, evaluating bool, seed func(*gorgonia.ExprGraph) S) (drawn [2][]uint64) {
	b := graphtest.New(tensor.Float64, 0)
	x, err := graph.Data("x", b.Normal(1, 1))
	require.NoError(t, err)
	for i := range drawn {
		in, err := graph.Seed(seed(b.Graph))
		require.NoError(t, err)
		must(graph.Apply(graph.Spec{Shape: x.Shape}, forward(func(_ []float64, in args) error {
			assert.Equal(t, !evaluating, in.Training(1))
			drawn[i] = append(drawn[i], in.Seed(1))
			return nil
		}), x, in))
	}
	for range 2 {
		require.NoError(t, newVM(t, kind, b.Graph, evaluating).RunAll())
	}
	return drawn
}

func TestSeeds(t *testing.T) {
	number := func(n int) func(*gorgonia.ExprGraph) int { return func(*gorgonia.ExprGraph) int { return n } }
	want := draws(t, "machine", false, number(7))
	other := draws(t, "machine", false, number(8))
	all := slices.Concat(want[0], want[1], other[0], other[1])
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(all))), 8)
	for _, kind := range []string{"tape", "lisp forward", "machine"} {
		assert.Equal(t, want, draws(t, kind, false, number(7)), kind)
		draws(t, kind, true, number(7))
		byNode := draws(t, kind, false, func(g *gorgonia.ExprGraph) node { return gorgonia.NodeFromAny(g, 7, gorgonia.WithName("step")) })
		assert.Equal(t, byNode[0][0], byNode[0][1], kind)
		assert.NotEqual(t, byNode[0], byNode[1], kind)
	}
}

func TestHashesDependOnTheGraphAlone(t *testing.T) {
	hashes := func() (all []uint32) {
		b := graphtest.New(tensor.Float64, 1)
		_, loss := sample.Random(b, 60)
		_, err := gorgonia.Grad(loss, b.Inputs...)
		require.NoError(t, err)
		for _, n := range b.Graph.AllNodes() {
			all = append(all, n.Hashcode())
		}
		return all
	}
	assert.Equal(t, hashes(), hashes())
}

func TestNewNodeAvoidsAHashInUse(t *testing.T) {
	build := func(name string) (decoy, y node) {
		b := graphtest.New(tensor.Float64, 0)
		x := b.Normal(1, 2)
		decoy = gorgonia.NewScalar(b.Graph, tensor.Float64, gorgonia.WithName(name))
		return decoy, apply(t, graph.Spec{}, forward(nil), x)
	}
	decoy, y := build("_")
	taken := y.Hashcode()
	decoy, y = build(collidingName(decoy.Hashcode(), taken))
	require.Equal(t, taken, decoy.Hashcode())
	assert.NotEqual(t, taken, y.Hashcode())
}

// collidingName returns a name for an input that has the hash want, given its
// hash under the name "_". It works FNV-1a from both ends.
func collidingName(known, want uint32) string {
	const prime, inverse = 16777619, 899433627
	back := func(h uint32, text string) uint32 {
		for _, c := range slices.Backward([]byte(text)) {
			h = h*inverse ^ uint32(c)
		}
		return h
	}
	const noOperands = "\x00"
	heads := map[uint32]string{}
	for i := range 1 << 17 {
		h, head := back(known, "_"+noOperands), fmt.Sprint(i)
		for _, c := range []byte(head) {
			h = (h ^ uint32(c)) * prime
		}
		heads[h] = head
	}
	for i := 0; ; i++ {
		tail := fmt.Sprint("_", i)
		if head, ok := heads[back(want, tail+noOperands)]; ok {
			return head + tail
		}
	}
}
