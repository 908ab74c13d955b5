package machine_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/paired"
	"github.com/gorgonia-rope/rope/machine"
)

var (
	seedCount = flag.Int("seeds", 1000, "how many random graphs to test")
	firstSeed = flag.Int("seed", 0, "the seed of the first random graph")
)

// wantedOps must each be in some random graph.
var wantedOps = strings.Split("Abs;Sign;Ceil;Floor;Sin;Cos;Exp;Expm1;Log;Log2;Log1p;Neg;Square;Cube;Sqrt;Inverse;InverseSqrt;"+
	"Tanh;Sigmoid;Softplus;Rectify;Add;Sub;HadamardProd;HadamardDiv;Pow;Lt;Gt;Lte;Gte;Eq;Ne;MinBetween;MaxBetween;"+
	"BroadcastAdd;BroadcastSub;BroadcastHadamardProd;BroadcastHadamardDiv;BroadcastPow;"+
	"Reshape;Transpose;Slice;stepped Slice;Slice of one entry;Concat;ByIndices;Sum;Mean;Max;SoftMax;LogSoftMax;Dropout;"+
	"Mul by a scalar;Mul of a vector and a vector;Mul of a vector and a matrix;Mul of a matrix and a vector;Mul of a matrix and a matrix;"+
	"BatchedMatMul[false, false];BatchedMatMul[false, true];BatchedMatMul[true, false];BatchedMatMul[true, true];"+
	"rope.Apply;attention.Causal;nn.Linear;nn.Embed;nn.RMSNorm;nn.LayerNorm;nn.GELU;nn.SwiGLU;nn.CrossEntropy;nn.LinearCrossEntropy;"+
	"nn.SoftMax;nn.LogSoftMax;nn.Concat", ";")

// For a longer search: go test ./machine -run RandomGraphs -seeds 50000
func TestRandomGraphsMatchTheReference(t *testing.T) {
	seeds := *seedCount
	if testing.Short() {
		seeds /= 10
	}
	ran, failures, ops := 0, 0, map[string]bool{}
	for seed := *firstSeed; seed < *firstSeed+seeds && failures < 10; seed++ {
		g, err := randomGraph(seed, mostSteps)
		if err != nil {
			t.Logf("seed %d: Gorgonia cannot build the graph: %.200v", seed, err)
			continue
		}
		ran++
		for _, v := range g.Values {
			ops[v.Op] = true
		}
		if err = checkRandomGraph(g); err == nil {
			continue
		}
		failures++
		for steps := 1; steps < mostSteps; steps++ { // looks for a shorter graph that fails
			if shorter, refusal := randomGraph(seed, steps); refusal == nil {
				if failure := checkRandomGraph(shorter); failure != nil {
					g, err = shorter, failure
					break
				}
			}
		}
		t.Errorf("-seed %d, in %v: %v\n%v", seed, g.Dtype, err, g)
	}
	if failures == 0 && seeds >= 1000 {
		assert.GreaterOrEqual(t, ran, seeds*99/100, "graphs that ran")
		assert.Subset(t, slices.Collect(maps.Keys(ops)), wantedOps)
	}
}

const mostSteps = 17

// randomGraph returns the graph of a seed, cut short to at most so many steps. One
// in 25 has values that are large enough for several blocks and threads.
func randomGraph(seed, most int) (*paired.Graph, error) {
	dtype, steps, elements := tensor.Float32, 1+seed%mostSteps, 20+seed%7*60
	if seed%2 == 1 {
		dtype = tensor.Float64
	}
	if seed%25 == 0 {
		steps, elements = 1+seed%7, []int{10_000, 40_000, 150_000}[seed%3]
	}
	return paired.New(dtype, uint64(seed), min(steps, most), elements)
}

// An outcome is a value or a gradient that a run leaves.
type outcome struct {
	name      string
	got       []float64
	reference func() []float64
}

func outcomes(g *paired.Graph) (list []outcome) {
	for _, v := range g.Values {
		if v.Node.Value() != nil {
			list = append(list, outcome{v.Name, graphtest.Floats(v.Node.Value()), func() []float64 { return v.Reference.Data }})
		}
	}
	for _, v := range g.Trained {
		list = append(list, outcome{"the gradient of " + v.Name, graphtest.Grad(v.Node), func() []float64 { return v.Reference.Grad }})
	}
	return list
}

func checkRandomGraph(g *paired.Graph) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	m, err := machine.New(g.Graph, machine.Keep(paired.Nodes(g.Kept)...))
	if err != nil {
		return err
	}
	defer m.Close()

	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if err := m.RunAll(); err != nil {
		return err
	}
	onOneThread := outcomes(g)
	// The count includes the runtime's own goroutines, so one run without allocations is enough.
	// The race detector, which runs with -short, drops pooled memory.
	for try := 1; !testing.Short() && testing.AllocsPerRun(1, func() { _ = m.RunAll() }) > 0; try++ {
		if try == 5 {
			return errors.New("warm runs allocate")
		}
	}
	runtime.GOMAXPROCS(2)
	if err := m.RunAll(); err != nil {
		return err
	}
	for _, v := range append(g.Kept, g.Loss) {
		if v.Node.Value() == nil {
			return fmt.Errorf("%s has no value", v.Name)
		}
	}
	onTwoThreads := outcomes(g)
	sameBits := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
	for i, o := range onTwoThreads {
		if !g.HasDropout() && !slices.EqualFunc(o.got, onOneThread[i].got, sameBits) {
			return fmt.Errorf("%s differs between one thread and two", o.name)
		}
	}
	return compareWithReference(g, onTwoThreads)
}

// compareWithReference allows each tensor several times the error that it has in
// the reference when every op there rounds far worse than the dtype does. So the
// tolerance of an input is 0, and that of a sum that cancels is wide enough.
func compareWithReference(g *paired.Graph, list []outcome) error {
	noise := 1e-13
	if g.Dtype == tensor.Float32 {
		noise = 1e-5
	}
	g.RunReference(0)
	want, tolerances := make([][]float64, len(list)), make([]float64, len(list))
	for i, o := range list {
		want[i] = slices.Clone(o.reference())
	}
	for range 3 {
		g.RunReference(noise)
		for i, o := range list {
			for j, v := range o.reference() {
				tolerances[i] = max(tolerances[i], 4*math.Abs(v-want[i][j]))
			}
		}
	}
	for i, o := range list {
		if len(o.got) != len(want[i]) {
			return fmt.Errorf("%s has %d elements, must have %d", o.name, len(o.got), len(want[i]))
		}
		for j, got := range o.got {
			if !(math.Abs(got-want[i][j]) <= tolerances[i]) {
				return fmt.Errorf("element %d of %s is %v, must be within %.2g of %v", j, o.name, got, tolerances[i], want[i][j])
			}
		}
	}
	return nil
}
