package nn_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/nn"
)

func errorOf[V any](_ V, err error) error { return err }

func TestOpsRefuseBadArgumentsAndLeaveTheGraph(t *testing.T) {
	g := gorgonia.NewGraph()
	input := func(shape ...int) *gorgonia.Node { return opInput(g, tensor.Float32, opRandom(0, shape...), shape...) }
	x, w, gain, three, scalar := input(2, 3, 4), input(5, 4), input(4), input(3), input()
	pair := input(2, 4)
	w64 := opInput(g, tensor.Float64, opRandom(0, 20), 5, 4)
	foreign := opInput(gorgonia.NewGraph(), tensor.Float32, opRandom(0, 20), 5, 4)
	ints, six := opIndices(g, make([]int, 6), 3, 2), make([]int, 6)
	var missing *gorgonia.Node
	nodes := len(g.AllNodes())

	for want, err := range map[string]error{
		"Linear: x is nil":                           errorOf(nn.Linear(nil, nil)),
		"Linear: w is nil":                           errorOf(nn.Linear(x, nil)),
		"Linear: x is a scalar":                      errorOf(nn.Linear(scalar, w)),
		"Linear: x has dtype int":                    errorOf(nn.Linear(ints, w)),
		"w has shape [5 4], must be [out 3]":         errorOf(nn.Linear(three, w)),
		"w has shape [4], must be [out 4]":           errorOf(nn.Linear(x, gain)),
		"w has dtype float64, must be float32":       errorOf(nn.Linear(x, w64)),
		"outside the graph":                          errorOf(nn.Linear(x, foreign)),
		"option 0 is nil":                            errorOf(nn.Linear(x, w, nil)),
		"Linear: bias is nil":                        errorOf(nn.Linear(x, w, nn.WithBias(nil))),
		"bias has 4 entries, must have one for":      errorOf(nn.Linear(x, w, nn.WithBias(gain))),
		"Embed: table is nil":                        errorOf(nn.Embed(nil, six)),
		"Embed: table has shape [4]":                 errorOf(nn.Embed(gain, six)),
		"Embed: ids is nil":                          errorOf(nn.Embed(w, missing)),
		"Embed: ids is empty":                        errorOf(nn.Embed(w, []int{})),
		"ids has 5 at index 1, must be a whole":      errorOf(nn.Embed(w, []int{4, 5})),
		"ids has -1 at index 0":                      errorOf(nn.Embed(w, []int{-1})),
		"RMSNorm: gain is nil":                       errorOf(nn.RMSNorm(x, nil, 1e-5)),
		"gain has 3 entries, must divide the 4":      errorOf(nn.RMSNorm(x, three, 1e-5)),
		"gain has shape [5 4], must be a vector":     errorOf(nn.RMSNorm(x, w, 1e-5)),
		"eps is -1":                                  errorOf(nn.RMSNorm(x, gain, -1)),
		"eps is +Inf":                                errorOf(nn.RMSNorm(x, gain, math.Inf(1))),
		"eps is NaN":                                 errorOf(nn.LayerNorm(x, gain, gain, math.NaN())),
		"bias has 3 entries, must have 4":            errorOf(nn.LayerNorm(x, gain, three, 1e-5)),
		"up has shape [5 4], must be [2 3 4]":        errorOf(nn.SwiGLU(x, w)),
		"GELU: x is nil":                             errorOf(nn.GELU(nil)),
		"GELUTanh: x has dtype int":                  errorOf(nn.GELUTanh(ints)),
		"Split: x is nil":                            errorOf(nn.Split(nil, 1)),
		"widths are [], must add up to the 4":        errorOf(nn.Split(x)),
		"widths are [1 2], must add up":              errorOf(nn.Split(x, 1, 2)),
		"widths are [5 -1], must be positive":        errorOf(nn.Split(x, 5, -1)),
		" 6], must add up":                           errorOf(nn.Split(x, math.MaxInt, math.MaxInt, 6)),
		"p is 1, must":                               errorOf(nn.Dropout(x, 1, 0)),
		"p is -0.1":                                  errorOf(nn.Dropout(x, -0.1, 0)),
		"p is NaN":                                   errorOf(nn.Dropout(x, math.NaN(), 0)),
		"seed is nil":                                errorOf(nn.Dropout(x, 0.1, missing)),
		"seed has shape [3 2]":                       errorOf(nn.Dropout(x, 0.1, ints)),
		"CrossEntropy: logits is nil":                errorOf(nn.CrossEntropy(nil, six)),
		"labels has shape [3 2], must be [2 3]":      errorOf(nn.CrossEntropy(x, ints)),
		"labels has shape [5 4], must be [5]":        errorOf(nn.CrossEntropy(w, w)),
		"labels has 4 at index 1":                    errorOf(nn.CrossEntropy(x, []int{-1, 4, 0, 0, 0, 0})),
		"LinearCrossEntropy: w is nil":               errorOf(nn.LinearCrossEntropy(x, nil, six)),
		"LinearCrossEntropy: labels has shape [5],":  errorOf(nn.LinearCrossEntropy(x, w, six[:5])),
		"LinearCrossEntropy: labels has 5 at index ": errorOf(nn.LinearCrossEntropy(gain, w, []int{5})),
		"LinearCrossEntropy: option 0 is nil":        errorOf(nn.LinearCrossEntropy(x, w, six, nil)),
		"LinearLogProbs: labels has shape [5],":      errorOf(nn.LinearLogProbs(x, w, six[:5])),
		"logit cap is 0, must be positive":           errorOf(nn.LinearLogProbs(x, w, six, nn.WithLogitCap(0))),
		"logit cap is NaN":                           errorOf(nn.LinearCrossEntropy(x, w, six, nn.WithLogitCap(math.NaN()))),
		"logit cap is 1e+39":                         errorOf(nn.LinearCrossEntropy(x, w, six, nn.WithLogitCap(1e39))),
		"SoftMax: x is a scalar":                     errorOf(nn.SoftMax(scalar)),
		"LogSoftMax: x is nil":                       errorOf(nn.LogSoftMax(nil)),
		"Concat: there are no parts":                 errorOf(nn.Concat(0)),
		"Concat: part 1 is nil":                      errorOf(nn.Concat(0, x, nil)),
		"Concat: part 0 is a scalar":                 errorOf(nn.Concat(0, scalar, scalar)),
		"axis is 3, must be from 0 to 2":             errorOf(nn.Concat(3, x, x)),
		"axis is -1":                                 errorOf(nn.Concat(-1, x, x)),
		"part 1 has shape [4], must match the [5 4]": errorOf(nn.Concat(1, w, gain)),
		"part 2 has shape [2 4], must match":         errorOf(nn.Concat(1, w, w, pair)),
		"part 1 has dtype float64, must be float32":  errorOf(nn.Concat(0, w, w64)),
	} {
		if assert.ErrorContains(t, err, want) {
			assert.True(t, strings.HasPrefix(err.Error(), "nn: "), err)
		}
	}
	assert.Len(t, g.AllNodes(), nodes)
}

