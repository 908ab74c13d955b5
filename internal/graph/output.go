package graph

import (
	"slices"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// An Output supplies the storage of one node's result.
type Output[T dense.Float] struct {
	// Reuse makes every run overwrite the result of the last.
	Reuse bool
	kept  []T
}

// Storage returns size elements, of any value, that are apart from the inputs.
// Every call must ask for the same size.
func (o *Output[T]) Storage(size int, inputs ...[]T) []T {
	// The last result may have been fed back as an input.
	if o.kept != nil && !slices.ContainsFunc(inputs, func(in []T) bool { return dense.Overlap(in, o.kept) }) {
		return o.kept
	}
	data := make([]T, size)
	if o.Reuse {
		o.kept = data
	}
	return data
}
