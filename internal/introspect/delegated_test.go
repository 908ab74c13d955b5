package introspect_test

import (
	"bytes"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/machine"
)

// These tests hold the ops that Gorgonia computes to plain formulas. No two axes
// have the same length, so that a wrong divisor or stride shows.

type node = *gorgonia.Node

var must = gorgonia.Must

func run(t *testing.T, g *gorgonia.ExprGraph, opts ...machine.Option) *machine.Machine {
	t.Helper()
	m, err := machine.New(g, opts...)
	require.NoError(t, err)
	require.NoError(t, m.RunAll())
	return m
}

func grad(t *testing.T, y node, wrt ...node) {
	t.Helper()
	_, err := gorgonia.Grad(must(gorgonia.Sum(y)), wrt...)
	require.NoError(t, err)
}

func forBothFloats(t *testing.T, test func(*testing.T, *graphtest.Builder)) {
	for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		t.Run(dtype.String(), func(t *testing.T) { test(t, graphtest.New(dtype, 0)) })
	}
}

// elements returns a function that gives an element of n's value by its coordinates,
// or outside for coordinates that are not in it.
func elements(n node, outside float64) func(coordinates ...int) float64 {
	values, shape := graphtest.Floats(n.Value()), n.Shape()
	return func(coordinates ...int) float64 {
		index := 0
		for axis, c := range coordinates {
			if c < 0 || c >= shape[axis] {
				return outside
			}
			index = index*shape[axis] + c
		}
		return values[index]
	}
}

// checkValues compares each element of y with a formula of its coordinates, on two runs.
func checkValues(t *testing.T, y node, formula func(at []int) float64, opts ...machine.Option) {
	t.Helper()
	require.NoError(t, run(t, y.Graph().SubgraphRoots(y), append(opts, machine.Keep(y))...).RunAll())
	tolerance, shape := 1e-11, y.Shape()
	if y.Value().Dtype() == tensor.Float32 {
		tolerance = 2e-5
	}
	got := graphtest.Floats(y.Value())
	require.Len(t, got, shape.TotalSize())
	at := make([]int, len(shape))
	for i, v := range got {
		for axis, rest := len(shape)-1, i; axis >= 0; axis-- {
			at[axis], rest = rest%shape[axis], rest/shape[axis]
		}
		if want := formula(at); !(math.Abs(want-v) <= tolerance*max(1, math.Abs(want))) {
			require.Failf(t, "wrong element", "%v at %v is %v, want %v", y, at, v, want)
		}
	}
}

// checkGradient compares the gradient with differences of the values, which checkValues has vouched for.
func checkGradient(t *testing.T, y node, wrt ...node) {
	t.Helper()
	require.NoError(t, gradcheck.Check(y, wrt))
}

func ints(g *gorgonia.ExprGraph, values []int, shape ...int) node {
	return gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)), gorgonia.WithName(fmt.Sprint("ints", len(g.AllNodes()))))
}

// filled returns an input of the given rank with one element.
func filled(b *graphtest.Builder, value float64, rank int) node {
	return b.Input([]float64{value}, slices.Repeat([]int{1}, rank)...)
}

func TestConv2d(t *testing.T) {
	forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
		image, filter := b.Normal(1, 2, 3, 13, 17), b.Normal(1, 4, 3, 2, 5)
		y := must(gorgonia.Conv2d(image, filter, tensor.Shape{2, 5}, []int{1, 3}, []int{3, 2}, []int{2, 1}))
		x, w := elements(image, 0), elements(filter, 0)
		checkValues(t, y, func(at []int) (sum float64) {
			for k := range 3 * 2 * 5 {
				c, i, j := k/10, k/5%2, k%5
				sum += w(at[1], c, i, j) * x(at[0], c, 3*at[2]-1+2*i, 2*at[3]-3+j)
			}
			return sum
		})
		checkGradient(t, y, image, filter)
	})
}

func TestMaxPool2D(t *testing.T) {
	forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
		values := make([]float64, 2*3*11*14) // far enough apart for finite differences
		for i, rank := range b.Random.Perm(len(values)) {
			values[i] = float64(rank - 700)
		}
		image := b.Input(values, 2, 3, 11, 14)
		y := must(gorgonia.MaxPool2D(image, tensor.Shape{3, 5}, []int{0, 1, 1, 2}, []int{2, 3})) // bottom, top, right, left
		x, wins := elements(image, math.Inf(-1)), map[float64]float64{}
		checkValues(t, y, func(at []int) float64 {
			largest := math.Inf(-1)
			for k := range 3 * 5 {
				largest = max(largest, x(at[0], at[1], 2*at[2]-1+k/5, 3*at[3]-2+k%5))
			}
			wins[largest]++
			return largest
		})
		grad(t, y, image)
		checkValues(t, image.Deriv(), func(at []int) float64 { return wins[x(at...)] })
	})
}

