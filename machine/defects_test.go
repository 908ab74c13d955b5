package machine_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/machine"
)

func TestWrongGradientsAreRefused(t *testing.T) {
	type node = *gorgonia.Node
	for _, c := range []struct {
		name, instead string
		shape         []int
		op            func(node) (node, error)
	}{
		{"InverseSqrt", "Inverse(Sqrt(x))", []int{4}, gorgonia.InverseSqrt},
		{"InverseSqrt", "Inverse(Sqrt(x))", nil, gorgonia.InverseSqrt},
		{"Log2", "Log", []int{4}, gorgonia.Log2},
		{"OuterProd", "Mul", []int{4}, func(x node) (node, error) { return gorgonia.OuterProd(x, must(gorgonia.Sin(x))) }},
	} {
		b := graphtest.New(tensor.Float64, 0)
		x, w := b.Normal(1, c.shape...), b.Normal(1)
		y := must(c.op(must(gorgonia.Exp(x))))
		require.Error(t, gradcheck.Check(y, gorgonia.Nodes{x}), "%s is right after all", c.name)
		if !y.IsScalar() {
			y = must(gorgonia.Sum(y))
		}
		loss := must(gorgonia.Mul(y, w))

		// The forward pass is right, and so are gradients that pass it by.
		clone := b.Graph.Clone().(*gorgonia.ExprGraph)
		grad(t, clone.Node(loss.ID()).(node), clone.ByName(w.Name())[0])
		run(t, clone)

		grad(t, loss, x)
		run(t, b.Graph.SubgraphRoots(loss))
		_, err := machine.New(b.Graph)
		require.ErrorContains(t, err, "gorgonia."+c.name)
		require.ErrorContains(t, err, c.instead)
	}
}

func TestTheMeanOfCTCLossIsRefused(t *testing.T) {
	for _, reduction := range []gorgonia.Reduction{gorgonia.ReductionMean, gorgonia.ReductionSum} {
		b := graphtest.New(tensor.Float64, 0)
		ints := func(name string, values []int, shape ...int) *gorgonia.Node {
			return gorgonia.NodeFromAny(b.Graph, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)), gorgonia.WithName(name))
		}
		x := b.Normal(1, 5, 2, 4)
		loss := must(gorgonia.CTCLoss(must(gorgonia.LogSoftMax(x, 2)), ints("targets", []int{1, 2, 3, 1}, 2, 2),
			ints("frames", []int{5, 5}, 2), ints("labels", []int{2, 2}, 2), reduction))
		run(t, b.Graph)
		mismatch := gradcheck.Check(loss, b.Inputs)
		grad(t, loss, x)
		if _, err := machine.New(b.Graph); reduction == gorgonia.ReductionSum {
			require.NoError(t, mismatch)
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, mismatch, "use ReductionSum")
			require.ErrorContains(t, err, "use ReductionSum")
		}
	}
}

func TestWrongValuesAreRefused(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Input([]float64{1, 2, 3}, 3)
	m := must(gorgonia.Max(x))
	y := must(gorgonia.Add(must(gorgonia.Log(must(gorgonia.Sum(must(gorgonia.Exp(must(gorgonia.Sub(x, m)))))))), m))
	must(gorgonia.Sparsemax(b.Normal(1, 2, 3), 1))
	run(t, b.Graph)
	assert.InDelta(t, math.Log(math.E+math.Exp(2)+math.Exp(3)), floats(y.Value())[0], 1e-12)

	for name, wrong := range map[string]*gorgonia.Node{
		"LogSumExp": must(gorgonia.LogSumExp(x, 0)),
		"Sparsemax": must(gorgonia.Sparsemax(b.Normal(1, 2, 3), 0)),
	} {
		_, err := machine.New(b.Graph.SubgraphRoots(wrong))
		require.ErrorContains(t, err, "gorgonia."+name)
	}
}

func TestMiscountedSliceIsRefused(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Normal(1, 8)
	must(gorgonia.Slice(x, gorgonia.S(0, 8, 2)))
	run(t, b.Graph)
	must(gorgonia.Slice(x, gorgonia.S(1, 8, 2)))
	_, err := machine.New(b.Graph)
	require.ErrorContains(t, err, "gorgonia.Slice miscounts")
}

