package dense

import (
	"unsafe"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// add does dst[i] += src[i].
func add[T elem.Float](dst, src []T) {
	if unsafe.Sizeof(T(0)) == 4 {
		gonum.Implementation{}.Saxpy(len(src), 1, Cast[float32](src), 1, Cast[float32](dst), 1)
	} else {
		gonum.Implementation{}.Daxpy(len(src), 1, Cast[float64](src), 1, Cast[float64](dst), 1)
	}
}
