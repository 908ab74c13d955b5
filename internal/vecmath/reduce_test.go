package vecmath

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/isa/isatest"
)

// eachShape covers every kind of step along a row, rows of several pieces, and
// matrices of several groups and chunks.
func eachShape(visit func(rows, width int)) {
	for _, width := range lengths() {
		if width > 0 {
			visit(1+width%5, width)
		}
	}
	visit(chunkSize/17+70, 17)
	visit(19, pieceSize+1)
}

func TestReductionsAndExpand(t *testing.T) {
	isatest.Each(t, useKernels, reductionsAndExpand[float32], reductionsAndExpand[float64])
}

func reductionsAndExpand[T elem.Float](t *testing.T, rng *rand.Rand) {
	eachShape(func(rows, width int) {
		// Negative integers have exact sums, and show a maximum that includes an unused lane.
		x := guardedOf[T](t, rng, rows*width, 1)
		for i := range x {
			x[i] = T(-1 - rng.IntN(100))
		}
		if rows%2 == 0 {
			x[rng.IntN(len(x))] = T(math.NaN())
		}
		for _, c := range []struct {
			f             Binary
			rows, columns func(dst, x []T)
		}{{OpAdd, SumRows[T], SumColumns[T]}, {OpMax, MaxRows[T], MaxColumns[T]}} {
			fold := func(a, b T) T { return T(binaryFormulas[c.f](float64(a), float64(b))) }
			byRow, byColumn := guardedOf[T](t, rng, rows, 1), guardedOf[T](t, rng, width, 50)
			wantRows, wantColumns := make([]T, rows), slices.Clone(byColumn)
			for i, e := range x {
				if wantColumns[i%width] = fold(wantColumns[i%width], e); i%width > 0 {
					e = fold(wantRows[i/width], e)
				}
				wantRows[i/width] = e
			}
			c.rows(byRow, x)
			c.columns(byColumn, x)
			requireSame(t, wantRows, byRow, "by row", int(c.f))
			requireSame(t, wantColumns, byColumn, "by column", int(c.f))
		}

		values := guardedOf[T](t, rng, rows, 1)
		Expand(x, values)
		for i, e := range x {
			near(t, float64(values[i/width]), e, 0)
		}
	})

	empty := []T{5, 5}
	SumRows(empty[:1], nil)
	MaxRows(empty[1:], nil)
	assert.Equal(t, []T{0, T(math.Inf(-1))}, empty)
}

func TestLongSumsStayAccurate(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, _ *rand.Rand) {
		const n = 1_000_003
		for _, e := range []float32{0.1, 1.0 / 3, 0.7} {
			sum := []float32{0}
			SumRows(sum, slices.Repeat([]float32{e}, n))
			assert.InEpsilon(t, n*float64(e), sum[0], 1.5e-6)
		}
	})
}

func TestSoftmaxAndItsGradient(t *testing.T) {
	isatest.Each(t, useKernels, softmaxAndGradient[float32], softmaxAndGradient[float64])
}

func softmaxAndGradient[T elem.Float](t *testing.T, rng *rand.Rand) {
	eachShape(func(rows, width int) {
		x, dy := guardedOf[T](t, rng, rows*width, 2), guardedOf[T](t, rng, rows*width, 1)
		for i := range x {
			x[i] += T(i / width % 3 * 200) // rows need different shifts
		}
		p, logP, dx, logDx := slices.Clone(x), guardedOf[T](t, rng, len(x), 1), slices.Clone(dy), guardedOf[T](t, rng, len(x), 1)
		Softmax(p, p, width, false)
		Softmax(logP, x, width, true)
		SoftmaxGrad(dx, p, dx, width, false)
		copy(logDx, logP)
		SoftmaxGrad(logDx, logDx, dy, width, true)

		// The term in the width allows for the rounding of the sums below.
		bound := 16*epsilonOf[T]() + float64(width)*0x1p-53
		for from := 0; from < len(x); from += width {
			top := float64(slices.Max(x[from : from+width]))
			var sum, dot, total, magnitude float64
			for i := from; i < from+width; i++ {
				e, d := math.Exp(float64(x[i])-top), float64(dy[i])
				sum, dot, total, magnitude = sum+e, dot+e*d, total+d, magnitude+math.Abs(d)
			}
			for i := from; i < from+width; i++ {
				want, d := math.Exp(float64(x[i])-top)/sum, float64(dy[i])
				near(t, want, p[i], bound*want)
				near(t, math.Log(want), logP[i], bound*(1-math.Log(want)))
				near(t, want*(d-dot/sum), dx[i], bound*want*(1+math.Abs(d)))
				near(t, d-want*total, logDx[i], bound*(math.Abs(d)+want*magnitude))
			}
		}
	})
}

func TestSoftmaxOfExtremes(t *testing.T) {
	isatest.Each(t, useKernels, softmaxOfExtremes[float32], softmaxOfExtremes[float64])
}

func softmaxOfExtremes[T elem.Float](t *testing.T, _ *rand.Rand) {
	inf, nan := T(math.Inf(1)), T(math.NaN())
	x := []T{-inf, 1e30, -1e9, 0, nan, 1, 0, inf, 1, -inf, -inf, -inf, -1e9, -inf, -1e9}
	y := make([]T, len(x))
	Softmax(y, x, 3, false)
	requireSame(t, slices.Concat([]T{0, 1, 0}, slices.Repeat([]T{nan}, 9), []T{0.5, 0, 0.5}), y, "from softmax", 0)
	Softmax(y, x, 3, true)
	requireSame(t, slices.Concat([]T{-inf, 0, -1e30}, slices.Repeat([]T{nan}, 9)), y[:12], "from log softmax", 0)
	SoftmaxGrad(y[:3], y[:3], []T{1, 2, 3}, 3, true)
	require.Equal(t, []T{1, -4, 3}, y[:3])
}

func BenchmarkRows(b *testing.B) {
	b.Run("float32", benchmarkRows[float32])
	b.Run("float64", benchmarkRows[float64])
}

func benchmarkRows[T elem.Float](b *testing.B) {
	for _, width := range []int{8, 16, 128, 197, 512, 150_000} {
		rows := max(1, 2048/width)
		n := rows * width
		x, y := converted[T](operands(rand.New(rand.NewPCG(1, 2)), 1, n))[0], make([]T, n)
		byRow, byColumn := make([]T, rows), make([]T, width)
		run := func(name string, f func()) { perElement(b, fmt.Sprint(name, "/", width), n, f) }
		run("Expand", func() { Expand(y, byRow) })
		run("SumRows", func() { SumRows(byRow, x) })
		run("MaxRows", func() { MaxRows(byRow, x) })
		run("SumColumns", func() { SumColumns(byColumn, x) })
		run("MaxColumns", func() { MaxColumns(byColumn, x) })
		run("Softmax", func() { Softmax(y, x, width, false) })
		run("SoftmaxGrad", func() { SoftmaxGrad(y, x, x, width, false) })
		run("LogSoftmax", func() { Softmax(y, x, width, true) })
		run("LogSoftmaxGrad", func() { SoftmaxGrad(y, x, x, width, true) })
	}
}
