package custom_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/custom"
	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/machine"
)

var must = gorgonia.Must

// dot only ever adds to its results, and writes both gradients.
func dot(a, b *gorgonia.Node) (*gorgonia.Node, error) {
	return custom.Apply("Dot", nil, func(y []float64, x [][]float64) error {
		for i := range x[0] {
			y[0] += x[0][i] * x[1][i]
		}
		return nil
	}, func(dx [][]float64, dy []float64, x [][]float64) error {
		for i := range x[0] {
			dx[0][i] += dy[0] * x[1][i]
			dx[1][i] += dy[0] * x[0][i]
		}
		return nil
	}, a, b)
}

func newMachine(t *testing.T, loss *gorgonia.Node, wrt ...*gorgonia.Node) *machine.Machine {
	t.Helper()
	if len(wrt) > 0 {
		_, err := gorgonia.Grad(loss, wrt...)
		require.NoError(t, err)
	}
	m, err := machine.New(loss.Graph())
	require.NoError(t, err)
	return m
}

func TestEveryMachine(t *testing.T) {
	for _, name := range []string{"machine", "TapeMachine", "LispMachine"} {
		b := graphtest.New(tensor.Float32, 0)
		x := b.Input([]float64{-1, 2, 0.5, -3}, 2, 2)
		loss := must(gorgonia.Sum(must(squaredReLU(must(squaredReLU(x))))))
		require.NoError(t, gradcheck.Check(loss, b.Inputs))
		var vm gorgonia.VM = gorgonia.NewLispMachine(b.Graph)
		if name != "LispMachine" {
			vm = newMachine(t, loss, x)
		}
		if name == "TapeMachine" {
			vm = gorgonia.NewTapeMachine(b.Graph)
		}
		require.NoError(t, vm.RunAll(), name)
		assert.Equal(t, []float64{16.0625}, graphtest.Floats(loss.Value()), name)
		assert.Equal(t, []float64{0, 32, 0.5, 0}, graphtest.Grad(x), name)
	}
}

func TestResultsStartAsZerosOnEveryRun(t *testing.T) {
	for second, want := range map[string][]float64{"frozen": {3, 4}, "constant": {3, 4}, "the same": {2, 4}} {
		b := graphtest.New(tensor.Float64, 0)
		x := b.Input([]float64{1, 2}, 2)
		other := x
		switch second {
		case "frozen":
			other = b.Input([]float64{3, 4}, 2)
		case "constant":
			other = gorgonia.NewConstant(tensor.New(tensor.WithBacking([]float64{3, 4})))
		}
		loss := must(dot(x, other))
		m := newMachine(t, loss, x)
		for range 3 {
			require.NoError(t, m.RunAll(), second)
			assert.Equal(t, want, graphtest.Grad(x), second)
			assert.Equal(t, map[bool]float64{true: 5, false: 11}[other == x], loss.Value().Data(), second)
		}
	}
}

func nothing([]float64, [][]float64) error { return nil }

func TestOpsOfOneNameStayApart(t *testing.T) {
	x := graphtest.New(tensor.Float64, 0).Normal(1, 2)
	assert.NotSame(t, must(custom.Apply("Op", nil, nothing, nil, x)), must(custom.Apply("Op", nil, nothing, nil, x)))
}

func TestBadArguments(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x, foreign, single := b.Normal(1, 2), graphtest.New(tensor.Float64, 0).Normal(1, 2), graphtest.New(tensor.Float32, 0).Normal(1, 2)
	errOf := func(_ *gorgonia.Node, err error) error { return err }
	for want, err := range map[string]error{
		"custom: name is empty":                         errOf(custom.Apply("", nil, nothing, nil, x)),
		"custom: Op: forward is nil":                    errOf(custom.Apply[float64]("Op", nil, nil, nil, x)),
		"custom: Op: there is no input":                 errOf(custom.Apply("Op", nil, nothing, nil)),
		"custom: Op: input 1 is nil":                    errOf(custom.Apply("Op", nil, nothing, nil, x, nil)),
		"input 0 has dtype float32, must be float64":    errOf(custom.Apply("Op", nil, nothing, nil, single)),
		"all inputs must be in the same one":            errOf(custom.Apply("Op", nil, nothing, nil, x, foreign)),
		"has shape [2 -1], every axis must be positive": errOf(custom.Apply("Op", tensor.Shape{2, -1}, nothing, nil, x)),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.Len(t, b.Graph.AllNodes(), 1)
}

func TestWithoutBackward(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x, w := b.Normal(1, 2), b.Normal(1)
	loss := must(gorgonia.Add(must(custom.Apply("Op", nil, nothing, nil, x)), w))
	assert.ErrorContains(t, gradcheck.Check(loss, gorgonia.Nodes{x}), "Op has no gradient")
	require.NoError(t, newMachine(t, loss, w).RunAll())
	assert.Equal(t, []float64{1}, graphtest.Grad(w))
}

func TestMistakesFailTheRun(t *testing.T) {
	errOwn := errors.New("out of luck")
	for want, backward := range map[string]func(dx [][]float64, dy []float64, x [][]float64) error{
		"custom: Op: out of luck":  func([][]float64, []float64, [][]float64) error { return errOwn },
		"index out of range":       func(dx [][]float64, _ []float64, _ [][]float64) error { dx[0][2] = 1; return nil },
		"replaced the slice dx[0]": func(dx [][]float64, _ []float64, x [][]float64) error { dx[0] = x[0]; return nil },
	} {
		x := graphtest.New(tensor.Float64, 0).Normal(1, 2)
		assert.ErrorContains(t, newMachine(t, must(custom.Apply("Op", nil, nothing, backward, x)), x).RunAll(), want)
	}
	x := graphtest.New(tensor.Float64, 0).Normal(1, 2)
	y := must(custom.Apply("Op", nil, func([]float64, [][]float64) error { return errOwn }, nil, x))
	assert.ErrorIs(t, newMachine(t, y).RunAll(), errOwn)
}
