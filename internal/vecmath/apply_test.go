package vecmath

import (
	"fmt"
	"math"
	"math/big"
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

// specialValues are where functions have special cases or change their method.
func specialValues[T elem.Float]() (list []T) {
	for _, x := range []float64{
		0, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 64, 87.5, 88.5, 88.73, 103.5, 104, 708.5, 709.4, 709.79, 745, 746,
		math.Pi / 2, math.Pi, 1 << 20, 1<<20 + 1, 1<<23 + 1, 1 << 24, 1<<52 + 1, 1e30, 1 + 0x1p-23, 1 - 0x1p-24,
		math.SmallestNonzeroFloat32, 0x1p-126, math.MaxFloat32, math.SmallestNonzeroFloat64, 0x1p-1022, math.MaxFloat64,
		math.Inf(1), math.NaN(),
	} {
		list = append(list, T(x), T(-x))
	}
	return list
}

// arguments returns the special values, and n each of any bit pattern, of the
// range of the exponential, and of moderate size.
func arguments[T elem.Float](rng *rand.Rand, n int) []T {
	list := specialValues[T]()
	for range n {
		anyBits, reach := math.Float64frombits(rng.Uint64()), 750.0
		if elem.IsFloat32[T]() {
			anyBits, reach = float64(math.Float32frombits(rng.Uint32())), 105
		}
		list = append(list, T(anyBits), T(reach*(2*rng.Float64()-1)), T(math.Ldexp(rng.NormFloat64(), rng.IntN(12)-8)))
	}
	return list
}

// ulps returns the error of got, in units of the last place of want as a T. It is
// infinite if they disagree about NaN, an infinity, a zero or a sign. (On arm64,
// math.Exp may give 0 for the smallest subnormal.)
func ulps[T elem.Float](want float64, got T) float64 {
	rounded, g := float64(T(want)), float64(got)
	switch {
	case math.IsNaN(want) && math.IsNaN(g):
		return 0
	case math.IsNaN(want) || math.IsNaN(g) || math.Signbit(want) != math.Signbit(g) || want == 0 && math.Abs(g) > math.SmallestNonzeroFloat64:
		return math.Inf(1)
	case g == rounded:
		return 0
	}
	smallest := math.SmallestNonzeroFloat64
	if elem.IsFloat32[T]() {
		smallest = math.SmallestNonzeroFloat32
	}
	_, exponent := math.Frexp(want)
	return math.Abs(g-want) / max(math.Ldexp(epsilonOf[T](), exponent-1), smallest)
}

func TestApplyIsAccurate(t *testing.T) {
	isatest.Each(t, useKernels, applyIsAccurate[float32], applyIsAccurate[float64])
}

func applyIsAccurate[T elem.Float](t *testing.T, rng *rand.Rand) {
	x, bound := arguments[T](rng, 10_000), 3.0
	if !elem.IsFloat32[T]() {
		bound += 2 // the formula's own error
	} else {
		for bits := uint64(0); bits < 1<<32; bits += 65521 {
			x = append(x, T(math.Float32frombits(uint32(bits))))
		}
	}
	y := make([]T, len(x))
	for f, formula := range unaryFormulas {
		Apply(Unary(f), y, x)
		for i, e := range x {
			want := formula(float64(e))
			// Near their zeros, math.Sin and math.Cos have only a small absolute error.
			if op := Unary(f); (op == OpSin || op == OpCos) && e != 0 && math.Abs(want-float64(y[i])) < 0x1p-98*min(math.Abs(float64(e)), 1<<20) {
				continue
			}
			if !(ulps(want, y[i]) <= bound) {
				t.Errorf("function %d of %v is %v, want %v", f, e, y[i], want)
				break
			}
		}
	}
}

// The formulas that are not simply a function of package math, at known points.
func TestKnownValues(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, _ *rand.Rand) {
		for _, c := range []struct {
			f       Unary
			x, want float64
		}{
			{OpSign, -3, -1}, {OpSign, 0, 0}, {OpSign, 1e-320, 1}, {OpCube, -2, -8}, {OpInverseSqrt, 4, 0.5},
			{OpSigmoid, 0, 0.5}, {OpSigmoid, -700, math.Exp(-700)}, {OpSigmoid, math.Log(3), 0.75},
			{OpSoftplus, 0, math.Ln2}, {OpSoftplus, -700, math.Exp(-700)}, {OpSoftplus, 1e300, 1e300},
			{OpLog, 0x1p-1074, -1074 * math.Ln2}, {OpLog2, 1 + 0x1p-52, 0x1p-52 * math.Log2E},
		} {
			y := []float64{c.x}
			Apply(c.f, y, y)
			assert.LessOrEqual(t, ulps(c.want, y[0]), 2.0, "%+v", c)
		}
		for f, c := range map[Unary][2]float32{OpExp: {0, 1}, OpCos: {0, 1}, OpLog: {1, 0}, OpLog2: {1024, 10}, OpTanh: {20, 1}} {
			Apply(f, c[:1], c[:1])
			assert.Equal(t, c[1], c[0], "function %d must be exact here", f)
		}
	})
}

