// Package pool reuses memory between calls, so that they need not allocate.
package pool

import (
	"slices"
	"sync"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// Of is a typed sync.Pool whose zero value is ready.
type Of[V any] struct{ items sync.Pool }

// Get returns a value that was put back, or else a new zero one.
func (p *Of[V]) Get() *V {
	if v, ok := p.items.Get().(*V); ok {
		return v
	}
	return new(V)
}

// Put offers v for reuse.
func (p *Of[V]) Put(v *V) { p.items.Put(v) }

// A Pair holds the pools for the float32 and the float64 instance of a generic type.
// Naming both also compiles their methods in their own package, where more is inlined.
type Pair[V32, V64 any] struct {
	for32 Of[V32]
	for64 Of[V64]
}

// For returns the pool of p that holds V, which must be the instance for T.
func For[T elem.Float, V, V32, V64 any](p *Pair[V32, V64]) *Of[V] {
	return elem.Choose[T, Of[V]](&p.for32, &p.for64)
}

// Resize sets the length of a buffer to n, growing it if needed, and returns it. Its
// contents are undefined.
func Resize[E any](buffer *[]E, n int) []E {
	*buffer = slices.Grow((*buffer)[:0], n)[:n]
	return *buffer
}
