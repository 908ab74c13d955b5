package vecmath

import (
	"math"
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// Columns is the greatest width of the matrices in this file, whose columns are
// each a softmax. Their length is a multiple of it, and a list of visible bits has
// a word for every Columns elements.
const Columns = 32

// A Row holds one value for each column.
type Row[T elem.Float] [Columns]T

// lend returns r for a kernel. The compiler cannot see that a function in a
// table keeps no argument, and would otherwise move r to the heap.
func (r *Row[T]) lend() []T {
	address := uintptr(unsafe.Pointer(r))
	return (*(**Row[T])(unsafe.Pointer(&address)))[:]
}

// Norms describe the softmaxes of columns that arrive a few rows at a time
// (Milakov and Gimelshein, 2018): e^(x-Top) adds up to Sum over the rows so far.
type Norms[T elem.Float] struct{ Top, Sum Row[T] }

// Reset leaves no rows.
func (n *Norms[T]) Reset() {
	least := lowest[T]()
	for j := range n.Top {
		n.Top[j] = least
	}
	n.Sum = Row[T]{}
}

// Extend adds the rows of x, whose width is a power of two, and replaces them with
// e^(x-Top). It rescales totals, a matrix of the full width that was summed from
// earlier results, to the new Top.
//
// An element takes part only if its bit in visible is set. Otherwise it becomes
// 0, whatever it held. One that takes part and is not finite makes its column NaN:
// even -Inf may stand for any sum that overflowed.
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
	expSumColumns(decay.lend(), top)
	for j := range width {
		n.Sum[j] = n.Sum[j]*decay[j] + sum[j]
	}
	scaleColumns(totals, &decay)
}

// Normalize divides the columns of x by Sum. One that has had no elements becomes 0.
func (n *Norms[T]) Normalize(x []T, width int) {
	var factor Row[T]
	for j, sum := range n.Sum[:width] {
		factor[j] = normalizer(sum)
	}
	repeat(factor[:], width)
	scaleColumns(x, &factor)
}

// Recall replaces rows of the full width, which Extend has had, with their softmax.
func (n *Norms[T]) Recall(x []T, visible []uint32) {
	var ignored Row[T]
	maskMax(ignored.lend(), x, visible)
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
	for at := 0; at < len(x); at += bandSize {
		active[T]().maskMax(top, band(x, at), visible[at/Columns:])
	}
}

func expSumColumns[T elem.Float](x, top []T) (sum Row[T]) {
	for at := 0; at < len(x); at += bandSize {
		active[T]().expSumColumns(sum.lend(), band(x, at), top)
	}
	return sum
}

func scaleColumns[T elem.Float](x []T, factor *Row[T]) {
	mustHaveRows(len(x)/Columns, x)
	for at := 0; at < len(x); at += bandSize {
		active[T]().scaleColumns(band(x, at), factor.lend())
	}
}

// ClearHidden zeroes the elements of x whose bits in visible are not set.
func ClearHidden[T elem.Float](x []T, visible []uint32) {
	mustHaveRows(len(visible), x)
	for at := 0; at < len(x); at += bandSize {
		active[T]().clearHidden(band(x, at), visible[at/Columns:])
	}
}

// DotColumns returns the dot products of the columns of x and y, at the full width.
func DotColumns[T elem.Float](x, y []T) (dots Row[T]) {
	mustHaveRows(len(x)/Columns, x, y)
	for at := 0; at < len(x); at += bandSize {
		active[T]().mulSum(dots.lend(), band(x, at), band(y, at))
	}
	return dots
}

// SoftmaxColumnsGrad turns grad, the gradient with respect to some rows p of a
// softmax, into the gradient with respect to its argument. The mean is DotColumns
// of the two over all rows.
func SoftmaxColumnsGrad[T elem.Float](grad, p []T, mean *Row[T]) {
	mustHaveRows(len(p)/Columns, grad, p)
	for at := 0; at < len(p); at += bandSize {
		active[T]().subMul(band(grad, at), mean.lend(), band(p, at))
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

// maskMaxGeneric hides elements as -Inf, turns other infinities into NaN, and
// raises top to the rest.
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
