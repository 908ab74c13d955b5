// Package elem names the types and the storage formats of a tensor's elements.
package elem

import "unsafe"

// Float is a type in which arithmetic is done.
type Float interface{ float32 | float64 }

// A Format is a way to store floats. Arithmetic is never done in 16 bits.
type Format int

// The formats. Plain is a float32 or a float64 at full precision.
const (
	Plain Format = iota
	Float16
	BFloat16
)

func (f Format) String() string {
	switch f {
	case Plain:
		return "full precision"
	case Float16:
		return "float16"
	case BFloat16:
		return "bfloat16"
	}
	return "unknown format"
}

// Size returns the number of bytes that a T takes when it is stored in a format.
func Size[T Float](f Format) int {
	if f == Plain {
		return int(unsafe.Sizeof(T(0)))
	}
	return 2
}
