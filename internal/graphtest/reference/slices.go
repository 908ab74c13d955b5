package reference

import (
	"math"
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

// Dot returns the dot product of x with as many elements of y. It carries its rounding
// errors along and adds them at the end (Ogita, Rump and Oishi, 2005), because a long
// plain sum would be less exact than the ops that it checks.
func Dot(x, y []float64) float64 {
	var sum, lost float64
	for i := range x {
		product := float64(x[i] * y[i])
		next := sum + product
		added := next - sum
		lost += math.FMA(x[i], y[i], -product) + (sum - (next - added)) + (product - added)
		sum = next
	}
	if math.IsNaN(lost) { // the sum is not finite
		return sum
	}
	return sum + lost
}
