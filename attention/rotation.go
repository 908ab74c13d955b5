package attention

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// A rotation applies RoPE to tensors of shape [B, S, H, D]. It is immutable.
type rotation[T elem.Float] struct {
	rope.Description
	*rope.Rotator[T]
	opts []rope.Option
}

func newRotation[T elem.Float](dim int, opts []rope.Option) (r *rotation[T], err error) {
	r = &rotation[T]{opts: slices.Clip(opts)}
	if r.Description, err = rope.Describe(dim, opts...); err != nil {
		return nil, err
	}
	r.Rotator, err = rope.NewRotator[T](dim, append(r.opts, rope.WithSeqAxis(1), rope.WithHeads(1))...)
	return r, err
}

// forLength returns r with its frequencies fixed to those for a sequence length. If current
// has the same frequencies, it returns current itself, so that the caller can tell by
// comparing pointers that the cached keys are still valid. current may be nil.
func (r *rotation[T]) forLength(length float64, current *rotation[T]) (*rotation[T], error) {
	opts := append(r.opts, rope.WithLength(length)) //nolint:gocritic // r.opts has no spare capacity
	if current != nil {
		if d, err := rope.Describe(r.HeadDim, opts...); err != nil || sameAngles(&d, &current.Description) {
			return current, err
		}
	}
	return newRotation[T](r.HeadDim, opts)
}

func sameAngles(a, b *rope.Description) bool {
	return a.AttentionFactor == b.AttentionFactor && slices.Equal(a.Frequencies, b.Frequencies)
}

// sameRotation reports whether two descriptions give the same rotation at every sequence length.
func sameRotation(a, b *rope.Description) bool {
	same := a.RotaryDim == b.RotaryDim && a.RotaryOffset == b.RotaryOffset && a.Pairing == b.Pairing &&
		slices.Equal(a.AxisOfPair, b.AxisOfPair) && sameAngles(a, b) && a.LengthDependent == b.LengthDependent
	if !same || !a.LengthDependent {
		return same
	}
	// A user's scaling may be a function, or hold one. DeepEqual never finds functions equal,
	// but %#v prints their addresses.
	return a.Base == b.Base &&
		(reflect.DeepEqual(a.Scaling, b.Scaling) || fmt.Sprintf("%#v", a.Scaling) == fmt.Sprintf("%#v", b.Scaling))
}

// rotateStaleKeys brings a sequence's keys up to date after their positions or the
// frequencies have changed. It starts from the unrotated keys, so that rounding errors do
// not build up however often this happens.
func (r *rotation[T]) rotateStaleKeys(s *sequence) error {
	stale := span{s.used.from + s.upToDate, s.used.to}
	err := r.transformKeys(s, &s.keys, &s.unrotated, stale, func(x []T, shape []int, positions []float64) error {
		return r.ForwardAt(x, x, shape, positions)
	})
	if err == nil {
		s.upToDate = s.used.len()
	}
	return err
}

// recoverUnrotated undoes the rotation of a sequence's keys to get the unrotated ones, and
// makes the sequence keep both from now on.
func (r *rotation[T]) recoverUnrotated(s *sequence) error {
	s.keepUnrotated(true)
	// BackwardAt is the transpose of the rotation, not its inverse: it multiplies by the
	// attention factor again. So divide by that factor twice.
	factor := T(1 / r.AttentionFactor)
	err := r.transformKeys(s, &s.unrotated, &s.keys, s.used, func(x []T, shape []int, positions []float64) error {
		for head := 0; factor != 1 && head < len(x); head += r.HeadDim {
			for i := range r.RotaryDim {
				x[head+r.RotaryOffset+i] = x[head+r.RotaryOffset+i] * factor * factor
			}
		}
		return r.BackwardAt(x, x, shape, positions)
	})
	s.keepUnrotated(err == nil)
	return err
}

// transformKeys loads the keys in the given slots of src, passes them to rotate, and stores
// them in dst. It works on 128 tokens at a time, so that the tables of cosines and sines
// stay small and all have the same size.
func (r *rotation[T]) transformKeys(s *sequence, dst, src *kvBuffer, slots span,
	rotate func(x []T, shape []int, positions []float64) error,
) error {
	const chunkSize = 128
	scratch := runsOf[T]().Get()
	defer scratch.release()
	for from := slots.from; from < slots.to; from += chunkSize {
		chunk := span{from, min(from+chunkSize, slots.to)}
		n, size := chunk.len(), chunk.len()*r.HeadDim
		x, positions := pool.Resize(&scratch.rotatedK, src.rows*size), s.positionsByAxis(&scratch.positions, chunk)
		for head := range src.rows {
			rowsOf[T](src, s.format, head, from).Load(x[head*size:][:size])
		}
		scratch.shape = [...]int{src.rows, n, 1, r.HeadDim} // the heads stand in for a batch with shared positions
		if err := rotate(x, scratch.shape[:], positions); err != nil {
			return err
		}
		for head := range dst.rows {
			rowsOf[T](dst, s.format, head, from).Store(x[head*size:][:size])
		}
	}
	return nil
}
