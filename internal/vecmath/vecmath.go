// Package vecmath does arithmetic on slices of float32 or float64, on the calling
// goroutine: elementwise functions, sums and maxima, softmaxes, norms, activations,
// dropout and AdamW. It has kernels for AVX2, AVX-512 and NEON, and Go loops for
// other CPUs. Matrices are row-major.
//
// Lengths that do not agree are a bug in the caller, and panic before any kernel
// runs. Slices may not overlap, unless a function says that one may be another.
// An element's result never depends on where a caller cuts a slice, except through
// a sum.
//
// No function allocates. The compiler does move to the heap any local array that
// is passed in, because kernels are called through a table.
package vecmath

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// chunkSize is the most elements in one kernel call, since the scheduler cannot
// interrupt assembly.
const chunkSize = 8192

// chunk returns the part of x that starts at from, for one kernel call.
func chunk[T elem.Float](x []T, from int) []T { return x[from:min(len(x), from+chunkSize)] }

// mapChunks runs a kernel that sets each element of dst from that of src.
func mapChunks[T elem.Float](kernel func(dst, src []T), dst, src []T) {
	mustMatch(dst, src)
	for at := 0; at < len(dst); at += chunkSize {
		kernel(chunk(dst, at), chunk(src, at))
	}
}

// zipChunks runs a kernel that sets each element of dst from those of a and b.
func zipChunks[T elem.Float](kernel func(dst, a, b []T), dst, a, b []T) {
	mustMatch(dst, a, b)
	for at := 0; at < len(dst); at += chunkSize {
		kernel(chunk(dst, at), chunk(a, at), chunk(b, at))
	}
}

const lengthsDiffer = "vecmath: lengths differ"

// mustMatch panics unless the slices have one length.
func mustMatch[T elem.Float](first []T, others ...[]T) {
	for _, s := range others {
		if len(s) != len(first) {
			panic(lengthsDiffer)
		}
	}
}

// divide returns the other dimension of a matrix, given its length and its number
// of rows or columns. It panics if there is a remainder.
func divide(length, dimension int) int {
	other := length / max(dimension, 1)
	if other*dimension != length {
		panic(lengthsDiffer)
	}
	return other
}

// noEscape returns s, hidden from escape analysis. The compiler cannot see that a
// kernel keeps no argument, and would otherwise move a local array to the heap.
//
// The stack must not move while the address is a uintptr. The directives keep that
// time within this function, and keep calls out of it.
//
//go:noinline
//go:nocheckptr
//go:norace
func noEscape[T elem.Float](s []T) []T {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(s)))
	return unsafe.Slice(*(**T)(unsafe.Pointer(&address)), len(s))
}
