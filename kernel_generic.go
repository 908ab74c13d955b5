package rope

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// genericKernels run on any CPU, and define what the others must do.
func genericKernels[T dense.Float]() kernels[T] {
	return kernels[T]{
		rotate:    rowKernels[T]{rotateGeneric[T], rotateGeneric[T]},
		correlate: rowKernels[T]{correlateGeneric[T], correlateGeneric[T]},
		sincos:    sincosGeneric[T],
	}
}

// rotateGeneric writes the rotated pairs of src to dst, and copies the margins.
// The span is 1, or equals pairs.
func rotateGeneric[T dense.Float](dst, src, cos, sin []T, g *geometry, repeats, tokens, heads, pairs int) {
	sign := T(1)
	if g.dir == backward {
		sign = -1
	}
	step := stepBetweenPairs(g)
	for repeat := range repeats {
		at := repeat * g.repeatStride
		for token := range tokens {
			cos, sin := cos[token*g.tableStride:][:pairs], sin[token*g.tableStride:][:pairs]
			for range heads {
				start, end := at+g.before, at+g.before+2*pairs
				copy(dst[at:start], src[at:])
				copy(dst[end:end+g.after], src[end:])
				x, y := src[start:end], dst[start:end]
				for pair, c := range cos {
					i, j := pair*step, pair*step+g.span
					a, b, s := x[i], x[j], sign*sin[pair]
					y[i], y[j] = a*c-b*s, b*c+a*s
				}
				at += g.headStride
			}
		}
	}
}

// correlateGeneric adds to dcos and dsin the gradient of a forward rotation of x
// with respect to its tables. The span is 1, or equals pairs.
func correlateGeneric[T dense.Float](dy, x, dcos, dsin []T, g *geometry, repeats, tokens, heads, pairs int) {
	step := stepBetweenPairs(g)
	for repeat := range repeats {
		at := repeat * g.repeatStride
		for token := range tokens {
			dcos, dsin := dcos[token*g.tableStride:][:pairs], dsin[token*g.tableStride:][:pairs]
			for range heads {
				x, dy := x[at:][:2*pairs], dy[at:][:2*pairs]
				for pair := range dcos {
					i, j := pair*step, pair*step+g.span
					dcos[pair] += dy[i]*x[i] + dy[j]*x[j]
					dsin[pair] += dy[j]*x[i] - dy[i]*x[j]
				}
				at += g.headStride
			}
		}
	}
}

func stepBetweenPairs(g *geometry) int {
	if g.span == 1 {
		return 2
	}
	return 1
}

// sincosGeneric scales the cosine and sine of each angle, and rounds them once.
func sincosGeneric[T dense.Float](cos, sin []T, angles []float64, factor float64) {
	for i, angle := range angles {
		s, c := math.Sincos(angle)
		cos[i], sin[i] = T(factor*c), T(factor*s)
	}
}
