package nn_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/machine"
)

// An opCase is an op on inputs of some shapes, with the plain formula that it
// equals.
type opCase struct {
	inputs  [][]int
	shape   []int
	build   func(in gorgonia.Nodes) (*gorgonia.Node, error)
	formula func(in [][]float64) []float64
}

// opMachines make each machine for a graph whose gradients, if any, it must find.
var opMachines = map[string]func(t testing.TB, loss *gorgonia.Node, wrt gorgonia.Nodes) gorgonia.VM{
	"machine": func(t testing.TB, loss *gorgonia.Node, wrt gorgonia.Nodes) gorgonia.VM {
		opGrad(t, loss, wrt)
		vm, err := machine.New(loss.Graph())
		require.NoError(t, err)
		return vm
	},
	"tape": func(t testing.TB, loss *gorgonia.Node, wrt gorgonia.Nodes) gorgonia.VM {
		opGrad(t, loss, wrt)
		return gorgonia.NewTapeMachine(loss.Graph())
	},
	"lisp": func(_ testing.TB, loss *gorgonia.Node, wrt gorgonia.Nodes) gorgonia.VM {
		if len(wrt) == 0 {
			return gorgonia.NewLispMachine(loss.Graph(), gorgonia.ExecuteFwdOnly())
		}
		return gorgonia.NewLispMachine(loss.Graph())
	},
}

func opGrad(t testing.TB, loss *gorgonia.Node, wrt gorgonia.Nodes) {
	if len(wrt) > 0 {
		_, err := gorgonia.Grad(loss, wrt...)
		require.NoError(t, err)
	}
}

// opRandom returns normal values that float32 holds exactly.
func opRandom(seed int, shape ...int) []float64 {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	data := make([]float64, max(1, tensor.Shape(shape).TotalSize()))
	for i := range data {
		data[i] = float64(float32(random.NormFloat64()))
	}
	return data
}

// opInput adds an input with a copy of the data.
func opInput(g *gorgonia.ExprGraph, dtype tensor.Dtype, data []float64, shape ...int) *gorgonia.Node {
	b := graphtest.Builder{Graph: g, Dtype: dtype, Inputs: g.AllNodes()}
	return b.Input(data, shape...)
}

// opIndices adds an input of ids or labels.
func opIndices[E int | int32 | uint8 | float32](g *gorgonia.ExprGraph, data []E, shape ...int) *gorgonia.Node {
	return gorgonia.NodeFromAny(g, graphtest.Tensor(data, shape...), gorgonia.WithName("indices"))
}

// opValue runs the graph of y, which nothing reads, and returns its value.
func opValue(t testing.TB, on string, y *gorgonia.Node) []float64 {
	vm := opMachines[on](t, y, nil)
	defer vm.Close()
	require.NoError(t, vm.RunAll())
	return graphtest.Floats(y.Value())
}

// opGradients runs the graph of a scalar, and returns its gradients end to end.
func opGradients(t testing.TB, on string, loss *gorgonia.Node, wrt ...*gorgonia.Node) (all []float64) {
	vm := opMachines[on](t, loss, wrt)
	defer vm.Close()
	require.NoError(t, vm.RunAll())
	for _, n := range wrt {
		all = append(all, graphtest.Grad(n)...)
	}
	return all
}

// opWeighted returns a scalar to which each element of y matters differently.
func opWeighted(y *gorgonia.Node) *gorgonia.Node {
	weights := opInput(y.Graph(), y.Dtype(), opRandom(-1, y.Shape()...), y.Shape()...)
	product := gorgonia.Must(gorgonia.HadamardProd(y, weights))
	if y.IsScalar() {
		return product
	}
	return gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.Reshape(product, tensor.Shape{y.DataSize()}))))
}

func (c opCase) data() (in [][]float64) {
	for i, shape := range c.inputs {
		in = append(in, opRandom(i, shape...))
	}
	return in
}

