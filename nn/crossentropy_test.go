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
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

func plainCrossEntropy(logits []float64, labels []int) []float64 {
	classes := len(logits) / len(labels)
	var total, count float64
	for i, label := range labels {
		if label < 0 {
			continue
		}
		var sum float64
		for _, logit := range logits[i*classes:][:classes] {
			sum += math.Exp(logit)
		}
		total -= math.Log(math.Exp(logits[i*classes+label]) / sum)
		count++
	}
	return []float64{total / max(1, count)}
}

// someLabels ignores every fifth token, and the last.
func someLabels(n, classes int) []int {
	labels := make([]int, n)
	for i := range labels {
		if labels[i] = i * 7919 % classes; i%5 == 1 || i == n-1 && n > 1 {
			labels[i] = -100
		}
	}
	return labels
}

func TestCrossEntropy(t *testing.T) {
	for _, shape := range [][]int{{5}, {1, 4}, {4, 1}, {2, 3, 11}, {70, 65}} {
		classes := shape[len(shape)-1]
		labels := someLabels(tensor.Shape(shape).TotalSize()/classes, classes)
		opCase{
			[][]int{shape}, nil,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.CrossEntropy(in[0], labels) },
			func(in [][]float64) []float64 { return plainCrossEntropy(in[0], labels) },
		}.check(t)
	}
}

func TestLinearCrossEntropy(t *testing.T) {
	for _, c := range []struct {
		tokens  []int
		classes int
	}{{[]int{1}, 5}, {[]int{2, 4}, 11}} {
		labels := someLabels(tensor.Shape(c.tokens).TotalSize(), c.classes)
		opCase{
			[][]int{append(slices.Clone(c.tokens), 3), {c.classes, 3}}, nil,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) {
				return nn.LinearCrossEntropy(in[0], in[1], opIndices(in[0].Graph(), labels, c.tokens...))
			},
			func(in [][]float64) []float64 { return plainCrossEntropy(plainLinear(in[0], in[1], 3), labels) },
		}.check(t)
	}
}

// The vocabulary is large enough to need several chunks, of which the last is short.
func TestLinearCrossEntropyEqualsItsTwoOps(t *testing.T) {
	const tokens, width, classes = 90, 2, 33000
	labels := someLabels(tokens, classes)
	fused := opCase{inputs: [][]int{{tokens, width}, {classes, width}}}
	apart := fused
	fused.build = func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.LinearCrossEntropy(in[0], in[1], labels) }
	apart.build = func(in gorgonia.Nodes) (*gorgonia.Node, error) {
		return nn.CrossEntropy(gorgonia.Must(nn.Linear(in[0], in[1])), labels)
	}
	checkFused(t, fused, apart)
}

// checkFused holds a fused loss to its ops apart, and returns the gradients of x and w.
func checkFused(t *testing.T, fused, apart opCase) []float64 {
	y, _ := apart.graph(t, tensor.Float64)
	value, grads := opValue(t, "machine", y), apart.gradients(t, "machine", tensor.Float64, 0, 1)
	for on := range opMachines {
		y, _ := fused.graph(t, tensor.Float64)
		checkClose(t, tensor.Float64, value, opValue(t, on, y))
		checkClose(t, tensor.Float64, grads, fused.gradients(t, on, tensor.Float64, 0, 1))
	}
	assert.True(t, slices.Equal(fused.onThreads(t, 1), fused.onThreads(t, 4)), "the bits depend on the threads")
	return grads
}

// The logits are a result here, so their gradient takes their place, unless they are kept.
func TestCrossEntropyLeavesKeptLogits(t *testing.T) {
	g := gorgonia.NewGraph()
	x, w := opRandom(0, 2, 3), opRandom(1, 4, 3)
	in := opInput(g, tensor.Float32, x, 2, 3)
	logits := gorgonia.Must(nn.Linear(in, opInput(g, tensor.Float32, w, 4, 3)))
	opGrad(t, gorgonia.Must(nn.CrossEntropy(logits, []int{1, 2})), gorgonia.Nodes{in})
	vm, err := machine.New(g, machine.Keep(logits))
	require.NoError(t, err)
	require.NoError(t, vm.RunAll())
	checkClose(t, tensor.Float32, plainLinear(x, w, 3), graphtest.Floats(logits.Value()))
}

// The same machine first runs with labels, so that its buffers are not clean.
func TestLossesWithoutAnyLabelAreZero(t *testing.T) {
	for _, fused := range []bool{false, true} {
		g := gorgonia.NewGraph()
		x, w := opInput(g, tensor.Float32, opRandom(0, 6), 2, 3), opInput(g, tensor.Float32, opRandom(1, 12), 4, 3)
		labels := opIndices(g, []int32{1, 2}, 2)
		loss, err := nn.LinearCrossEntropy(x, w, labels)
		if !fused {
			loss, err = nn.CrossEntropy(gorgonia.Must(nn.Linear(x, w)), labels)
		}
		require.NoError(t, err)
		vm := opMachines["machine"](t, loss, gorgonia.Nodes{x, w})
		require.NoError(t, vm.RunAll())
		copy(labels.Value().Data().([]int32), []int32{-1, -100})
		require.NoError(t, vm.RunAll())
		assert.Equal(t, []float64{0}, graphtest.Floats(loss.Value()))
		for _, n := range []*gorgonia.Node{x, w} {
			assert.Equal(t, make([]float64, n.DataSize()), graphtest.Grad(n))
		}
	}
}

func TestCrossEntropyOfExtremeLogits(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	for _, c := range []struct {
		logits []float64
		labels []int
		loss   float64
		grad   []float64
	}{
		{[]float64{0, 0, 1000, 0}, []int{-1, 1}, 1000, []float64{0, 0, 1, -1}},
		{[]float64{-1e30, -1e30, 1e30, 1e30}, []int{0, 1}, math.Ln2, []float64{-0.25, 0.25, 0.25, -0.25}},
		{[]float64{-inf, 3, nan, inf}, []int{1, -1}, 0, []float64{0, 0, 0, 0}},
	} {
		logits := opInput(gorgonia.NewGraph(), tensor.Float32, c.logits, 2, 2)
		loss := gorgonia.Must(nn.CrossEntropy(logits, c.labels))
		checkClose(t, tensor.Float32, c.grad, opGradients(t, "machine", loss, logits))
		checkClose(t, tensor.Float32, []float64{c.loss}, graphtest.Floats(loss.Value()))
	}
	for at := range 41 {
		logits := opRandom(0, 41)
		logits[at] = nan
		loss := gorgonia.Must(nn.CrossEntropy(opInput(gorgonia.NewGraph(), tensor.Float32, logits, 41), []int{7}))
		assert.True(t, math.IsNaN(opValue(t, "machine", loss)[0]), "a NaN at %d is lost", at)
	}
}
