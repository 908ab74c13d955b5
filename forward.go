package rope

import (
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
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

// ForwardAt is [Rotator.Forward] for positions that need not be whole.
func (r *Rotator[T]) ForwardAt(dst, src []T, shape []int, positions []float64) error {
	return r.rotate(dst, src, shape, dense.Float64s(positions), forward)
}

// rotate turns src by the positions into dst.
func (e *engine[T]) rotate(dst, src []T, p *plan, l layout, positions dense.Numbers, dir direction) error {
	w := e.workspaces.Get()
	s, err := w.spectrumFor(p.tuning, positions)
	if err == nil {
		err = blame("positions", e.turn(w, dst, src, &p.head, l, s, positions, dir))
	}
	e.workspaces.Put(w)
	return err
}

// turn is rotate for a known spectrum. It fails only on a position out of range.
func (e *engine[T]) turn(w *workspace[T], dst, src []T, h *head, l layout, s *spectrum, positions dense.Numbers, dir direction) error {
	t, err := e.tables.acquire(&w.table, &e.kernels, s, positions, l.rows()*h.pairs)
	if err != nil {
		return err
	}
	w.sweep.rotate(&e.kernels, dst, src, t.cos, t.sin, h, l, dir)
	e.tables.release(t)
	return nil
}

// rotateBy turns src by the caller's tables into dst.
func (e *engine[T]) rotateBy(dst, src, cos, sin []T, h *head, l layout, dir direction) {
	w := e.workspaces.Get()
	w.sweep.rotate(&e.kernels, dst, src, cos, sin, h, l, dir)
	e.workspaces.Put(w)
}
