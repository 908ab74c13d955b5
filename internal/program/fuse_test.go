package program_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/program"
)

var must = gorgonia.Must

// compile returns the program for the gradients of the mean of y.
func compile(t *testing.T, y *gorgonia.Node, wrt ...*gorgonia.Node) *program.Program {
	_, err := gorgonia.Grad(must(gorgonia.Mean(y)), wrt...)
	require.NoError(t, err)
	p, err := program.New(introspect.Needed(y.Graph().AllNodes(), nil), program.Options{})
	require.NoError(t, err)
	return p
}

func TestANormAndItsGradientStoreNothingBetween(t *testing.T) {
	const rows, width = 512, 128
	b := graphtest.New(tensor.Float32, 0)
	x, gain := b.Normal(1, rows, width), b.Normal(1, 1, width)
	size := must(gorgonia.Sqrt(must(gorgonia.Mean(must(gorgonia.Square(x)), 1))))
	normalized := must(gorgonia.BroadcastHadamardDiv(x, size, nil, []byte{1}))
	scaled := must(gorgonia.BroadcastHadamardProd(normalized, gain, nil, []byte{0}))

	scratch, _ := compile(t, must(gorgonia.Tanh(scaled)), x, gain).Bytes()
	assert.Less(t, scratch, rows*width)
}

func TestGradientsThatNobodyAskedForTakeNoMemory(t *testing.T) {
	const width = 256
	b := graphtest.New(tensor.Float32, 0)
	adapter := b.Normal(1, 2, width)
	x := adapter
	for range 4 {
		x = must(gorgonia.Tanh(must(gorgonia.Mul(x, b.Normal(0.1, width, width)))))
	}
	scratch, kept := compile(t, x, adapter).Bytes()
	assert.Less(t, scratch+kept, width*width, "a frozen weight's gradient would be four times that")
}

// The gradient of each step has the size of all the steps.
func TestGradientsOfManySlicesOrGathersAreAddedInPlace(t *testing.T) {
	const steps, width = 100, 512
	for name, take := range map[string]func(x *gorgonia.Node, step int) *gorgonia.Node{
		"Slice": func(x *gorgonia.Node, step int) *gorgonia.Node { return must(gorgonia.Slice(x, gorgonia.S(step))) },
		"ByIndices": func(x *gorgonia.Node, step int) *gorgonia.Node {
			index := tensor.New(tensor.WithShape(1), tensor.WithBacking([]int{step}))
			return must(gorgonia.ByIndices(x, gorgonia.NodeFromAny(x.Graph(), index, gorgonia.WithName(fmt.Sprint("index", step))), 0))
		},
	} {
		x := graphtest.New(tensor.Float32, 0).Normal(1, steps, width)
		state := take(x, 0)
		for step := 1; step < steps; step++ {
			state = must(gorgonia.Tanh(must(gorgonia.Add(state, take(x, step)))))
		}
		scratch, kept := compile(t, state, x).Bytes()
		assert.Less(t, scratch+kept, 4*int(x.Value().MemSize()), name)
	}
}

func TestAnActivationHoldsOnlyItsInputAndItsResult(t *testing.T) {
	const rows, width, hidden = 256, 8, 1024
	b := graphtest.New(tensor.Float32, 0)
	up, down := b.Normal(1, width, hidden), b.Normal(1, hidden, width)
	x := must(gorgonia.Mul(b.Normal(1, rows, width), up))
	gate := must(gorgonia.Tanh(must(gorgonia.Add(x, must(gorgonia.Cube(x))))))
	y := must(gorgonia.HadamardProd(must(gorgonia.Sin(x)), must(gorgonia.Exp(gate))))

	// The third array is the gradient of y.
	scratch, _ := compile(t, must(gorgonia.Square(must(gorgonia.Mul(y, down)))), up, down).Bytes()
	assert.Less(t, scratch, 7*rows*hidden*4/2)
}
