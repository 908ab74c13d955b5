package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// A softmax makes each of its passes over a group of rows before the next pass, so
// that the CPU can overlap the work on short rows. A group stays in the L1 cache.
const maxGroupRows = 64

func groupRows(width int) int { return min(maxGroupRows, max(1, pieceSize/max(1, width))) }

// Softmax sets each row of dst to the softmax of that row of x, or to its
// logarithm. An element of -Inf has the probability 0. A row that holds NaN or
// +Inf, or only -Inf, becomes NaN. dst may be x.
func Softmax[T elem.Float](dst, x []T, width int, log bool) {
	mustMatch(dst, x)
	var topBuffer, sumBuffer [maxGroupRows]T
	k, group := active[T](), groupRows(width)
	for left := divide(len(x), width); left > 0; left -= group {
		rows := min(group, left)
		tops, sums := noEscape(topBuffer[:rows]), noEscape(sumBuffer[:rows])
		y, scores := dst[:rows*width], x[:rows*width]
		k.quickMaxRows.run(tops, y, scores, scores, tops, width)
		if log {
			k.shiftExpRows.run(sums, y, scores, scores, tops, width)
			Apply(OpLog, sums, sums)
			k.shiftRows.run(sums, y, y, y, sums, width)
		} else {
			k.expRows.run(sums, y, scores, scores, tops, width)
			Apply(OpInverse, sums, sums)
			k.scaleRows.run(sums, y, y, y, sums, width)
		}
		dst, x = dst[len(y):], x[len(y):]
	}
}

// SoftmaxGrad sets dx to the gradient of the argument of Softmax, given its result
// y and the gradient dy of that. dx may be y or dy.
func SoftmaxGrad[T elem.Float](dx, y, dy []T, width int, log bool) {
	mustMatch(dx, y, dy)
	var sumBuffer [maxGroupRows]T
	k, group := active[T](), groupRows(width)
	first, second := &k.dotRows, &k.softmaxGradRows
	if log {
		first, second = &k.sumRows, &k.logSoftmaxGradRows
	}
	for left := divide(len(y), width); left > 0; left -= group {
		sums := noEscape(sumBuffer[:min(group, left)])
		n := len(sums) * width
		first.run(sums, dx[:n], dy[:n], y[:n], sums, width)
		second.run(sums, dx[:n], dy[:n], y[:n], sums, width)
		dx, y, dy = dx[n:], y[n:], dy[n:]
	}
}

// ExpSum sets dst[i] to e to the power src[i] - top, and returns their sum. No
// element may exceed top. dst may be src. An exponential is within 2 ulp, except
// that it may be 0 where it would be less than twice the smallest normal number.
func ExpSum[T elem.Float](dst, src []T, top T) float64 {
	mustMatch(dst, src)
	return active[T]().expRows.runRow(dst, src, src, top)
}

func expRow[T elem.Float](dst, x, _ []T, top T) (sum float64) {
	for i, e := range x {
		dst[i] = T(math.Exp(float64(e - top)))
		sum += float64(dst[i])
	}
	return sum
}

func scaleRow[T elem.Float](dst, x, _ []T, factor T) float64 {
	for i, e := range x {
		dst[i] = e * factor
	}
	return 0
}

func shiftExpRow[T elem.Float](dst, x, _ []T, top T) (sum float64) {
	for i, e := range x {
		dst[i] = e - top
		sum += math.Exp(float64(dst[i]))
	}
	return sum
}

func shiftRow[T elem.Float](dst, x, _ []T, shift T) float64 {
	for i, e := range x {
		dst[i] = e - shift
	}
	return 0
}

func dotRow[T elem.Float](_, a, b []T, _ T) (sum float64) {
	for i, e := range a {
		sum += float64(e) * float64(b[i])
	}
	return sum
}

func softmaxGradRow[T elem.Float](dx, dy, y []T, dot T) float64 {
	for i, d := range dy {
		dx[i] = (d - dot) * y[i]
	}
	return 0
}

func logSoftmaxGradRow[T elem.Float](dx, dy, y []T, sum T) float64 {
	for i, d := range dy {
		dx[i] = d - T(math.Exp(float64(y[i])))*sum
	}
	return 0
}
