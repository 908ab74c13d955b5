package vecmath

import "github.com/gorgonia-rope/rope/internal/elem"

// Apply sets dst[i] to f(x[i]). dst may be x.
//
// A result is within 3 ulp of the exact value, or comes from package math. NaN, the
// infinities and the signs of zeros are as in that package.
func Apply[T elem.Float](f Unary, dst, x []T) {
	if len(dst) != len(x) {
		panic(lengthsDiffer)
	}
	kernel := active[T]().unary[f]
	for at := 0; at < len(x); {
		end := min(at+chunkSize, len(x))
		if at = end - kernel(dst[at:end], x[at:end]); at < end {
			end = min(end, at+widestStep)
			applyOneByOne(f, dst[at:end], x[at:end])
			at = end
		}
	}
}

// widestStep is the most elements that a kernel takes in one step of its loop.
const widestStep = 64

// applyOneByOne serves a kernel that has stopped at a step with an argument that it
// cannot handle, such as a huge angle. The other elements still go through the
// kernel, so that their results do not depend on their neighbours.
func applyOneByOne[T elem.Float](f Unary, dst, x []T) {
	for i, e := range x {
		if active[T]().unary[f](dst[i:i+1], x[i:i+1]) > 0 {
			dst[i] = T(unaryFormulas[f](float64(e)))
		}
	}
}

// Combine sets dst[i] to f(a[i], b[i]). If a or b has one element, that element is
// used for every i. dst may be a or b.
//
// OpPow is as accurate as [Apply]. The other functions are exactly Go's.
func Combine[T elem.Float](f Binary, dst, a, b []T) {
	kernel := active[T]().binary[f]
	switch n := len(dst); {
	case len(a) != n && len(a) != 1 || len(b) != n && len(b) != 1:
		panic(lengthsDiffer)
	case n == 0:
	case n > 1 && len(a) == 1 && len(b) == 1:
		kernel(dst[:1], a, b)
		Expand(dst[1:], dst[:1])
	case n <= chunkSize:
		kernel(dst, a, b)
	default:
		for at := 0; at < n; at += chunkSize {
			kernel(chunk(dst, at), operandChunk(a, at), operandChunk(b, at))
		}
	}
}

func operandChunk[T elem.Float](x []T, from int) []T {
	if len(x) == 1 {
		return x
	}
	return chunk(x, from)
}

// Add sets dst[i] to a[i] + b[i]. dst may be a or b.
func Add[T elem.Float](dst, a, b []T) { zipChunks(active[T]().binary[OpAdd], dst, a, b) }

// Scale sets dst[i] to src[i] · factor. dst may be src.
func Scale[T elem.Float](dst, src []T, factor T) {
	mustMatch(dst, src)
	Combine(OpMul, dst, src, noEscape([]T{factor}))
}

func unaryGeneric[T elem.Float](f func(x float64) float64) func(dst, x []T) int {
	return func(dst, x []T) int {
		for i, e := range x {
			dst[i] = T(f(float64(e)))
		}
		return 0
	}
}

func binaryGeneric[T elem.Float](f Binary) func(dst, a, b []T) {
	return func(dst, a, b []T) {
		// As an index mask, 0 repeats a single element and -1 changes nothing.
		maskA, maskB := -min(len(a)-1, 1), -min(len(b)-1, 1)
		switch f { // the commonest two avoid a call for each element
		case OpAdd:
			for i := range dst {
				dst[i] = a[i&maskA] + b[i&maskB]
			}
		case OpMul:
			for i := range dst {
				dst[i] = a[i&maskA] * b[i&maskB]
			}
		default:
			for i := range dst {
				dst[i] = T(binaryFormulas[f](float64(a[i&maskA]), float64(b[i&maskB])))
			}
		}
	}
}
