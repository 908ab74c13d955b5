package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// Softmax sets each row of dst to the softmax of that row of x, or to its
// logarithm. An element of -Inf has the probability 0. A row that holds NaN or
// +Inf, or only -Inf, becomes NaN. dst may be x.
func Softmax[T elem.Float](dst, x []T, width int, log bool) {
	mustMatch(dst, x)
	for ; len(x) > 0; dst, x = dst[width:], x[width:] {
		top, sum := Max(x[:width]), 0.0
		for _, e := range x[:width] {
			sum += math.Exp(float64(e - top))
		}
		for i, e := range x[:width] {
			if log {
				dst[i] = T(float64(e-top) - math.Log(sum))
			} else {
				dst[i] = T(math.Exp(float64(e-top)) / sum)
			}
		}
	}
}

// SoftmaxGrad sets dx to the gradient of the argument of Softmax, given its result
// y and the gradient dy of that. dx may be y or dy.
func SoftmaxGrad[T elem.Float](dx, y, dy []T, width int, log bool) {
	mustMatch(dx, y, dy)
	for ; len(y) > 0; dx, y, dy = dx[width:], y[width:], dy[width:] {
		var sum float64
		for i, d := range dy[:width] {
			if log {
				sum += float64(d)
			} else {
				sum += float64(d) * float64(y[i])
			}
		}
		for i, d := range dy[:width] {
			if log {
				dx[i] = T(float64(d) - math.Exp(float64(y[i]))*sum)
			} else {
				dx[i] = y[i] * (d - T(sum))
			}
		}
	}
}