func TestABadIndexInANodeFailsTheRun(t *testing.T) {
	for name, op := range map[string]func(w, indices *gorgonia.Node) (*gorgonia.Node, error){
		"Embed":              nn.Embed[*gorgonia.Node],
		"CrossEntropy":       nn.CrossEntropy[*gorgonia.Node],
		"LinearLogProbs":     func(w, labels *gorgonia.Node) (*gorgonia.Node, error) { return nn.LinearLogProbs(w, w, labels) },
		"LinearCrossEntropy": func(w, labels *gorgonia.Node) (*gorgonia.Node, error) { return nn.LinearCrossEntropy(w, w, labels) },
	} {
		for on, newMachine := range opMachines {
			for _, bad := range []float32{2, 0.5, -0.5, 1e20, float32(math.NaN())} {
				g := gorgonia.NewGraph()
				y, err := op(opInput(g, tensor.Float32, opRandom(0, 4), 2, 2), opIndices(g, []float32{1, bad}, 2))
				require.NoError(t, err)
				assert.ErrorContains(t, newMachine(t, y, nil).RunAll(), "at index 1, must be", "%s of %v on %s", name, bad, on)
			}
		}
	}
}

func TestOpsReadViews(t *testing.T) {
	x, w := opRandom(0, 3, 8), opRandom(1, 4, 2)
	for on := range opMachines {
		columns, err := tensor.New(tensor.WithShape(3, 8), tensor.WithBacking(x)).Slice(nil, gorgonia.S(2, 6))
		require.NoError(t, err)
		transposed := tensor.New(tensor.WithShape(4, 2), tensor.WithBacking([]float64{w[0], w[4], w[1], w[5], w[2], w[6], w[3], w[7]}))
		require.NoError(t, transposed.T())
		g := gorgonia.NewGraph()
		y, err := nn.Linear(gorgonia.NodeFromAny(g, columns, gorgonia.WithName("x")), gorgonia.NodeFromAny(g, transposed, gorgonia.WithName("w")))
		require.NoError(t, err)
		checkClose(t, tensor.Float64, plainLinear(plainColumns(x, 8, 2, 6), w, 4), opValue(t, on, y))
	}
}

// In opChain the operands are results of other ops, which a machine may overwrite.
var opChain = opCase{
	inputs: [][]int{{6, 4}, {4}, {4}, {8, 4}, {8}},
	build: func(in gorgonia.Nodes) (*gorgonia.Node, error) {
		table, gain, bias, w, b := in[0], in[1], in[2], in[3], in[4]
		x := gorgonia.Must(nn.Embed(table, []int{0, 5, 2, 2}))
		h := gorgonia.Must(nn.LayerNorm(x, gain, bias, 1e-5))
		parts, err := nn.Split(gorgonia.Must(nn.Linear(h, w, nn.WithBias(b))), 4, 4)
		if err != nil {
			return nil, err
		}
		h = gorgonia.Must(nn.SwiGLU(gorgonia.Must(nn.GELU(parts[0])), gorgonia.Must(nn.GELUTanh(parts[1]))))
		h = gorgonia.Must(nn.RMSNorm(gorgonia.Must(gorgonia.Add(x, gorgonia.Must(nn.Dropout(h, 0.2, 3)))), gain, 1e-5))
		return nn.LinearCrossEntropy(h, table, []int{5, 2, -1, 1})
	},
}

func TestOpsRunOnSeveralGoroutines(t *testing.T) {
	loss, in := opChain.graph(t, tensor.Float32)
	want := opGradients(t, "machine", loss, in...)
	for range 4 {
		loss, in := opChain.graph(t, tensor.Float32)
		t.Run("", func(t *testing.T) {
			t.Parallel()
			assert.Equal(t, want, opGradients(t, "machine", loss, in...))
		})
	}
}

func TestOpsInAChain(t *testing.T) {
	c := opChain
	require.NoError(t, c.gradcheck(t))
	last := len(c.inputs) - 1
	want := c.gradients(t, "tape", tensor.Float64, 0, last)
	for _, on := range []string{"machine", "lisp"} {
		checkClose(t, tensor.Float64, want, c.gradients(t, on, tensor.Float64, 0, last))
	}

	if testing.Short() {
		return // the race detector drops pooled memory
	}
	loss, in := c.graph(t, tensor.Float32)
	vm := opMachines["machine"](t, loss, in)
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		if err := vm.RunAll(); err != nil {
			t.Error(err)
		}
	}))
}
