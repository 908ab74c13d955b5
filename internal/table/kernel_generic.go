package table

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
)

//go:generate go run -C ../asmgen ./sincos -out ../table/kernel_amd64.s -stubs ../table/stubs_amd64.go -pkg table

// A sincosKernel does what sincosGeneric does. The number of angles is a positive
// multiple of 8, and none exceeds maxAngle in magnitude.
type sincosKernel func(cos, sin []byte, angles []float64, factor float64)

const maxAngle = 1 << 42

// kernels are the inner loops for one instruction set.
type kernels struct{ f32, f64 sincosKernel }

var genericKernels = kernels{sincosGeneric[float32], sincosGeneric[float64]}

// sincosGeneric multiplies the cosine and sine of each angle by the factor in float64,
// and rounds each product to T.
func sincosGeneric[T elem.Float](cosBytes, sinBytes []byte, angles []float64, factor float64) {
	cos, sin := dense.Cast[T](cosBytes), dense.Cast[T](sinBytes)
	for i, angle := range angles {
		s, c := math.Sincos(angle)
		cos[i], sin[i] = T(factor*c), T(factor*s)
	}
}