func TestGlobalAveragePool2D(t *testing.T) {
	forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
		image := b.Normal(1, 2, 3, 17, 19)
		x := graphtest.Floats(image.Value())
		checkValues(t, must(gorgonia.GlobalAveragePool2D(image)), func(at []int) float64 {
			return stat.Mean(x[(3*at[0]+at[1])*17*19:][:17*19], nil)
		})
	})
}

func TestUpsample2D(t *testing.T) {
	forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
		image := b.Normal(1, 2, 4, 5, 7)
		y, x := must(gorgonia.Upsample2D(image, 3)), elements(image, 0)
		checkValues(t, y, func(at []int) float64 { return x(at[0], at[1], at[2]/3, at[3]/3) })
		checkGradient(t, y, image)
	})
}

func TestBatchNorm(t *testing.T) {
	const momentum, epsilon = 0.25, 1e-3
	for _, shape := range [][]int{{19, 3}, {5, 3, 7}, {2, 3, 13, 11}} {
		forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
			input := b.Normal(2, shape...)
			y, _, _, op, err := gorgonia.BatchNorm(input, filled(b, 2, len(shape)), filled(b, 1, len(shape)), momentum, epsilon)
			require.NoError(t, err)
			var channels [3][]float64
			for i, v := range graphtest.Floats(input.Value()) {
				c := i / tensor.Shape(shape[2:]).TotalSize() % 3
				channels[c] = append(channels[c], v)
			}
			x := elements(input, 0)
			checkValues(t, y, func(at []int) float64 {
				mean, variance := stat.PopMeanVariance(channels[at[1]], nil)
				return 2*(x(at...)-mean)/math.Sqrt(variance+epsilon) + 1
			})
			checkGradient(t, y, input)

			// More machines, in either mode, keep the statistics of those two runs.
			_, err = machine.New(b.Graph)
			require.NoError(t, err)
			const old = (1 - momentum) * (1 - momentum)
			deviation := func(c int) float64 { return math.Sqrt(old + (1-old)*stat.Variance(channels[c], nil) + epsilon) }
			checkValues(t, y, func(at []int) float64 {
				return 2*(x(at...)-(1-old)*stat.Mean(channels[at[1]], nil))/deviation(at[1]) + 1
			}, machine.WithEvalMode())
			grad(t, y, input)
			checkValues(t, input.Deriv(), func(at []int) float64 { return 2 / deviation(at[1]) }, machine.WithEvalMode())

			// The op's own mode counts too.
			m := run(t, b.Graph)
			require.NoError(t, op.SetTraining(false))
			require.NoError(t, m.RunAll())
			_, variance := op.Stats()
			assert.InDelta(t, 2/math.Sqrt(graphtest.Floats(variance)[0]+epsilon), graphtest.Grad(input)[0], 1e-6)
		})
	}
}

func TestGroupNorm(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	for _, shape := range [][]int{{5, 12}, {2, 6, 13, 11}} {
		forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
			input := b.Normal(2, shape...)
			y := must(gorgonia.GroupNorm(input, filled(b, 2, len(shape)), filled(b, 1, len(shape)), 3, shape[1], 1e-3))
			x, all, length := elements(input, 0), graphtest.Floats(input.Value()), tensor.Shape(shape[1:]).TotalSize()/3
			checkValues(t, y, func(at []int) float64 {
				mean, variance := stat.PopMeanVariance(all[(3*at[0]+3*at[1]/shape[1])*length:][:length], nil)
				return 2*(x(at...)-mean)/math.Sqrt(variance+1e-3) + 1
			})
			checkGradient(t, y, input)
		})
	}
	assert.Empty(t, logged.String())
}

func TestSparsemax(t *testing.T) {
	for _, shape := range [][]int{{37}, {1, 37}, {5, 37}, {2, 3, 37}} {
		forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
			input := b.Normal(0.3, shape...)
			y, x := must(gorgonia.Sparsemax(input)), elements(input, 0)
			checkValues(t, y, func(at []int) float64 {
				low, high := -3.0, 3.0 // bisects for the threshold at which the row sums to 1
				for range 60 {
					middle, sum := (low+high)/2, 0.0
					for i := range 37 {
						sum += max(0, x(slices.Concat(at[:len(at)-1], []int{i})...)-middle)
					}
					if sum > 1 {
						low = middle
					} else {
						high = middle
					}
				}
				return max(0, x(at...)-low)
			})
			if len(shape) <= 2 {
				checkGradient(t, y, input)
			} else {
				assert.ErrorContains(t, gradcheck.Check(y, gorgonia.Nodes{input}), "Reshape the operand to a matrix")
			}
		})
	}
}

