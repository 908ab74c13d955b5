// Package pool reuses memory between calls, so that they need not allocate.
package pool

import (
	"slices"
	"sync"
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

// Resize sets the length of a buffer to n, growing it if needed, and returns it. Its
// contents are undefined.
func Resize[E any](buffer *[]E, n int) []E {
	*buffer = slices.Grow((*buffer)[:0], n)[:n]
	return *buffer
}
