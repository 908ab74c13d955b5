package fastblas_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/fastblas"
)

var (
	transposes = []blas.Transpose{blas.NoTrans, blas.Trans, blas.ConjTrans}
	nan        = float32(math.NaN())
)

// A call holds the arguments of Sgemm.
type call struct {
	tA, tB        blas.Transpose
	m, n, k       int
	alpha, beta   float32
	a, b, c       []float32
	lda, ldb, ldc int
}

// newCall returns random operands, with gap more elements after each row.
func newCall(rng *rand.Rand, tA, tB blas.Transpose, m, n, k, gap int) call {
	matrix := func(t blas.Transpose, rows, cols int) ([]float32, int) {
		if t != blas.NoTrans {
			rows, cols = cols, rows
		}
		stride := max(1, cols+gap)
		data := make([]float32, max(0, (rows-1)*stride+cols))
		for i := range data {
			data[i] = 2*rng.Float32() - 1
		}
		return data, stride
	}
	c := call{tA: tA, tB: tB, m: m, n: n, k: k, alpha: 1}
	c.a, c.lda = matrix(tA, m, k)
	c.b, c.ldb = matrix(tB, k, n)
	c.c, c.ldc = matrix(blas.NoTrans, m, n)
	return c
}

func (c *call) run(impl blas.Float32Level3) {
	impl.Sgemm(c.tA, c.tB, c.m, c.n, c.k, c.alpha, c.a, c.lda, c.b, c.ldb, c.beta, c.c, c.ldc)
}

// result runs the call on a copy of C.
func (c call) result(impl blas.Float32Level3) []float32 {
	c.c = slices.Clone(c.c)
	c.run(impl)
	return c.c
}

func (c call) String() string {
	return fmt.Sprintf("%c%c/%dx%dx%d", c.tA, c.tB, c.m, c.n, c.k)
}

func TestSgemmMatchesGonum(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	size := func() int { return rng.IntN([]int{2, 3, 7, 40, 70, 600}[rng.IntN(6)]) + rng.IntN(2) }
	rounds := 2500
	if testing.Short() {
		rounds = 250
	}
	for range rounds {
		m, n, k := size(), size(), size()
		if m*n*k > 4e6 {
			continue
		}
		c := newCall(rng, transposes[rng.IntN(3)], transposes[rng.IntN(3)], m, n, k, 3*rng.IntN(2))
		c.alpha, c.beta = []float32{1, 1, -0.7, 0}[rng.IntN(4)], []float32{0, 1, 0.3}[rng.IntN(3)]
		want, got := c.result(gonum.Implementation{}), c.result(fastblas.Implementation{})
		// Each of k sums rounds a number of about √k, and the errors add at random.
		bound := 4 * 0x1p-23 * float64(k+1)
		for i := range want {
			if i%c.ldc >= n && got[i] != want[i] || !(math.Abs(float64(got[i]-want[i])) <= bound) {
				t.Fatalf("%v, alpha %v, beta %v: element %d is %v, want %v", c, c.alpha, c.beta, i, got[i], want[i])
			}
		}
	}
}

// eachPath returns a call for each way in which Sgemm computes a product.
func eachPath() (calls []call) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, s := range [][3]int{{2, 2, 2}, {9, 20, 17}, {3, 900, 300}, {900, 3, 300}, {900, 1, 300}, {200, 70, 270}, {40, 130, 270}} {
		for _, tA := range transposes[:2] {
			for _, tB := range transposes[:2] {
				calls = append(calls, newCall(rng, tA, tB, s[0], s[1], s[2], 0))
			}
		}
	}
	return calls
}

func TestBetaZeroDoesNotReadC(t *testing.T) {
	for _, c := range eachPath() {
		want := c.result(fastblas.Implementation{})
		c.c = slices.Repeat([]float32{nan}, len(c.c))
		require.Equal(t, want, c.result(fastblas.Implementation{}), c)
	}
}

func TestAlphaZeroDoesNotReadOperands(t *testing.T) {
	for _, c := range eachPath() {
		c.alpha, c.beta, c.a[0], c.b[0] = 0, -2, nan, nan
		for i, got := range c.result(fastblas.Implementation{}) {
			if got != -2*c.c[i] {
				t.Fatalf("%v: element %d is %v, want %v", c, i, got, -2*c.c[i])
			}
		}
	}
}

func TestSameBitsOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, c := range eachPath() {
		runtime.GOMAXPROCS(1)
		want := c.result(fastblas.Implementation{})
		for _, threads := range []int{2, 5} {
			runtime.GOMAXPROCS(threads)
			require.Equal(t, want, c.result(fastblas.Implementation{}), c)
		}
	}
}

func TestInvalidArgumentsPanicAsGonumDoes(t *testing.T) {
	for want, invalidate := range map[string]func(*call){
		"blas: illegal transpose":          func(c *call) { c.tB = 'x' },
		"blas: m < 0":                      func(c *call) { c.m = -1 },
		"blas: n < 0":                      func(c *call) { c.n = -1 },
		"blas: k < 0":                      func(c *call) { c.k = -1 },
		"blas: bad leading dimension of A": func(c *call) { c.lda-- },
		"blas: bad leading dimension of B": func(c *call) { c.ldb-- },
		"blas: bad leading dimension of C": func(c *call) { c.ldc-- },
		"blas: insufficient length of a":   func(c *call) { c.a = c.a[1:] },
		"blas: insufficient length of b":   func(c *call) { c.b = c.b[1:] },
		"blas: insufficient length of c":   func(c *call) { c.c = c.c[1:] },
	} {
		for _, tA := range transposes {
			c := newCall(rand.New(rand.NewPCG(5, 6)), tA, tA, 20, 30, 40, 0)
			invalidate(&c)
			before := slices.Clone(c.c)
			assert.PanicsWithValue(t, want, func() { c.run(fastblas.Implementation{}) })
			assert.Equal(t, before, c.c, want)
		}
	}
}

func TestImportChangesNothing(t *testing.T) {
	assert.Equal(t, gonum.Implementation{}, gorgonia.WhichBLAS())
}
