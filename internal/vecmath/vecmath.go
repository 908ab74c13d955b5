// Package vecmath computes exponentials and softmaxes of slices on the calling
// goroutine. For float32 it has AVX2 and AVX-512 kernels.
//
// Lengths that do not agree are a bug in the caller, and panic before any
// kernel runs.
package vecmath

import (
	"iter"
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

// bands yields the bounds of consecutive parts of n elements of whole rows.
func bands(n int) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for from := 0; from < n && yield(from, min(n, from+maxRows*Columns)); {
			from += maxRows * Columns
		}
	}
}

// Exp sets dst[i] to e to the power src[i], for each i in src. dst may be src.
// In float32 the result is within 2 ulp, except that it may be 0 where it
// would be less than 2e-38.
func Exp[T Float](dst, src []T) {
	dst = dst[:len(src):len(dst)]
	whole := len(src) / Columns * Columns
	for from, to := range bands(whole) {
		exp(dst[from:to], src[from:to])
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
	for from, to := range bands(whole) {
		maskMax(&top, x[from:to], allVisible[:(to-from)/Columns])
	}
	largest := lowest[T]()
	for _, t := range &top {
		if t > largest {
			largest = t
		}
	}
	top.fill(largest)

	expSum(&sum, tail[:], &top)
	for from, to := range bands(whole) {
		expSum(&sum, x[from:to], &top)
	}
	var total T
	for _, s := range &sum {
		total += s
	}
	sum.fill(normalizer(total))

	for from, to := range bands(whole) {
		scale(x[from:to], &sum)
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
	for from, to := range bands(len(x)) {
		maskMax(&top, x[from:to], visible[from/Columns:to/Columns])
	}
	for from, to := range bands(len(x)) {
		expSum(&sum, x[from:to], &top)
	}
	for j, s := range &sum {
		sum[j] = normalizer(s)
	}
	for from, to := range bands(len(x)) {
		scale(x[from:to], &sum)
	}
}

// SoftmaxColumnsGrad turns grad, the gradient with respect to the result p of
// SoftmaxColumns, into the gradient with respect to its argument.
func SoftmaxColumnsGrad[T Float](grad, p []T) {
	if len(grad) != len(p) || len(p)%Columns != 0 {
		panic("vecmath: matrices do not fit")
	}
	var mean row[T]
	for from, to := range bands(len(p)) {
		mulSum(&mean, grad[from:to], p[from:to])
	}
	for from, to := range bands(len(p)) {
		subMul(grad[from:to], &mean, p[from:to])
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
