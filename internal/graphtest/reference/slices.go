package reference

import (
	"math/rand/v2"
	"slices"
)

// A Number is an element of the slices that tests compare.
type Number interface{ float32 | float64 | int }

// Convert returns a copy of x with elements of another type, or nil if x is empty.
func Convert[To, From Number](x []From) (y []To) {
	y = slices.Grow(y, len(x))
	for _, v := range x {
		y = append(y, To(v))
	}
	return y
}

// Normal returns n standard normal numbers that float32 holds exactly.
func Normal[T float32 | float64](random *rand.Rand, n int) []T {
	x := make([]T, n)
	for i := range x {
		x[i] = T(float32(random.NormFloat64()))
	}
	return x
}

// Dot returns the sum of the products of the elements of a and b.
func Dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}
