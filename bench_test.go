package rope_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
	"github.com/gorgonia-rope/rope/internal/half"
	"github.com/gorgonia-rope/rope/machine"
)

// The shapes that the peers are timed on, as [B,S,H,D].
var peerShapes = [][]int{{1, 1, 32, 128}, {8, 128, 4, 32}, {1, 128, 8, 64}, {4, 512, 8, 64}, {1, 2048, 32, 128}}

var bothPairings = []rope.Pairing{rope.Adjacent, rope.Halves}

func label(shape []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", ",")
}

func check(err error) { must(0, err) }

// beside times a call and a baseline in alternating batches, so that both meet
// the same noise. It reports the medians and their ratio.
func beside(b *testing.B, call func(), name string, baseline func()) {
	batch := func(f func(), n int) float64 {
		start := time.Now()
		for range n {
			f()
		}
		return float64(time.Since(start)) / float64(n)
	}
	sized := func(f func()) int {
		batch(f, 2)
		return max(3, int(2e6/batch(f, 3)))
	}
	n, m := sized(call), sized(baseline)
	var ours, theirs []float64
	for b.Loop() {
		ours, theirs = append(ours, batch(call, n)), append(theirs, batch(baseline, m))
	}
	median := func(s []float64) float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }
	b.ReportMetric(median(ours), "ns/op")
	b.ReportMetric(median(theirs), name+"-ns")
	b.ReportMetric(median(ours)/median(theirs), "x-"+name)
}

func besideCopy[T any](b *testing.B, call func(), dst, src []T) {
	beside(b, call, "copy", func() { copy(dst, src) })
}

func BenchmarkSlices(b *testing.B) {
	for _, shape := range peerShapes {
		src, dst, positions := reference.Normal[float32](seeded(1), size(shape)), make([]float32, size(shape)), count(1000, shape[1])
		for _, pairing := range bothPairings {
			r := must(rope.NewRotator[float32](shape[3], rope.WithSeqAxis(1), rope.WithPairing(pairing)))
			generic := r.WithGenericKernels()
			run := func(name string, call func()) {
				b.Run(fmt.Sprint(label(shape), "/", pairing, "/", name), func(b *testing.B) { besideCopy(b, call, dst, src) })
			}
			run("forward", func() { check(r.Forward(dst, src, shape, positions)) })
			run("backward", func() { check(r.Backward(dst, src, shape, positions)) })
			run("in-place", func() { check(r.Forward(dst, dst, shape, positions)) })
			run("cold", func() {
				positions[0]++
				check(r.Forward(dst, src, shape, positions))
			})
			run("generic", func() { check(generic.Forward(dst, src, shape, positions)) })
		}
	}
}

func BenchmarkSlices16(b *testing.B) {
	b.Run("float16", func(b *testing.B) { bench16[half.Float16](b, rope.Float16) })
	b.Run("bfloat16", func(b *testing.B) { bench16[half.BFloat16](b, rope.BFloat16) })
}

func bench16[H half.Float](b *testing.B, format rope.Format) {
	for _, shape := range append(slices.Clone(peerShapes), []int{2, 300, 3, 80}, []int{16, 1024, 1, 64}) {
		src, dst, positions := make([]H, size(shape)), make([]H, size(shape)), count(1000, shape[1])
		half.Narrow(src, reference.Normal[float32](seeded(1), len(src)))
		for _, pairing := range bothPairings {
			r := must(rope.NewRotator16[H](format, shape[3], rope.WithSeqAxis(1), rope.WithPairing(pairing)))
			b.Run(fmt.Sprint(label(shape), "/", pairing), func(b *testing.B) {
				besideCopy(b, func() { check(r.Forward(dst, src, shape, positions)) }, dst, src)
			})
		}
	}
}

// A feature is a use of the library away from the peers' shapes.
type feature struct {
	name      string
	shape     []int
	positions []int
	opts      []rope.Option
}

// features returns cases of about the given number of elements.
func features(elements int) (all []feature) {
	add := func(name string, width int, positions func(seq int) []int, opts ...rope.Option) {
		const heads = 4
		seq := ceil(elements, 2*heads*width)
		all = append(all,
			feature{name + "/BSHD", []int{2, seq, heads, width}, positions(seq), append(slices.Clone(opts), rope.WithSeqAxis(1))},
			feature{name + "/BHSD", []int{2, heads, seq, width}, positions(seq), opts})
	}
	inOrder := func(seq int) []int { return count(0, seq) }
	random := func(perToken int) func(int) []int {
		return func(seq int) []int { return scattered(seeded(2), perToken*seq, 1<<20) }
	}
	for _, width := range []int{8, 24, 40, 64, 72, 80, 96, 256} {
		add(fmt.Sprint("D=", width), width, inOrder)
	}
	add("partial-32-of-80", 80, inOrder, rope.WithRotaryDim(32))
	add("partial-last-64-of-192", 192, inOrder, rope.WithRotaryOffset(128))
	add("scattered-per-row", 64, random(2))
	add("M-RoPE", 128, random(6), rope.WithMRoPE(rope.Interleaved, 24, 20, 20))
	add("dynamic", 64, inOrder, rope.WithScaling(rope.DynamicNTK{Factor: 2, MaxLength: 16}))
	for _, width := range []int{8, 24, 64} {
		seq := ceil(elements, width)
		all = append(all, feature{fmt.Sprint("one-head-D=", width, "/SD"), []int{seq, width}, count(0, seq), nil})
	}
	return all
}

