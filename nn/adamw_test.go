package nn_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

// A givenGradient is a weight whose gradient the test sets.
type givenGradient struct {
	name        string
	value, grad gorgonia.Value
}

func (w *givenGradient) Name() string                  { return w.name }
func (w *givenGradient) Value() gorgonia.Value         { return w.value }
func (w *givenGradient) Grad() (gorgonia.Value, error) { return w.grad, nil }

func vectorOf[T any](data ...T) *tensor.Dense { return graphtest.Tensor(data, len(data)) }

func drawVector[T float32 | float64](random *rand.Rand, n int) *tensor.Dense {
	data := make([]T, n)
	for i := range data {
		data[i] = T(random.NormFloat64())
	}
	return vectorOf(data...)
}

func newSolver(t testing.TB, rate float64, opts ...nn.AdamWOption) *nn.AdamW {
	t.Helper()
	solver, err := nn.NewAdamW(rate, opts...)
	require.NoError(t, err)
	return solver
}

func stepOne(solver *nn.AdamW, name string, w, grad *tensor.Dense) error {
	return solver.Step([]gorgonia.ValueGrad{&givenGradient{name, w, grad}})
}

// stepEvery takes run number i of a training that updates after every n runs.
func stepEvery(n, i int, solver *nn.AdamW, model ...gorgonia.ValueGrad) error {
	if (i+1)%n == 0 {
		return solver.Step(model)
	}
	return solver.Accumulate(model, 1)
}

func TestAdamWEqualsThePlainFormula(t *testing.T) {
	t.Run("float32", func(t *testing.T) { compareAdamW[float32](t, 2e-6) })
	t.Run("float64", func(t *testing.T) { compareAdamW[float64](t, 1e-13) })
}

func compareAdamW[T float32 | float64](t *testing.T, tolerance float64) {
	const beta1, beta2, epsilon, decay, clip, runs = 0.8, 0.95, 1e-3, 0.3, 5, 3
	random := rand.New(rand.NewPCG(1, 2))
	solver := newSolver(t, 0, nn.WithBetas(beta1, beta2), nn.WithEpsilon(epsilon), nn.WithWeightDecay(decay),
		nn.WithClipNorm(clip), nn.WithRateFactor(func(name string, _ tensor.Shape) float64 { return float64(name[0]-'a'+1) / 2 }),
		nn.WithoutDecay(func(name string, shape tensor.Shape) bool { return name == "b" && shape[0] == 7 }))

	type element struct{ w, mean, variance, grad float64 }
	var model []gorgonia.ValueGrad
	var want [][]element
	for i, size := range []int{1, 7, 33_001} {
		w := drawVector[T](random, size)
		model = append(model, &givenGradient{name: "abc"[i : i+1], value: w})
		want = append(want, make([]element, size))
		for j := range size {
			want[i][j].w = float64(w.Get(j).(T))
		}
	}

	for step := 1.0; step <= 4; step++ {
		rate, size := 0.1/step, T(math.Pow(0.1, step-1)) // the last two steps are not clipped
		require.NoError(t, solver.SetRate(rate))
		for run := range runs {
			weight := []float64{1, 4, 2.5}[run]
			for i, w := range model {
				grad := make([]T, len(want[i]))
				for j := range grad {
					grad[j] = size * T(random.NormFloat64())
					want[i][j].grad += float64(grad[j]) * weight / 7.5
				}
				w.(*givenGradient).grad = vectorOf(grad...)
			}
			require.NoError(t, solver.Accumulate(model, weight))
		}
		require.NoError(t, solver.Update())

		var norm, worst float64
		for _, e := range slices.Concat(want...) {
			norm = math.Hypot(norm, e.grad)
		}
		for i, elements := range want {
			rate := rate * float64(i+1) / 2
			for j, e := range elements {
				grad := e.grad * min(1, clip/(norm+1e-6))
				e.mean, e.variance, e.grad = beta1*e.mean+(1-beta1)*grad, beta2*e.variance+(1-beta2)*grad*grad, 0
				if i != 1 {
					e.w *= 1 - rate*decay
				}
				e.w -= rate * e.mean / (1 - math.Pow(beta1, step)) / (math.Sqrt(e.variance/(1-math.Pow(beta2, step))) + epsilon)
				elements[j] = e
				worst = max(worst, math.Abs(e.w-float64(model[i].Value().(*tensor.Dense).Get(j).(T))))
			}
		}
		require.LessOrEqual(t, worst, tolerance, "step %v", step)
		require.InEpsilon(t, norm, solver.GradientNorm(), tolerance)
	}
}

