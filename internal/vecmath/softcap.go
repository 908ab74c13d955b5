package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// SoftCap replaces each element of x with limit·tanh(x/limit). An infinity
// becomes NaN, for the reason that [Norms.Extend] gives.
func SoftCap[T elem.Float](x []T, limit T) {
	for at := 0; at < len(x); at += chunkSize {
		active[T]().softCap(chunk(x, at), limit, 1/limit)
	}
}

// SoftCapGrad turns grad, the gradient with respect to the result capped of
// SoftCap, into the gradient with respect to its argument. A gradient of 0 stays 0,
// even where capped is NaN.
func SoftCapGrad[T elem.Float](grad, capped []T, limit T) {
	mustMatch(grad, capped)
	for at := 0; at < len(grad); at += chunkSize {
		active[T]().softCapGrad(chunk(grad, at), chunk(capped, at), 1/limit)
	}
}

func softCapGeneric[T elem.Float](x []T, limit, inverse T) {
	for i, e := range x {
		x[i] = limit*T(math.Tanh(float64(e*inverse))) + 0*e
	}
}

func softCapGradGeneric[T elem.Float](grad, capped []T, inverse T) {
	for i, c := range capped {
		if tanh := c * inverse; grad[i] != 0 {
			grad[i] *= 1 - tanh*tanh
		}
	}
}
