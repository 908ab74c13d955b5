package vecmath

import "github.com/gorgonia-rope/rope/internal/elem"

// Apply sets dst[i] to f(x[i]). dst may be x.
func Apply[T elem.Float](f Unary, dst, x []T) {
	mustMatch(dst, x)
	for i, e := range x {
		dst[i] = T(unaryFormulas[f](float64(e)))
	}
}

// Combine sets dst[i] to f(a[i], b[i]). If a or b has one element, that element is
// used for every i. dst may be a or b.
func Combine[T elem.Float](f Binary, dst, a, b []T) {
	if len(a) != len(dst) && len(a) != 1 || len(b) != len(dst) && len(b) != 1 {
		panic("vecmath: lengths differ")
	}
	for i := range dst {
		dst[i] = T(binaryFormulas[f](float64(a[min(i, len(a)-1)]), float64(b[min(i, len(b)-1)])))
	}
}