// The values are those of torch.optim.AdamW([w], lr=0.1) in float64.
func TestAdamWHasTheDefaultsOfPyTorch(t *testing.T) {
	solver, w := newSolver(t, 0.1), vectorOf(1.0, -2.0)
	require.NoError(t, stepOne(solver, "w", w, vectorOf(30.0, 1e-8)))
	require.NoError(t, stepOne(solver, "w", w, vectorOf(-10.0, 0.0)))
	assert.InDeltaSlice(t, []float64{0.8580791428557595, -2.0737026540959698}, w.Float64s(), 1e-14)
}

// solverMachines each prepare a graph, and return what runs it once.
var solverMachines = map[string]func(t *testing.T, loss *gorgonia.Node, weights gorgonia.Nodes) func() error{
	"machine": func(t *testing.T, loss *gorgonia.Node, weights gorgonia.Nodes) func() error {
		_, err := gorgonia.Grad(loss, weights...)
		require.NoError(t, err)
		vm, err := machine.New(loss.Graph())
		require.NoError(t, err)
		return vm.RunAll
	},
	"tape": func(t *testing.T, loss *gorgonia.Node, weights gorgonia.Nodes) func() error {
		return onTape(t, loss, weights)
	},
	"tape with dual values": func(t *testing.T, loss *gorgonia.Node, weights gorgonia.Nodes) func() error {
		return onTape(t, loss, weights, gorgonia.BindDualValues(weights...))
	},
	"lisp": func(_ *testing.T, loss *gorgonia.Node, _ gorgonia.Nodes) func() error {
		return func() error { return gorgonia.NewLispMachine(loss.Graph()).RunAll() }
	},
}

func onTape(t *testing.T, loss *gorgonia.Node, weights gorgonia.Nodes, opts ...gorgonia.VMOpt) func() error {
	_, err := gorgonia.Grad(loss, weights...)
	require.NoError(t, err)
	vm := gorgonia.NewTapeMachine(loss.Graph(), opts...)
	return func() error {
		vm.Reset()
		return vm.RunAll()
	}
}

// Two graphs take turns, each with the loss sum((a+b)*x), in which a and b have
// one gradient node.
func TestAdamWOnEveryMachineWithTwoGraphs(t *testing.T) {
	inputs := [][]float32{{1, -2, 3}, {0.5, 4, -9}, {1, float32(math.NaN()), 1}, {-3, 1, 2}, {2, 2, -1}}
	start := func() nn.Weights { return nn.Weights{"a": vectorOf[float32](1, 2, 3), "b": vectorOf[float32](4, 5, 6)} }
	opts := []nn.AdamWOption{nn.WithClipNorm(6), nn.WithEpsilon(1)}

	want, reference := start(), newSolver(t, 0.1, opts...)
	for _, x := range slices.Delete(slices.Clone(inputs), 2, 3) {
		require.NoError(t, reference.Step([]gorgonia.ValueGrad{
			&givenGradient{"a", want["a"], vectorOf(x...)}, &givenGradient{"b", want["b"], vectorOf(x...)},
		}))
	}

	for name, prepare := range solverMachines {
		t.Run(name, func(t *testing.T) {
			w, solver := start(), newSolver(t, 0.1, opts...)
			var steps [2]func(x []float32) error
			for i := range steps {
				g, input := gorgonia.NewGraph(), vectorOf[float32](0, 0, 0)
				sum := gorgonia.Must(gorgonia.Add(gorgonia.Must(w.Node(g, "a")), gorgonia.Must(w.Node(g, "b"))))
				product := gorgonia.Must(gorgonia.HadamardProd(sum, gorgonia.NodeFromAny(g, input, gorgonia.WithName("x"))))
				run := prepare(t, gorgonia.Must(gorgonia.Sum(product)), w.Nodes(g))
				steps[i] = func(x []float32) error {
					copy(input.Float32s(), x)
					require.NoError(t, run())
					return solver.Step(gorgonia.NodesToValueGrads(w.Nodes(g)))
				}
			}
			for i, x := range inputs {
				if err := steps[i%2](x); i == 2 {
					require.ErrorIs(t, err, nn.ErrNotFinite)
				} else {
					require.NoError(t, err)
				}
			}
			assert.Equal(t, want["a"].Float32s(), w["a"].Float32s())
			assert.Equal(t, want["b"].Float32s(), w["b"].Float32s())
		})
	}
}

