package strided

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
)

// Before returns how many elements of v lie before the given index of its array.
// The view must list its elements in ascending order, as a slice does.
func (v View) Before(index int) int {
	n, rest, inner := 0, max(0, index-v.Offset), v.Len()
	for _, d := range v.Dims {
		inner /= d.Size
		whole := rest / d.Stride
		if whole >= d.Size {
			return n + d.Size*inner
		}
		n, rest = n+whole*inner, rest-whole*d.Stride
	}
	return n + min(1, rest)
}

// Scatter is the reverse of [Copy]: it writes src to the view v of dst, starting at index
// from. Where the view repeats an element, the last value stays.
func Scatter[T elem.Float](dst, src []T, v View, from int) {
	// A row is a run of the last dim. Rows are evenly spaced along the dim before it.
	down, across := Dim{1, 0}, Dim{1, 1}
	for _, d := range v.Dims {
		down, across = across, d
	}
	for len(src) > 0 {
		col := from % across.Size
		rows, cols := 1, min(len(src), across.Size-col)
		if cols == across.Size {
			rows = min(len(src)/cols, down.Size-from/cols%down.Size)
		}
		if to := dst[v.Index(from):]; across.Stride == 1 && (rows == 1 || down.Stride >= cols) {
			gemm.Copy(gemm.Strided(to, rows, cols, max(cols, down.Stride)), gemm.Dense(src, rows, cols))
		} else {
			for i := range rows {
				for j, x := range src[i*cols:][:cols] {
					to[i*down.Stride+j*across.Stride] = x
				}
			}
		}
		src, from = src[rows*cols:], from+rows*cols
	}
}
