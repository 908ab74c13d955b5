package gemm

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

func useKernels(set isa.Set) { chosen = kernelsFor(set) }

// random returns a matrix of small integers, whose products are exact in any
// order. It starts unaligned, with NaN before it and after each row.
func random[T elem.Float](rng *rand.Rand, rows, cols int) (m Matrix[T], storage []T) {
	const margin = 33
	stride := cols + 1 + rng.IntN(3)
	storage = slices.Repeat([]T{T(math.NaN())}, 2*margin+rows*stride)
	m = Strided(storage[margin:], rows, cols, stride)
	for i := range rows {
		for j := range cols {
			m.Row(i)[j] = T(rng.IntN(9) - 4)
		}
	}
	return m, storage
}

func transposed[T elem.Float](rng *rand.Rand, m Matrix[T]) Matrix[T] {
	t, _ := random[T](rng, m.cols, m.rows)
	for i := range m.rows {
		for j, x := range m.Row(i) {
			t.Row(j)[i] = x
		}
	}
	return t
}

// expect checks that write turns each element of a random matrix into
// want(i, j, old), and touches nothing around them.
func expect[T elem.Float](t *testing.T, rng *rand.Rand, rows, cols int, write func(Matrix[T]), want func(i, j int, old T) T) {
	t.Helper()
	m, storage := random[T](rng, rows, cols)
	const marker = 12345
	for i, x := range storage {
		if math.IsNaN(float64(x)) {
			storage[i] = marker
		}
	}
	old := Strided(slices.Clone(m.Data()), rows, cols, m.stride)
	write(m)
	for i := range rows {
		for j, got := range m.Row(i) {
			if want := want(i, j, old.Row(i)[j]); got != want {
				t.Fatalf("element (%d, %d) of %d×%d is %v, want %v", i, j, rows, cols, got, want)
			}
			m.Row(i)[j] = marker
		}
	}
	if slices.ContainsFunc(storage, func(x T) bool { return x != marker }) {
		t.Fatalf("wrote outside a matrix of %d×%d", rows, cols)
	}
}

func TestMul(t *testing.T) { isatest.Each(t, useKernels, testMul[float32], testMul[float64]) }

func testMul[T elem.Float](t *testing.T, rng *rand.Rand) {
	sizes := [][3]int{{maxRows + 3, maxCols + 5, 3}, {5, 37, 2*maxDepth + 1}, {2, 5, maxDot + 9}}
	step := 2
	if testing.Short() {
		step = 11
	}
	for m := 1; m <= 27; m++ {
		for n := 1 + rng.IntN(step); n <= 67; n += step {
			sizes = append(sizes, [3]int{m, n, 1 + rng.IntN(1+150/m)})
		}
	}
	for _, size := range sizes {
		m, n, k, mode := size[0], size[1], size[2], Mode(rng.IntN(2) == 0)
		a, _ := random[T](rng, m, k)
		b, _ := random[T](rng, k, n)
		want := func(i, j int, sum T) T {
			if mode == Set {
				sum = 0
			}
			for l, x := range a.Row(i) {
				sum += -0.5 * x * b.Data()[l*b.stride+j]
			}
			return sum
		}
		expect(t, rng, m, n, func(c Matrix[T]) { Mul(c, a, b, -0.5, mode) }, want)
		expect(t, rng, m, n, func(c Matrix[T]) { MulTransA(c, transposed(rng, a), b, -0.5, mode) }, want)
		expect(t, rng, m, n, func(c Matrix[T]) { MulTransB(c, a, transposed(rng, b), -0.5, mode) }, want)
	}
}

func TestCopies(t *testing.T) { isatest.Each(t, useKernels, testCopies[float32], testCopies[float64]) }

func testCopies[T elem.Float](t *testing.T, rng *rand.Rand) {
	for _, rows := range []int{1, 7, 8, 9, 24, maxRows + 11} {
		for _, cols := range []int{1, 7, 8, 9, 15, 16, 17, 32, 47, maxCols + 11} {
			src, _ := random[T](rng, rows, cols)
			expect(t, rng, rows, cols, func(dst Matrix[T]) { Copy(dst, src) },
				func(i, j int, _ T) T { return src.Row(i)[j] })
			expect(t, rng, cols, rows, func(dst Matrix[T]) { Transpose(dst, src) },
				func(i, j int, _ T) T { return src.Row(j)[i] })
		}
	}
}

func TestMisfitsPanicBeforeAKernelRuns(t *testing.T) {
	data := make([]float32, 64)
	good := Dense(data, 8, 8)
	for _, s := range [][3]int{{8, 8, 9}, {8, 8, 7}, {8, 8, -8}, {5, 8, math.MaxInt/2 + 1}, {0, 8, 8}, {8, 0, 8}, {1, 65, 65}} {
		assert.Panics(t, func() { Strided(data, s[0], s[1], s[2]) }, s)
	}
	for _, s := range [][4]int{{1, 0, 8, 8}, {0, 1, 8, 8}, {-1, 0, 2, 2}, {0, -1, 2, 2}, {0, 0, 0, 1}, {1, 1, math.MaxInt, 1}} {
		assert.Panics(t, func() { good.Block(s[0], s[1], s[2], s[3]) }, s)
	}
	assert.Panics(t, func() { good.Row(8) })
	for _, bad := range []Matrix[float32]{Dense(data, 7, 8), Dense(data, 8, 7), {}} {
		for _, product := range []func(c, a, b Matrix[float32], alpha float32, mode Mode){
			Mul[float32], MulTransA[float32], MulTransB[float32],
		} {
			assert.Panics(t, func() { product(bad, good, good, 1, Set) })
			assert.Panics(t, func() { product(good, bad, good, 1, Set) })
			assert.Panics(t, func() { product(good, good, bad, 1, Set) })
		}
		for _, move := range []func(dst, src Matrix[float32]){Copy[float32], Transpose[float32]} {
			assert.Panics(t, func() { move(bad, good) })
			assert.Panics(t, func() { move(good, bad) })
		}
	}
}

// A kernel that strays from its operands faults, which ends the test.
// Skip it under QEMU, whose VMASKMOVPS, unlike a CPU's, reads masked-out lanes.
func TestKernelsStayOffGuardPages(t *testing.T) {
	isatest.Each(t, useKernels, testKernelsStayOffGuardPages[float32], testKernelsStayOffGuardPages[float64])
}

func testKernelsStayOffGuardPages[T elem.Float](t *testing.T, _ *rand.Rand) {
	for _, edge := range []guard.Edge{guard.Start, guard.End} {
		ones := func(rows, cols int) Matrix[T] {
			return Dense(guard.Clone(t, slices.Repeat([]T{1}, rows*cols), edge), rows, cols)
		}
		for _, m := range []int{1, 8, 15} {
			for _, n := range []int{1, 7, 8, 17, 32, 71} {
				c, k := ones(m, n), n+2
				Copy(c, ones(m, n))
				Transpose(c, ones(n, m))
				Mul(c, ones(m, k), ones(k, n), 1, Add)
				MulTransA(c, ones(k, m), ones(k, n), 1, Add)
				MulTransB(c, ones(m, k), ones(n, k), 1, Add)
				assert.Equal(t, slices.Repeat([]T{T(1 + 3*k)}, m*n), c.Data())
			}
		}
	}
}
