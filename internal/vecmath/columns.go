package vecmath

import (
	"math"
	"unsafe"
)

// Columns is the greatest width of the matrices that SoftmaxColumns works on.
const Columns = 32

// A row holds one value for each column.
type row[T Float] [Columns]T

// lend returns r for a kernel. The compiler cannot see that a function in a
// table keeps no argument, and would otherwise move r to the heap.
func (r *row[T]) lend() []T {
	address := uintptr(unsafe.Pointer(r))
	return (*(**row[T])(unsafe.Pointer(&address)))[:]
}

// Norms describe the columns of a softmax, so that it can be merged with another.
// Before it was normalized, a column was e^(x-Top), and added up to Sum.
type Norms[T Float] struct{ Top, Sum [Columns]T }

// SoftmaxColumns replaces each column of x with its softmax. The width of x is a
// power of two up to Columns, and its length Columns for each word of visible.
//
// An element takes part only if its bit in visible is set. Otherwise it becomes
// 0, whatever it held, and so may a whole column. One that takes part and is not
// finite makes its column NaN: even -Inf may stand for any sum that overflowed.
func SoftmaxColumns[T Float](x []T, visible []uint32, width int, n *Norms[T]) {
	x = x[: len(visible)*Columns : len(x)]
	k := active[T]()
	top, sum := n.Top[:], n.Sum[:]
	for j := range top {
		top[j], sum[j] = lowest[T](), 0
	}
	for at := 0; at < len(x); at += bandSize {
		k.maskMax(top, band(x, at), visible[at/Columns:])
	}
	for j := Columns - 1; j >= width; j-- {
		top[j-width] = max(top[j-width], top[j])
	}
	repeat(top, width)
	for at := 0; at < len(x); at += bandSize {
		k.expSumColumns(sum, band(x, at), top)
	}
	for j := Columns - 1; j >= width; j-- {
		sum[j-width] += sum[j]
	}
	var factor row[T]
	for j, s := range sum[:width] {
		factor[j] = normalizer(s)
	}
	repeat(factor[:], width)
	for at := 0; at < len(x); at += bandSize {
		k.scaleColumns(band(x, at), factor.lend())
	}
}

// repeat fills x with copies of its first n elements.
func repeat[T Float](x []T, n int) {
	for ; n < len(x); n *= 2 {
		copy(x[n:], x[:n])
	}
}

// SoftmaxColumnsGrad turns grad, the gradient with respect to the result p of
// SoftmaxColumns at the full width, into the gradient with respect to its argument.
func SoftmaxColumnsGrad[T Float](grad, p []T) {
	if len(grad) != len(p) || len(p)%Columns != 0 {
		panic("vecmath: matrices do not fit")
	}
	k := active[T]()
	var mean row[T]
	for at := 0; at < len(p); at += bandSize {
		k.mulSum(mean.lend(), band(grad, at), band(p, at))
	}
	for at := 0; at < len(p); at += bandSize {
		k.subMul(band(grad, at), mean.lend(), band(p, at))
	}
}

// maskMaxGeneric hides elements as -Inf, turns other infinities into NaN, and
// raises top to the rest.
func maskMaxGeneric[T Float](top, x []T, visible []uint32) {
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
func expSumColumnsGeneric[T Float](sum, x, top []T) {
	for i := range x {
		x[i] = T(math.Exp(float64(x[i] - top[i%Columns])))
		sum[i%Columns] += x[i]
	}
}

func scaleColumnsGeneric[T Float](x, factor []T) {
	for i := range x {
		x[i] *= factor[i%Columns]
	}
}

func mulSumGeneric[T Float](sum, x, y []T) {
	for i := range x {
		sum[i%Columns] += x[i] * y[i]
	}
}

func subMulGeneric[T Float](x, mean, y []T) {
	for i := range x {
		x[i] = (x[i] - mean[i%Columns]) * y[i]
	}
}
