package vecmath

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/internal/isa"
	"github.com/gorgonia-rope/rope/internal/isa/isatest"
)

// A call runs one function on operands of equal length. A number that the
// function returns goes into the first.
type call[T elem.Float] struct {
	name     string
	operands int
	local    bool // an element of a result depends on no other
	run      func(s [][]T)
}

func calls[T elem.Float]() []call[T] {
	first := func(s []T, x float64) { copy(s, []T{T(x)}) }
	step := AdamStep{Rate: 0.1, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-8, Decay: 0.2, GradScale: 0.5, Step: 3}
	return []call[T]{
		{"Add", 3, true, func(s [][]T) { Add(s[0], s[1], s[2]) }},
		{"Scale", 2, true, func(s [][]T) { Scale(s[0], s[1], 0.3) }},
		{"SwiGLU", 3, true, func(s [][]T) { SwiGLU(s[0], s[1], s[2]) }},
		{"SwiGLUGrad", 5, true, func(s [][]T) { SwiGLUGrad(s[0], s[2], s[1], s[3], s[4]) }},
		{"GELU", 2, true, func(s [][]T) { GELU(s[0], s[1]) }},
		{"GELUGrad", 3, true, func(s [][]T) { GELUGrad(s[0], s[1], s[2]) }},
		{"GELUTanh", 2, true, func(s [][]T) { GELUTanh(s[0], s[1]) }},
		{"GELUTanhGrad", 3, true, func(s [][]T) { GELUTanhGrad(s[0], s[1], s[2]) }},
		{"Drop", 2, false, func(s [][]T) { Drop(s[0], s[1], NewMask(0.3, 5), 1<<32-50) }},
		{"ExpSum", 2, false, func(s [][]T) { first(s[0], ExpSum(s[0], s[1], 6)) }},
		{"RMSNorm", 3, false, func(s [][]T) { Norm(s[0], s[1], s[2], nil, 0.1) }},
		{"LayerNorm", 4, false, func(s [][]T) { Norm(s[0], s[1], s[2], s[3], 0.1) }},
		{"RMSNormGrad", 5, false, func(s [][]T) { NormGrad(s[0], s[2], nil, s[1], s[3], s[4], 0.1, false) }},
		{"LayerNormGrad", 6, false, func(s [][]T) { NormGrad(s[0], s[2], s[5], s[1], s[3], s[4], 0.1, false) }},
		{"Max", 1, false, func(s [][]T) { first(s[0], float64(Max(s[0]))) }},
		{"SumSquares", 1, false, func(s [][]T) { first(s[0], SumSquares(s[0])) }},
		{"SoftCap", 1, true, func(s [][]T) { SoftCap(s[0], 2) }},
		{"Softmax", 2, false, func(s [][]T) { Softmax(s[0], s[1], len(s[1]), false) }},
		{"LogSoftmax", 2, false, func(s [][]T) { Softmax(s[0], s[1], len(s[1]), true) }},
		{"AdamW", 4, false, func(s [][]T) {
			for i, v := range s[2] {
				s[2][i] = 1 + v*v
			}
			AdamW(s[0], s[1], s[2], s[3], step)
		}},
	}
}

func operands(rng *rand.Rand, count, n int) [][]float32 {
	s := make([][]float32, count)
	for i := range s {
		for range n {
			s[i] = append(s[i], float32(rng.NormFloat64()))
		}
	}
	return s
}

func converted[To, From elem.Float](s [][]From) [][]To {
	c := make([][]To, len(s))
	for i := range s {
		for _, x := range s[i] {
			c[i] = append(c[i], To(x))
		}
	}
	return c
}

func TestEverySetHasAssembly(t *testing.T) {
	for _, set := range isa.Available() {
		assert.Equal(t, set != isa.Generic, assembly32[set] != nil, set)
		assert.Equal(t, set != isa.Generic, assembly64[set] != nil, set)
	}
}

// lengths covers every kind of step of a kernel's loops, and more than one chunk.
func lengths() []int {
	list := []int{127, 128, 129, 211, chunkSize + 19}
	for n := range 84 {
		list = append(list, n)
	}
	return list
}

func TestKernelsAgreeWithTheGoLoopsAtEveryLength(t *testing.T) {
	isatest.Each(t, useKernels, agreeWithGoLoops[float32], agreeWithGoLoops[float64])
}

