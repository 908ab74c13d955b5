package sdpa

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// The tolerances allow 64 roundings, since an exponential magnifies those of a score.
const tolerance32, tolerance64 = 64 * 0x1p-24, 64 * 0x1p-53

// shapes reach each way of cutting the work. TestShapesReachEveryCut checks that.
// The sizes are S, H, key heads, D and Dv.
var shapes = map[string]testCase{
	"one tile":                 {batch: 2, keys: 9, Sizes: Sizes{9, 2, 2, 8, 8}},
	"several splits":           {batch: 1, keys: 150, Sizes: Sizes{150, 1, 1, 6, 7}},
	"groups of 4":              {batch: 2, keys: 37, Sizes: Sizes{37, 8, 2, 16, 5}},
	"groups of 3":              {batch: 1, keys: 70, Sizes: Sizes{70, 3, 1, 8, 24}},
	"several key blocks":       {batch: 1, keys: 420, Sizes: Sizes{40, 1, 1, 8, 680}},
	"decoding":                 {batch: 2, keys: 21, Sizes: Sizes{1, 6, 2, 16, 16}},
	"decoding a group of 35":   {batch: 1, keys: 9, Sizes: Sizes{2, 35, 1, 4, 4}},
	"decoding in three splits": {batch: 2, keys: 2100, Sizes: Sizes{2, 2, 1, 8, 3}},
}

var options = map[string]func(*testCase){
	"full":              func(c *testCase) { c.Causal = false },
	"causal":            func(*testCase) {},
	"causal window":     func(c *testCase) { c.Window = c.keys * 2 / 3 },
	"full window":       func(c *testCase) { c.Causal, c.Window = false, 4 },
	"packed documents":  func(c *testCase) { c.id = func(b, i int) int { return (i + b) / (c.keys/2 + 1) } },
	"padding in window": func(c *testCase) { c.Window, c.id = 7, func(b, i int) int { return -((i + b) % 3 / 2) } },
	"scattered ids":     func(c *testCase) { c.id = func(b, i int) int { return (i*i+b)%5 - 1 } },
	"cap and sinks":     func(c *testCase) { c.softCap, c.sinks = 0.7, true },
	"bias":              func(c *testCase) { c.biasShape = [4]int{c.batch, c.Heads, c.Queries, c.keys} },
	"bias for all":      func(c *testCase) { c.biasShape = [4]int{1, 1, c.Queries, c.keys} },
	"bias by head, key": func(c *testCase) { c.softCap, c.biasShape = 3, [4]int{1, c.Heads, 1, c.keys} },
}

// eachCase runs a test on every shape with every option.
func eachCase(t *testing.T, test func(*testing.T, *testCase, inputs)) {
	for shapeName, shape := range shapes {
		for optionName, option := range options {
			if testing.Short() && shape.keys > 200 && optionName != "causal" {
				continue
			}
			c := shape
			c.Causal = true
			option(&c)
			t.Run(shapeName+"/"+optionName, func(t *testing.T) { test(t, &c, c.inputs()) })
		}
	}
}

func TestResultsAndGradientsMatchTheFormula(t *testing.T) {
	eachCase(t, func(t *testing.T, c *testCase, in inputs) {
		want, _ := c.reference(in)
		for _, save := range []bool{false, true} {
			got32, got64 := compute[float32](c, in, save), compute[float64](c, in, save)
			for i, name := range outputNames {
				approx.Relative(t, want[i], got32[i], tolerance32, fmt.Sprint("float32 ", name, ", saving ", save))
				approx.Relative(t, want[i], got64[i], tolerance64, fmt.Sprint("float64 ", name, ", saving ", save))
			}
		}
	})
}

func TestWeightsMatchTheFormula(t *testing.T) {
	eachCase(t, func(t *testing.T, c *testCase, in inputs) {
		_, want := c.reference(in)
		got, head := nans[float64](len(want)/c.Heads), c.Heads-1
		Weights(got, newProblem[float64](c, in), head)
		approx.Relative(t, row(want, head, len(got)), got, tolerance64, "weights")
	})
}

func TestSameBitsOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	eachCase(t, func(t *testing.T, c *testCase, in inputs) {
		runtime.GOMAXPROCS(1)
		want := compute[float32](c, in, true)
		for _, threads := range []int{2, 7} {
			runtime.GOMAXPROCS(threads)
			for i, got := range compute[float32](c, in, true) {
				assert.True(t, slices.Equal(want[i], got), "%s on %d threads", outputNames[i], threads)
			}
		}
	})
}

// A KV cache stores each head's rows together, perhaps in 16 bits, and its keys may
// have other indices in the bias than their own.
func TestKeysAsACacheStoresThem(t *testing.T) {
	for _, queries := range []int{1, 40} {
		c := &testCase{batch: 1, keys: 70, Sizes: Sizes{queries, 4, 2, 16, 16}, Band: Band{Causal: true}, biasShape: [4]int{1, 1, 1, 70}}
		in := c.inputs()
		for i := range in.k { // these values are exact in every format
			in.k[i], in.v[i] = math.Round(in.k[i]*16)/16, math.Round(in.v[i]*16)/16
		}
		want, _ := c.reference(in)
		for _, format := range []elem.Format{elem.Plain, elem.Float16, elem.BFloat16} {
			byHead := func(x []float64) Heads[float32] {
				rows := vecmath.Rows[float32]{Data: elem.Cast[byte](make([]float32, len(x))), Format: format, Width: c.Dim, Stride: c.Dim}
				heads := Heads[float32]{rows, c.keys * c.Dim}
				for i := range c.keys * c.KeyHeads {
					heads.From(i%c.KeyHeads, i/c.KeyHeads).Store(reference.Convert[float32](row(x, i, c.Dim)))
				}
				return heads
			}
			p, got := newProblem[float32](c, in), nans[float32](len(in.dy))
			s := &p.Sequences[0]
			s.K, s.V = byHead(in.k), byHead(in.v)
			slices.Reverse(p.Bias.Data)
			for key := range c.keys {
				s.BiasIndices = append(s.BiasIndices, c.keys-1-key)
			}
			Forward(got, p)
			approx.Relative(t, want[0], reference.Convert[float64](got), tolerance32, fmt.Sprint(queries, " queries on ", format))
		}
	}
}

func TestShapesReachEveryCut(t *testing.T) {
	type cut struct{ narrow, severalKeyBlocks, severalSplits bool }
	for name, want := range map[string]cut{
		"one tile":                 {},
		"several splits":           {severalSplits: true},
		"several key blocks":       {severalKeyBlocks: true, severalSplits: true},
		"decoding":                 {narrow: true},
		"decoding in three splits": {narrow: true, severalSplits: true},
	} {
		c := shapes[name]
		in := c.inputs()
		j := newJob(newProblem[float32](&c, in))
		j.keyBlockPlan, j.out = keyBlockPlan{}, make([]float32, len(in.dy))
		if j.usesNarrowTiles() {
			j.decode()
		} else {
			j.planKeyBlocks(true)
			j.splitQueries(targetSplits)
		}
		assert.Equal(t, want, cut{j.usesNarrowTiles(), j.manyKeyBlocks, j.splits > 1}, name)
		j.release()
	}
}
