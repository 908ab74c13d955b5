package rope

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/table"
)

// genericKernels run on any CPU, and define what the others must do.
func genericKernels() kernelSet {
	return kernelSet{
		f32: kernels{rotate: over(rotateGeneric[float32]), correlate: over(correlateGeneric[float32]), size: 4, tables: table.Float32},
		f64: kernels{rotate: over(rotateGeneric[float64]), correlate: over(correlateGeneric[float64]), size: 8, tables: table.Float64},
	}
}

// over makes a loop over elements the kernel for every span.
func over[T dense.Float](loop func(out, in, cos, sin []T, g *geometry, repeats, tokens, heads, pairs int)) rowKernels {
	k := func(out, in, cos, sin []byte, g *geometry, repeats, tokens, heads, pairs int) {
		loop(dense.Cast[T](out), dense.Cast[T](in), dense.Cast[T](cos), dense.Cast[T](sin), g, repeats, tokens, heads, pairs)
	}
	return rowKernels{k, k}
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
