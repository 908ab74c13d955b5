package introspect_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/introspect"
)

func checkDefects(g *gorgonia.ExprGraph) error {
	described, err := introspect.DescribeAll(introspect.Needed(g.AllNodes(), nil))
	if err != nil {
		return err
	}
	return described.CheckDefects()
}

// Each case builds on x, of shape [3,512]. An empty want means that the graph is right.
func TestDefects(t *testing.T) {
	var b *graphtest.Builder
	softmax := func(x node) node { return must(gorgonia.SoftMax(x)) }
	logSoftmax := func(x node) node { return must(gorgonia.LogSoftMax(x)) }
	ln := func(x node) node { return must(gorgonia.Log(x)) }
	times := func(x, y node) node { return must(gorgonia.HadamardProd(x, y)) }
	columns := func(x node, start, end int) node { return must(gorgonia.Slice(x, nil, gorgonia.S(start, end))) }
	image := func() node { return b.Normal(1, 1, 21, 4, 4) }
	const logOfSoftmax, merged = "has turned a SoftMax", "gorgonia.Slice merges"

	for _, c := range []struct {
		name, want string
		build      func(x node)
	}{
		{"Log of a SoftMax with no other use", "", func(x node) { grad(t, times(ln(softmax(x)), b.Normal(1, 3, 512)), x) }},
		{"entropy from LogSoftMax", "", func(x node) { grad(t, times(must(gorgonia.Exp(logSoftmax(x))), logSoftmax(x)), x) }},
		{"Cube of LogSoftMax", "", func(x node) { grad(t, must(gorgonia.Cube(logSoftmax(x))), x) }},
		{"Read of LogSoftMax", "", func(x node) { gorgonia.Read(logSoftmax(x), new(gorgonia.Value)) }},
		{"Pow of SoftMax, forward", "", func(x node) { must(gorgonia.Pow(softmax(x), gorgonia.NewConstant(2.0))) }},
		{"entropy from SoftMax", logOfSoftmax, func(x node) { s := softmax(x); times(s, ln(s)) }},
		{"Log of a product with SoftMax", logOfSoftmax, func(x node) { ln(times(softmax(x), b.Normal(1, 3, 512))) }},
		{"Log of a product of two", logOfSoftmax, func(x node) { ln(times(softmax(x), softmax(b.Normal(1, 3, 512)))) }},
		{"Read, then Log", logOfSoftmax, func(x node) { s := softmax(x); gorgonia.Read(s, new(gorgonia.Value)); ln(s) }},
		{"Grad, then Log", logOfSoftmax, func(x node) { s := softmax(x); grad(t, must(gorgonia.Square(s)), x); ln(s) }},
		{"BinaryXent of SoftMax", logOfSoftmax, func(x node) { must(gorgonia.BinaryXent(softmax(x), b.Normal(1, 3, 512))) }},
		{"gradient of Pow of SoftMax", "gorgonia.Pow turns", func(x node) { grad(t, must(gorgonia.Pow(softmax(x), gorgonia.NewConstant(2.0))), x) }},
		{"Log of 1-x with another use", "UseNonStable", func(x node) {
			must(gorgonia.BinaryXent(x, b.Normal(1, 3, 512))) // puts Gorgonia's own constant 1 into the graph
			rest := must(gorgonia.Sub(gorgonia.NewConstant(1.0), must(gorgonia.Sin(x))))
			times(rest, x)
			ln(rest)
		}},

		{"SoftMax of a column", "give the axis", func(node) { softmax(b.Normal(1, 5, 1)) }},
		{"SoftMax of a column, with an axis", "", func(node) { must(gorgonia.SoftMax(b.Normal(1, 5, 1), 0)) }},
		{"SoftMax past the last axis", "has axis 2", func(x node) { must(gorgonia.SoftMax(x, 2)) }},
		{"Concat on axis -1", "has axis -1", func(x node) { must(gorgonia.Concat(-1, x, x)) }},
		{"At in the cost", "At has no gradient", func(x node) { grad(t, times(ln(must(gorgonia.At(x, 1, 1))), x), x) }},
		{"At beside the cost", "", func(x node) { ln(must(gorgonia.At(x, 1, 1))); grad(t, times(x, x), x) }},
		{"At of the data", "", func(x node) { grad(t, times(must(gorgonia.At(b.Normal(1, 2), 1)), x), x) }},
		{"Norm 1", "use Norm(Abs(x)", func(x node) { must(gorgonia.Norm(x, 1, 1)) }},
		{"Norm 3", "use Norm(Abs(x)", func(x node) { must(gorgonia.Norm(x, 1, 3)) }},
		{"Norm 1 of Abs", "", func(x node) { must(gorgonia.Norm(must(gorgonia.Abs(x)), 1, 1)) }},
		{"Norm 4", "", func(x node) { must(gorgonia.Norm(x, 1, 4)) }},

		{"two random nodes", "random nodes", func(node) {
			gorgonia.GaussianRandomNode(b.Graph, b.Dtype, 0, 1, 4)
			gorgonia.UniformRandomNode(b.Graph, b.Dtype, 2, 3, 4)
		}},
		{"two renamed random nodes", "random nodes", func(node) {
			gorgonia.WithName("first")(gorgonia.GaussianRandomNode(b.Graph, b.Dtype, 0, 1, 4))
			gorgonia.WithName("second")(gorgonia.GaussianRandomNode(b.Graph, b.Dtype, 0, 1, 4))
		}},
		{"random nodes of two shapes", "", func(node) {
			must(gorgonia.Reshape(gorgonia.GaussianRandomNode(b.Graph, b.Dtype, 0, 1, 2, 2), tensor.Shape{4}))
			gorgonia.GaussianRandomNode(b.Graph, b.Dtype, 0, 1, 4)
		}},
		{"two inputs without a name", "no name", func(node) { gorgonia.NewScalar(b.Graph, b.Dtype); gorgonia.NewScalar(b.Graph, b.Dtype) }},
		{"two Dropouts of one node", "share a mask", func(x node) { must(gorgonia.Dropout(x, 0.1)); must(gorgonia.Dropout(x, 0.5)) }},
		{"two Dropouts of the data, after Grad", "share a mask", func(x node) {
			w := b.Normal(1, 3, 512)
			grad(t, times(times(w, must(gorgonia.Dropout(x, 0.1))), must(gorgonia.Dropout(x, 0.1))), w)
		}},
		{"Dropout of everything", "probability 1", func(x node) { must(gorgonia.Dropout(x, 1)) }},

		{"halves, after Grad", merged, func(x node) { grad(t, times(columns(x, 0, 256), columns(x, 256, 512)), x) }},
		{"halves through one function, after Grad", merged, func(x node) {
			h := must(gorgonia.Exp(x))
			grad(t, must(gorgonia.Add(must(gorgonia.Sin(columns(h, 0, 256))), must(gorgonia.Sin(columns(h, 256, 512))))), x)
		}},
		{"the start of a learned table", "", func(x node) {
			h := must(gorgonia.Add(b.Normal(1, 3, 256), columns(x, 0, 256)))
			grad(t, times(h, h), x)
		}},
		{"the start of a frozen table, used twice", "", func(x node) {
			w, part := b.Normal(1, 3, 256), columns(x, 0, 256)
			grad(t, times(times(w, part), part), w)
		}},
		{"most of an axis, used twice", "", func(x node) { a := columns(x, 1, 512); grad(t, times(a, must(gorgonia.Sin(a))), x) }},
		{"the start of an axis, used twice", "", func(x node) { a := columns(x, 0, 300); grad(t, times(a, must(gorgonia.Sin(a))), x) }},
		{"quarters, after Grad", merged, func(x node) {
			grad(t, times(times(columns(x, 0, 128), columns(x, 384, 512)), must(gorgonia.Add(columns(x, 128, 256), columns(x, 256, 384)))), x)
		}},
		{"parts that do not merge", "", func(x node) { a := columns(x, 0, 200); grad(t, times(times(a, a), columns(x, 200, 400)), x) }},
		{"halves of the data, after Grad", "axis 1 of data has the slice 0:256 several times, and lacks 256:512", func(x node) {
			gorgonia.WithName("data")(x)
			w := b.Normal(1, 3, 256)
			grad(t, times(w, must(gorgonia.Sub(columns(x, 0, 256), columns(x, 256, 512)))), w)
		}},
		{"two thirds, after Grad", merged, func(node) { x := b.Normal(1, 3, 768); grad(t, times(columns(x, 0, 256), columns(x, 256, 512)), x) }},
		{"two thirds of the data", merged, func(node) { x := b.Normal(1, 3, 768); times(columns(x, 0, 256), columns(x, 256, 512)) }},
		{"a third, used twice", "", func(node) {
			x := b.Normal(1, 3, 768)
			a := columns(x, 0, 256)
			grad(t, times(a, must(gorgonia.Sin(a))), x)
		}},
		{"the start of a frozen table, in each layer", "", func(node) {
			w, table := b.Normal(1, 3, 256), b.Normal(1, 3, 2048)
			grad(t, times(times(times(w, columns(table, 0, 256)), columns(table, 0, 256)), columns(table, 0, 256)), w)
		}},
		{"two quarters, each used once", "", func(x node) { grad(t, times(columns(x, 0, 128), columns(x, 128, 256)), x) }},
		{"two quarters and the rest", "", func(x node) {
			a := times(columns(x, 0, 128), columns(x, 128, 256))
			grad(t, must(gorgonia.Add(must(gorgonia.Sum(times(a, a))), must(gorgonia.Sum(columns(x, 256, 512))))), x)
		}},
		{"a negative step", "must ascend", func(x node) { must(gorgonia.Slice(x, gorgonia.S(0, 2, -1))) }},

		{"AveragePool2D", "gorgonia.AveragePool2D divides", func(node) {
			must(gorgonia.AveragePool2D(image(), tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
		}},
		{"YOLOv3 with later anchors", "first anchors", func(node) { must(gorgonia.YOLOv3(image(), make([]float32, 12), []int{3, 4, 5}, 32, 2, 0.5)) }},
		{"Sparsemax on a middle axis", "wrong on axis 1", func(node) { must(gorgonia.Sparsemax(image(), 1)) }},
		{"Mul that does not fit", "cannot give shape", func(x node) { must(gorgonia.Mul(x, b.Normal(1, 3))) }},
		{"a 16-bit operand", "nn.Weights.Widen", func(node) {
			must(gorgonia.Transpose(gorgonia.NewMatrix(b.Graph, dense.BFloat16, gorgonia.WithShape(2, 3), gorgonia.WithName("w"))))
		}},
		{"Set", "gorgonia.Let", func(x node) { gorgonia.Set(x, b.Normal(1, 3, 512)) }},
	} {
		b = graphtest.New(tensor.Float64, 0)
		c.build(b.Normal(1, 3, 512))
		if err := checkDefects(b.Graph); c.want == "" {
			assert.NoError(t, err, c.name)
		} else {
			assert.ErrorContains(t, err, c.want, c.name)
		}
	}
}

func TestMergedStepsOfAnRNN(t *testing.T) {
	for _, c := range []struct {
		length, first, steps, direction int
		want                            string
	}{
		{300, 0, 300, 1, "has the slice 0:1 several times, and lacks 256:257"},
		{300, 0, 299, 1, "lacks 256:257"},
		{300, 1, 299, 1, "lacks 257:258"},
		{300, 299, 300, -1, "lacks"},
		{300, 0, 256, 1, ""},
		{300, 0, 100, 1, ""},
		{256, 0, 256, 1, ""},
	} {
		for _, learned := range []bool{false, true} {
			b := graphtest.New(tensor.Float64, 0)
			x, w, h := b.Normal(1, c.length, 2), b.Normal(1, 2), b.Normal(1, 2)
			for i := range c.steps {
				step := must(gorgonia.Slice(x, gorgonia.S(c.first+i*c.direction)))
				h = must(gorgonia.Sub(must(gorgonia.HadamardProd(w, step)), h))
			}
			if learned {
				grad(t, h, w, x)
			} else {
				grad(t, h, w)
			}
			if err := checkDefects(b.Graph); c.want == "" {
				assert.NoError(t, err, "%v, learned: %v", c, learned)
			} else {
				assert.ErrorContains(t, err, c.want, "%v, learned: %v", c, learned)
				assert.ErrorContains(t, err, "axis 0 of "+x.Name())
			}
		}
	}
}

func TestGradcheckLeavesASoftMaxUnderPow(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	y := must(gorgonia.Pow(must(gorgonia.SoftMax(b.Input([]float64{0, 0}, 2))), gorgonia.NewConstant(2.0)))
	require.NoError(t, gradcheck.Check(y, b.Inputs))
	checkValues(t, y, func([]int) float64 { return 0.25 })
}

func TestGradientsOfTies(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x, u, v := b.Input([]float64{3, 1, 3}, 3), b.Input([]float64{1, 2, 3}, 3), b.Input([]float64{3, 2, 1}, 3)
	between := must(gorgonia.Sub(must(gorgonia.MaxBetween(u, v)), must(gorgonia.Mul(must(gorgonia.MinBetween(u, v)), gorgonia.NewConstant(10.0)))))
	grad(t, must(gorgonia.Add(must(gorgonia.Max(x)), must(gorgonia.Sum(between)))), x, u, v)
	run(t, b.Graph)
	assert.Equal(t, []float64{1, 0, 1}, graphtest.Grad(x), "each tied entry of Max gets the whole gradient")
	assert.Equal(t, []float64{-10, -9, 1}, graphtest.Grad(u), "a tie goes to the first operand")
	assert.Equal(t, []float64{1, 0, -10}, graphtest.Grad(v))
}

func TestWatchSlices(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	column := must(gorgonia.Slice(b.Normal(1, 2, 3), nil, gorgonia.S(0)))
	changed := introspect.WatchSlices(b.Graph.AllNodes())
	assert.Zero(t, testing.AllocsPerRun(10, func() { changed() }))
	assert.False(t, changed())
	assert.NoError(t, gorgonia.UnsafeLet(column, gorgonia.S(2)))
	assert.True(t, changed())
}
