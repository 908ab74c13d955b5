package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// Expand fills row i of dst, which has len(x) rows, with x[i].
func Expand[T elem.Float](dst, x []T) {
	active[T]().fillRows.run(x, dst, dst, dst, x, divide(len(dst), len(x)))
}

// SumRows sets dst[i] to the sum of row i of x, which has len(dst) rows.
func SumRows[T elem.Float](dst, x []T) {
	active[T]().sumRows.run(dst, x, x, x, dst, divide(len(x), len(dst)))
}

// MaxRows sets dst[i] to the largest element in row i of x, which has len(dst)
// rows. The result is NaN if the row holds a NaN, and -Inf if it is empty.
func MaxRows[T elem.Float](dst, x []T) {
	active[T]().maxRows.run(dst, x, x, x, dst, divide(len(x), len(dst)))
}

// Max returns the largest element of x, or -Inf if there is none. It is faster than
// MaxRows, because it may ignore a NaN.
func Max[T elem.Float](x []T) T { return T(active[T]().quickMaxRows.runRow(x, x, x, 0)) }

// SumColumns adds each row of x, in order, to acc, which is as long as a row.
func SumColumns[T elem.Float](acc, x []T) { foldColumns(active[T]().sumColumns, acc, x) }

// MaxColumns sets acc[j] to the largest of itself and column j of x, whose rows are
// as long as acc. The result is NaN if any of those is.
func MaxColumns[T elem.Float](acc, x []T) { foldColumns(active[T]().maxColumns, acc, x) }

// A rowKernel works on matrices whose rows have one width. It may read a, b and one
// value for each row, and may write dst and one result for each row. In place of a
// slice that it does not use, a caller passes another of the same length.
type rowKernel[T elem.Float] struct {
	loop  func(results, dst, a, b, values []T, rows, width int)
	merge func(a, b float64) float64 // joins the results of two pieces of a row; nil if there are none
}

// pieceSize is the most elements of one row in a kernel call. It bounds the rounding
// error of a sum, since the sums of the pieces are added in float64.
const pieceSize = 2048

// run calls the kernel on len(results) rows.
func (k *rowKernel[T]) run(results, dst, a, b, values []T, width int) {
	switch {
	case width > pieceSize:
		for i := range results {
			from, to := i*width, (i+1)*width
			if result := k.runRow(dst[from:to], a[from:to], b[from:to], values[i]); k.merge != nil {
				results[i] = T(result)
			}
		}
	case len(a) <= chunkSize:
		k.loop(results, dst, a, b, values, len(results), width)
	default:
		for i, rows := 0, chunkSize/width; i < len(results); i += rows {
			k.loop(results[i:], dst[i*width:], a[i*width:], b[i*width:], values[i:], min(rows, len(results)-i), width)
		}
	}
}

// runRow calls the kernel on the pieces of one row, and returns the row's result.
func (k *rowKernel[T]) runRow(dst, a, b []T, value T) (result float64) {
	results, values := noEscape([]T{0}), noEscape([]T{value})
	for at := 0; at == 0 || at < len(a); at += pieceSize {
		k.loop(results, dst[at:], a[at:], b[at:], values, 1, min(pieceSize, len(a)-at))
		if at > 0 && k.merge != nil {
			result = k.merge(result, float64(results[0]))
		} else {
			result = float64(results[0])
		}
	}
	return result
}

// rowGeneric returns a rowKernel that calls f on each row.
func rowGeneric[T elem.Float](merge func(a, b float64) float64, f func(dst, a, b []T, value T) float64) rowKernel[T] {
	return rowKernel[T]{merge: merge, loop: func(results, dst, a, b, values []T, rows, width int) {
		for i := range rows {
			from, to := i*width, (i+1)*width
			if result := f(dst[from:to], a[from:to], b[from:to], values[i]); merge != nil {
				results[i] = T(result)
			}
		}
	}}
}

func fillRow[T elem.Float](dst, _, _ []T, value T) float64 {
	for i := range dst {
		dst[i] = value
	}
	return 0
}

func sumRow[T elem.Float](_, a, _ []T, _ T) float64 { return sumGeneric(a) }

func maxRow[T elem.Float](_, a, _ []T, _ T) float64 {
	top := T(math.Inf(-1))
	for _, e := range a {
		top = max(top, e)
	}
	return float64(top)
}

// foldColumns cuts x into tiles for a kernel, whose stride is in bytes.
func foldColumns[T elem.Float](kernel func(acc, x []T, rows, stride int), acc, x []T) {
	// A tile has at least this many rows, so that acc is loaded and stored seldom.
	const leastRows = 8
	width, rows := len(acc), divide(len(x), len(acc))
	height := rows
	if len(x) > chunkSize {
		height = max(leastRows, chunkSize/width)
	}
	for i := 0; i < rows; i += height {
		for j := 0; j < width; j += chunkSize {
			kernel(chunk(acc, j), x[i*width+j:], min(height, rows-i), width*elem.Size[T]())
		}
	}
}

func foldColumnsGeneric[T elem.Float](f Binary) func(acc, x []T, rows, stride int) {
	combine := binaryGeneric[T](f)
	return func(acc, x []T, rows, stride int) {
		for i := range rows {
			combine(acc, acc, x[i*stride/elem.Size[T]():][:len(acc)])
		}
	}
}
