package rope

import (
	"errors"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// Shift moves keys that are already rotated, in place: a key rotated at position
// p becomes the key rotated at p+delta. The options must be those that rotated
// it. The attention factor is not applied again.
//
// Give either one delta, which applies to every token and axis, or deltas laid out
// as positions are. Deltas do not reveal the length of the sequence, so a scaling
// that may depend on the length needs [WithLength].
func Shift(k *tensor.Dense, deltas []int, opts ...Option) error {
	if isFloat64(k) {
		return shiftTensor[float64](k, deltas, opts)
	}
	return shiftTensor[float32](k, deltas, opts)
}

func shiftTensor[T elem.Float](k *tensor.Dense, deltas []int, opts []Option) error {
	r, data, err := rotatorFor[T](k, opts)
	if err != nil {
		return err
	}
	if err := r.Shift(data, k.Shape(), deltas); err != nil {
		return err
	}
	dense.Store(k, bytesOf(data))
	return nil
}

// Shift is the function [Shift] for a row-major slice of the given shape.
func (r *Rotator[T]) Shift(k []T, shape, deltas []int) error {
	l, err := r.layoutOf(k, k, shape)
	if err != nil {
		return prefixed(err)
	}
	if r.plan.lengthDependent {
		return errors.New("rope: the scaling may depend on the length, Shift must have it fixed by WithLength")
	}
	spec := r.plan.spec
	spec.Factor = 1
	if len(deltas) == 1 {
		spec.Axes, spec.AxisOf = 1, nil
		l = layout{1, 1, 1, l.allHeads()}
	}
	if l, err = l.fitCount("deltas", len(deltas), spec.Axes); err != nil {
		return prefixed(r.plan.suggestSeqAxis(err, shape, nil, len(deltas)))
	}
	s := tilers.Get()
	err = s.rotateAt(r.kernels, &rotation{r.plan, l, forward}, bytesOf(k), bytesOf(k), &spec, dense.Ints(deltas))
	tilers.Put(s)
	return prefixed(withName("deltas", err))
}