func TestCombineEqualsTheFormula(t *testing.T) {
	isatest.Each(t, useKernels, combineEqualsFormula[float32], combineEqualsFormula[float64])
}

func combineEqualsFormula[T elem.Float](t *testing.T, rng *rand.Rand) {
	x := arguments[T](rng, 30)
	y := make([]T, len(x))
	for f, formula := range binaryFormulas {
		for _, b := range x {
			Combine(Binary(f), y, x, []T{b})
			for i, a := range x {
				want, bound := formula(float64(a), float64(b)), 0.0
				if Binary(f) == OpPow {
					bound = 3
					if !elem.IsFloat32[T]() {
						// math.Pow multiplies repeatedly, and exponentiates a rounded logarithm.
						bound += 2 + math.Abs(float64(b)) + min(math.Abs(math.Log(math.Abs(float64(a)))), 750)
					}
				}
				if Binary(f) == OpPow && a > 0 && float64(a) < 0x1p-1022 {
					continue // math.Pow relies on math.Log, which is wrong here on amd64
				}
				if e := ulps(want, y[i]); e != 0 && !(e <= min(bound, 1e9)) {
					t.Fatalf("function %d of %v and %v is %v, want %v", f, a, b, y[i], want)
				}
			}
		}
	}
}

// An error in the logarithm matters most when the result is huge or tiny.
func TestPowIsAccurateOverItsWholeRange(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		for range 20_000 {
			a := float32(math.Exp(math.Ldexp(rng.NormFloat64(), rng.IntN(12)-8)))
			b, y := float32((190*rng.Float64()-102)/math.Log(float64(a))), []float32{a}
			Combine(OpPow, y, y, []float32{b})
			require.LessOrEqual(t, ulps(math.Pow(float64(a), float64(b)), y[0]), 3.0, "%v to the %v", a, b)
		}
	})
	if isa.Best() == isa.Generic {
		return // math.Pow is not this accurate in float64
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		a, n := 0.7+0.8*rng.Float64(), 1+rng.IntN(1700)
		exact, y := big.NewFloat(1).SetPrec(128), []float64{a}
		for range n {
			exact.Mul(exact, big.NewFloat(a))
		}
		want, _ := exact.Float64()
		Combine(OpPow, y, y, []float64{float64(n)})
		require.LessOrEqual(t, ulps(want, y[0]), 3.0, "%v to the %v", a, n)
	}
}

func requireSame[T elem.Float](t *testing.T, want, got []T, what string, f int) {
	if !slices.EqualFunc(want, got, func(a, b T) bool { return ulps(float64(a), b) == 0 }) {
		t.Helper()
		t.Fatalf("function %d differs %s, at length %d", f, what, len(want))
	}
}

func TestResultsDoNotDependOnTheCut(t *testing.T) {
	isatest.Each(t, useKernels, resultsIgnoreTheCut[float32], resultsIgnoreTheCut[float64])
}

func resultsIgnoreTheCut[T elem.Float](t *testing.T, rng *rand.Rand) {
	values := arguments[T](rng, 30)
	for _, n := range lengths() {
		a, b, got, want := make([]T, n), make([]T, n), guardedOf[T](t, rng, n, 1), make([]T, n)
		for i := range a {
			a[i], b[i] = values[rng.IntN(len(values))], values[rng.IntN(len(values))]
		}
		for f := range unaryFormulas {
			for i := range a {
				Apply(Unary(f), want[i:i+1], a[i:i+1])
			}
			copy(got, a)
			Apply(Unary(f), got, got)
			requireSame(t, want, got, "in place", f)
		}
		one := min(n, 1)
		for f := range binaryFormulas {
			for _, operands := range [][2][]T{{a, b}, {a[:one], b}, {a, b[:one]}, {a[:one], b[:one]}} {
				a, b := operands[0], operands[1]
				for i := range want {
					Combine(Binary(f), want[i:i+1], a[i%len(a):][:1], b[i%len(b):][:1])
				}
				Combine(Binary(f), got, a, b)
				requireSame(t, want, got, "in one call", f)
				if len(b) == n {
					copy(got, b)
					Combine(Binary(f), got, a, got)
					requireSame(t, want, got, "in place", f)
				}
			}
		}
	}
}

