package nn_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/nn"
)

func rowOf(data ...float32) *tensor.Dense { return dense.New([]int{1, len(data)}, slices.Clone(data)) }

// narrowed returns a 16-bit matrix of one row.
func narrowed(t *testing.T, format rope.Format, data ...float32) *tensor.Dense {
	w := nn.Weights{"w": rowOf(data...)}
	require.NoError(t, w.Narrow(format, "w"))
	return w["w"]
}

func TestFormatsRoundToNearestEvenAndRefuseOverflow(t *testing.T) {
	infinity := float32(math.Inf(1))
	for format, c := range map[rope.Format]struct{ ulp, largest, overflow float32 }{
		rope.Float16: {0x1p-10, 65504, 65520}, rope.BFloat16: {0x1p-7, 0x1.fep127, 0x1.ffp127},
	} {
		given := []float32{1 + c.ulp/2, 1 + 1.5*c.ulp, math.Nextafter32(c.overflow, 0), -infinity}
		w, solver := nn.Weights{"w": rowOf(given...), "double": vectorOf(0.1)}, newSolver(t, 0)
		saved := saveAndLoad(t, w, nn.WithFormat(format))
		assert.Equal(t, []float32{1, 1 + 2*c.ulp, c.largest, -infinity}, saved.Weights["w"].Float32s())
		assert.Equal(t, []float64{0.1}, saved.Weights["double"].Float64s())
		assert.Equal(t, map[string]rope.Format{"w": format}, saved.Formats)
		assert.Equal(t, given, w["w"].Float32s())

		dir := t.TempDir()
		w = nn.Weights{"a": rowOf(1), "w": rowOf(1, -c.overflow)}
		assert.ErrorContains(t, nn.Save(dir, w, nn.WithFormat(format)), "at index 1, which would become an infinity in "+format.String())
		assert.NoFileExists(t, filepath.Join(dir, "model.safetensors"))
		assert.ErrorContains(t, w.Narrow(format, "a", "w"), "would become an infinity")
		assert.Equal(t, tensor.Float32, w["a"].Dtype())

		// The solver's state comes back whole, so saving it alone gives the same file.
		require.NoError(t, stepOne(solver, "a", w["a"], rowOf(1234.567)))
		require.NoError(t, solver.Accumulate([]gorgonia.ValueGrad{&givenGradient{"a", w["a"], rowOf(0.1)}}, 1))
		want := savedBytes(t, nil, nn.WithSolver(solver))
		require.NoError(t, solver.Restore(saveAndLoad(t, nn.Weights{"a": w["a"]}, nn.WithSolver(solver), nn.WithFormat(format))))
		assert.Equal(t, want, savedBytes(t, nil, nn.WithSolver(solver)))
	}
}

func savedBytes(t *testing.T, w nn.Weights, opts ...nn.SaveOption) []byte {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, nn.Save(path, w, opts...))
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func TestACheckpointOfMixedFormatsKeepsItsBits(t *testing.T) {
	everyValue := make([]uint16, 1<<16)
	for i := range everyValue {
		everyValue[i] = uint16(i)
	}
	w := nn.Weights{
		"table": dense.Over(dense.BFloat16, []int{256, 256}, elem.Cast[byte](everyValue)),
		"other": dense.Over(dense.Float16, []int{256, 256}, elem.Cast[byte](everyValue)),
		"gain":  vectorOf[float32](1, 2),
	}
	w["head"] = w["table"]
	require.NoError(t, w.Narrow(rope.Float16, "gain"))
	assert.True(t, slices.Equal(savedBytes(t, w), savedBytes(t, w, nn.WithFormat(rope.BFloat16))))
	w["exact"] = rowOf(0.1)

	dir := t.TempDir()
	require.NoError(t, nn.Save(dir, w))
	c, err := nn.Load(dir, nn.WithoutWidening())
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2}, c.Weights["gain"].Data())
	assert.Equal(t, dense.Float16, c.Weights["other"].Dtype())
	assert.Equal(t, dense.BFloat16, gorgonia.Must(c.Weights.Node(gorgonia.NewGraph(), "head")).Dtype())
	for name, format := range c.Formats {
		require.NoError(t, c.Weights.Narrow(format, name))
	}
	assert.True(t, slices.Equal(savedBytes(t, w), savedBytes(t, c.Weights)))
}

