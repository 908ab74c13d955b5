// Package pool keeps memory from one call for the next.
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

// Resize gives a buffer n elements, of any value, and returns it.
func Resize[E any](buffer *[]E, n int) []E {
	*buffer = slices.Grow((*buffer)[:0], n)[:n]
	return *buffer
}