// A kernel that strays from its operands faults, which ends the test.
func TestFunctionsAndReductionsStayOffGuardPages(t *testing.T) {
	isatest.Each(t, useKernels, stayOffGuardPages[float32], stayOffGuardPages[float64])
}

func stayOffGuardPages[T elem.Float](t *testing.T, _ *rand.Rand) {
	for _, edge := range []guard.Edge{guard.Start, guard.End} {
		for _, n := range []int{3, 48, 249} {
			x, three := guard.Clone(t, make([]T, n), edge), guard.Clone(t, make([]T, 3), edge)
			callEverything(x, three, guard.Clone(t, []T{2}, edge))
			Expand(x, []T{7})
			require.Equal(t, slices.Repeat([]T{7}, n), x)
		}
	}
}

// callEverything takes a slice whose length is a multiple of three.
func callEverything[T elem.Float](x, three, one []T) {
	for f := range Unary(len(unaryFormulas)) {
		Apply(f, x, x)
	}
	for f := range Binary(len(binaryFormulas)) {
		Combine(f, x, x, x)
		Combine(f, x, one, x)
		Combine(f, x, x, one)
	}
	Scale(x, x, 2)
	Expand(x, three)
	SumRows(three, x)
	MaxRows(three, x)
	SumColumns(three, x)
	MaxColumns(three, x)
	for _, log := range []bool{false, true} {
		Softmax(x, x, len(x)/3, log)
		SoftmaxGrad(x, x, x, len(x)/3, log)
	}
}

func TestNothingAllocates(t *testing.T) {
	x, three, one := make([]float32, 3*(pieceSize+1)), make([]float32, 3), []float32{2}
	assert.Zero(t, testing.AllocsPerRun(2, func() { callEverything(x, three, one) }))
}

func TestOperandsThatDoNotFitPanic(t *testing.T) {
	x := make([]float32, 7)
	assert.Panics(t, func() { Apply(OpExp, x, x[:6]) })
	assert.Panics(t, func() { Combine(OpAdd, x, x[:2], x) })
	assert.Panics(t, func() { Combine(OpAdd, x[:1], x[:1], x) })
	assert.Panics(t, func() { Expand(x, x[:2]) })
	assert.Panics(t, func() { SumRows(nil, x) })
	assert.Panics(t, func() { MaxColumns(x[:2], x) })
	assert.Panics(t, func() { Softmax(x, x, 2, false) })
	assert.Panics(t, func() { SoftmaxGrad(x, x, x, 0, false) })
}

// perElement runs a benchmark, and reports its time for each of n elements.
func perElement(b *testing.B, name string, n int, run func()) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			run()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(n), "ns/element")
	})
}

// Functions are named by the values of their constants.
func BenchmarkFunctions(b *testing.B) {
	b.Run("float32", benchmarkFunctions[float32])
	b.Run("float64", benchmarkFunctions[float64])
}

func benchmarkFunctions[T elem.Float](b *testing.B) {
	const n = 2048
	rng, x, y := rand.New(rand.NewPCG(1, 2)), make([]T, n), make([]T, n)
	for i := range x {
		x[i] = T(0.1 + 3*rng.Float64())
	}
	for f := range Unary(len(unaryFormulas)) {
		perElement(b, fmt.Sprint("Apply/", f), n, func() { Apply(f, y, x) })
	}
	for f := range Binary(len(binaryFormulas)) {
		perElement(b, fmt.Sprint("Combine/", f), n, func() { Combine(f, y, x, x) })
	}
	for _, exponent := range [][]T{{3}, {1.7}} {
		perElement(b, fmt.Sprint("Pow/", exponent[0]), n, func() { Combine(OpPow, y, x, exponent) })
	}
}
