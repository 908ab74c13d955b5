package rope

import (
	"errors"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// Shift moves keys that are already rotated, in place: a key rotated at position
// p becomes the key rotated at p+delta. The options must be those that rotated
// it. The attention factor is not applied again.
//
// The deltas are laid out as positions are, or are a single one for every token
// and axis. Deltas do not tell the length of the sequence, so a scaling that may
// depend on it needs [WithLength].
func Shift(k *tensor.Dense, deltas []int, opts ...Option) error {
	if isFloat64(k) {
		return shiftTensor[float64](k, deltas, opts)
	}
	return shiftTensor[float32](k, deltas, opts)
}

func shiftTensor[T dense.Float](k *tensor.Dense, deltas []int, opts []Option) error {
	r, data, shared, err := openTensor[T](k, opts)
	if err != nil {
		return err
	}
	if err := r.Shift(data, k.Shape(), deltas); err != nil || shared {
		return err
	}
	return blame("k", dense.Store(k, data))
}

// Shift is the function [Shift] for a row-major slice of the given shape.
func (r *Rotator[T]) Shift(k []T, shape, deltas []int) error {
	f, err := r.frame(k, k, shape)
	if err != nil {
		return err
	}
	if r.plan.tuning.variable {
		return errors.New("rope: the scaling may depend on the length, Shift must have it fixed by WithLength")
	}
	s := r.plan.tuning.initial
	s.factor = 1
	if len(deltas) == 1 {
		s.axes, s.axisOf = 1, nil
		f = frame{batch: 1, outer: 1, seq: 1, inner: f.heads()}
	}
	l, err := f.fitCount("deltas", len(deltas), s.axes)
	if err != nil {
		return err
	}
	w := r.engine.workspaces.Get()
	err = r.engine.turn(w, k, k, &r.plan.head, l, &s, dense.Ints(deltas), forward)
	r.engine.workspaces.Put(w)
	return blame("deltas", err)
}
