package vecmath

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/internal/isa"
	"github.com/gorgonia-rope/rope/internal/isa/isatest"
)

const epsilon, maxRows = 0x1p-23, chunkSize / Columns

var inf, nan = float32(math.Inf(1)), float32(math.NaN())

func epsilonOf[T elem.Float]() float64 {
	if elem.IsFloat32[T]() {
		return epsilon
	}
	return 0x1p-52
}

func useKernels(set isa.Set) {
	active32, active64 = kernelsWith(assembly32[set]), kernelsWith(assembly64[set])
}

func guarded(t *testing.T, rng *rand.Rand, n int, spread float64) []float32 {
	return guardedOf[float32](t, rng, n, spread)
}

// guardedOf returns n unaligned random values, and checks at the end of the test
// that their neighbours are unchanged.
func guardedOf[T elem.Float](t *testing.T, rng *rand.Rand, n int, spread float64) []T {
	const margin, marker = Columns + 1, 12345
	all := slices.Repeat([]T{marker}, n+2*margin)
	t.Cleanup(func() {
		if slices.ContainsFunc(slices.Concat(all[:margin], all[margin+n:]), func(e T) bool { return e != marker }) {
			t.Errorf("a kernel wrote outside a slice of %d", n)
		}
	})
	x := all[margin : margin+n]
	for i := range x {
		x[i] = T(spread * rng.NormFloat64())
	}
	return x
}

func near[T elem.Float](t *testing.T, want float64, got T, bound float64) {
	if !(math.Abs(float64(got)-want) <= bound) {
		t.Helper()
		t.Fatalf("got %v, want %v within %v", got, want, bound)
	}
}

func TestExpIsAccurate(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		src := make([]float32, 200_003)
		for i := range src {
			src[i] = -86.8 * rng.Float32()
		}
		dst := make([]float32, len(src))
		ExpSum(dst, src, 0)
		for i, x := range src {
			want := math.Exp(float64(x))
			near(t, want, dst[i], epsilon*want)
		}
	})
}

func TestExpOfExtremes(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, _ *rand.Rand) {
		x := []float32{nan, 0, -inf, -1e30, -105}
		ExpSum(x, x, 0)
		assert.True(t, math.IsNaN(float64(x[0])))
		assert.Equal(t, []float32{1, 0, 0, 0}, x[1:])
	})
}

// softmax is the definition, for elements that float64 can exponentiate.
func softmax(x []float32) []float64 {
	p, sum := make([]float64, len(x)), math.SmallestNonzeroFloat64
	for i := range x {
		p[i] = math.Exp(float64(x[i]))
		sum += p[i]
	}
	for i := range p {
		p[i] /= sum
	}
	return p
}

func TestSoftmaxColumnsAndItsGradient(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		for _, rows := range []int{0, 1, 2, 9, maxRows, 2*maxRows + 3} {
			for _, spread := range []float64{1, 100} {
				x, grad := guarded(t, rng, rows*Columns, spread), guarded(t, rng, rows*Columns, 1)
				visible := make([]uint32, rows)
				var columns [Columns][]float32
				for i := range visible {
					visible[i] = []uint32{math.MaxUint32, rng.Uint32(), 0}[(i+rows)%3]
					for j := range columns {
						columns[j] = append(columns[j], x[i*Columns+j])
						if visible[i]>>j&1 == 0 {
							columns[j][i], x[i*Columns+j] = -inf, []float32{nan, inf, 1e30}[j%3]
						}
					}
				}
				// The rows arrive in two blocks, and the first is rescaled to the second's.
				var n Norms[float32]
				given, recalled, half := slices.Clone(grad), slices.Clone(x), rows/2*Columns
				n.Reset()
				n.Extend(x[:half], visible[:rows/2], Columns, nil)
				n.Extend(x[half:], visible[rows/2:], Columns, x[:half])
				n.Normalize(x, Columns)
				n.Recall(recalled, visible)
				means := DotColumns(grad, x)
				SoftmaxColumnsGrad(grad, x, &means)
				ClearHidden(given, visible)
				for j, column := range columns {
					p, mean := softmax(column), 0.0
					for i := range p {
						mean += p[i] * float64(given[i*Columns+j])
					}
					for i := range p {
						at := i*Columns + j
						near(t, p[i], x[at], 2*epsilon)
						near(t, p[i], recalled[at], 2*epsilon)
						near(t, p[i]*(float64(given[at])-mean), grad[at], 8*epsilon)
						if hidden := column[i] == -inf; hidden && (x[at] != 0 || grad[at] != 0) || hidden != (given[at] == 0) {
							t.Fatalf("hidden element (%d, %d) is %v, with gradient %v", i, j, x[at], grad[at])
						}
					}
				}
			}
		}
	})
}

// A kernel that strays from its operands faults, which ends the test.
func TestKernelsStayOffGuardPages(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, _ *rand.Rand) {
		for _, edge := range []guard.Edge{guard.Start, guard.End} {
			const n = 2 * Columns
			x, y := guard.Clone(t, make([]float32, n), edge), guard.Clone(t, make([]float32, n), edge)
			var norms Norms[float32]
			visible := []uint32{math.MaxUint32, math.MaxUint32}
			norms.Reset()
			norms.Extend(x, visible, Columns, y)
			norms.Normalize(x, Columns)
			means := DotColumns(y, x)
			SoftmaxColumnsGrad(y, x, &means)
			ClearHidden(x, visible)
			assert.Equal(t, slices.Repeat([]float32{0.5}, n), x)
			assert.Equal(t, make([]float32, n), y)
		}
	})
}

func TestShortSlicesPanicBeforeAKernelRuns(t *testing.T) {
	x := make([]float32, 2*Columns)
	assert.Panics(t, func() { new(Norms[float32]).Extend(x[:Columns], make([]uint32, 2), Columns, nil) })
	assert.Panics(t, func() { SoftmaxColumnsGrad(x[:Columns], x, new(Row[float32])) })
}
