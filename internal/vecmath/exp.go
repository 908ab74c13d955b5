package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// Max returns the largest element of x, or -Inf if there is none. If x holds a
// NaN, the result is either NaN or the largest of the others.
func Max[T elem.Float](x []T) T {
	top := T(math.Inf(-1))
	for at := 0; at < len(x); at += bandSize {
		top = max(top, active[T]().max(band(x, at)))
	}
	return top
}

// ExpSum sets dst[i] to e to the power src[i] - top, and returns their sum. No
// element may exceed top. dst may be src. In float32 an exponential is within
// 2 ulp, except that it may be 0 where it would be less than 2e-38.
func ExpSum[T elem.Float](dst, src []T, top T) float64 {
	mustMatch(dst, src)
	var sum float64
	for at := 0; at < len(dst); at += bandSize {
		sum += float64(active[T]().expSum(band(dst, at), band(src, at), top))
	}
	return sum
}

// normalizer returns the factor that takes a sum of exponentials to 1. The sum
// includes e⁰, unless nothing is visible and it is 0.
func normalizer[T elem.Float](sum T) T {
	if sum == 0 {
		return 0
	}
	return 1 / sum
}

// lowest returns the least finite T. As a maximum it keeps -Inf - max from NaN.
func lowest[T elem.Float]() T {
	least := -math.MaxFloat64
	if isFloat32[T]() {
		least = -math.MaxFloat32
	}
	return T(least)
}

func maxGeneric[T elem.Float](x []T) T {
	top := T(math.Inf(-1))
	for _, v := range x {
		if v > top {
			top = v
		}
	}
	return top
}

func expSumGeneric[T elem.Float](dst, src []T, top T) T {
	var sum float64
	for i, x := range src {
		dst[i] = T(math.Exp(float64(x - top)))
		sum += float64(dst[i])
	}
	return T(sum)
}
