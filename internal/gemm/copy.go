package gemm

// Copy copies src into dst, which has the same size.
func Copy[T Float](dst, src Matrix[T]) {
	rows, cols := src.rows, src.cols
	require(dst.rows == rows && dst.cols == cols)
	// Long rows repay a call to the built-in.
	if !Vectorized[T]() || cols > maxCols {
		for i := range rows {
			copy(dst.Row(i), src.Row(i))
		}
		return
	}
	for i := 0; i < rows; i += maxRows {
		copyRows(dst.at(i, 0), dst.stride, src.at(i, 0), src.stride, min(maxRows, rows-i), cols)
	}
}

// Transpose copies the rows of src into the columns of dst.
func Transpose[T Float](dst, src Matrix[T]) {
	require(dst.rows == src.cols && dst.cols == src.rows)
	var rows, cols int // the part that the kernel covers
	if Vectorized[T]() {
		const side = 8
		rows, cols = src.rows/side*side, src.cols/side*side
		for i := 0; i < rows; i += maxRows {
			for j := 0; j < cols; j += maxCols {
				transpose(dst.at(j, i), dst.stride, src.at(i, j), src.stride, min(maxRows, rows-i), min(maxCols, cols-j))
			}
		}
	}
	if rows == src.rows && cols == src.cols {
		return
	}
	from, to := src.Data(), dst.Data()
	for j := cols; j < src.cols; j++ {
		column := dst.Row(j)[:rows]
		for i := range column {
			column[i] = from[i*src.stride+j]
		}
	}
	for i := rows; i < src.rows; i++ {
		for j, x := range src.Row(i) {
			to[j*dst.stride+i] = x
		}
	}
}

// Scale multiplies m by a factor. A factor of 0 clears even NaN.
func Scale[T Float](m Matrix[T], factor T) {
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
