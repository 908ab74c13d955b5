package vecmath

import "github.com/gorgonia-rope/rope/internal/elem"

// Add sets dst[i] to a[i] + b[i]. dst may be a or b.
func Add[T elem.Float](dst, a, b []T) { zipBands(active[T]().add, dst, a, b) }

// Mul sets dst[i] to a[i] · b[i]. dst may be a or b.
func Mul[T elem.Float](dst, a, b []T) { zipBands(active[T]().mul, dst, a, b) }

// Sum returns the sum of x, which it takes in float64.
func Sum[T elem.Float](x []T) float64 { return total(active[T]().sum, x) }

// Scale sets dst[i] to src[i] · factor. dst may be src.
func Scale[T elem.Float](dst, src []T, factor T) {
	mustMatch(dst, src)
	for at := 0; at < len(dst); at += bandSize {
		active[T]().scale(band(dst, at), band(src, at), factor)
	}
}

// mapBands runs a kernel that sets each element of dst from that of src.
func mapBands[T elem.Float](kernel func(dst, src []T), dst, src []T) {
	mustMatch(dst, src)
	for at := 0; at < len(dst); at += bandSize {
		kernel(band(dst, at), band(src, at))
	}
}

// zipBands runs a kernel that sets each element of dst from those of a and b.
func zipBands[T elem.Float](kernel func(dst, a, b []T), dst, a, b []T) {
	mustMatch(dst, a, b)
	for at := 0; at < len(dst); at += bandSize {
		kernel(band(dst, at), band(a, at), band(b, at))
	}
}

func addGeneric[T elem.Float](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

func mulGeneric[T elem.Float](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

func scaleGeneric[T elem.Float](dst, src []T, factor T) {
	for i, x := range src {
		dst[i] = x * factor
	}
}
