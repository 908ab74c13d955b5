package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/nn"
)

var fusedLosses = map[string]func(x, w *gorgonia.Node, labels []int, opts ...nn.LossOption) (*gorgonia.Node, error){
	"LinearCrossEntropy": nn.LinearCrossEntropy[[]int],
	"LinearLogProbs":     nn.LinearLogProbs[[]int],
}

func plainLogProbs(logits []float64, labels []int) []float64 {
	classes, result := len(logits)/len(labels), make([]float64, len(labels))
	for i, label := range labels {
		if label >= 0 {
			result[i] = math.Log(plainSoftmax(logits[i*classes:][:classes], classes)[label])
		}
	}
	return result
}

func plainCap(logits []float64, c float64) []float64 {
	for i, logit := range logits {
		logits[i] = c * math.Tanh(logit/c)
	}
	return logits
}

func TestLinearLogProbs(t *testing.T) {
	for _, c := range []struct{ x, shape []int }{
		{[]int{3}, []int{1}}, {[]int{1, 3}, []int{1}}, {[]int{7, 3}, []int{7}}, {[]int{2, 4, 3}, []int{2, 4}},
	} {
		labels := someLabels(tensor.Shape(c.shape).TotalSize(), 11)
		opCase{
			[][]int{c.x, {11, 3}}, c.shape,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.LinearLogProbs(in[0], in[1], labels) },
			func(in [][]float64) []float64 { return plainLogProbs(plainLinear(in[0], in[1], 3), labels) },
		}.check(t)
	}
}

func TestLogitCap(t *testing.T) {
	const limit = 1.5
	inputs, labels := [][]int{{7, 3}, {37, 3}}, someLabels(7, 37)
	logits := func(in [][]float64) []float64 { return plainCap(plainLinear(in[0], in[1], 3), limit) }
	opCase{
		inputs, []int{7},
		func(in gorgonia.Nodes) (*gorgonia.Node, error) {
			return nn.LinearLogProbs(in[0], in[1], labels, nn.WithLogitCap(limit))
		},
		func(in [][]float64) []float64 { return plainLogProbs(logits(in), labels) },
	}.check(t)
	opCase{
		inputs, nil,
		func(in gorgonia.Nodes) (*gorgonia.Node, error) {
			return nn.LinearCrossEntropy(in[0], in[1], labels, nn.WithLogitCap(limit))
		},
		func(in [][]float64) []float64 { return plainCrossEntropy(logits(in), labels) },
	}.check(t)
}

// The vocabulary is large enough to need several chunks, of which the last is short.
// The reference picks the labels out of LogSoftMax with a one-hot matrix.
func TestLinearLogProbsInChunks(t *testing.T) {
	const tokens, width, classes = 90, 2, 33000
	labels := someLabels(tokens, classes)
	fused := opCase{inputs: [][]int{{tokens, width}, {classes, width}}, shape: []int{tokens}}
	apart := fused
	fused.build = func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.LinearLogProbs(in[0], in[1], labels) }
	apart.build = func(in gorgonia.Nodes) (*gorgonia.Node, error) {
		oneHot := make([]float64, tokens*classes)
		for i, label := range labels {
			if label >= 0 {
				oneHot[i*classes+label] = 1
			}
		}
		all := gorgonia.Must(nn.LogSoftMax(gorgonia.Must(nn.Linear(in[0], in[1]))))
		return gorgonia.Sum(gorgonia.Must(gorgonia.HadamardProd(all, opInput(all.Graph(), all.Dtype(), oneHot, tokens, classes))), 1)
	}
	grads := checkFused(t, fused, apart)
	checkClose(t, tensor.Float64, grads[:tokens*width], fused.gradients(t, "machine", tensor.Float64, 0, 0))
}

// There are more tokens than a chunk has, and more classes than a block, of which the
// last is short. The largest logit of a token may lie in any block.
func TestFusedLossesInTiles(t *testing.T) {
	if testing.Short() {
		t.Skip("it computes millions of logits")
	}
	const tokens, width, classes, limit = 1400, 3, 2100, 4
	labels := someLabels(tokens, classes)
	for _, opts := range [][]nn.LossOption{nil, {nn.WithLogitCap(limit)}} {
		c := opCase{inputs: [][]int{{tokens, width}, {classes, width}}, shape: []int{tokens}}
		c.build = func(in gorgonia.Nodes) (*gorgonia.Node, error) {
			return nn.LinearLogProbs(in[0], in[1], labels, opts...)
		}
		logits := plainLinear(c.data()[0], c.data()[1], width)
		if opts != nil {
			plainCap(logits, limit)
		}
		y, _ := c.graph(t, tensor.Float32)
		checkClose(t, tensor.Float32, plainLogProbs(logits, labels), opValue(t, "machine", y))

		// For dw, the TapeMachine uses tiles that span all classes.
		want := c.gradients(t, "tape", tensor.Float32, 0, 1)
		checkClose(t, tensor.Float32, want, c.gradients(t, "machine", tensor.Float32, 0, 1))
		checkClose(t, tensor.Float32, want[:tokens*width], c.gradients(t, "machine", tensor.Float32, 0, 0))
	}
}

// Dividing by a sequence's number of labels gives such a gradient if it has none.
func TestLinearLogProbsIgnoresTheGradientOfAnIgnoredToken(t *testing.T) {
	for _, wanted := range []int{1, 2} {
		g := gorgonia.NewGraph()
		in := gorgonia.Nodes{opInput(g, tensor.Float32, opRandom(0, 6), 2, 3), opInput(g, tensor.Float32, opRandom(1, 12), 4, 3)}
		y := gorgonia.Must(nn.LinearLogProbs(in[0], in[1], []int{-100, 2}))
		weighted := gorgonia.Must(gorgonia.HadamardProd(y, opInput(g, tensor.Float32, []float64{math.Inf(1), 1}, 2)))
		grads := opGradients(t, "machine", gorgonia.Must(gorgonia.Sum(weighted)), in[:wanted]...)
		assert.False(t, slices.ContainsFunc(grads, math.IsNaN))
		assert.Equal(t, []float64{0, 0, 0}, graphtest.Grad(in[0])[:3])
	}
}

func TestFusedLossesHoldFewLogits(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector drops pooled memory")
	}
	const tokens, width, classes = 1024, 8, 8192
	for on := range opMachines {
		for name, loss := range fusedLosses {
			g := gorgonia.NewGraph()
			x := opInput(g, tensor.Float32, opRandom(0, tokens, width), tokens, width)
			w := opInput(g, tensor.Float32, opRandom(1, classes, width), classes, width)
			vm := opMachines[on](t, opWeighted(gorgonia.Must(loss(x, w, make([]int, tokens)))), gorgonia.Nodes{x, w})
			allocated := guard.Allocated(func() { require.NoError(t, vm.RunAll()) })
			const allLogits = tokens * classes * 4
			assert.Less(t, allocated, float64(allLogits/3), "%s on %s", name, on)
		}
	}
}