func TestMergedSlicesAreRefused(t *testing.T) {
	for _, c := range []struct {
		length, width    int
		starts           []int
		computed, merged bool
	}{
		{512, 256, []int{0, 256}, false, true},
		{384, 128, []int{0, 128, 256}, false, true},
		{2304, 768, []int{0, 768, 1536}, true, true},
		{1024, 256, []int{0, 256, 512}, true, true},
		{1024, 256, []int{0, 0, 0}, false, false}, // as each layer takes the start of a table
		{600, 200, []int{0, 200, 400}, true, false},
		{512, 32, []int{0, 0}, true, false},
		{256, 128, []int{0, 0}, true, false},
	} {
		b := graphtest.New(tensor.Float64, 0)
		x := b.Normal(1, 2, c.length)
		if c.computed {
			x = must(gorgonia.Sin(x))
		}
		var part *gorgonia.Node
		for _, start := range c.starts {
			part = must(gorgonia.Slice(x, nil, gorgonia.S(start, start+c.width)))
		}
		_, ofMachine := machine.New(b.Graph)
		_, ofOp := rope.Apply(part, []int{0, 1})
		for _, err := range []error{ofMachine, ofOp} {
			if c.merged {
				assert.ErrorContains(t, err, "nn.Split", c)
			} else {
				assert.NoError(t, err, c)
			}
		}
	}
}

func TestMergedGradientsOfConcatAreRefused(t *testing.T) {
	for _, c := range []struct {
		parts  int
		shape  []int
		merged bool
	}{{2, []int{3, 256}, true}, {3, []int{3, 128}, true}, {2, []int{3, 128}, false}, {3, []int{3, 1}, false}, {2, []int{3, 2, 128}, false}} {
		b := graphtest.New(tensor.Float64, 0)
		for range c.parts {
			b.Normal(1, c.shape...)
		}
		loss := must(gorgonia.Sum(must(gorgonia.Sin(must(gorgonia.Concat(1, b.Inputs...))))))
		require.Equal(t, c.merged, gradcheck.Check(loss, b.Inputs) != nil, c)
		grad(t, loss, b.Inputs...)
		if _, err := machine.New(b.Graph); c.merged {
			assert.ErrorContains(t, err, "gorgonia.Concat", c)
		} else {
			assert.NoError(t, err, c)
		}
	}
}

func TestSecondGradIsRefused(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Normal(1, 3)
	grad(t, must(gorgonia.Sum(must(gorgonia.Cube(x)))), x)
	grad(t, must(gorgonia.Sum(must(gorgonia.Square(x.Deriv())))), x)
	_, err := machine.New(b.Graph)
	require.ErrorContains(t, err, "a second gorgonia.Grad")
}

func TestTwoGradsThatDoNotMeetAreRight(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	u, v := b.Input([]float64{1, 2}, 2), b.Input([]float64{3, 4}, 2)
	grad(t, must(gorgonia.Sum(must(gorgonia.Square(u)))), u)
	grad(t, must(gorgonia.Sum(must(gorgonia.HadamardProd(u, v)))), v)
	run(t, b.Graph)
	assert.Equal(t, []float64{2, 4}, graphtest.Grad(u))
	assert.Equal(t, []float64{1, 2}, graphtest.Grad(v))
}

func TestCancelledNegationsAreNoSecondGrad(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x, w := b.Input([]float64{1, 2}, 2), b.Input([]float64{3, 4}, 2)
	difference := must(gorgonia.Sub(w, must(gorgonia.Neg(x))))
	grad(t, must(gorgonia.Sum(must(gorgonia.Square(difference)))), x)
	run(t, b.Graph)
	assert.Equal(t, []float64{8, 12}, graphtest.Grad(x))
}

func TestSoftMaxShiftsEachRow(t *testing.T) {
	for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		b := graphtest.New(dtype, 0)
		rows := []float64{0, 0, 1000, 0, -1100, -1100}
		p, logP := must(gorgonia.SoftMax(b.Input(rows, 3, 2))), must(gorgonia.LogSoftMax(b.Input(rows, 3, 2)))
		run(t, b.Graph)
		assert.Equal(t, []float64{0.5, 0.5, 1, 0, 0.5, 0.5}, floats(p.Value()))
		assert.InDeltaSlice(t, []float64{-math.Ln2, -math.Ln2, 0, -1000, -math.Ln2, -math.Ln2}, floats(logP.Value()), 1e-7)
	}
}

