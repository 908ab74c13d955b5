// Package half has the two 16-bit floats. They are for storage: arithmetic is
// done in float32, which holds each of their values exactly.
//
// Rounding is to nearest, ties to even. Subnormals are kept, a value that is too
// large becomes an infinity, and a NaN stays a NaN.
package half

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// A Float16 is the bits of an IEEE 754 binary16: a sign, 5 bits of exponent and
// 10 of fraction.
type Float16 uint16

// A BFloat16 is the high half of a float32: a sign, 8 bits of exponent and 7 of
// fraction.
type BFloat16 uint16

// Float is either of the 16-bit types.
type Float interface {
	Float16 | BFloat16
	Float32() float32
}

const (
	sign32, infinity32, quiet32 = 1 << 31, 0xff << 23, 1 << 22
	sign16, infinity16          = 1 << 15, 0x1f << 10

	dropped16 = 23 - 10          // bits of fraction that a Float16 lacks
	rebias16  = (127 - 15) << 23 // difference of the exponent biases, in a float32's bits
)

// NewFloat16 rounds f to the nearest Float16.
func NewFloat16(f float32) Float16 {
	const normal, overflow = rebias16 + 1<<23, rebias16 + infinity16<<dropped16
	bits := math.Float32bits(f)
	sign, abs := Float16(bits>>16)&sign16, bits&^sign32
	switch {
	case abs > infinity32:
		return sign | infinity16 | Float16((abs|quiet32)>>dropped16)&^sign16
	case abs >= overflow:
		return sign | infinity16
	case abs >= normal:
		return sign | Float16(roundOff(abs-rebias16, dropped16))
	}
	// Between 0.5 and 1, float32 values are as far apart as Float16 subnormals. So
	// adding 0.5 rounds f, and leaves the subnormal in the low bits of the sum.
	return sign | Float16(math.Float32bits(math.Float32frombits(abs)+0.5))
}

// NewBFloat16 rounds f to the nearest BFloat16.
func NewBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if bits&^sign32 > infinity32 {
		return BFloat16((bits | quiet32) >> 16)
	}
	return BFloat16(roundOff(bits, 16))
}

// roundOff shifts right by n bits, and rounds to nearest with ties to even. A carry out
// of the fraction raises the exponent.
func roundOff(bits uint32, n uint) uint32 { return (bits + 1<<(n-1) - 1 + bits>>n&1) >> n }

// Float32 returns the value of h.
func (h Float16) Float32() float32 {
	sign, abs := uint32(h&sign16)<<16, uint32(h&^sign16)
	switch {
	case abs >= infinity16:
		return math.Float32frombits(sign | infinity32 | abs<<dropped16)
	case abs >= 1<<10:
		return math.Float32frombits(sign | (abs<<dropped16 + rebias16))
	}
	return math.Float32frombits(sign | math.Float32bits(float32(abs)*0x1p-24))
}

// Float32 returns the value of h.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h) << 16) }

// Narrow rounds src into dst, which is at least as long. A float64 is rounded to
// float32 first.
func Narrow[H Float, T elem.Float](dst []H, src []T) {
	switch dst := any(dst).(type) {
	case []Float16:
		for i, f := range src {
			dst[i] = NewFloat16(float32(f))
		}
	case []BFloat16:
		for i, f := range src {
			dst[i] = NewBFloat16(float32(f))
		}
	}
}

// Widen writes the values of src to dst, which is at least as long.
func Widen[H Float, T elem.Float](dst []T, src []H) {
	switch src := any(src).(type) {
	case []Float16:
		for i, h := range src {
			dst[i] = T(h.Float32())
		}
	case []BFloat16:
		for i, h := range src {
			dst[i] = T(h.Float32())
		}
	}
}