func TestAdamWRefusesSharedGradientsThatAnotherRunOverwrote(t *testing.T) {
	w, store := nn.Weights{"a": vectorOf(1.0, 2.0), "b": vectorOf(3.0, 4.0)}, new(machine.GradientStore)
	graphs := []*gorgonia.ExprGraph{gorgonia.NewGraph(), gorgonia.NewGraph()}
	for _, g := range graphs {
		sum := gorgonia.Must(gorgonia.Add(gorgonia.Must(w.Node(g, "a")), gorgonia.Must(w.Node(g, "b"))))
		_, err := gorgonia.Grad(gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.Square(sum)))), w.Nodes(g)...)
		require.NoError(t, err)
		vm, err := machine.New(g, machine.WithSharedGradients(store))
		require.NoError(t, err)
		require.NoError(t, vm.RunAll())
	}
	solver := newSolver(t, 0.1)
	for _, node := range w.Nodes(graphs[0]) {
		assert.ErrorContains(t, solver.Step([]gorgonia.ValueGrad{node}), "pass the nodes of the one that ran last")
	}
	assert.NoError(t, solver.Step(gorgonia.NodesToValueGrads(w.Nodes(graphs[1]))))
}

func TestAdamWSumsOverNodesOfOneTensorAndCountsANodeOnce(t *testing.T) {
	g, w := gorgonia.NewGraph(), vectorOf(1.0, 2.0)
	node := func(name string, grad ...float64) *gorgonia.Node {
		return gorgonia.NewVector(g, tensor.Float64, gorgonia.WithName(name), gorgonia.WithValue(w), gorgonia.WithGrad(vectorOf(grad...)))
	}
	table, head := node("table", 1, 5), node("head", 2, -1)
	solver := newSolver(t, 0.1, nn.WithEpsilon(1))
	require.NoError(t, solver.Step([]gorgonia.ValueGrad{table, head, table}))
	assert.InDelta(t, 5, solver.GradientNorm(), 1e-15)
	assert.InDeltaSlice(t, []float64{0.999 - 0.1*3/4, 2*0.999 - 0.1*4/5}, w.Float64s(), 1e-15)
}

func TestRunsWeightedByTheirLabelsEqualOneBatch(t *testing.T) {
	train := func(runs ...[]int) (norm float64, weights []float64) {
		w, solver := nn.Weights{"table": drawVector[float64](rand.New(rand.NewPCG(1, 2)), 15)}, newSolver(t, 0.1)
		require.NoError(t, w["table"].Reshape(5, 3))
		for _, labels := range runs {
			g := gorgonia.NewGraph()
			logits := gorgonia.Must(nn.Embed(gorgonia.Must(w.Node(g, "table")), []int{0, 1, 2, 3, 4}))
			require.NoError(t, solverMachines["machine"](t, gorgonia.Must(nn.CrossEntropy(logits, labels)), w.Nodes(g))())
			count := len(slices.DeleteFunc(labels, func(label int) bool { return label < 0 }))
			require.NoError(t, solver.Accumulate(gorgonia.NodesToValueGrads(w.Nodes(g)), float64(count)))
		}
		require.NoError(t, solver.Update())
		require.NoError(t, solver.Update()) // has nothing to do
		return solver.GradientNorm(), w["table"].Float64s()
	}
	wantNorm, want := train([]int{2, 0, 1, 1, 0})
	norm, got := train([]int{2, -1, -1, -1, -1}, []int{-1, -1, -1, -1, -1}, []int{-1, 0, 1, 1, 0})
	assert.InDelta(t, wantNorm, norm, 1e-15)
	assert.InDeltaSlice(t, want, got, 1e-14)
}

