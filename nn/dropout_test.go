package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

const dropoutSize = 10_000

func dropoutInput(dtype tensor.Dtype) *gorgonia.Node {
	return opInput(gorgonia.NewGraph(), dtype, slices.Repeat([]float64{3}, dropoutSize), 100, dropoutSize/100)
}

// checkFraction checks that the number of true cases is within 5 deviations of its mean.
func checkFraction(t *testing.T, p float64, is func(i int) bool) {
	t.Helper()
	count := 0
	for i := range dropoutSize {
		if is(i) {
			count++
		}
	}
	assert.InDelta(t, p*dropoutSize, count, 5*math.Sqrt(dropoutSize*p*(1-p)))
}

func TestDropoutIsTheSameOnEveryMachineAndDtype(t *testing.T) {
	want := opValue(t, "machine", gorgonia.Must(nn.Dropout(dropoutInput(tensor.Float64), 0.25, 42)))
	checkFraction(t, 0.25, func(i int) bool { return want[i] == 0 })
	wantGrad := opRandom(-1, dropoutSize)
	for i, y := range want {
		require.Contains(t, []float64{0, 4}, y)
		wantGrad[i] *= y / 3
	}
	for on := range opMachines {
		for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
			checkClose(t, dtype, want, opValue(t, on, gorgonia.Must(nn.Dropout(dropoutInput(dtype), 0.25, 42))))
			x := dropoutInput(dtype)
			checkClose(t, dtype, wantGrad, opGradients(t, on, opWeighted(gorgonia.Must(nn.Dropout(x, 0.25, 42))), x))
		}
	}
}

func TestDropoutPassesGradcheck(t *testing.T) {
	x := opInput(gorgonia.NewGraph(), tensor.Float64, opRandom(0, 60), 3, 4, 5)
	require.NoError(t, gradcheck.Check(gorgonia.Must(nn.Dropout(x, 0.3, 1)), gorgonia.Nodes{x}))
}

func TestDropoutMasksAreIndependent(t *testing.T) {
	x := dropoutInput(tensor.Float32)
	a, b := gorgonia.Must(nn.Dropout(x, 0.5, 7)), gorgonia.Must(nn.Dropout(x, 0.5, 7))
	vm := opMachines["machine"](t, a, nil)
	require.NoError(t, vm.RunAll())
	first, otherNode := graphtest.Floats(a.Value()), graphtest.Floats(b.Value())
	require.NoError(t, vm.RunAll())
	otherRun := graphtest.Floats(a.Value())
	otherSeed := opValue(t, "machine", gorgonia.Must(nn.Dropout(dropoutInput(tensor.Float32), 0.5, 8)))
	for _, other := range [][]float64{otherNode, otherRun, otherSeed} {
		checkFraction(t, 0.5, func(i int) bool { return first[i] == other[i] })
	}
}

func TestDropoutFollowsTheValueOfASeedNode(t *testing.T) {
	masks := func(steps ...int) (all [][]float64) {
		x := dropoutInput(tensor.Float32)
		step := gorgonia.NewScalar(x.Graph(), tensor.Int, gorgonia.WithName("step"))
		y := gorgonia.Must(nn.Dropout(x, 0.5, step))
		vm := opMachines["machine"](t, y, nil)
		for _, value := range steps {
			require.NoError(t, gorgonia.Let(step, value))
			require.NoError(t, vm.RunAll())
			all = append(all, graphtest.Floats(y.Value()))
		}
		return all
	}
	whole, resumed := masks(0, 1, 2), masks(2)
	assert.Equal(t, whole[2], resumed[0])
	checkFraction(t, 0.5, func(i int) bool { return whole[1][i] == whole[2][i] })
}

func TestDropoutCanBeOff(t *testing.T) {
	opCase{
		[][]int{{3, 5}}, []int{3, 5},
		func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.Dropout(in[0], 0, 1) },
		func(in [][]float64) []float64 { return in[0] },
	}.check(t)

	for _, onTape := range []bool{false, true} {
		x := dropoutInput(tensor.Float32)
		y := gorgonia.Must(nn.Dropout(x, 0.5, 1))
		if onTape {
			require.NoError(t, gorgonia.NewTapeMachine(x.Graph(), gorgonia.EvalMode()).RunAll())
		} else {
			vm, err := machine.New(x.Graph(), machine.WithEvalMode())
			require.NoError(t, err)
			require.NoError(t, vm.RunAll())
		}
		assert.Equal(t, graphtest.Floats(x.Value()), graphtest.Floats(y.Value()))
	}
}