func ceil(a, b int) int { return (a + b - 1) / b }

// eachFeature runs a benchmark for each feature, size and pairing.
func eachFeature(b *testing.B, elementBytes int, run func(b *testing.B, f feature)) {
	for _, kib := range []int{256, 6 << 10} {
		for _, f := range features(kib << 10 / elementBytes) {
			for _, pairing := range bothPairings {
				f := f
				f.opts = append(slices.Clone(f.opts), rope.WithPairing(pairing))
				b.Run(fmt.Sprint(kib, "KiB/", f.name, "/", pairing), func(b *testing.B) { run(b, f) })
			}
		}
	}
}

func BenchmarkFeatures(b *testing.B) {
	b.Run("float32", func(b *testing.B) { eachFeature(b, 4, benchFeature[float32]) })
	b.Run("float64", func(b *testing.B) { eachFeature(b, 8, benchFeature[float64]) })
}

// benchFeature compares with a copy that has the same traffic: it reads x and
// writes the result, and half of the table and positions stands for reading them.
func benchFeature[T float](b *testing.B, f feature) {
	n, width := size(f.shape), f.shape[len(f.shape)-1]
	d := must(rope.Describe(width, f.opts...))
	extra := len(f.positions) / d.Axes * d.RotaryDim / 2
	src, dst := reference.Normal[T](seeded(1), n+extra), make([]T, n+extra)
	r := must(rope.NewRotator[T](width, f.opts...))
	besideCopy(b, func() { check(r.Forward(dst[:n], src[:n], f.shape, f.positions)) }, dst, src)
}

func BenchmarkUses(b *testing.B) {
	for _, shape := range [][]int{{1, 1, 8, 128}, {2, 64, 4, 128}, {3, 700, 6, 128}, {10, 2048, 32, 128}} {
		n, seq := size(shape), shape[1]
		src, dst, positions := make([]float32, n+3), make([]float32, n+3), count(5000, seq)
		for i := range src {
			src[i] = 1
		}
		newRotator := func(opts ...rope.Option) *rope.Rotator[float32] {
			return must(rope.NewRotator[float32](128, append(opts, rope.WithSeqAxis(1), rope.WithPairing(rope.Halves))...))
		}
		run := func(name string, call func()) {
			b.Run(label(shape)+"/"+name, func(b *testing.B) { besideCopy(b, call, dst[:n], src[:n]) })
		}
		r, fractional := newRotator(), reference.Convert[float64](positions)
		fractional[0] += 0.5
		run("aligned", func() { check(r.Forward(dst[:n], src[:n], shape, positions)) })
		run("unaligned", func() { check(r.Forward(dst[1:n+1], src[3:], shape, positions)) })
		run("fractional", func() { check(r.ForwardAt(dst[:n], src[:n], shape, fractional)) })
		run("shift", func() { check(r.Shift(dst[:n], shape, []int{-7})) })

		var layers []*rope.Rotator[float32]
		for range 32 {
			layers = append(layers, newRotator())
		}
		next := 0
		run("32-layers", func() {
			next++
			check(layers[next%32].Forward(dst[:n], src[:n], shape, positions))
		})
		dynamic := newRotator(rope.WithScaling(rope.DynamicNTK{Factor: 2, MaxLength: 4096}))
		run("dynamic-growing", func() {
			positions[seq-1]++
			check(dynamic.Forward(dst[:n], src[:n], shape, positions))
		})
	}
}

// BenchmarkConcurrent gives the time per call when 8 goroutines share each CPU.
func BenchmarkConcurrent(b *testing.B) {
	for _, shape := range peerShapes[:4] {
		r, positions := must(rope.NewRotator[float32](shape[3], rope.WithSeqAxis(1))), count(0, shape[1])
		b.Run(label(shape), func(b *testing.B) {
			b.SetParallelism(8)
			b.RunParallel(func(pb *testing.PB) {
				x := make([]float32, size(shape))
				for pb.Next() {
					check(r.Forward(x, x, shape, positions))
				}
			})
		})
	}
}

// The shapes of the tensor and graph benchmarks, as [B,H,S,D].
var graphShapes = [][]int{{1, 32, 1, 128}, {8, 4, 128, 32}, {4, 8, 512, 64}}

func randomTensor(shape ...int) *tensor.Dense {
	return graphtest.Tensor(reference.Normal[float32](seeded(1), size(shape)), shape...)
}

var sink []float32