func TestTensordot(t *testing.T) {
	forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
		u, v := b.Normal(1, 2, 7, 3, 5), b.Normal(1, 5, 4, 7)
		y, a, c := must(gorgonia.Tensordot([]int{3, 1}, []int{0, 2}, u, v)), elements(u, 0), elements(v, 0)
		checkValues(t, y, func(at []int) (sum float64) {
			for k := range 5 * 7 {
				sum += a(at[0], k%7, at[1], k/7) * c(k/7, at[2], k%7)
			}
			return sum
		})
		checkGradient(t, y, u, v)

		for _, c := range []struct{ a, b, aAxes, bAxes []int }{
			{[]int{3, 3, 3}, []int{3, 3, 3}, []int{0, 2}, []int{2, 1}},
			{[]int{3, 3, 3}, []int{3, 3, 3}, []int{2, 0, 1}, []int{0, 1, 2}},
			{[]int{3, 3}, []int{3, 3}, []int{0, 1}, []int{1, 0}},
			{[]int{3, 3}, []int{3, 3}, []int{0, 1}, []int{0, 1}},
			{[]int{4}, []int{4}, []int{0}, []int{0}},
			{[]int{3, 3}, []int{3}, []int{0}, []int{0}},
			{[]int{3, 3}, []int{3}, []int{1}, []int{0}},
			{[]int{3}, []int{3, 3}, []int{0}, []int{1}},
		} {
			u, v := b.Normal(1, c.a...), b.Normal(1, c.b...)
			assert.NoError(t, gradcheck.Check(must(gorgonia.Tensordot(c.aAxes, c.bAxes, u, v)), gorgonia.Nodes{u, v}), c)
		}
	})
}

// likelihood sums the probabilities of all the paths from a frame on that spell the labels.
func likelihood(p func(frame, class int) float64, frame, frames, classes, previous int, labels []int) (sum float64) {
	if frame == frames {
		if len(labels) == 0 {
			return 1
		}
		return 0
	}
	for class := range classes {
		if class == 0 || class == previous {
			sum += p(frame, class) * likelihood(p, frame+1, frames, classes, class, labels)
		} else if len(labels) > 0 && class == labels[0] {
			sum += p(frame, class) * likelihood(p, frame+1, frames, classes, class, labels[1:])
		}
	}
	return sum
}

func TestCTCLoss(t *testing.T) {
	labels, frames := [][]int{{2}, {1, 3, 3, 4}, {4, 1}}, []int{6, 9, 4}
	for _, reduction := range []gorgonia.Reduction{gorgonia.ReductionSum, gorgonia.ReductionMean} {
		for _, padded := range []bool{false, true} {
			forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
				logits, counts := b.Normal(1, 9, 3, 5), []int{1, 4, 2}
				targets := ints(b.Graph, slices.Concat(labels...), 7)
				if padded {
					targets = ints(b.Graph, []int{2, 0, 0, 0, 1, 3, 3, 4, 4, 1, 0, 0}, 3, 4)
				}
				loss := must(gorgonia.CTCLoss(must(gorgonia.LogSoftMax(logits, 2)), targets, ints(b.Graph, frames, 3), ints(b.Graph, counts, 3), reduction))
				x := elements(logits, 0)
				checkValues(t, loss, func([]int) (sum float64) {
					for i := range labels {
						term := -math.Log(likelihood(func(frame, class int) float64 {
							total := 0.0
							for other := range 5 {
								total += math.Exp(x(frame, i, other))
							}
							return math.Exp(x(frame, i, class)) / total
						}, 0, frames[i], 5, 0, labels[i]))
						if reduction == gorgonia.ReductionMean {
							term /= float64(3 * counts[i])
						}
						sum += term
					}
					return sum
				})
				if reduction == gorgonia.ReductionSum {
					checkGradient(t, loss, logits)
				}

				m := run(t, b.Graph)
				counts[2] = 5
				assert.ErrorContains(t, m.RunAll(), "5 labels in sequence 2")
				counts[2], targets.Value().Data().([]int)[0] = 2, 5
				assert.ErrorContains(t, m.RunAll(), "the label 5")
			})
		}
	}
}