func agreeWithGoLoops[T elem.Float](t *testing.T, rng *rand.Rand) {
	goLoops, underTest := generic[float64](), active64
	for i, c := range calls[T]() {
		t.Run(c.name, func(t *testing.T) {
			for _, n := range lengths() {
				got := make([][]T, c.operands)
				for j := range got {
					got[j] = guardedOf[T](t, rng, n, 1)
				}
				want := converted[float64](got)
				active64 = goLoops
				calls[float64]()[i].run(want)
				active64 = underTest
				c.run(got)
				bound := 8 * epsilonOf[T]()
				if !c.local && !elem.IsFloat32[T]() {
					bound += float64(n) * epsilonOf[T]() // the Go loop's own sums are no more exact
				}
				for j := range want {
					for at, x := range want[j] {
						near(t, x, got[j][at], bound*max(1, math.Abs(x)))
					}
				}
			}
		})
	}
}

func TestKernelsWorkInPlaceAndInPieces(t *testing.T) {
	const n = 211
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		for _, c := range calls[float32]() {
			if c.operands < 2 || c.name == "AdamW" {
				continue
			}
			whole := operands(rng, c.operands, n)
			inPlace, pieces := converted[float32](whole), converted[float32](whole)
			c.run(whole)
			inPlace[0] = inPlace[1]
			c.run(inPlace)
			assert.Equal(t, whole[0], inPlace[0], c.name)
			for at := 0; at < n && c.local; at++ {
				var one [][]float32
				for _, s := range pieces {
					one = append(one, s[at:at+1])
				}
				c.run(one)
				require.Equal(t, whole[0][at], one[0][0], c.name)
			}
		}
	})
}

// A kernel that strays from its operands faults, which ends the test.
func TestElementKernelsStayOffGuardPages(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		for _, c := range calls[float32]() {
			for _, edge := range []guard.Edge{guard.Start, guard.End} {
				for _, n := range []int{1, 16, 64, 83} {
					plain := operands(rng, c.operands, n)
					var fenced [][]float32
					for _, s := range plain {
						fenced = append(fenced, guard.Clone(t, s, edge))
					}
					c.run(plain)
					c.run(fenced)
					require.Equal(t, plain, fenced, c.name)
				}
			}
		}
	})
}

func TestUnequalLengthsPanic(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, c := range calls[float32]() {
		for short := 0; short < c.operands && c.operands > 1; short++ {
			s := operands(rng, c.operands, 9)
			s[short] = s[short][:8]
			assert.Panics(t, func() { c.run(s) }, c.name)
		}
	}
}

func TestActivationsKeepTheirDigitsInTheTails(t *testing.T) {
	silu := func(dst, x []float32) { SwiGLU(dst, x, slices.Repeat([]float32{1}, len(x))) }
	isatest.Each(t, useKernels, func(t *testing.T, _ *rand.Rand) {
		for _, c := range []struct {
			f     func(dst, x []float32)
			reach float64
			// An exponent is rounded, so its size adds to the relative error.
			plain func(x float64) (y, exponent float64)
		}{
			{silu, 80, func(x float64) (float64, float64) { return x / (1 + math.Exp(-x)), 0 }},
			{GELU[float32], 12, func(x float64) (float64, float64) { return x * math.Erfc(-x/math.Sqrt2) / 2, x * x / 2 }},
			{GELUTanh[float32], 9, func(x float64) (float64, float64) {
				z := 2 * math.Sqrt(2/math.Pi) * (x + 0.044715*x*x*x)
				return x / (1 + math.Exp(-z)), 2 * math.Abs(z)
			}},
		} {
			x, y := make([]float32, 20_001), make([]float32, 20_001)
			for i := range x {
				x[i] = float32(c.reach * float64(i-len(x)/2) / float64(len(x)/2))
			}
			c.f(y, x)
			for i := range x {
				want, exponent := c.plain(float64(x[i]))
				if x[i] > 0 {
					exponent = 0
				}
				near(t, want, y[i], (4+exponent)*epsilon*math.Abs(want))
			}
		}
	})
}