// The sizes are past those at which threads share the work.
func TestSumsAndBroadcastsMatchTheTapeMachine(t *testing.T) {
	for _, shape := range [][]int{{7}, {40_001}, {3, 1}, {1, 5}, {3, 20_001}, {20_001, 3}, {5, 70, 130}, {4, 1, 9}} {
		for _, axes := range [][]int{nil, {0}, {1}, {2}, {0, 1}, {1, 2}, {0, 2}} {
			if len(axes) > 0 && axes[len(axes)-1] >= len(shape) {
				continue
			}
			var results [2][]float64
			for i := range results {
				b := graphtest.New(tensor.Float64, 0)
				x, w := b.Normal(1, shape...), b.Normal(1, shape...)
				loss := must(gorgonia.Sin(must(gorgonia.Sum(must(gorgonia.HadamardProd(x, w)), axes...))))
				if !loss.IsScalar() {
					loss = must(gorgonia.Mean(loss))
				}
				grad(t, loss, x)
				vm := []gorgonia.VM{newMachine(t, b.Graph), gorgonia.NewTapeMachine(b.Graph)}[i]
				require.NoError(t, vm.RunAll(), "%v along %v", shape, axes)
				results[i] = append(graphtest.Grad(x), floats(loss.Value())...)
			}
			require.InDeltaSlice(t, results[1], results[0], 1e-10, "%v along %v", shape, axes)
		}
	}
}

func TestReductionsToOneNumber(t *testing.T) {
	for _, shape := range [][]int{{6}, {6, 1}, {2, 3}, {1, 3, 2}} {
		g := gorgonia.NewGraph()
		x := gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking([]float32{-3, -8, -2, -9, -4, -5})), gorgonia.WithName("x"))
		n := gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking([]int{1, 2, 3, 9, 5, 6})), gorgonia.WithName("n"))
		largest, count, most := must(gorgonia.Max(x)), must(gorgonia.Sum(n)), must(gorgonia.Max(n))
		run(t, g)
		assert.Equal(t, float32(-2), largest.Value().Data(), shape)
		assert.Equal(t, 26, count.Value().Data(), shape)
		assert.Equal(t, 9, most.Value().Data(), shape)
	}
}

func TestOpsAlongEveryAxis(t *testing.T) {
	for _, shape := range [][]int{{4}, {4, 2}, {2, 3, 4}, {2, 3, 4, 5}, {2, 3, 2, 3, 2}} {
		for axis, length := range shape {
			b := graphtest.New(tensor.Float64, 0)
			x, other := b.Normal(1, shape...), b.Normal(1, shape...)
			list := []int{1, 0, 1}
			indices := gorgonia.NodeFromAny(b.Graph, tensor.New(tensor.WithBacking(list)), gorgonia.WithName("indices"))
			sum, largest, picked := must(gorgonia.Sum(x, axis)), must(gorgonia.Max(x, axis)), must(gorgonia.ByIndices(x, indices, axis))
			p, logP := must(gorgonia.SoftMax(x, axis)), must(gorgonia.LogSoftMax(other, axis))
			m := run(t, b.Graph)

			values, inner := floats(x.Value()), max(1, tensor.Shape(shape[axis+1:]).TotalSize())
			for i, got := range floats(sum.Value()) {
				wantSum, wantLargest, first := 0.0, math.Inf(-1), i/inner*inner*length+i%inner
				var exponentials float64
				for j := range length {
					v := values[first+j*inner]
					wantSum, wantLargest, exponentials = wantSum+v, max(wantLargest, v), exponentials+math.Exp(v)
				}
				require.InDelta(t, wantSum, got, 1e-14)
				require.Equal(t, wantLargest, floats(largest.Value())[i])
				require.InDelta(t, math.Exp(values[first])/exponentials, floats(p.Value())[first], 1e-14)
				for j, index := range list {
					require.Equal(t, values[first+index*inner], floats(picked.Value())[(i/inner*len(list)+j)*inner+i%inner])
				}
			}
			for _, y := range (gorgonia.Nodes{sum, picked, p}) {
				require.NoError(t, gradcheck.Check(y, gorgonia.Nodes{x}), "%v along %d of %v", y, axis, shape)
			}
			require.NoError(t, gradcheck.Check(logP, gorgonia.Nodes{other}))

			list[0] = length
			require.ErrorContains(t, m.RunAll(), "out of range")
		}
	}
}
