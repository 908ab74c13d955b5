package vecmath

import "math"

// SumSquares returns the sum of the squares of x. It works in float64, so for
// float32 it neither overflows nor underflows.
func SumSquares[T Float](x []T) float64 { return total(active[T]().sumSquares, x) }

func total[T Float](kernel func(x []T) float64, x []T) (sum float64) {
	for at := 0; at < len(x); at += bandSize {
		sum += kernel(band(x, at))
	}
	return sum
}

// Center sets dst to src less its mean. dst may be src.
func Center[T Float](dst, src []T) {
	mustMatch(dst, src)
	k := active[T]()
	// In two parts, a mean that dwarfs the spread keeps its digits.
	mean := total(k.sum, src) / float64(len(src))
	high := T(mean)
	for at := 0; at < len(dst); at += bandSize {
		k.shift(band(dst, at), band(src, at), high, T(mean-float64(high)))
	}
}

// RMSNorm sets dst[i] to gain[i] · x[i] / √(mean(x²) + eps). dst may be x.
func RMSNorm[T Float](dst, x, gain []T, eps float64) {
	mustMatch(dst, x, gain)
	scale := inverseRMS(x, eps)
	for at := 0; at < len(dst); at += bandSize {
		active[T]().norm(band(dst, at), band(x, at), band(gain, at), scale)
	}
}

// RMSNormGrad takes dy, the gradient of the result of RMSNorm. It sets dx to the
// gradient of x, and adds that of gain to dgain. dx may be dy.
func RMSNormGrad[T Float](dx, dgain, dy, x, gain []T, eps float64) {
	mustMatch(dx, dgain, dy, x, gain)
	k, scale := active[T](), inverseRMS(x, eps)
	// The length of x has no effect on the result, so dx loses its part along x.
	var along T
	for at := 0; at < len(x); at += bandSize {
		along += k.gainGrad(band(dgain, at), band(dy, at), band(x, at), band(gain, at), scale)
	}
	for at := 0; at < len(x); at += bandSize {
		k.normGrad(band(dx, at), band(dy, at), band(x, at), band(gain, at), scale, along/T(len(x)))
	}
}

func inverseRMS[T Float](x []T, eps float64) T {
	n := float64(len(x))
	return T(math.Sqrt(n / (SumSquares(x) + n*eps)))
}

func sumGeneric[T Float](x []T) (sum float64) {
	for _, v := range x {
		sum += float64(v)
	}
	return sum
}

func sumSquaresGeneric[T Float](x []T) (sum float64) {
	for _, v := range x {
		sum += float64(v) * float64(v)
	}
	return sum
}

func shiftGeneric[T Float](dst, src []T, high, low T) {
	for i, x := range src {
		dst[i] = x - high - low
	}
}

func normGeneric[T Float](dst, x, gain []T, scale T) {
	for i := range dst {
		dst[i] = x[i] * scale * gain[i]
	}
}

func gainGradGeneric[T Float](dgain, dy, x, gain []T, scale T) (sum T) {
	for i := range dgain {
		share := x[i] * scale * dy[i]
		dgain[i] += share
		sum += share * gain[i]
	}
	return sum
}

func normGradGeneric[T Float](dx, dy, x, gain []T, scale, along T) {
	for i := range dx {
		dx[i] = (dy[i]*gain[i] - x[i]*scale*along) * scale
	}
}
