// Package vecmath computes exponentials and softmaxes of slices on the calling
// goroutine. For float32 it has AVX2 and AVX-512 kernels.
//
// Lengths that do not agree are a bug in the caller, and panic before any
// kernel runs.
package vecmath

import (
	"math"
	"slices"
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/isa"
)

// active is a variable so that tests can try every kernel.
var active = isa.Best()

// Float is the element type of a slice.
type Float interface{ float32 | float64 }

// Columns is the width of the matrices that the kernels work on.
const Columns = 32

// maxRows bounds a kernel call, since the scheduler cannot interrupt assembly.
const maxRows = 256

// A row holds one value for each column.
type row[T Float] [Columns]T

func (r *row[T]) fill(x T) {
	for i := range r {
		r[i] = x
	}
}

// bandSize is the most elements in one kernel call.
const bandSize = maxRows * Columns

// band returns the part of x that starts at from, for one kernel call.
func band[T Float](x []T, from int) []T { return x[from:min(len(x), from+bandSize)] }

// Exp sets dst[i] to e to the power src[i], for each i in src. dst may be src.
// In float32 the result is within 2 ulp, except that it may be 0 where it
// would be less than 2e-38.
func Exp[T Float](dst, src []T) {
	dst = dst[:len(src):len(dst)]
	whole := len(src) / Columns * Columns
	for from := 0; from < whole; from += bandSize {
		exp(band(dst[:whole], from), band(src[:whole], from))
	}
	if whole < len(src) {
		var tail row[T]
		copy(tail[:], src[whole:])
		exp(tail[:], tail[:])
		copy(dst[whole:], tail[:])
	}
}

// Softmax replaces x with its softmax, or with zeros if it is all -Inf.
func Softmax[T Float](x []T) {
	var tail, top, sum row[T]
	whole := len(x) / Columns * Columns
	tail.fill(T(math.Inf(-1)))
	copy(tail[:], x[whole:])

	top = tail
	for from := 0; from < whole; from += bandSize {
		rows := band(x[:whole], from)
		maskMax(&top, rows, allVisible[:len(rows)/Columns])
	}
	largest := lowest[T]()
	for _, t := range &top {
		if t > largest {
			largest = t
		}
	}
	top.fill(largest)

	expSum(&sum, tail[:], &top)
	for from := 0; from < whole; from += bandSize {
		expSum(&sum, band(x[:whole], from), &top)
	}
	var total T
	for _, s := range &sum {
		total += s
	}
	sum.fill(normalizer(total))

	for from := 0; from < whole; from += bandSize {
		scale(band(x[:whole], from), &sum)
	}
	scale(tail[:], &sum)
	copy(x[whole:], tail[:])
}

var allVisible = slices.Repeat([]uint32{math.MaxUint32}, maxRows)

// SoftmaxColumns replaces each column of x, a matrix that is Columns wide, with
// its softmax. Element (i, j) takes part only if bit j of visible[i] is set.
// Otherwise it becomes 0, whatever it held, and so may a whole column.
func SoftmaxColumns[T Float](x []T, visible []uint32) {
	x = x[: len(visible)*Columns : len(x)]
	var top, sum row[T]
	top.fill(lowest[T]())
	for from := 0; from < len(x); from += bandSize {
		rows := band(x, from)
		maskMax(&top, rows, visible[from/Columns:][:len(rows)/Columns])
	}
	for from := 0; from < len(x); from += bandSize {
		expSum(&sum, band(x, from), &top)
	}
	for j, s := range &sum {
		sum[j] = normalizer(s)
	}
	for from := 0; from < len(x); from += bandSize {
		scale(band(x, from), &sum)
	}
}

// SoftmaxColumnsGrad turns grad, the gradient with respect to the result p of
// SoftmaxColumns, into the gradient with respect to its argument.
func SoftmaxColumnsGrad[T Float](grad, p []T) {
	if len(grad) != len(p) || len(p)%Columns != 0 {
		panic("vecmath: matrices do not fit")
	}
	var mean row[T]
	for from := 0; from < len(p); from += bandSize {
		mulSum(&mean, band(grad, from), band(p, from))
	}
	for from := 0; from < len(p); from += bandSize {
		subMul(band(grad, from), &mean, band(p, from))
	}
}

// normalizer returns the factor that takes a sum of exponentials to 1. The sum
// includes e⁰, unless nothing is visible and it is 0.
func normalizer[T Float](sum T) T {
	if sum == 0 {
		return 0
	}
	return 1 / sum
}

// lowest returns the least finite T. As a maximum it keeps -Inf - max from NaN.
func lowest[T Float]() T {
	least := -math.MaxFloat64
	if unsafe.Sizeof(T(0)) == 4 {
		least = -math.MaxFloat32
	}
	return T(least)
}
