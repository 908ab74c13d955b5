// Package elem names the types and the storage formats of a tensor's elements, and
// reinterprets slices as another element type.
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

// Size returns the number of bytes in a T.
func Size[T Float]() int { return int(unsafe.Sizeof(T(0))) }

// StoredSize returns the number of bytes that a T takes when it is stored in a format.
func StoredSize[T Float](f Format) int {
	if f == Plain {
		return int(unsafe.Sizeof(T(0)))
	}
	return 2
}

// IsFloat32 reports whether T is float32.
func IsFloat32[T Float]() bool { return unsafe.Sizeof(T(0)) == 4 }

// Choose returns for32 if T is float32, and otherwise for64. Generic code uses it to
// reach its own instance of a variable. V must be the type of that instance.
func Choose[T Float, V, V32, V64 any](for32 *V32, for64 *V64) *V {
	if IsFloat32[T]() {
		return (*V)(unsafe.Pointer(for32))
	}
	return (*V)(unsafe.Pointer(for64))
}

// Cast reinterprets a slice as one of another pointer-free element type.
func Cast[To, From any](s []From) []To {
	var (
		to   To
		from From
	)
	n := uintptr(len(s)) * unsafe.Sizeof(from) / unsafe.Sizeof(to)
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), n)
}

// Address returns where s starts in memory.
func Address[T any](s []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(s))) }

// Overlap reports whether two slices that are not empty share any memory.
func Overlap[T any](a, b []T) bool {
	size := unsafe.Sizeof(a[0])
	return Address(a) < Address(b)+uintptr(len(b))*size && Address(b) < Address(a)+uintptr(len(a))*size
}