func TestYOLOv3(t *testing.T) {
	const grid, stride, fields = 4, 8, 7
	b := graphtest.New(tensor.Float32, 0)
	input, anchors := b.Normal(1, 1, 3*fields, grid, grid), []float32{10, 13, 16, 30, 33, 23}
	before := graphtest.Floats(input.Value())
	x := elements(input, 0)
	checkValues(t, must(gorgonia.YOLOv3(input, anchors, []int{0, 1, 2}, grid*stride, fields-5, 0.5)), func(at []int) float64 {
		anchor, row, col, field := at[1]%3, at[1]/3/grid, at[1]/3%grid, at[2]
		v := x(at[0], anchor*fields+field, row, col)
		switch sigmoid := 1 / (1 + math.Exp(-v)); field {
		case 0, 1:
			return stride * (sigmoid + float64([]int{col, row}[field]))
		case 2, 3:
			return math.Exp(v) * float64(anchors[2*anchor+field-2])
		default:
			return sigmoid
		}
	})
	assert.Equal(t, before, graphtest.Floats(input.Value()))
}

func TestAtAndDiagFlat(t *testing.T) {
	forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
		input := b.Normal(1, 3, 5)
		x := elements(input, 0)
		checkValues(t, must(gorgonia.At(input, 2, 3)), func([]int) float64 { return x(2, 3) })
		checkValues(t, must(gorgonia.DiagFlat(input)), func(at []int) float64 {
			if at[0] != at[1] {
				return 0
			}
			return x(at[0]/5, at[0]%5)
		})
	})
}

func TestIop(t *testing.T) {
	input := graphtest.New(tensor.Float64, 0).Normal(1, 3, 5)
	y, x := must(gorgonia.ApplyOp(gorgonia.Iop{}, input)), elements(input, 0)
	checkValues(t, y, func(at []int) float64 { return x(at...) })
	clear(y.Value().Data().([]float64))
	assert.NotZero(t, graphtest.Floats(input.Value())[0])
}

func TestConvType(t *testing.T) {
	for _, shape := range [][]int{nil, {1}, {7, 9}} {
		forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
			input := b.Normal(100, shape...)
			y := must(gorgonia.ConvType(must(gorgonia.ConvType(input, b.Dtype, tensor.Int)), tensor.Int, b.Dtype))
			x := elements(input, 0)
			checkValues(t, y, func(at []int) float64 { return math.Trunc(x(at...)) })
		})
	}
}

// The bounds are more than six standard errors wide.
func TestRandomNodes(t *testing.T) {
	forBothFloats(t, func(t *testing.T, b *graphtest.Builder) {
		uniform := gorgonia.UniformRandomNode(b.Graph, b.Dtype, 2, 8, 100, 201)
		gaussian := gorgonia.GaussianRandomNode(b.Graph, b.Dtype, -3, 2, 100, 202)
		binomial := gorgonia.BinomialRandomNode(b.Graph, b.Dtype, 10, 0.2, 100, 203)
		m := run(t, b.Graph)
		for n, want := range map[node][2]float64{uniform: {5, math.Sqrt(3)}, gaussian: {-3, 2}, binomial: {2, math.Sqrt(1.6)}} {
			values := graphtest.Floats(n.Value())
			mean, deviation := stat.MeanStdDev(values, nil)
			assert.InDeltaSlice(t, want[:], []float64{mean, deviation}, 0.1)
			require.NoError(t, m.RunAll())
			assert.NotEqual(t, values, graphtest.Floats(n.Value()))
		}
	})
}

// numbers returns the elements of a value of any dtype as text, with 1 for true.
func numbers(v gorgonia.Value) string {
	return strings.NewReplacer("true", "1", "false", "0", "[", "", "]", "", "-0", "0").Replace(fmt.Sprint(v.Data()))
}

