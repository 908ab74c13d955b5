package gemm

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/internal/isa/isatest"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

var halfFormats = []elem.Format{elem.Float16, elem.BFloat16}

// narrowed returns the elements of m in a 16-bit format, without gaps.
func narrowed[T elem.Float](m Matrix[T], format elem.Format) []uint16 {
	bits := make([]uint16, m.rows*m.cols)
	for i := range m.rows {
		vecmath.Rows[T]{Data: elem.Cast[byte](bits[i*m.cols:]), Format: format}.Store(m.Row(i))
	}
	return bits
}

// halfShapes adds shapes whose k suits the kernels that read 16 bits directly.
func halfShapes() [][3]int {
	sizes := append(someShapes(), [3]int{2, 9, maxDot + halfStep}, [3]int{maxDotRows + 3, 5, 48}, [3]int{20, 100, 96})
	for _, m := range []int{1, 2, 3, 4, 5, 6, 7, 8, 13, 28} {
		sizes = append(sizes, [3]int{m, 10 + m, (3 + m) * halfStep})
	}
	return sizes
}

func TestProductWithHalfOperand(t *testing.T) {
	isatest.Each(t, useKernels, testProductWithHalfOperand[float32], testProductWithHalfOperand[float64])
}

// B ends at an unreadable page, so a kernel that reads past it crashes the test.
func testProductWithHalfOperand[T elem.Float](t *testing.T, rng *rand.Rand) {
	for _, size := range halfShapes() {
		m, n, k := size[0], size[1], size[2]
		a, _ := random[T](rng, m, k)
		b, _ := random[T](rng, k, n)
		sums := reference(a, b)
		for _, format := range halfFormats {
			stored := func(m Matrix[T]) Operand[T] {
				return Stored[T](elem.Cast[byte](guard.Clone(t, narrowed(m, format), guard.End)), format, m.rows, m.cols)
			}
			for _, left := range []Operand[T]{a.Plain(), transposed(rng, a).Transposed()} {
				checkProduct(t, rng, left, stored(b), sums)
				checkProduct(t, rng, left, stored(transposed(rng, b)).Transposed(), sums)
			}
		}
	}
}

func TestHalfOperandGivesTheSameBitsOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, size := range [][3]int{{1, 1030, 304}, {3, 1030, 301}, {20, 301, 160}, {140, 101, 64}} {
		m, n, k := size[0], size[1], size[2]
		for _, format := range halfFormats {
			a, b := filled(m, k), Stored[float32](elem.Cast[byte](narrowed(filled(n, k), format)), format, n, k)
			for _, precision := range precisions() {
				on := func(threads int) []float32 {
					runtime.GOMAXPROCS(threads)
					c := filled(m, n)
					Product(c, a.Plain(), b.Transposed(), 1, Set, precision)
					return c.Data()
				}
				assert.True(t, slices.Equal(on(1), on(4)), size)
			}
		}
	}
}
