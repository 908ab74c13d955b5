package machine_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/sample"
	"github.com/gorgonia-rope/rope/machine"
)

// The TapeMachine is wrong on Reshape, so its twin of each graph copies instead.
func TestRandomGraphsMatchTheTapeMachine(t *testing.T) {
	graphs := 200
	if testing.Short() {
		graphs = 20
	}
	for seed := range uint64(graphs) {
		dtype, tolerance := tensor.Float64, 1e-11
		if seed%2 == 1 {
			dtype, tolerance = tensor.Float32, 1e-3
		}
		steps := 1 + int(seed)%23

		twin := graphtest.New(dtype, seed)
		twinResults, twinLoss := sample.Random(twin, steps, sample.CopyingReshape)
		want := make([]gorgonia.Value, len(twinResults))
		for i, n := range twinResults {
			if n.Op() != nil {
				gorgonia.Read(gorgonia.Must(sample.CopyingReshape(n, n.Shape())), &want[i])
			}
		}
		grad(t, twinLoss, twin.Inputs...)
		require.NoError(t, gorgonia.NewTapeMachine(twin.Graph, gorgonia.BindDualValues(twin.Inputs...)).RunAll())

		b := graphtest.New(dtype, seed)
		results, loss := sample.Random(b, steps, gorgonia.Reshape)
		grad(t, loss, b.Inputs...)
		kept := results[b.Random.IntN(len(results))]
		m := newMachine(t, b.Graph, machine.Keep(kept))
		var before [][]float64
		for _, n := range b.Inputs {
			before = append(before, graphtest.Floats(n.Value()))
		}

		for range 2 {
			require.NoError(t, m.RunAll(), seed)
			require.NotNil(t, kept.Value(), seed)
			require.InDeltaSlice(t, graphtest.Floats(twinLoss.Value()), graphtest.Floats(loss.Value()), tolerance, seed)
			for i, n := range results {
				if n.Value() != nil && want[i] != nil {
					require.InDeltaSlice(t, graphtest.Floats(want[i]), graphtest.Floats(n.Value()), tolerance, seed)
				}
			}
			for i, n := range b.Inputs {
				require.True(t, slices.Equal(before[i], graphtest.Floats(n.Value())), "graph %d changed %v", seed, n)
				require.InDeltaSlice(t, graphtest.Grad(twin.Inputs[i]), graphtest.Grad(n), tolerance, "graph %d, %v", seed, n)
			}
		}
	}
}
