package nn_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/nn"
)

func saveAndLoad(t *testing.T, w nn.Weights, opts ...nn.SaveOption) *nn.Checkpoint {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, nn.Save(dir, w, opts...))
	c, err := nn.Load(dir)
	require.NoError(t, err)
	return c
}

func TestTrainingResumesBitForBit(t *testing.T) {
	const runs = 9
	// "head" and "table" are tied. Each graph has only some of the weights.
	graphs := [][]string{{"z", "head"}, {"table", "a", "head"}, {"z"}, {"table"}}
	train := func(stopAt int, copied bool) [3][]byte {
		random := rand.New(rand.NewPCG(1, 2))
		w := nn.Weights{"z": drawVector[float32](random, 37), "a": drawVector[float64](random, 5), "head": drawVector[float32](random, 3)}
		w["table"] = w["head"]
		solver, now := newSolver(t, 0.1, nn.WithClipNorm(1)), 0
		mayStop := func() {
			if now++; now == stopAt {
				c := saveAndLoad(t, w, nn.WithSolver(solver))
				if copied {
					require.NoError(t, w.CopyFrom(c.Weights))
					c.Weights = w
				}
				w, solver = c.Weights, newSolver(t, 0.1, nn.WithClipNorm(1))
				require.NoError(t, solver.Restore(c))
			}
		}
		for run := range runs {
			mayStop()
			var model []gorgonia.ValueGrad
			for _, name := range graphs[run%len(graphs)] {
				grad := w[name].Clone().(*tensor.Dense)
				require.NoError(t, nn.Weights{name: grad}.CopyFrom(nn.Weights{name: drawVector[float32](random, grad.Size())}))
				model = append(model, &givenGradient{name, w[name], grad})
			}
			require.NoError(t, solver.Accumulate(model, 0.3*float64(run)))
			if mayStop(); run%3 == 2 {
				require.NoError(t, solver.Update())
			}
		}
		assert.Same(t, w["head"], w["table"])
		return [3][]byte{w["z"].Raw, w["a"].Raw, w["head"].Raw}
	}
	want := train(-1, false)
	for stopAt := 1; stopAt <= 2*runs; stopAt++ {
		assert.Equal(t, want, train(stopAt, false), "stopped at %d", stopAt)
		assert.Equal(t, want, train(stopAt, true), "stopped at %d", stopAt)
	}
}

func TestAnUpdateNeverGoesToACheckpointThatWasCopied(t *testing.T) {
	c, err := nn.Load(version1)
	require.NoError(t, err)
	solver, copied := version1Solver(t), c.Weights["größe"].Clone().(*tensor.Dense)
	require.NoError(t, solver.Restore(c))
	assert.ErrorContains(t, stepOne(solver, "größe", copied, vectorOf(1.0)), `weight "matrix" has accumulated gradients`)
	assert.Equal(t, []float64{0.25}, copied.Float64s())
}

// The checkpoint has accumulated gradients for "matrix", which is in no later call.
func TestAnUpdateAfterCopyFromGoesToTheModel(t *testing.T) {
	for _, trainsCopy := range []bool{true, false} {
		c, err := nn.Load(version1)
		require.NoError(t, err)
		delete(c.Weights, "ids")
		copied := nn.Weights{"matrix": tensor.Ones(tensor.Float32, 2, 2), "größe": vectorOf(0.0)}
		require.NoError(t, copied.CopyFrom(c.Weights))
		model, other := copied, c.Weights
		if !trainsCopy {
			model, other = other, model
		}

		solver := version1Solver(t)
		require.NoError(t, solver.Restore(c))
		require.NoError(t, solver.SetRate(1))
		assert.ErrorContains(t, solver.Update(), "cannot tell which tensor is the model's")
		require.NoError(t, solver.Accumulate([]gorgonia.ValueGrad{&givenGradient{"größe", model["größe"], vectorOf(0.0)}}, 0))
		require.NoError(t, solver.Update())
		assert.InDeltaSlice(t, []float32{0.99 - 1, -1.98 - 1, 0.495 + 1, 3.96 - 1}, model["matrix"].Float32s(), 1e-6)
		assert.Equal(t, []float32{1, -2, 0.5, 4}, other["matrix"].Float32s())
	}
}

func TestOneCheckpointRestoresTwice(t *testing.T) {
	c, err := nn.Load(version1)
	require.NoError(t, err)
	var results [2][]byte
	for i := range results {
		w, solver := nn.Weights{"matrix": c.Weights["matrix"].Clone().(*tensor.Dense), "größe": vectorOf(1.0)}, version1Solver(t)
		require.NoError(t, solver.Restore(c))
		require.NoError(t, solver.SetRate(1))
		require.NoError(t, solver.Step([]gorgonia.ValueGrad{
			&givenGradient{"matrix", w["matrix"], vectorOf[float32](5, 6, 7, 9)}, &givenGradient{"größe", w["größe"], vectorOf(3.0)},
		}))
		results[i] = w["matrix"].Raw
	}
	assert.Equal(t, results[0], results[1])
}