// graph builds the op in a new graph.
func (c opCase) graph(t testing.TB, dtype tensor.Dtype) (y *gorgonia.Node, in gorgonia.Nodes) {
	g := gorgonia.NewGraph()
	for i, data := range c.data() {
		in = append(in, opInput(g, dtype, data, c.inputs[i]...))
	}
	y, err := c.build(in)
	require.NoError(t, err)
	require.Equal(t, fmt.Sprint(c.shape), fmt.Sprint([]int(y.Shape())))
	return y, in
}

// gradients returns those of the inputs from first to last, and checks that the
// run leaves every input as it was.
func (c opCase) gradients(t *testing.T, on string, dtype tensor.Dtype, first, last int) []float64 {
	y, in := c.graph(t, dtype)
	grads := opGradients(t, on, opWeighted(y), in[first:last+1]...)
	for i, data := range c.data() {
		require.True(t, slices.Equal(data, graphtest.Floats(in[i].Value())), "input %d has changed", i)
	}
	return grads
}

// checkClose allows an error of some roundings of the largest value, or of 1.
func checkClose(t *testing.T, dtype tensor.Dtype, want, got []float64) {
	t.Helper()
	tolerance := 32 * 0x1p-52
	if dtype == tensor.Float32 {
		tolerance = 32 * 0x1p-23
	}
	approx.Relative(t, want, got, tolerance)
}

// check compares the values with the formula, and runs gradcheck. It then checks that
// the gradients are the same on every machine, in both dtypes, whether they are asked
// for together or alone, in place, and on any number of threads.
func (c opCase) check(t *testing.T) {
	t.Run(fmt.Sprint(c.inputs), func(t *testing.T) {
		require.NoError(t, c.gradcheck(t))
		last := len(c.inputs) - 1
		values, grads := c.formula(c.data()), c.gradients(t, "machine", tensor.Float64, 0, last)
		for on := range opMachines {
			for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
				t.Run(fmt.Sprint(on, "/", dtype), func(t *testing.T) {
					y, _ := c.graph(t, dtype)
					checkClose(t, dtype, values, opValue(t, on, y))
					checkClose(t, dtype, grads, c.gradients(t, on, dtype, 0, last))
				})
			}
		}
		y, _ := c.inPlace().graph(t, tensor.Float64)
		checkClose(t, tensor.Float64, values, opValue(t, "machine", y))
		checkClose(t, tensor.Float64, grads, c.inPlace().gradients(t, "machine", tensor.Float64, 0, last))
		for _, on := range []string{"machine", "tape"} {
			var alone []float64
			for i := range c.inputs {
				alone = append(alone, c.gradients(t, on, tensor.Float32, i, i)...)
			}
			checkClose(t, tensor.Float32, grads, alone)
		}
		assert.True(t, slices.Equal(c.onThreads(t, 1), c.onThreads(t, 4)), "the bits depend on the threads")
	})
}

// inPlace returns the case with operands and a gradient that are intermediate results. The
// machine lets the op overwrite those, but never an input.
func (c opCase) inPlace() opCase {
	same := func(x *gorgonia.Node) *gorgonia.Node {
		return gorgonia.Must(gorgonia.Sub(gorgonia.Must(gorgonia.Add(x, x)), x))
	}
	build := c.build
	c.build = func(in gorgonia.Nodes) (*gorgonia.Node, error) {
		var operands gorgonia.Nodes
		for _, x := range in {
			operands = append(operands, same(x))
		}
		return same(gorgonia.Must(build(operands))), nil
	}
	return c
}

// gradcheck skips large cases under -short. They are there to span several ranges of rows.
func (c opCase) gradcheck(t *testing.T) error {
	y, in := c.graph(t, tensor.Float64)
	if testing.Short() && in[0].DataSize()+in[len(in)-1].DataSize() > 1000 {
		return nil
	}
	return gradcheck.Check(y, in)
}

func (c opCase) onThreads(t *testing.T, threads int) []float64 {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
	y, _ := c.graph(t, tensor.Float32)
	return append(opValue(t, "machine", y), c.gradients(t, "machine", tensor.Float32, 0, len(c.inputs)-1)...)
}
