package introspect_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/nn"
)

func TestNeededDropsUnwantedGradients(t *testing.T) {
	b := graphtest.New(tensor.Float32, 0)
	data, w, frozen := b.Normal(1, 2, 3), b.Normal(1, 3, 4), b.Normal(1, 4, 5)
	h := must(gorgonia.Mul(must(gorgonia.Mul(data, w)), frozen))
	h = must(gorgonia.Pow(must(gorgonia.HadamardDiv(h, b.Normal(1, 2, 5))), gorgonia.NewConstant(float32(2))))
	h = must(nn.SwiGLU(must(gorgonia.Sub(h, b.Normal(1, 2, 5))), b.Normal(1, 2, 5)))
	loss := must(gorgonia.Sum(h))
	grad(t, loss, w)
	assert.ElementsMatch(t, introspect.Sorted(gorgonia.Nodes{loss, w.Deriv()}), introspect.Needed(b.Graph.AllNodes(), nil))
}

func TestNeededKeepsWhatTheUserAskedFor(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x, data := b.Normal(1, 3), b.Normal(1, 3)
	h := must(gorgonia.Sin(x))
	y := must(gorgonia.Pow(must(gorgonia.HadamardProd(h, data)), gorgonia.NewConstant(2.0)))
	before := must(gorgonia.Log(introspect.Operands(y)[0])) // the gradient of the exponent has this node too
	grads, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{b.Normal(1, 3)}, gorgonia.Nodes{h})
	require.NoError(t, err)

	needed := introspect.Needed(b.Graph.AllNodes(), nil)
	dropped := slices.DeleteFunc(slices.Clone(b.Graph.AllNodes()), needed.Contains)
	require.NotEmpty(t, dropped)
	assert.Subset(t, needed, gorgonia.Nodes{before, grads[0]})
	for _, n := range dropped {
		assert.Contains(t, introspect.Needed(b.Graph.AllNodes(), gorgonia.Nodes{n}), n)
	}

	again := must(gorgonia.HadamardProd(h, introspect.Operands(y)[0].Deriv())) // the gradient of data
	require.Contains(t, dropped, again)
	after, read := must(gorgonia.Cos(grads[0])), gorgonia.Read(dropped[0], new(gorgonia.Value))
	assert.Subset(t, introspect.Needed(b.Graph.AllNodes(), nil), gorgonia.Nodes{again, after, read, dropped[0]})
}
