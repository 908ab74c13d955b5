package introspect_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/machine"
)

// batchNorm returns twice the normalized [1 2 3 4], with a momentum of 0.5.
func batchNorm(t *testing.T) (x, y node, op *gorgonia.BatchNormOp) {
	t.Helper()
	b := graphtest.New(tensor.Float64, 0)
	x = b.Input([]float64{1, 2, 3, 4}, 1, 1, 2, 2)
	y, _, _, op, err := gorgonia.BatchNorm(x, filled(b, 2, 4), filled(b, 0, 4), 0.5, 1e-12)
	require.NoError(t, err)
	return x, y, op
}

func TestANewBatchNormEvaluatesWithAVarianceOfOne(t *testing.T) {
	x, y, _ := batchNorm(t)
	grad(t, y, x)
	m, err := machine.New(x.Graph(), machine.WithEvalMode(), machine.Keep(y))
	require.NoError(t, err)
	require.NoError(t, m.RunAll())
	assert.InDeltaSlice(t, []float64{2, 4, 6, 8}, graphtest.Floats(y.Value()), 1e-9)
	assert.InDeltaSlice(t, []float64{2, 2, 2, 2}, graphtest.Grad(x), 1e-9)
}

func TestEachMachineRunsBatchNormInItsOwnMode(t *testing.T) {
	for _, order := range [][]bool{{true, false}, {false, true}} {
		x, _, op := batchNorm(t)
		machines := map[bool]*machine.Machine{}
		for _, training := range order {
			var opts []machine.Option
			if !training {
				opts = append(opts, machine.WithEvalMode())
			}
			var err error
			machines[training], err = machine.New(x.Graph(), opts...)
			require.NoError(t, err)
		}
		for _, want := range []float64{1.25, 1.875} { // each half of the way to 2.5
			for _, training := range []bool{true, false} {
				require.NoError(t, machines[training].RunAll())
				mean, _ := op.Stats()
				assert.InDelta(t, want, graphtest.Floats(mean)[0], 1e-12, order)
			}
		}
	}
}

// modalOp is a user's op that holds a mode.
type modalOp struct {
	gorgonia.Op
	training bool
}

func (o *modalOp) SetTraining(training bool) error {
	o.training = training
	return nil
}

func TestModesAreSetForEachRunWithoutAllocating(t *testing.T) {
	x, _, _ := batchNorm(t)
	op := &modalOp{Op: must(gorgonia.Sin(x)).Op()}
	must(gorgonia.ApplyOp(op, must(gorgonia.Cos(x))))
	training, err := introspect.NewModes(x.Graph().AllNodes(), true)
	require.NoError(t, err)
	evaluating, err := introspect.NewModes(x.Graph().AllNodes(), false)
	require.NoError(t, err)

	seen := make([]bool, 0, 4)
	record := func() error {
		seen = append(seen, op.training)
		return assert.AnError
	}
	assert.Zero(t, testing.AllocsPerRun(1, func() { _, _ = training.During(record), evaluating.During(record) }))
	assert.Equal(t, []bool{true, false, true, false}, seen)
	assert.ErrorIs(t, evaluating.During(record), assert.AnError)
}
