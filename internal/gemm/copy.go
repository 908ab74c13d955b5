package gemm

import "github.com/gorgonia-rope/rope/internal/elem"

// Copy copies src into dst, which has the same size.
func Copy[T elem.Float](dst, src Matrix[T]) {
	rows, cols := src.rows, src.cols
	require(dst.rows == rows && dst.cols == cols)
	if cols > maxCols { // the built-in copy is faster for long rows
		copyGeneric(dst.first, dst.stride, src.first, src.stride, rows, cols)
		return
	}
	move := active[T]().copy
	for i := 0; i < rows; i += maxRows {
		move(dst.at(i, 0), dst.stride, src.at(i, 0), src.stride, min(maxRows, rows-i), cols)
	}
}

// Transpose copies the rows of src into the columns of dst.
func Transpose[T elem.Float](dst, src Matrix[T]) {
	require(dst.rows == src.cols && dst.cols == src.rows)
	rows, cols := src.rows-src.rows%transposeSide, src.cols-src.cols%transposeSide
	transpose, width := active[T]().transpose, maxCols
	if rows > 4*transposeSide && competesForCache[T](dst.stride) {
		width = 2 * transposeSide // the kernel writes a little to each of that many rows in turn
	}
	for i := 0; i < rows; i += maxRows {
		for j := 0; j < cols; j += width {
			transpose(dst.at(j, i), dst.stride, src.at(i, j), src.stride, min(maxRows, rows-i), min(width, cols-j))
		}
	}
	if cols < src.cols {
		transposeGeneric(dst.at(cols, 0), dst.stride, src.at(0, cols), src.stride, rows, src.cols-cols)
	}
	if rows < src.rows {
		transposeGeneric(dst.at(0, rows), dst.stride, src.at(rows, 0), src.stride, src.rows-rows, src.cols)
	}
}

// Scale multiplies m by a factor. A factor of 0 clears even NaN.
func Scale[T elem.Float](m Matrix[T], factor T) {
	for i := range m.rows {
		row := m.Row(i)
		if factor == 0 {
			clear(row)
			continue
		}
		for j := range row {
			row[j] *= factor
		}
	}
}
