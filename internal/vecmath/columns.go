package vecmath

import (
	"math"
	"unsafe"
)

// Columns is the width of the matrices that SoftmaxColumns works on.
const Columns = 32

// A row holds one value for each column.
type row[T Float] [Columns]T

// lend returns r for a kernel. The compiler cannot see that a function in a
// table keeps no argument, and would otherwise move r to the heap.
func (r *row[T]) lend() []T {
	address := uintptr(unsafe.Pointer(r))
	return (*(**row[T])(unsafe.Pointer(&address)))[:]
}

// SoftmaxColumns replaces each column of x, a matrix that is Columns wide, with
// its softmax. Element (i, j) takes part only if bit j of visible[i] is set.
// Otherwise it becomes 0, whatever it held, and so may a whole column.
func SoftmaxColumns[T Float](x []T, visible []uint32) {
	x = x[: len(visible)*Columns : len(x)]
	k := active[T]()
	var top, sum row[T]
	for j := range top {
		top[j] = lowest[T]()
	}
	for at := 0; at < len(x); at += bandSize {
		k.maskMax(top.lend(), band(x, at), visible[at/Columns:])
	}
	for at := 0; at < len(x); at += bandSize {
		k.expSumColumns(sum.lend(), band(x, at), top.lend())
	}
	for j, s := range &sum {
		sum[j] = normalizer(s)
	}
	for at := 0; at < len(x); at += bandSize {
		k.scaleColumns(band(x, at), sum.lend())
	}
}

// SoftmaxColumnsGrad turns grad, the gradient with respect to the result p of
// SoftmaxColumns, into the gradient with respect to its argument.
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

// maskMaxGeneric hides elements as -Inf, and raises top to the others.
func maskMaxGeneric[T Float](top, x []T, visible []uint32) {
	for i := range x {
		if j := i % Columns; visible[i/Columns]>>j&1 == 0 {
			x[i] = T(math.Inf(-1))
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