// The first release wrote the files in testdata/version1, after the given number
// of runs, and again after it had resumed from them and reached run 12. Users have
// such files, so they are never written again.
func TestFilesOfTheFirstReleaseResume(t *testing.T) {
	for name, c := range map[string]struct{ runsPerUpdate, runs int }{"between_updates": {1, 4}, "accumulating": {3, 5}} {
		saved, err := nn.Load("testdata/version1/" + name + ".safetensors")
		require.NoError(t, err)
		w, solver := saved.Weights, newSolver(t, 0.1, nn.WithClipNorm(2))
		require.NoError(t, solver.Restore(saved))
		for run := c.runs; run < 12; run++ {
			require.NoError(t, stepEvery(c.runsPerUpdate, run, solver,
				&givenGradient{"matrix", w["matrix"], sawtooth[float32](run, 21)}, &givenGradient{"gain", w["gain"], sawtooth[float64](run+20, 5)}))
		}

		want, err := nn.Load("testdata/version1/" + name + "_resumed.safetensors")
		require.NoError(t, err)
		require.Len(t, w, len(want.Weights))
		for name, weight := range want.Weights { // kernels for other CPUs round differently
			assert.InDeltaSlice(t, weight.Data(), w[name].Data(), 1e-6, name)
		}
	}
}

// sawtooth returns the gradients with which the files in testdata/version1 were trained.
func sawtooth[T float32 | float64](seed, n int) *tensor.Dense {
	data := make([]T, n)
	for i := range data {
		data[i] = T((seed+3)*(i+5)*37%101-50) / 32
	}
	return vectorOf(data...)
}

// version1 was written by Save from version1Content. Users have such files, so
// it is never written again: a new version gets a file of its own.
const version1 = "testdata/version1.safetensors"

// version1Content has had one update and is halfway to the next. All its numbers
// are exact, so that they are the same on any CPU.
func version1Content(t *testing.T) (nn.Weights, *nn.AdamW) {
	w := nn.Weights{
		"matrix": tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float32{1, -2, 0.5, 4})),
		"größe":  vectorOf(0.25),
		"ids":    vectorOf[int64](3, -1),
	}
	solver := version1Solver(t)
	for run := range 3 {
		version1Step(t, solver, w, run)
	}
	return w, solver
}

func version1Solver(t *testing.T) *nn.AdamW {
	return newSolver(t, 0, nn.WithBetas(0.5, 0.75))
}

func version1Step(t *testing.T, solver *nn.AdamW, w nn.Weights, run int) {
	require.NoError(t, stepEvery(2, run, solver,
		&givenGradient{"matrix", w["matrix"], vectorOf[float32](1, 2, -4, 8)}, &givenGradient{"größe", w["größe"], vectorOf(-2.0)},
	))
}

func TestVersion1Opens(t *testing.T) {
	c, err := nn.Load(version1)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"format": "pt", "step": "3"}, c.Metadata)
	require.Len(t, c.Weights, 3)
	assert.Equal(t, tensor.Shape{2, 2}, c.Weights["matrix"].Shape())
	assert.Equal(t, []float32{1, -2, 0.5, 4}, c.Weights["matrix"].Float32s())
	assert.Equal(t, []int64{3, -1}, c.Weights["ids"].Int64s())

	// Under a constant gradient an update moves each weight by the rate, but only
	// if the averages, the sums and both counts were restored.
	solver := version1Solver(t)
	require.NoError(t, solver.Restore(c))
	require.NoError(t, solver.SetRate(1))
	version1Step(t, solver, c.Weights, 3)
	assert.InDeltaSlice(t, []float32{0.99 - 1, -1.98 - 1, 0.495 + 1, 3.96 - 1}, c.Weights["matrix"].Float32s(), 1e-6)
	assert.InDeltaSlice(t, []float64{0.2475 + 1}, c.Weights["größe"].Float64s(), 1e-8)
}

