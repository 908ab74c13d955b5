// Package vecmath does arithmetic on slices, on the calling goroutine:
// exponentials, softmaxes, norms, activations, dropout and AdamW. For float32 it
// has AVX2, AVX-512 and NEON kernels.
//
// Lengths that do not agree are a bug in the caller, and panic before any
// kernel runs. Slices may not overlap, unless a function says that one may be
// another. An element's result never depends on where a caller cuts a slice,
// except through a sum.
package vecmath

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// bandSize is the most elements in one kernel call, since the scheduler cannot
// interrupt assembly.
const bandSize = 8192

// band returns the part of x that starts at from, for one kernel call.
func band[T elem.Float](x []T, from int) []T { return x[from:min(len(x), from+bandSize)] }

// mustMatch panics unless the slices have one length.
func mustMatch[T elem.Float](first []T, others ...[]T) {
	for _, s := range others {
		if len(s) != len(first) {
			panic("vecmath: lengths differ")
		}
	}
}

func isFloat32[T elem.Float]() bool { return unsafe.Sizeof(T(0)) == 4 }
