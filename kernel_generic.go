package rope

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/half"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/table"
)

// genericKernels run on any CPU, and define what the others must do.
func genericKernels() kernelSet {
	return kernelSet{
		f32:  kernels{rotate: forAnySpan(rotateGeneric[float32]), tableGrad: forAnySpan(tableGradGeneric[float32]), size: 4, tables: table.Float32},
		f64:  kernels{rotate: forAnySpan(rotateGeneric[float64]), tableGrad: forAnySpan(tableGradGeneric[float64]), size: 8, tables: table.Float64},
		f16:  kernels{rotate: forAnySpan(rotateWidened[half.Float16]), size: 2, tables: table.Float32},
		bf16: kernels{rotate: forAnySpan(rotateWidened[half.BFloat16]), size: 2, tables: table.Float32},
	}
}

// forAnySpan makes both the near and the far kernel out of a loop on typed slices.
func forAnySpan[E any, T elem.Float](loop func(out, in []E, cos, sin []T, g *geometry, repeats, tokens, heads, pairs int)) rowKernels {
	k := func(out, in, cos, sin []byte, g *geometry, repeats, tokens, heads, pairs int) {
		loop(elem.Cast[E](out), elem.Cast[E](in), elem.Cast[T](cos), elem.Cast[T](sin), g, repeats, tokens, heads, pairs)
	}
	return rowKernels{k, k}
}

// eachHead copies the passthrough channels of each head from in to out. It calls
// visit with the rotated channels, and with the index at which their table row starts.
func eachHead[E any](out, in []E, g *geometry, repeats, tokens, heads, pairs int, visit func(out, in []E, row int)) {
	for repeat := range repeats {
		at := repeat * g.repeatStride
		for token := range tokens {
			for range heads {
				start, end := at+g.before, at+g.before+2*pairs
				if g.before|g.after != 0 {
					copy(out[at:start], in[at:])
					copy(out[end:end+g.after], in[end:])
				}
				visit(out[start:end], in[start:end], token*g.tableStride)
				at += g.headStride
			}
		}
	}
}

// rotateGeneric writes the rotated pairs of src to dst, and copies the passthrough
// channels. The span is 1, or equals pairs.
func rotateGeneric[T elem.Float](dst, src, cos, sin []T, g *geometry, repeats, tokens, heads, pairs int) {
	eachHead(dst, src, g, repeats, tokens, heads, pairs, func(y, x []T, row int) {
		rotatePairs(y, x, cos[row:][:pairs], sin[row:][:pairs], g)
	})
}

func rotatePairs[T elem.Float](y, x, cos, sin []T, g *geometry) {
	sign, step, span := T(1), g.step(), g.span
	if g.dir == backward {
		sign = -1
	}
	for pair, c := range cos {
		i, j := pair*step, pair*step+span
		a, b, s := x[i], x[j], sign*sin[pair]
		y[i], y[j] = a*c-b*s, b*c+a*s
	}
}

// rotateWidened is rotateGeneric in float32, with each result rounded once.
func rotateWidened[H half.Float](dst, src []H, cos, sin []float32, g *geometry, repeats, tokens, heads, pairs int) {
	wide, loan := pool.Borrow[float32](2 * pairs)
	eachHead(dst, src, g, repeats, tokens, heads, pairs, func(y, x []H, row int) {
		half.Widen(wide, x)
		rotatePairs(wide, wide, cos[row:][:pairs], sin[row:][:pairs], g)
		half.Narrow(y, wide)
	})
	loan.Release()
}

// tableGradGeneric adds to dcos and dsin the gradient of a forward rotation of x
// with respect to its tables. The span is 1, or equals pairs, and no channel
// passes through.
func tableGradGeneric[T elem.Float](dy, x, dcos, dsin []T, g *geometry, repeats, tokens, heads, pairs int) {
	step := g.step()
	eachHead(dy, x, g, repeats, tokens, heads, pairs, func(dy, x []T, row int) {
		dcos, dsin := dcos[row:][:pairs], dsin[row:][:pairs]
		for pair := range dcos {
			i, j := pair*step, pair*step+g.span
			dcos[pair] += dy[i]*x[i] + dy[j]*x[j]
			dsin[pair] += dy[j]*x[i] - dy[i]*x[j]
		}
	})
}

// step returns the distance from one pair to the next.
func (g *geometry) step() int {
	if g.span == 1 {
		return 2
	}
	return 1
}