// The float64 graph runs on this module's kernels, which have tests of their own.
func TestIntAndBoolOpsAgreeWithFloats(t *testing.T) {
	comparison := func(op func(a, b node, asNumber bool) (node, error), asNumber bool) func(a, b node) (node, error) {
		return func(a, b node) (node, error) { return op(a, b, asNumber || a.Dtype() == tensor.Float64) }
	}
	ops := map[string]func(a, b node) (node, error){
		"Add": gorgonia.Add, "Sub": gorgonia.Sub, "HadamardProd": gorgonia.HadamardProd,
		"HadamardDiv": func(a, b node) (node, error) { return gorgonia.HadamardDiv(must(gorgonia.HadamardProd(a, b)), b) },
		"MinBetween":  gorgonia.MinBetween, "MaxBetween": gorgonia.MaxBetween,
	}
	for name, op := range map[string]func(a, b node, asNumber bool) (node, error){
		"Lt": gorgonia.Lt, "Gt": gorgonia.Gt, "Lte": gorgonia.Lte, "Gte": gorgonia.Gte, "Eq": gorgonia.Eq, "Ne": gorgonia.Ne,
	} {
		ops[name], ops[name+" as Bool"] = comparison(op, true), comparison(op, false)
	}
	check := func(name string, op func(a, b node) (node, error), shapeA, shapeB []int) {
		var want string
		for _, dtype := range []tensor.Dtype{tensor.Float64, tensor.Float32, tensor.Int} {
			b := graphtest.New(dtype, 0)
			input := func(shape []int) node {
				values, whole := make([]float64, tensor.Shape(shape).TotalSize()), []int{}
				for i := range values {
					whole = append(whole, []int{-7, -2, 1, 2, 3, 9}[b.Random.IntN(6)])
					values[i] = float64(whole[i])
				}
				switch {
				case dtype != tensor.Int:
					return b.Input(values, shape...)
				case shape == nil:
					return gorgonia.NodeFromAny(b.Graph, whole[0], gorgonia.WithName(fmt.Sprint("scalar", len(b.Graph.AllNodes()))))
				}
				return ints(b.Graph, whole, shape...)
			}
			y := must(op(input(shapeA), input(shapeB)))
			m, err := machine.New(b.Graph)
			if err == nil {
				err = m.RunAll()
			}
			if !assert.NoError(t, err, "%s of %v %v and %v", name, dtype, shapeA, shapeB) {
				continue
			}
			if dtype == tensor.Float64 {
				want = numbers(y.Value())
			}
			assert.Equal(t, want, numbers(y.Value()), "%s of %v %v and %v", name, dtype, shapeA, shapeB)
		}
	}
	for name, op := range ops {
		for _, shapes := range [][2][]int{{{5, 7}, {5, 7}}, {{1}, {1}}, {nil, nil}, {{5, 7}, nil}, {nil, {5, 7}}, {nil, {1}}, {{1}, nil}} {
			if !strings.HasSuffix(name, "Between") || slices.Equal(shapes[0], shapes[1]) {
				check(name, op, shapes[0], shapes[1])
			}
		}
	}
	for axis := range 4 {
		shape := []int{2, 3, 4, 5}
		flat := slices.Replace(slices.Clone(shape), axis, axis+1, 1)
		slice := func(s tensor.Slice) func(a, _ node) (node, error) {
			return func(a, _ node) (node, error) { return gorgonia.Slice(a, append(make([]tensor.Slice, axis), s)...) }
		}
		check("Slice", slice(gorgonia.S(1)), shape, nil)
		check("stepped Slice", slice(gorgonia.S(1, 5, 2)), []int{6, 5, 7, 8}, nil)
		check("Transpose", func(a, _ node) (node, error) {
			return gorgonia.Transpose(a, append(slices.Delete([]int{0, 1, 2, 3}, axis, axis+1), axis)...)
		}, shape, nil)
		check("Concat", func(a, b node) (node, error) { return gorgonia.Concat(axis, a, b) }, shape, flat)
		check("Concat", func(a, b node) (node, error) { return gorgonia.Concat(axis, a, b) }, shape, shape)
		check("Broadcast", func(a, b node) (node, error) { return gorgonia.BroadcastAdd(a, b, nil, []byte{byte(axis)}) }, shape, flat)
		check("Sum", func(a, _ node) (node, error) { return gorgonia.Sum(a, axis) }, shape, nil)
		check("Max", func(a, _ node) (node, error) { return gorgonia.Max(a, axis) }, shape, nil)
		check("SizeOf", func(a, _ node) (node, error) { return gorgonia.SizeOf(axis, a) }, shape, nil)
	}
}

// A forwardOp has UsePreallocDo, which a gradientOp inherits by accident.
type (
	forwardOp  struct{ gorgonia.Iop }
	gradientOp struct{ *forwardOp }
)

func (*forwardOp) UsePreallocDo(into gorgonia.Value, _ ...gorgonia.Value) (gorgonia.Value, error) {
	return into, nil
}

func TestAnInheritedUsePreallocDoIsNotCalled(t *testing.T) {
	for op, want := range map[gorgonia.Op]bool{&forwardOp{}: true, gradientOp{&forwardOp{}}: false} {
		d, err := introspect.Describe(must(gorgonia.ApplyOp(op, graphtest.New(tensor.Float64, 0).Normal(1, 3))))
		require.NoError(t, err)
		assert.Equal(t, want, d.DoInto != nil, "%T", op)
	}
}