func TestActivationsOfExtremes(t *testing.T) {
	x := []float32{nan, -math.MaxFloat32, -1e20, -1e4, 1e4, 1e20, math.MaxFloat32}
	ones := slices.Repeat([]float32{1}, len(x))
	isatest.Each(t, useKernels, func(t *testing.T, _ *rand.Rand) {
		y, dx := make([]float32, len(x)), make([]float32, len(x))
		for name, run := range map[string]func(){
			"SwiGLU":   func() { SwiGLUGrad(dx, y, ones, x, ones); SwiGLU(y, x, ones) },
			"GELU":     func() { GELUGrad(dx, ones, x); GELU(y, x) },
			"GELUTanh": func() { GELUTanhGrad(dx, ones, x); GELUTanh(y, x) },
		} {
			run()
			assert.True(t, math.IsNaN(float64(y[0])) && math.IsNaN(float64(dx[0])), name)
			assert.Equal(t, append([]float32{0, 0, 0}, x[4:]...), y[1:], name)
			assert.Equal(t, []float32{0, 0, 0, 1, 1, 1}, dx[1:], name)
		}
	})
}

func TestNormsTakeManyRowsAndAddToAGradient(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		for _, width := range []int{1, 16, 83} {
			for _, layer := range []bool{false, true} {
				all, weights := operands(rng, 4, (chunkSize/width+2)*width), operands(rng, 4, width)
				if !layer {
					weights[2], weights[3] = nil, nil
				}
				want, wantWeights := converted[float32](all), converted[float32](weights)
				Norm(all[0], all[1], weights[0], weights[2], 0.1)
				NormGrad(all[2], weights[1], weights[3], all[3], all[1], weights[0], 0.1, true)

				dx := make([]float32, width)
				for at := 0; at < len(all[0]); at += width {
					row := func(i int) []float32 { return want[i][at : at+width] }
					Norm(row(0), row(1), weights[0], weights[2], 0.1)
					NormGrad(dx, wantWeights[1], wantWeights[3], row(3), row(1), weights[0], 0.1, false)
					Add(row(2), row(2), dx)
				}
				require.Equal(t, want, all)
				require.Equal(t, wantWeights, weights)
			}
		}
	})
}

func TestSumSquaresNeitherOverflowsNorUnderflows(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, _ *rand.Rand) {
		for _, v := range []float32{math.MaxFloat32, 0.1, math.SmallestNonzeroFloat32} {
			const n = 3*chunkSize + 21
			assert.InEpsilon(t, n*float64(v)*float64(v), SumSquares(slices.Repeat([]float32{v}, n)), 1e-12)
		}
		assert.True(t, math.IsNaN(SumSquares([]float32{1, nan})))
		assert.True(t, math.IsInf(SumSquares([]float32{-inf, 1}), 1))
	})
}

func TestAdamWEqualsTheFormula(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		const n = 83
		w, mean, variance := operands(rng, 1, n)[0], make([]float32, n), make([]float32, n)
		plain := converted[float64]([][]float32{w, mean, variance})
		s := AdamStep{Rate: 0.01, Beta1: 0.9, Beta2: 0.95, Epsilon: 0.001, Decay: 0.3, GradScale: 0.5}
		for s.Step = 1; s.Step <= 5; s.Step++ {
			grad, steps := operands(rng, 1, n)[0], float64(s.Step)
			for i := range grad {
				g := float64(grad[i]) * s.GradScale
				m, v := s.Beta1*plain[1][i]+(1-s.Beta1)*g, s.Beta2*plain[2][i]+(1-s.Beta2)*g*g
				change := m / (1 - math.Pow(s.Beta1, steps)) / (math.Sqrt(v/(1-math.Pow(s.Beta2, steps))) + s.Epsilon)
				plain[0][i], plain[1][i], plain[2][i] = plain[0][i]-s.Rate*(s.Decay*plain[0][i]+change), m, v
			}
			AdamW(w, mean, variance, grad, s)
			for i, want := range plain[0] {
				near(t, want, w[i], 2*steps*epsilon*max(1, math.Abs(want)))
			}
		}
		for range 1000 {
			AdamW(w, mean, variance, make([]float32, n), s)
		}
		assert.Equal(t, make([]float32, n), mean, "an unused mean must not stay subnormal")
	})
}

func BenchmarkKernels(b *testing.B) {
	const n = 1024
	for _, c := range calls[float32]() {
		b.Run(c.name, func(b *testing.B) {
			s := operands(rand.New(rand.NewPCG(1, 2)), c.operands, n)
			for b.Loop() {
				c.run(s)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/n, "ns/element")
		})
	}
}
