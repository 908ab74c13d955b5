package strided

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// EvenlySpaced reports whether n elements of v, starting at index from, are evenly spaced
// in the array. If so it returns the array index of the first, and their stride.
func (v View) EvenlySpaced(from, n int) (at, stride int, ok bool) {
	switch len(v.Dims) {
	case 0:
		return v.Offset, 1, true
	case 1:
		return v.Offset + from*v.Dims[0].Stride, v.Dims[0].Stride, true
	}
	if last := v.Dims[len(v.Dims)-1]; n <= last.Size && from%last.Size+n <= last.Size {
		return v.Index(from), last.Stride, true
	}
	return 0, 0, false
}

// tileRows is the least number of rows with which a transpose uses whole cache lines.
const tileRows = 16

// MinCopyLen returns the number of elements that [Copy] needs at a time to be fast. It is
// more than 1 for a transpose, which reads each cache line for several rows at once.
func (v View) MinCopyLen() int {
	for level, d := range v.Dims {
		if isTransposed(v.Dims[level:]) {
			return min(d.Size, tileRows) * count(v.Dims[level+1:])
		}
	}
	return 1
}

// isTransposed reports whether the first dim has a stride of 1, and the last steps over all of it.
func isTransposed(dims []Dim) bool {
	return dims[0].Stride == 1 && dims[len(dims)-1].Stride >= max(2, dims[0].Size)
}

// Copy fills dst with the elements of the view v of src, starting at index from.
func Copy[T elem.Float](dst, src []T, v View, from int) {
	if at, stride, ok := v.EvenlySpaced(from, len(dst)); ok {
		copyRun(dst, src[at:], stride)
		return
	}
	// A row is one entry of the first dim. The copy may start and end within one.
	first, row := v.Dims[0], View{Dims: v.Dims[1:]}
	width := row.Len()
	for i, skip := from/width, from%width; len(dst) > 0; skip = 0 {
		row.Offset = v.Offset + i*first.Stride
		rows, n := 1, min(len(dst), width-skip)
		if skip == 0 && len(dst) >= 2*width {
			rows = len(dst) / width
			n = rows * width
			copyRows(dst[:n], src, row, first, rows)
		} else {
			Copy(dst[:n], src, row, skip)
		}
		dst, i = dst[n:], i+rows
	}
}

// CopyBits is like [Copy], but copies the whole view, and its elements may be of any type
// of 1, 2, 4 or 8 bytes. The view must have more than one element.
func CopyBits(dst, src []byte, v View) {
	switch len(dst) / v.Len() {
	case 1:
		copySmall(dst, src, v)
	case 2:
		copySmall(elem.Cast[uint16](dst), elem.Cast[uint16](src), v)
	case 4:
		Copy(elem.Cast[float32](dst), elem.Cast[float32](src), v, 0)
	default:
		Copy(elem.Cast[float64](dst), elem.Cast[float64](src), v, 0)
	}
}

// copySmall serves the sizes that have no kernels.
func copySmall[E uint8 | uint16](dst, src []E, v View) {
	last := v.Dims[len(v.Dims)-1]
	for at := 0; at < len(dst); at += last.Size {
		copyStrided(dst[at:][:last.Size], src[v.Index(at):], last.Stride)
	}
}

func copyRun[T elem.Float](dst, src []T, stride int) {
	if stride == 0 {
		vecmath.Expand(dst, src[:1])
	} else {
		copyStrided(dst, src, stride)
	}
}

func copyStrided[E any](dst, src []E, stride int) {
	if stride == 1 {
		copy(dst, src[:len(dst)])
		return
	}
	for i := range dst {
		dst[i] = src[i*stride]
	}
}

// copyRows copies whole rows, which lie first.Stride apart. The argument row is the view
// of the first of them.
func copyRows[T elem.Float](dst, src []T, row View, first Dim, rows int) {
	width, last := len(dst)/rows, row.Dims[len(row.Dims)-1]
	switch isMatrix := len(row.Dims) == 1; {
	case first.Stride == 0:
		Copy(dst[:width], src, row, 0)
		for n := width; n < len(dst); {
			n += copy(dst[n:], dst[:n])
		}
	case isMatrix && first.Stride == 1 && last.Stride == 0:
		vecmath.Expand(dst, src[row.Offset:][:rows])
	case isMatrix && first.Stride >= width && last.Stride == 1:
		gemm.Copy(gemm.Dense(dst, rows, width), gemm.Strided(src[row.Offset:], rows, width, first.Stride))
	case isTransposed([]Dim{first, last}):
		for col := 0; col < width; col += last.Size {
			gemm.Transpose(gemm.Strided(dst[col:], rows, last.Size, width), gemm.Strided(src[row.Index(col):], last.Size, rows, last.Stride))
		}
	default:
		for ; len(dst) > 0; dst = dst[width:] {
			Copy(dst[:width], src, row, 0)
			row.Offset += first.Stride
		}
	}
}
