package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// MaxAngle is the largest magnitude of an angle that the assembly of SinCos reduces accurately.
const MaxAngle = 1 << 42

// SinCos sets cos and sin to factor times the cosines and sines of the angles. It
// computes in float64, and rounds each product once. The number of angles must be a
// multiple of 8, and at most 8192. Set huge if any angle may exceed MaxAngle: SinCos
// then calls math.Sincos, which is slower.
func SinCos[T elem.Float](cos, sin []T, angles []float64, factor float64, huge bool) {
	if n := len(angles); len(cos) != n || len(sin) != n || n%8 != 0 || n > chunkSize {
		panic("vecmath: angles do not fit")
	}
	switch cos, sin := elem.Cast[byte](cos), elem.Cast[byte](sin); {
	case huge:
		sinCosGeneric[T](cos, sin, angles, factor)
	case elem.IsFloat32[T]():
		active64.sinCosTo32(cos, sin, angles, factor)
	default:
		active64.sinCosTo64(cos, sin, angles, factor)
	}
}

func sinCosGeneric[T elem.Float](cosBytes, sinBytes []byte, angles []float64, factor float64) {
	cos, sin := elem.Cast[T](cosBytes), elem.Cast[T](sinBytes)
	for i, angle := range angles {
		s, c := math.Sincos(angle)
		cos[i], sin[i] = T(factor*c), T(factor*s)
	}
}