func TestSaveWritesVersion1(t *testing.T) {
	w, solver := version1Content(t)
	path := filepath.Join(t.TempDir(), "new", "folder", "state.safetensors")
	require.NoError(t, nn.Save(path, w, nn.WithSolver(solver), nn.WithMetadata(map[string]string{"step": "3"})))
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	want, err := os.ReadFile(version1)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestLoadRefusesADamagedSolver(t *testing.T) {
	whole, err := os.ReadFile(version1)
	require.NoError(t, err)
	for _, c := range []struct{ old, new, want string }{
		{`version\":1`, `version\":2`, "has version 2, which needs a later release"},
		{`version\":1`, `version\":0`, "is damaged: it has version 0"},
		{`version\":1`, `version\":x`, "is damaged: invalid character"},
		{`runs\":1`, `runs\":0`, "has a sum of no runs"},
		{`\"matrix\",\"steps\":1`, `\"matri\",\"steps\":-1`, "has had -1 steps"},
		{`.variance.matrix`, `.variance.matriX`, "lacks its mean or its variance"},
		{`.sum.matrix`, `.new.matrix`, `does not list tensor "__adamw__.new.matrix"`},
		{`mean.matrix":{"dtype":"F32"`, `mean.matrix":{"dtype":"I32"`, "has a mean of dtype int32"},
		{`sum.matrix":{"dtype":"F32","shape":[2,2]`, `sum.matrix":{"dtype":"F32","shape":[1,4]`, "differ in dtype or shape"},
	} {
		path := filepath.Join(t.TempDir(), "damaged.safetensors")
		require.NoError(t, os.WriteFile(path, bytes.Replace(whole, []byte(c.old), []byte(c.new), 1), 0o600))
		_, err := nn.Load(path)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestRestoreRefusesAnotherModel(t *testing.T) {
	solver := newSolver(t, 0.1)
	assert.ErrorContains(t, solver.Restore(saveAndLoad(t, nn.Weights{"w": vectorOf(1.0)})), "no solver's state")

	require.NoError(t, stepOne(solver, "w", vectorOf(1.0), vectorOf(1.0)))
	assert.ErrorContains(t, (*nn.AdamW)(nil).Restore(saveAndLoad(t, nil, nn.WithSolver(solver))), "must come from NewAdamW")
	require.NoError(t, solver.Restore(saveAndLoad(t, nil, nn.WithSolver(solver))))
	assert.ErrorContains(t, stepOne(solver, "w", vectorOf(1.0, 2.0), vectorOf(1.0, 2.0)), "the solver's state for it is float64 of shape [1]")
}

func TestSaveRefusesWhatItCouldNotLoad(t *testing.T) {
	dir, w, unnamed := t.TempDir(), nn.Weights{"w": vectorOf(1.0)}, newSolver(t, 0.1)
	require.NoError(t, stepOne(unnamed, "", w["w"], vectorOf(1.0)))
	named := newSolver(t, 0.1)
	require.NoError(t, stepOne(named, "w", w["w"], vectorOf(1.0)))
	require.NoError(t, nn.Save(t.TempDir(), nn.Weights{"model.w": w["w"]}, nn.WithSolver(named), nn.WithSolver(named)))
	for want, err := range map[string]error{
		"there are two solvers":          nn.Save(dir, w, nn.WithSolver(named), nn.WithSolver(newSolver(t, 0.1))),
		`another tensor than weight "w"`: nn.Save(dir, nn.Weights{"w": vectorOf(1.0)}, nn.WithSolver(named)),
		`"w", which the weights lack`:    nn.Save(dir, nn.Weights{"v": vectorOf(1.0)}, nn.WithSolver(named)),
		"format is 0":                    nn.Save(dir, w, nn.WithFormat(0)),
		"there are no weights":           nn.Save(dir, nil),
		"without a name":                 nn.Save(dir, w, nn.WithSolver(unnamed)),
		"the solver is nil":              nn.Save(dir, w, nn.WithSolver(nil)),
		"option 0 is nil":                nn.Save(dir, w, nil),
		`"__adamw__.x" is reserved`:      nn.Save(dir, nn.Weights{"__adamw__.x": vectorOf(1.0)}),
		`"__adamw__" is reserved`:        nn.Save(dir, w, nn.WithMetadata(map[string]string{"__adamw__": ""})),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.NoFileExists(t, filepath.Join(dir, "model.safetensors"))
}

func TestARestoredStateMustBelongToSomeWeight(t *testing.T) {
	path, solver := filepath.Join(t.TempDir(), "state"), newSolver(t, 0.1)
	require.NoError(t, stepOne(solver, "w", vectorOf(1.0), vectorOf(1.0)))
	require.NoError(t, nn.Save(path, nil, nn.WithSolver(solver)))
	saved, err := nn.Load(path)
	require.NoError(t, err)
	require.NoError(t, solver.Restore(saved))

	other := vectorOf(1.0)
	for range 2 {
		assert.ErrorContains(t, stepOne(solver, "model.w", other, vectorOf(1.0)), `no weight has a name of the restored state, such as "w"`)
	}
	assert.Equal(t, []float64{1}, other.Float64s())
	require.NoError(t, stepOne(solver, "w", vectorOf(1.0), vectorOf(1.0)))
	require.NoError(t, stepOne(solver, "model.w", other, vectorOf(1.0)), "a weight may join later")
}