func TestLoadAllocatesTheModelOnce(t *testing.T) {
	const size = 1 << 20
	dir, w := t.TempDir(), nn.Weights{"table": tensor.Ones(tensor.Float32, size/4, 4)}
	w["head"] = w["table"]
	require.NoError(t, nn.Save(dir, w, nn.WithFormat(rope.BFloat16)))
	for bytesEach, opts := range map[float64][]nn.LoadOption{4: nil, 2: {nn.WithoutWidening()}} {
		assert.Less(t, guard.Allocated(func() {
			_, err := nn.Load(dir, opts...)
			require.NoError(t, err)
		}), 1.2*bytesEach*size)
	}
	_, err := nn.Load(dir, nil)
	assert.ErrorContains(t, err, "Load: option 0 is nil")
}

func TestWidenAndNarrowKeepTies(t *testing.T) {
	table := narrowed(t, rope.BFloat16, 1, -2)
	w := nn.Weights{"table": table, "head": table.ShallowClone(), "other": narrowed(t, rope.Float16, 3), "ids": vectorOf(1)}
	assert.ErrorContains(t, w.Widen("table", "typo"), `there is no weight "typo"`)
	assert.ErrorContains(t, w.Widen("table", "ids"), "must have a float type")
	assert.ErrorContains(t, w.Narrow(rope.BFloat16, "other"), "must be float32 or bfloat16")
	assert.Same(t, table, w["table"])

	require.NoError(t, w.Widen("table", "table"))
	assert.Equal(t, []float32{1, -2}, w["head"].Data())
	assert.Same(t, w["table"], w["head"])
	assert.Equal(t, dense.Float16, w["other"].Dtype())
	require.NoError(t, w.Narrow(rope.BFloat16, "head"))
	assert.Equal(t, table.Raw, w["table"].Raw)
	assert.Same(t, w["table"], w["head"])
}

func TestAWeightWidenedAfterItsGraphWasBuiltIsAnError(t *testing.T) {
	g, w := gorgonia.NewGraph(), nn.Weights{"x": rowOf(1, 2), "head": narrowed(t, rope.BFloat16, 3, 4)}
	loss := gorgonia.Must(nn.LinearCrossEntropy(gorgonia.Must(w.Node(g, "x")), gorgonia.Must(w.Node(g, "head")), []int{0}))
	require.NoError(t, w.Widen("head"))
	_, err := gorgonia.Grad(loss, w.Nodes(g)...)
	assert.ErrorContains(t, err, "build the graph again")
}

func TestCopyFromNeverRoundsTo16Bits(t *testing.T) {
	wide, narrow := nn.Weights{"w": rowOf(0, 0)}, nn.Weights{"w": narrowed(t, rope.BFloat16, 0, 0)}
	require.NoError(t, wide.CopyFrom(nn.Weights{"w": narrowed(t, rope.Float16, 1.5, 257)}))
	assert.Equal(t, []float32{1.5, 257}, wide["w"].Data())

	assert.ErrorContains(t, narrow.CopyFrom(wide), "would round the source's values")
	assert.Equal(t, []byte{0, 0, 0, 0}, narrow["w"].Raw)
	for i, src := range []*tensor.Dense{rowOf(0, 3), narrowed(t, rope.Float16, 1, 3), narrowed(t, rope.BFloat16, 2, 3)} {
		require.NoError(t, narrow.CopyFrom(nn.Weights{"w": src}))
		assert.Equal(t, narrowed(t, rope.BFloat16, float32(i), 3).Raw, narrow["w"].Raw)
	}
}