// BenchmarkTensors compares with a copy into new memory.
func BenchmarkTensors(b *testing.B) {
	for _, shape := range graphShapes {
		x, positions := randomTensor(shape...), count(0, shape[2])
		view := randomTensor(shape[0], shape[2], shape[1], shape[3])
		check(view.T(0, 2, 1, 3))
		columns := randomTensor(shape[0], shape[1], shape[3], shape[2])
		check(columns.T(0, 1, 3, 2))
		run := func(name string, t *tensor.Dense) {
			b.Run(label(shape)+"/"+name, func(b *testing.B) {
				beside(b, func() { must(rope.Forward(t, positions)) }, "clone", func() { sink = slices.Clone(x.Float32s()) })
			})
		}
		run("contiguous", x)
		run("heads-transposed", view)
		run("channels-transposed", columns)
	}
}

// A builder adds a function of x to its graph, and says what to differentiate by.
type builder func(x *gorgonia.Node) (y *gorgonia.Node, wrt gorgonia.Nodes)

// bothPasses returns a graph of the forward and backward passes.
func bothPasses(shape []int, build builder) *gorgonia.ExprGraph {
	g := gorgonia.NewGraph()
	y, wrt := build(input(g, "x", randomTensor(shape...)))
	must(gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{input(g, "dy", randomTensor(y.Shape()...))}, wrt))
	return g
}

func machineRun(shape []int, build builder) func() {
	vm := must(machine.New(bothPasses(shape, build)))
	return func() { check(vm.RunAll()) }
}

func tapeRun(b *testing.B, shape []int, build builder) func() {
	vm := gorgonia.NewTapeMachine(bothPasses(shape, build))
	b.Cleanup(func() { check(vm.Close()) })
	return func() {
		vm.Reset()
		check(vm.RunAll())
	}
}

func applying(opts ...rope.Option) builder {
	return func(x *gorgonia.Node) (*gorgonia.Node, gorgonia.Nodes) {
		return must(rope.Apply(x, count(0, x.Shape()[2]), opts...)), gorgonia.Nodes{x}
	}
}

// composed is x*cos + (x@P)*sin on [B*H*S,D], the fastest RoPE in Gorgonia's own ops.
func composed(x *gorgonia.Node) (*gorgonia.Node, gorgonia.Nodes) {
	g, shape := x.Graph(), x.Shape()
	swap := make([]float32, shape[1]*shape[1])
	for i := range shape[1] {
		swap[i*shape[1]+(i^1)] = float32(1 - i%2*2)
	}
	turned := must(gorgonia.Mul(x, input(g, "P", graphtest.Tensor(swap, shape[1], shape[1]))))
	return must(gorgonia.Add(
		must(gorgonia.HadamardProd(x, input(g, "cos", randomTensor(shape...)))),
		must(gorgonia.HadamardProd(turned, input(g, "sin", randomTensor(shape...)))))), gorgonia.Nodes{x}
}

// BenchmarkGraph times the forward and backward passes together.
func BenchmarkGraph(b *testing.B) {
	for _, shape := range graphShapes {
		n, seq, width := size(shape), shape[2], shape[3]
		run := func(name string, f func(b *testing.B)) { b.Run(label(shape)+"/"+name, f) }
		run("tape", func(b *testing.B) {
			beside(b, tapeRun(b, shape, applying()), "composed", tapeRun(b, []int{n / width, width}, composed))
		})

		r, positions := must(rope.NewRotator[float32](width)), count(0, seq)
		x, y, dy, dx := reference.Normal[float32](seeded(1), n), make([]float32, n), reference.Normal[float32](seeded(2), n), make([]float32, n)
		slicePasses := func() {
			check(r.Forward(y, x, shape, positions))
			check(r.Backward(dx, dy, shape, positions))
		}
		run("machine", func(b *testing.B) { beside(b, machineRun(shape, applying()), "slices", slicePasses) })
		run("tape-reuse", func(b *testing.B) {
			beside(b, tapeRun(b, shape, applying(rope.WithOutputReuse())), "slices", slicePasses)
		})

		for _, pairing := range bothPairings {
			run(fmt.Sprint("learned-tables/", pairing), func(b *testing.B) {
				beside(b, machineRun(shape, func(x *gorgonia.Node) (*gorgonia.Node, gorgonia.Nodes) {
					cos, sin := input(x.Graph(), "cos", randomTensor(seq, width/2)), input(x.Graph(), "sin", randomTensor(seq, width/2))
					return must(rope.ApplyTables(x, cos, sin, rope.WithPairing(pairing))), gorgonia.Nodes{x, cos, sin}
				}), "copy", func() { // four tensors read and two written
					copy(y, x)
					copy(dx, dy)
					copy(y, x)
				})
			})
		}

		lispRun := func(op func(x *gorgonia.Node) *gorgonia.Node) func() {
			g := gorgonia.NewGraph()
			must(gorgonia.Sum(op(input(g, "x", randomTensor(shape...)))))
			return func() {
				vm := gorgonia.NewLispMachine(g)
				check(vm.RunAll())
				check(vm.Close())
			}
		}
		run("lisp", func(b *testing.B) {
			beside(b, lispRun(func(x *gorgonia.Node) *gorgonia.Node { return must(rope.Apply(x, positions)) }),
				"Neg", lispRun(func(x *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Neg(x)) }))
		})
	}
}