func TestStepIsAccumulateAndUpdate(t *testing.T) {
	train := func(step func(*nn.AdamW, []gorgonia.ValueGrad) error) (values [][]float64) {
		random, solver := rand.New(rand.NewPCG(1, 2)), newSolver(t, 0.1, nn.WithClipNorm(1))
		for range 5 {
			values = append(values, drawVector[float64](random, 9).Float64s())
		}
		for range 40 {
			var model []gorgonia.ValueGrad
			for range 1 + random.IntN(5) { // in any order, and sometimes tied
				w := tensor.New(tensor.WithBacking(values[random.IntN(5)]))
				model = append(model, &givenGradient{"", w, drawVector[float64](random, 9)})
			}
			require.NoError(t, step(solver, model))
		}
		return values
	}
	assert.Equal(t, train((*nn.AdamW).Step), train(func(solver *nn.AdamW, model []gorgonia.ValueGrad) error {
		return errors.Join(solver.Accumulate(model, 1), solver.Update())
	}))
}

func TestStepCopiesOnlyTheGradientsOfTiedWeights(t *testing.T) {
	const size = 1 << 18
	large, tied, solver := tensor.Ones(tensor.Float32, size), vectorOf(1.0), newSolver(t, 0.1)
	model := []gorgonia.ValueGrad{
		&givenGradient{"large", large, tensor.Ones(tensor.Float32, size)},
		&givenGradient{"table", tied, vectorOf(1.0)}, &givenGradient{"head", tied, vectorOf(1.0)},
	}
	assert.Less(t, guard.Allocated(func() { require.NoError(t, solver.Step(model)) }), 2.5*4*size, "more than the two averages")
}

func TestAdamWFollowsANodeThatIsGivenAnotherTensor(t *testing.T) {
	want, reference, solver := vectorOf(1.0, 2.0), newSolver(t, 0.1), newSolver(t, 0.1)
	grad := vectorOf(0.0, 0.0)
	node := gorgonia.NewVector(gorgonia.NewGraph(), tensor.Float64, gorgonia.WithValue(vectorOf(1.0, 2.0)), gorgonia.WithGrad(grad))
	for _, g := range [][]float64{{1, 2}, {-3, 1}} {
		require.NoError(t, stepOne(reference, "", want, vectorOf(g...)))
		copy(grad.Float64s(), g)
		require.NoError(t, gorgonia.Let(node, node.Value().(*tensor.Dense).Clone()))
		require.NoError(t, solver.Step([]gorgonia.ValueGrad{node}))
	}
	assert.Equal(t, want.Data(), node.Value().Data())
}

func TestAdamWUpdatesScalarsAndViews(t *testing.T) {
	matrix := tensor.New(tensor.WithShape(2, 3), tensor.WithBacking([]float64{1, 2, 3, 4, 5, 6}))
	require.NoError(t, matrix.T())
	grad := tensor.New(tensor.WithShape(3, 2), tensor.WithBacking([]float64{1, 1, 0, 0, 0, -1}))
	scalar := gorgonia.NewF32(1)
	solver := newSolver(t, 0.5, nn.WithWeightDecay(0))
	for range 2 {
		require.NoError(t, solver.Step([]gorgonia.ValueGrad{
			&givenGradient{"matrix", matrix, grad.Clone().(*tensor.Dense)}, &givenGradient{"scalar", scalar, gorgonia.NewF32(-2)},
		}))
	}
	assert.InDeltaSlice(t, []float64{0, 2, 3, 3, 5, 7}, matrix.Float64s(), 1e-7)
	assert.InDelta(t, 2, float32(*scalar), 1e-6)
}

