package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// Columns is the width of the matrices in this file, which hold attention scores.
// Each column is one softmax. A matrix has a multiple of Columns elements, and a
// list of visible bits has one word for every Columns elements.
const Columns = 32

// A Row holds one value for each column.
type Row[T elem.Float] [Columns]T

// Norms hold the state of softmaxes whose columns arrive a few rows at a time
// (Milakov and Gimelshein, 2018). For each column, Top is the maximum so far, and
// Sum is the sum of e^(x-Top) so far.
type Norms[T elem.Float] struct{ Top, Sum Row[T] }

// Reset forgets all rows.
func (n *Norms[T]) Reset() {
	// The least finite number, unlike -Inf, keeps -Inf - Top from being NaN.
	least := -math.MaxFloat64
	if elem.IsFloat32[T]() {
		least = -math.MaxFloat32
	}
	for j := range n.Top {
		n.Top[j] = T(least)
	}
	n.Sum = Row[T]{}
}

// Extend adds the rows of x to the softmaxes, and replaces them with e^(x-Top). The
// width of x is a power of two, at most Columns. totals is a matrix of the full
// width that was summed from earlier results, and is rescaled to the new Top.
//
// An element takes part only if its bit in visible is set. Otherwise it becomes
// 0, whatever it held. One that takes part and is not finite makes its column NaN.
// That includes -Inf, which may be a dot product that overflowed on its way to any value.
func (n *Norms[T]) Extend(x []T, visible []uint32, width int, totals []T) {
	decay, top := n.Top, n.Top[:]
	maskMax(top, x, visible)
	for j := Columns - 1; j >= width; j-- {
		top[j-width] = max(top[j-width], top[j])
	}
	repeat(top, width)
	sum := expSumColumns(x, top)
	for j := Columns - 1; j >= width; j-- {
		sum[j-width] += sum[j]
	}
	expSumColumns(noEscape(decay[:]), top)
	for j := range width {
		n.Sum[j] = n.Sum[j]*decay[j] + sum[j]
	}
	scaleColumns(totals, &decay)
}

// Normalize divides the columns of x by Sum. A column with no visible element
// becomes 0.
func (n *Norms[T]) Normalize(x []T, width int) {
	var factor Row[T]
	for j, sum := range n.Sum[:width] {
		if sum != 0 {
			factor[j] = 1 / sum
		}
	}
	repeat(factor[:], width)
	scaleColumns(x, &factor)
}

// Recall replaces rows of the full width with their softmax. The same rows must
// have been given to Extend.
func (n *Norms[T]) Recall(x []T, visible []uint32) {
	var ignored Row[T]
	maskMax(noEscape(ignored[:]), x, visible)
	expSumColumns(x, n.Top[:])
	n.Normalize(x, Columns)
}

// repeat fills x with copies of its first n elements.
func repeat[T elem.Float](x []T, n int) {
	for ; n < len(x); n *= 2 {
		copy(x[n:], x[:n])
	}
}

func maskMax[T elem.Float](top, x []T, visible []uint32) {
	mustHaveRows(len(visible), x)
	for at := 0; at < len(x); at += chunkSize {
		active[T]().maskMax(top, chunk(x, at), visible[at/Columns:])
	}
}

func expSumColumns[T elem.Float](x, top []T) (sum Row[T]) {
	for at := 0; at < len(x); at += chunkSize {
		active[T]().expSumColumns(noEscape(sum[:]), chunk(x, at), top)
	}
	return sum
}

func scaleColumns[T elem.Float](x []T, factor *Row[T]) {
	mustHaveRows(len(x)/Columns, x)
	for at := 0; at < len(x); at += chunkSize {
		active[T]().scaleColumns(chunk(x, at), noEscape(factor[:]))
	}
}

// ClearHidden zeroes the elements of x whose bits in visible are not set.
func ClearHidden[T elem.Float](x []T, visible []uint32) {
	mustHaveRows(len(visible), x)
	for at := 0; at < len(x); at += chunkSize {
		active[T]().clearHidden(chunk(x, at), visible[at/Columns:])
	}
}

// DotColumns returns the dot products of the columns of x and y, at the full width.
func DotColumns[T elem.Float](x, y []T) (dots Row[T]) {
	mustHaveRows(len(x)/Columns, x, y)
	for at := 0; at < len(x); at += chunkSize {
		active[T]().mulSum(noEscape(dots[:]), chunk(x, at), chunk(y, at))
	}
	return dots
}

// SoftmaxColumnsGrad takes p, some rows of a softmax, and their gradient grad. It
// replaces grad with the gradient of the softmax's argument. mean must be the
// DotColumns of grad and p over all rows.
func SoftmaxColumnsGrad[T elem.Float](grad, p []T, mean *Row[T]) {
	mustHaveRows(len(p)/Columns, grad, p)
	for at := 0; at < len(p); at += chunkSize {
		active[T]().subMul(chunk(grad, at), noEscape(mean[:]), chunk(p, at))
	}
}

func mustHaveRows[T elem.Float](rows int, matrices ...[]T) {
	for _, m := range matrices {
		if len(m) != rows*Columns {
			panic("vecmath: matrices do not fit")
		}
	}
}

func clearHiddenGeneric[T elem.Float](x []T, visible []uint32) {
	for i := range x {
		if visible[i/Columns]>>(i%Columns)&1 == 0 {
			x[i] = 0
		}
	}
}

// maskMaxGeneric sets hidden elements to -Inf and visible infinities to NaN, and
// raises top to the maximum of the rest.
func maskMaxGeneric[T elem.Float](top, x []T, visible []uint32) {
	for i := range x {
		if j := i % Columns; visible[i/Columns]>>j&1 == 0 {
			x[i] = T(math.Inf(-1))
		} else if math.IsInf(float64(x[i]), 0) {
			x[i] = T(math.NaN())
		} else if x[i] > top[j] {
			top[j] = x[i]
		}
	}
}

// expSumColumnsGeneric assumes that no element exceeds its column's top.
func expSumColumnsGeneric[T elem.Float](sum, x, top []T) {
	for i := range x {
		x[i] = T(math.Exp(float64(x[i] - top[i%Columns])))
		sum[i%Columns] += x[i]
	}
}

func scaleColumnsGeneric[T elem.Float](x, factor []T) {
	for i := range x {
		x[i] *= factor[i%Columns]
	}
}

func mulSumGeneric[T elem.Float](sum, x, y []T) {
	for i := range x {
		sum[i%Columns] += x[i] * y[i]
	}
}

func subMulGeneric[T elem.Float](x, mean, y []T) {
	for i := range x {
		x[i] = (x[i] - mean[i%Columns]) * y[i]
	}
}
