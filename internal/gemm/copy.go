package gemm

// Copy copies src into dst, which has the same size.
func Copy[T Float](dst, src Matrix[T]) {
	rows, cols := src.Rows, src.Cols
	src.check(rows, cols)
	dst.check(rows, cols)
	// Long rows repay a call to the built-in.
	if !Vectorized[T]() || cols > maxCols {
		for i := range rows {
			copy(dst.Row(i), src.Row(i))
		}
		return
	}
	for i := 0; i < rows; i += maxRows {
		copyRows(dst.at(i, 0), dst.Stride, src.at(i, 0), src.Stride, min(maxRows, rows-i), cols)
	}
}

// Transpose copies the rows of src into the columns of dst.
func Transpose[T Float](dst, src Matrix[T]) {
	src.check(dst.Cols, dst.Rows)
	dst.check(src.Cols, src.Rows)
	var rows, cols int // the part that the kernel covers
	if Vectorized[T]() {
		const side = 8
		rows, cols = src.Rows/side*side, src.Cols/side*side
		for i := 0; i < rows; i += maxRows {
			for j := 0; j < cols; j += maxCols {
				transpose(dst.at(j, i), dst.Stride, src.at(i, j), src.Stride, min(maxRows, rows-i), min(maxCols, cols-j))
			}
		}
	}
	for j := cols; j < src.Cols; j++ {
		column := dst.Row(j)[:rows]
		for i := range column {
			column[i] = src.Data[i*src.Stride+j]
		}
	}
	for i := rows; i < src.Rows; i++ {
		for j, x := range src.Row(i) {
			dst.Data[j*dst.Stride+i] = x
		}
	}
}