func TestAdamWSkipsAGradientThatIsNotFinite(t *testing.T) {
	for _, runs := range []int{1, 2} {
		train := func(bad ...float64) [][]float32 {
			a, b := vectorOf[float32](1, 2), vectorOf[float32](3)
			solver := newSolver(t, 0.1)
			for i := range 4 {
				step := func(x, y float32) error {
					return stepEvery(runs, i, solver, &givenGradient{"a", a, vectorOf(x, -x)}, &givenGradient{"b", b, vectorOf(y)})
				}
				for _, y := range bad {
					require.EqualError(t, step(7, float32(y)), `nn: the gradient of weight "b" is not finite`)
				}
				require.NoError(t, step(float32(i), float32(2-i)))
			}
			return [][]float32{a.Float32s(), b.Float32s()}
		}
		assert.Equal(t, train(), train(math.NaN(), math.Inf(1), math.Inf(-1)))
	}
}

func TestAdamWTakesAHugeGradientOnlyIfItIsClipped(t *testing.T) {
	for _, huge := range []float32{2e19, math.MaxFloat32} {
		w, solver := vectorOf[float32](1, 2), newSolver(t, 0.5, nn.WithWeightDecay(0))
		require.ErrorIs(t, stepOne(solver, "w", w, vectorOf(huge, 0)), nn.ErrNotFinite)
		require.NoError(t, stepOne(solver, "w", w, vectorOf[float32](1, 0)))
		assert.InDeltaSlice(t, []float32{0.5, 2}, w.Float32s(), 1e-6)

		solver = newSolver(t, 0.5, nn.WithWeightDecay(0), nn.WithClipNorm(1))
		require.NoError(t, stepOne(solver, "w", w, vectorOf(huge, 0)))
		assert.InDeltaSlice(t, []float32{0, 2}, w.Float32s(), 1e-6)
		assert.ErrorIs(t, solver.Accumulate([]gorgonia.ValueGrad{&givenGradient{"w", w, vectorOf(huge, 0)}}, 1e12), nn.ErrNotFinite)
	}
}

func TestAdamWGivesTheSameBitsOnAnyThreads(t *testing.T) {
	train := func(threads int) []float32 {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
		random := rand.New(rand.NewPCG(1, 2))
		w, solver := drawVector[float32](random, 100_003), newSolver(t, 0.1, nn.WithClipNorm(1))
		for range 2 {
			require.NoError(t, stepOne(solver, "w", w, drawVector[float32](random, w.Size())))
		}
		return append(w.Float32s(), float32(solver.GradientNorm()))
	}
	assert.True(t, slices.Equal(train(1), train(4)))
}

func TestAdamWAllocatesNothingWhenWarm(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector drops pooled memory")
	}
	for _, runs := range []int{1, 2} {
		g, w := gorgonia.NewGraph(), nn.Weights{"w": vectorOf[float32](1, 2, 3)}
		require.NoError(t, solverMachines["machine"](t, gorgonia.Must(gorgonia.Sum(gorgonia.Must(w.Node(g, "w")))), w.Nodes(g))())
		model, solver := gorgonia.NodesToValueGrads(w.Nodes(g)), newSolver(t, 0.1, nn.WithClipNorm(1))
		var err error
		assert.Zero(t, testing.AllocsPerRun(5, func() {
			for i := range runs {
				err = stepEvery(runs, i, solver, model...)
			}
		}))
		assert.NoError(t, err)
	}
}

func TestAdamWRefusesBadSettings(t *testing.T) {
	for want, opt := range map[string]nn.AdamWOption{
		"weight decay is -1":     nn.WithWeightDecay(-1),
		"weight decay is NaN":    nn.WithWeightDecay(math.NaN()),
		"clip norm is 0":         nn.WithClipNorm(0),
		"betas are 0.9 and 1":    nn.WithBetas(0.9, 1),
		"epsilon is 0":           nn.WithEpsilon(0),
		"AdamW: option 0 is nil": nil,
	} {
		_, err := nn.NewAdamW(0.1, opt)
		assert.ErrorContains(t, err, "nn: "+want)
	}
	for _, rate := range []float64{-1, math.NaN(), math.Inf(1)} {
		_, err := nn.NewAdamW(rate)
		assert.ErrorContains(t, err, "nn: learning rate is")
	}
	assert.ErrorContains(t, stepOne(new(nn.AdamW), "w", vectorOf(1.0), vectorOf(1.0)), "must come from NewAdamW")
	for _, weight := range []float64{-1, 1e-13, 1e13, math.NaN()} {
		assert.ErrorContains(t, newSolver(t, 0.1).Accumulate(nil, weight), "the weight of the run is")
	}
	negative := newSolver(t, 0.1, nn.WithRateFactor(func(string, tensor.Shape) float64 { return -1 }))
	assert.ErrorContains(t, stepOne(negative, "w", vectorOf(1.0), vectorOf(1.0)), `"w" has the rate factor -1`)
}

