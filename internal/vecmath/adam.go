package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// An AdamStep holds the settings of one update.
type AdamStep struct {
	Rate, Beta1, Beta2, Epsilon, Decay float64

	GradScale float64 // multiplies each gradient first, as clipping does
	Step      int     // counts from 1
}

// AdamW updates weights and the moving averages of their gradients and squared
// gradients, as torch.optim.AdamW does (Loshchilov and Hutter, 2019).
func AdamW[T elem.Float](w, mean, variance, grad []T, s AdamStep) {
	mustMatch(w, mean, variance, grad)
	// The averages start at zero. Their bias corrections become two constants.
	root := math.Sqrt(1 - math.Pow(s.Beta2, float64(s.Step)))
	size := s.Rate * root / (1 - math.Pow(s.Beta1, float64(s.Step)))
	for at := 0; at < len(w); at += chunkSize {
		active[T]().adamW(chunk(w, at), chunk(mean, at), chunk(variance, at), chunk(grad, at),
			T(s.GradScale), T(1-s.Beta1), T(1-s.Beta2), T(1-s.Rate*s.Decay), T(size), T(s.Epsilon*root))
	}
}

func adamWGeneric[T elem.Float](w, mean, variance, grad []T, gradScale, rate1, rate2, keep, size, epsilon T) {
	for i := range w {
		g := grad[i] * gradScale
		variance[i] += rate2 * (g*g - variance[i])
		mean[i] += rate1 * (g - mean[i])
		// The mean of an unused weight would stay subnormal, which is slow.
		if math.Abs(float64(mean[i])) < 0x1p-126 {
			mean[i] = 0
		}
		w[i] = w[i]*keep - size*(mean[i]/(T(math.Sqrt(float64(variance[i])))+epsilon))
	}
}
