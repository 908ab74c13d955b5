package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// SwiGLU sets dst[i] to gate[i] · sigmoid(gate[i]) · up[i]. dst may be gate or up.
func SwiGLU[T elem.Float](dst, gate, up []T) { zipChunks(active[T]().swiGLU, dst, gate, up) }

// SwiGLUGrad sets the gradients of gate and up, given dy, the gradient of the
// result of SwiGLU. dgate or dup may be dy.
func SwiGLUGrad[T elem.Float](dgate, dup, dy, gate, up []T) {
	mustMatch(dgate, dup, dy, gate, up)
	for at := 0; at < len(dy); at += chunkSize {
		active[T]().swiGLUGrad(chunk(dgate, at), chunk(dup, at), chunk(dy, at), chunk(gate, at), chunk(up, at))
	}
}

// GELU sets dst[i] to x·Φ(x), where x is src[i] and Φ is the standard normal
// distribution. dst may be src.
func GELU[T elem.Float](dst, src []T) { mapChunks(active[T]().gelu, dst, src) }

// GELUGrad sets dx to dy times the derivative of GELU at x. dx may be dy.
func GELUGrad[T elem.Float](dx, dy, x []T) { zipChunks(active[T]().geluGrad, dx, dy, x) }

// GELUTanh is GELU with (1 + tanh(√(2/π)·(x + 0.044715x³)))/2 in place of Φ(x).
func GELUTanh[T elem.Float](dst, src []T) { mapChunks(active[T]().geluTanh, dst, src) }

// GELUTanhGrad is GELUGrad for GELUTanh.
func GELUTanhGrad[T elem.Float](dx, dy, x []T) { zipChunks(active[T]().geluTanhGrad, dx, dy, x) }

// A distribution returns the probability p of a value below x, and its
// derivative. The activations are all x·p.
type distribution func(x float64) (p, density float64)

// logistic exponentiates -|x|, so that nothing overflows or cancels.
func logistic(x float64) (p, density float64) {
	e := math.Exp(-math.Abs(x))
	greater := 1 / (1 + e)
	lesser := e * greater
	if x < 0 {
		return lesser, lesser * greater
	}
	return greater, lesser * greater
}

func normal(x float64) (p, density float64) {
	return math.Erfc(-x/math.Sqrt2) / 2, math.Exp(-x*x/2) / (math.Sqrt2 * math.SqrtPi)
}

// nearNormal uses that (1 + tanh z)/2 is the logistic function of 2z.
func nearNormal(x float64) (p, density float64) {
	const linear, cubic = 2 * math.Sqrt2 / math.SqrtPi, 0.044715 * 2 * math.Sqrt2 / math.SqrtPi
	square := min(x*x, 1e4) // stays finite; p is 0 or 1 well below this limit
	p, density = logistic((linear + cubic*square) * x)
	return p, density * (linear + 3*cubic*square)
}

func gated[T elem.Float](d distribution) func(dst, src []T) {
	return func(dst, src []T) {
		for i, x := range src {
			p, _ := d(float64(x))
			dst[i] = x * T(p)
		}
	}
}

func gatedGrad[T elem.Float](d distribution) func(dx, dy, x []T) {
	return func(dx, dy, x []T) {
		for i := range dx {
			p, density := d(float64(x[i]))
			dx[i] = dy[i] * T(p+float64(x[i])*density)
		}
	}
}

func swiGLUGeneric[T elem.Float](dst, gate, up []T) {
	for i, x := range gate {
		p, _ := logistic(float64(x))
		dst[i] = x * T(p) * up[i]
	}
}

func swiGLUGradGeneric[T elem.Float](dgate, dup, dy, gate, up []T) {
	for i, x := range gate {
		p, density := logistic(float64(x))
		dgate[i], dup[i] = dy[i]*T(p+float64(x)*density)*up[i], dy[i]*(x*T(p))
	}
}
