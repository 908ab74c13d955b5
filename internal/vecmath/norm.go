package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// SumSquares returns the sum of the squares of x. It works in float64, so for
// float32 it neither overflows nor underflows.
func SumSquares[T elem.Float](x []T) (sum float64) {
	for at := 0; at < len(x); at += chunkSize {
		sum += active[T]().sumSquares(chunk(x, at))
	}
	return sum
}

// Norm sets each row of dst to gain · x / √(mean(x²) + eps). A row is as long as
// gain. With a bias it is a layer norm: the mean of each row of x is subtracted
// first, and the bias is added last. The means are taken in float64. dst may be x.
func Norm[T elem.Float](dst, x, gain, bias []T, eps float64) {
	mustMatch(dst, x)
	kernel, width := active[T]().rmsNorm, len(gain)
	if bias != nil {
		mustMatch(gain, bias)
		kernel = active[T]().layerNorm
	}
	for at, rows := 0, 0; at < len(x); at += rows * width {
		rows = wholeRows(x[at:], width)
		kernel(dst[at:], x[at:], gain, bias, rows, float64(width), eps)
	}
}

// NormGrad takes dy, the gradient of the result of Norm. It adds to the gradients
// of the gain and, for a layer norm, the bias. It sets dx to that of x, or adds it
// if add is true. dx may be dy.
func NormGrad[T elem.Float](dx, dgain, dbias, dy, x, gain []T, eps float64, add bool) {
	mustMatch(dx, dy, x)
	mustMatch(dgain, gain)
	kernel, width, adds := active[T]().rmsNormGrad, len(gain), 0
	if dbias != nil {
		mustMatch(gain, dbias)
		kernel = active[T]().layerNormGrad
	}
	if add {
		adds = 1
	}
	for at, rows := 0, 0; at < len(x); at += rows * width {
		rows = wholeRows(x[at:], width)
		kernel(dx[at:], dgain, dbias, dy[at:], x[at:], gain, rows, adds, float64(width), eps)
	}
}

// wholeRows returns how many rows of x one kernel call takes.
func wholeRows[T elem.Float](x []T, width int) int {
	if len(x)%width != 0 {
		panic(lengthsDiffer)
	}
	return max(1, min(len(x), chunkSize)/width)
}

func sumGeneric[T elem.Float](x []T) (sum float64) {
	for _, v := range x {
		sum += float64(v)
	}
	return sum
}

func sumSquaresGeneric[T elem.Float](x []T) (sum float64) {
	for _, v := range x {
		sum += float64(v) * float64(v)
	}
	return sum
}

// moments returns the center and the scale with which (x - center)·scale normalizes a row.
func moments[T elem.Float](row []T, layer bool, eps float64) (center, scale float64) {
	if layer {
		center = sumGeneric(row) / float64(len(row))
	}
	var squares float64
	for _, v := range row {
		squares += (float64(v) - center) * (float64(v) - center)
	}
	return center, 1 / math.Sqrt(squares/float64(len(row))+eps)
}

func normGeneric[T elem.Float](dst, x, gain, bias []T, rows int, _, eps float64) {
	for ; rows > 0; rows, dst, x = rows-1, dst[len(gain):], x[len(gain):] {
		center, scale := moments(x[:len(gain)], bias != nil, eps)
		for i, g := range gain {
			if dst[i] = T((float64(x[i])-center)*scale) * g; bias != nil {
				dst[i] += bias[i]
			}
		}
	}
}

func normGradGeneric[T elem.Float](dx, dgain, dbias, dy, x, gain []T, rows, add int, width, eps float64) {
	for n := len(gain); rows > 0; rows, dx, dy, x = rows-1, dx[n:], dy[n:], x[n:] {
		center, scale := moments(x[:n], dbias != nil, eps)
		// Scaling a row does not change the result, and in a layer norm neither does
		// shifting it. So the gradient's components in those directions are removed.
		var along, mean float64
		for i, g := range gain {
			term := (float64(x[i]) - center) * scale * float64(dy[i])
			dgain[i] += T(term)
			if along += term * float64(g); dbias != nil {
				dbias[i] += dy[i]
				mean += float64(dy[i] * g)
			}
		}
		along, mean = along/width, mean/width
		for i, g := range gain {
			d := T((float64(dy[i]*g) - (float64(x[i])-center)*scale*along - mean) * scale)
			if add == 1 {
				d += dx[i]
			}
			dx[i] = d
		}
	}
}
