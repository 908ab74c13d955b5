// Package guard gives tests memory that faults when a kernel strays outside it, and
// measures their use of the heap.
package guard

import (
	"testing"
	"unsafe"
)

// An Edge is the end of a slice that touches an unreadable page.
type Edge int

// The edges.
const (
	Start Edge = iota
	End
)

// Clone returns a copy of s with an unreadable page at the given edge. The copy is valid
// until the test ends. On systems without page protection it is ordinary memory.
func Clone[T float32 | float64 | ~uint16](t testing.TB, s []T, edge Edge) []T {
	size := len(s) * int(unsafe.Sizeof(T(0)))
	memory := betweenGuardPages(t, size)
	if edge == End {
		memory = memory[len(memory)-size:]
	}
	clone := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), len(s))
	copy(clone, s)
	return clone
}
