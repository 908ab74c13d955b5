package rope

import (
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// Forward returns a new tensor that holds x rotated by the positions. The tensor
// x is float32 or float64, in any memory layout, and is not changed.
func Forward(x *tensor.Dense, positions []int, opts ...Option) (*tensor.Dense, error) {
	return rotateTensor(x, positions, forward, opts)
}

// Forward writes src rotated by the positions to dst. Both hold a row-major
// tensor of the given shape, and are either the same slice or do not overlap.
// After an error, dst is unchanged.
func (r *Rotator[T]) Forward(dst, src []T, shape, positions []int) error {
	return r.rotate(dst, src, shape, dense.Ints(positions), forward)
}

// ForwardAt is [Rotator.Forward] for positions that may be fractional.
func (r *Rotator[T]) ForwardAt(dst, src []T, shape []int, positions []float64) error {
	return r.rotate(dst, src, shape, dense.Float64s(positions), forward)
}

func (k byPositions[T]) Forward(y []T, in graph.Args[T]) error {
	return k.rotateAt(kernelsOf[T](), bytesOf(y), in.Numbers(0).Bytes(), in.Numbers(1))
}

func (k byTables[T]) Forward(y []T, in graph.Args[T]) error {
	s := tilers.Get()
	s.rotate(kernelsOf[T](), k.rotation, bytesOf(y), in.Numbers(0).Bytes(), in.Numbers(1).Bytes(), in.Numbers(2).Bytes())
	tilers.Put(s)
	return nil
}
