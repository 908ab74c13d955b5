//go:build !purego && !noasm

package gemm

// Every size must be positive, and every element addressed must exist.

const floatBytes = 4

// product does, for each i < m and j < n,
//
//	sum := Σ a[i*aRow+l*aCol] * b[l*bRow+j] over l < k
//	c[i*cRow+j] = alpha*sum, plus what it held if add is true
func product(c *float32, cRow int, a *float32, aRow, aCol int, b *float32, bRow, m, n, k int, alpha float32, add bool) {
	cRow, aRow, aCol, bRow = cRow*floatBytes, aRow*floatBytes, aCol*floatBytes, bRow*floatBytes
	if active == avx512 {
		productAVX512(c, cRow, a, aRow, aCol, b, bRow, m, n, k, alpha, add)
	} else {
		productAVX2(c, cRow, a, aRow, aCol, b, bRow, m, n, k, alpha, add)
	}
}

// dots does, for each j < n,
//
//	sum := Σ x[l] * b[j*bRow+l] over l < k
//	y[j] = alpha*sum, plus what it held if add is true
func dots(y, x, b *float32, bRow, n, k int, alpha float32, add bool) {
	if active == avx512 {
		dotsAVX512(y, x, b, bRow*floatBytes, n, k, alpha, add)
	} else {
		dotsAVX2(y, x, b, bRow*floatBytes, n, k, alpha, add)
	}
}

// copyRows does dst[i*dstRow+j] = src[i*srcRow+j] for i < rows and j < cols.
func copyRows(dst *float32, dstRow int, src *float32, srcRow, rows, cols int) {
	if active == avx512 {
		copyAVX512(dst, dstRow*floatBytes, src, srcRow*floatBytes, rows, cols)
	} else {
		copyAVX2(dst, dstRow*floatBytes, src, srcRow*floatBytes, rows, cols)
	}
}

// transpose does dst[j*dstRow+i] = src[i*srcRow+j] for i < rows and j < cols,
// which must be multiples of 8.
func transpose(dst *float32, dstRow int, src *float32, srcRow, rows, cols int) {
	transposeAVX2(dst, dstRow*floatBytes, src, srcRow*floatBytes, rows, cols)
}
