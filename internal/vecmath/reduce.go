package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// Expand fills row i of dst, which has len(x) rows, with x[i].
func Expand[T elem.Float](dst, x []T) {
	width := rowWidth(dst, len(x))
	for i, e := range x {
		row := dst[i*width:][:width]
		for j := range row {
			row[j] = e
		}
	}
}

// SumRows sets dst[i] to the sum of row i of x, which has len(dst) rows.
func SumRows[T elem.Float](dst, x []T) {
	width := rowWidth(x, len(dst))
	for i := range dst {
		dst[i] = T(Sum(x[i*width:][:width]))
	}
}

// MaxRows sets dst[i] to the largest element in row i of x, which has len(dst)
// rows. The result is NaN if the row holds a NaN, and -Inf if it is empty.
func MaxRows[T elem.Float](dst, x []T) {
	width := rowWidth(x, len(dst))
	for i := range dst {
		top := T(math.Inf(-1))
		for _, e := range x[i*width:][:width] {
			top = max(top, e)
		}
		dst[i] = top
	}
}

// SumColumns adds each row of x, in order, to acc, which is as long as a row.
func SumColumns[T elem.Float](acc, x []T) {
	for at := 0; at < len(x); at += len(acc) {
		Add(acc, acc, x[at:][:len(acc)])
	}
}

// MaxColumns is SumColumns with [OpMax] in place of addition.
func MaxColumns[T elem.Float](acc, x []T) {
	for at := 0; at < len(x); at += len(acc) {
		Combine(OpMax, acc, acc, x[at:][:len(acc)])
	}
}

// rowWidth returns the length of a row of a matrix with the given number of rows.
func rowWidth[T elem.Float](matrix []T, rows int) int {
	width := len(matrix) / max(rows, 1)
	if width*rows != len(matrix) {
		panic("vecmath: lengths differ")
	}
	return width
}
