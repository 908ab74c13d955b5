package gemm

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/internal/isa/isatest"
)

// precisions returns those that differ with the chosen kernels.
func precisions() []Precision {
	if HasBFloat16() {
		return []Precision{Full, BFloat16}
	}
	return []Precision{Full}
}

// shapes are m, n and k of products that take each method, and cross each limit
// on a block in turn.
var shapes = [][3]int{
	{1, 1, 1}, {1, 70, 1}, {70, 1, 33}, {1, 301, 231}, {7, 131, 75}, {131, 6, 75}, {9, 30, 20}, {11, 67, 103},
	{15, 37, 259},
	{manyRows + 9, 9, 11}, {9, 1101, 31}, {101, 131, 257}, {33, 35, 2*maxPanelDepth + 9},
}

// someShapes returns the shapes, but under -short only those that are quick.
func someShapes() [][3]int {
	return slices.DeleteFunc(slices.Clone(shapes), func(s [3]int) bool { return testing.Short() && s[0]*s[1]*s[2] > 1e6 })
}

// eachForm calls f with a and b in each combination of storage orders.
func eachForm[T elem.Float](a, aT, b, bT Matrix[T], f func(a, b Operand[T])) {
	for _, left := range []Operand[T]{a.Plain(), aT.Transposed()} {
		for _, right := range []Operand[T]{b.Plain(), bT.Transposed()} {
			f(left, right)
		}
	}
}

// reference returns A·B by the definition.
func reference[T elem.Float](a, b Matrix[T]) Matrix[T] {
	c := Dense(make([]T, a.rows*b.cols), a.rows, b.cols)
	for i := range a.rows {
		sums := c.Row(i)
		for l, x := range a.Row(i) {
			for j, y := range b.Row(l) {
				sums[j] += x * y
			}
		}
	}
	return c
}

// mapped returns f of each element of m.
func mapped(m Matrix[float32], f func(float32) float32) Matrix[float32] {
	data := slices.Clone(m.Data())
	for i, x := range data {
		data[i] = f(x)
	}
	return Strided(data, m.rows, m.cols, m.stride)
}

func TestProduct(t *testing.T) {
	isatest.Each(t, useKernels, testProduct[float32], testProduct[float64])
}

func testProduct[T elem.Float](t *testing.T, rng *rand.Rand) {
	sizes := someShapes()
	for range 40 {
		sizes = append(sizes, [3]int{1 + rng.IntN(60), 1 + rng.IntN(100), 1 + rng.IntN(70)})
		sizes = append(sizes, [3]int{1 + rng.IntN(5), 1 + rng.IntN(5), 1 + rng.IntN(40)}) // most need no plan
	}
	for _, size := range sizes {
		m, n, k := size[0], size[1], size[2]
		a, _ := random[T](rng, m, k)
		b, _ := random[T](rng, k, n)
		sums := reference(a, b)
		eachForm(a, transposed(rng, a), b, transposed(rng, b), func(a, b Operand[T]) { checkProduct(t, rng, a, b, sums) })
	}
}

// checkProduct requires A·B to be sums, at each precision and in a random mode.
func checkProduct[T elem.Float](t *testing.T, rng *rand.Rand, a, b Operand[T], sums Matrix[T]) {
	for _, precision := range precisions() {
		mode := Mode(rng.IntN(2) == 0)
		expect(t, rng, sums.rows, sums.cols, func(c Matrix[T]) { Product(c, a, b, -0.5, mode, precision) }, func(i, j int, old T) T {
			if mode == Set {
				old = 0
			}
			return old - 0.5*sums.Row(i)[j]
		})
	}
}

// toBFloat16 rounds to eight significant bits, to nearest even.
func toBFloat16(x float32) float32 {
	fraction, exponent := math.Frexp(float64(x))
	return float32(math.Ldexp(math.RoundToEven(fraction*256), exponent-8))
}

func TestBFloat16RoundsOperandsAndNotSums(t *testing.T) {
	round := toBFloat16
	if !HasBFloat16() {
		round = func(x float32) float32 { return x }
	}
	rng := rand.New(rand.NewPCG(3, 4))
	for _, size := range someShapes() {
		m, n, k := size[0], size[1], size[2]
		// One operand has integers of ten bits, of which a quarter are ties, and the
		// other small ones. So the sums are exact in float32, but not in bfloat16.
		for wide := range 2 {
			a, _ := random[float32](rng, m, k)
			b, _ := random[float32](rng, k, n)
			x := []Matrix[float32]{a, b}[wide]
			for i := range x.rows {
				for j := range x.cols {
					x.Row(i)[j] = float32(rng.IntN(2047) - 1023)
				}
			}
			sums := reference(mapped(a, round), mapped(b, round))
			eachForm(a, transposed(rng, a), b, transposed(rng, b), func(a, b Operand[float32]) {
				expect(t, rng, m, n, func(c Matrix[float32]) { Product(c, a, b, 1, Set, BFloat16) },
					func(i, j int, _ float32) float32 { return sums.Row(i)[j] })
			})
		}
	}
}

func TestProductHasTheSameBitsOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, size := range append(someShapes(), [3]int{1, 1030, 300}) {
		m, n, k := size[0], size[1], size[2]
		eachForm(filled(m, k), filled(k, m), filled(k, n), filled(n, k), func(a, b Operand[float32]) {
			for _, precision := range precisions() {
				on := func(threads int) []float32 {
					runtime.GOMAXPROCS(threads)
					c := filled(m, n)
					Product(c, a, b, 1, Set, precision)
					return c.Data()
				}
				serial := filled(m, n)
				SerialProduct(serial, a, b, 1, Set, precision)
				assert.True(t, slices.Equal(on(1), serial.Data()), size)
				assert.True(t, slices.Equal(on(4), serial.Data()), size)
			}
		})
	}
}

func TestRowsThatCompeteForTheCache(t *testing.T) {
	spread := func(m Matrix[float32]) Matrix[float32] {
		apart := Strided(make([]float32, m.rows*cacheWay), m.rows, m.cols, cacheWay)
		Copy(apart, m)
		return apart
	}
	isatest.Each(t, useKernels, func(t *testing.T, rng *rand.Rand) {
		for _, size := range [][3]int{{13, 130, 260}, {100, 300, 140}, {29, 300, 3}, {1, 1024, 70}} {
			m, n, k := size[0], size[1], size[2]
			a, _ := random[float32](rng, m, k)
			b, _ := random[float32](rng, k, n)
			sums := reference(a, b)
			eachForm(spread(a), spread(transposed(rng, a)), b, transposed(rng, b), func(a, b Operand[float32]) {
				c := spread(Dense(make([]float32, m*n), m, n))
				Product(c, a, b, 1, Set, Full)
				expect(t, rng, m, n, func(dst Matrix[float32]) { Copy(dst, c) }, func(i, j int, _ float32) float32 { return sums.Row(i)[j] })
			})
			columns := spread(Dense(make([]float32, n*k), n, k))
			Transpose(columns, b)
			expect(t, rng, n, k, func(dst Matrix[float32]) { Copy(dst, columns) }, func(i, j int, _ float32) float32 { return b.Row(j)[i] })
		}
	})
}

func TestInfinityAndNaNReachOnlyTheirOwnSums(t *testing.T) {
	ones := func(rows, cols int) Matrix[float32] {
		return Dense(slices.Repeat([]float32{1}, rows*cols), rows, cols)
	}
	rng := rand.New(rand.NewPCG(5, 6))
	for _, size := range someShapes() {
		m, n, k := size[0], size[1], size[2]
		a, b := ones(m, k), ones(k, n)
		// Dropping the low half of this NaN would leave infinity.
		a.Row(m - 1)[k-1], b.Row(k - 1)[0] = math.Float32frombits(0x7f800001), float32(math.Inf(1))
		want := reference(a, b).Data()
		eachForm(a, transposed(rng, a), b, transposed(rng, b), func(a, b Operand[float32]) {
			for _, precision := range precisions() {
				c := ones(m, n)
				Product(c, a, b, 1, Set, precision)
				assert.Zero(t, slices.Compare(want, c.Data()), size) // to which all NaN are equal
			}
		})
	}
}

func TestBlocksAreSharedEvenly(t *testing.T) {
	for threads := 1; threads <= 64; threads++ {
		p := job[float32]{multiplier: &chosen.for32.full, m: 2048, n: 1024}
		p.divide(threads)
		assert.LessOrEqual(t, ceilDiv(p.blocks(), threads)*threads*p.rows*p.cols, p.m*p.n*3/2, threads)
		assert.LessOrEqual(t, p.blocks(), 8*threads, threads)
	}
}

// Skip it under QEMU for amd64, like the guard page test of the other functions.
func TestProductStaysOffGuardPages(t *testing.T) {
	isatest.Each(t, useKernels, func(t *testing.T, _ *rand.Rand) {
		for _, edge := range []guard.Edge{guard.Start, guard.End} {
			ones := func(rows, cols int) Matrix[float32] {
				return Dense(guard.Clone(t, slices.Repeat([]float32{1}, rows*cols), edge), rows, cols)
			}
			for _, size := range someShapes() {
				m, n, k := size[0], size[1], size[2]
				eachForm(ones(m, k), ones(k, m), ones(k, n), ones(n, k), func(a, b Operand[float32]) {
					for _, precision := range precisions() {
						c := ones(m, n)
						Product(c, a, b, 1, Add, precision)
						assert.True(t, slices.Equal(slices.Repeat([]float32{float32(1 + k)}, m*n), c.Data()), size)
					}
				})
			}
		}
	})
}