func TestAdamWRefusesBadWeights(t *testing.T) {
	g, good := gorgonia.NewGraph(), vectorOf(1.0, 2.0, 3.0)
	input := gorgonia.NodeFromAny(g, vectorOf(1.0, 2.0), gorgonia.WithName("x"))
	part := func(from, to int) *tensor.Dense { return tensor.New(tensor.WithBacking(good.Float64s()[from:to])) }
	for want, bad := range map[string]gorgonia.ValueGrad{
		"weight 1 is nil":                         (*gorgonia.Node)(nil),
		"weight 1 has no value":                   gorgonia.NewScalar(g, tensor.Float64),
		`the gradient of weight "x" is missing`:   input,
		"must be an input":                        g.Constant(vectorOf(4.0, 5.0)),
		"call Weights.Widen":                      &givenGradient{"w", narrowed(t, rope.BFloat16, 1, 2), vectorOf[float32](1, 2)},
		`weight "ids" has dtype int`:              &givenGradient{"ids", vectorOf(1, 2), vectorOf(1, 2)},
		"is float32 of shape (1), must be float6": &givenGradient{"w", vectorOf(1.0), vectorOf[float32](1)},
		"is float64 of shape (2), must be float6": &givenGradient{"w", vectorOf(1.0), vectorOf(1.0, 2.0)},
		`weight "good" holds another tensor`:      &givenGradient{"good", vectorOf(1.0), vectorOf(1.0)},
		`weight "tail" overlaps weight "good"`:    &givenGradient{"tail", part(1, 3), vectorOf(1.0, 1.0)},
		`weight "head" is float64 of shape [2]`:   &givenGradient{"head", part(0, 2), vectorOf(1.0, 1.0)},
	} {
		err := newSolver(t, 0.1).Step([]gorgonia.ValueGrad{&givenGradient{"good", good, vectorOf(1.0, 1.0, 1.0)}, bad})
		assert.ErrorContains(t, err, want)
		assert.Equal(t, []float64{1, 2, 3}, good.Float64s())
	}
	assert.ErrorContains(t, newSolver(t, 0.1).Step(nil), "no weights")
}

func BenchmarkFirstStep(b *testing.B) {
	for _, n := range []int{1000, 8000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			model := make([]gorgonia.ValueGrad, n)
			for i := range model {
				model[i] = &givenGradient{fmt.Sprint(i), vectorOf(1.0, 2.0), vectorOf(1.0, 2.0)}
			}
			for b.Loop() {
				require.NoError(b, newSolver(b, 0.1).Step(model))
			}
		})
	}
}

func BenchmarkAdamW(b *testing.B) {
	const tensors, size = 16, 1 << 19
	random, g := rand.New(rand.NewPCG(1, 2)), gorgonia.NewGraph()
	w := nn.Weights{}
	var outputs, seeds gorgonia.Nodes
	for i := range tensors {
		name := string(rune('a' + i))
		w[name] = drawVector[float32](random, size)
		outputs = append(outputs, gorgonia.Must(gorgonia.Neg(gorgonia.Must(w.Node(g, name)))))
		seeds = append(seeds, gorgonia.NodeFromAny(g, drawVector[float32](random, size), gorgonia.WithName("d"+name)))
	}
	_, err := gorgonia.Backpropagate(outputs, seeds, w.Nodes(g))
	require.NoError(b, err)
	vm, err := machine.New(g)
	require.NoError(b, err)
	require.NoError(b, vm.RunAll())

	model, solver := gorgonia.NodesToValueGrads(w.Nodes(g)), newSolver(b, 1e-3, nn.WithClipNorm(1))
	b.SetBytes(tensors * size * 4 * 8) // five reads and three writes
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, solver.Step(model))
	}
}
