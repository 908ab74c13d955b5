package attention

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// A rotation turns tensors of shape [B, S, H, D]. It is immutable.
type rotation[T dense.Float] struct {
	rope.Description
	*rope.Rotator[T]
	opts []rope.Option
}

func newRotation[T dense.Float](dim int, opts []rope.Option) (r *rotation[T], err error) {
	r = &rotation[T]{opts: slices.Clip(opts)}
	if r.Description, err = rope.Describe(dim, opts...); err != nil {
		return nil, err
	}
	r.Rotator, err = rope.NewRotator[T](dim, append(r.opts, rope.WithSeqAxis(1), rope.WithHeads(1))...)
	return r, err
}

// at returns the rotation in force at a length. That is current, which may be
// nil, as long as it does the same.
func (r *rotation[T]) at(length float64, current *rotation[T]) (*rotation[T], error) {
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

// sameRotation reports whether two descriptions agree at every length.
func sameRotation(a, b *rope.Description) bool {
	same := a.RotaryDim == b.RotaryDim && a.RotaryOffset == b.RotaryOffset && a.Pairing == b.Pairing &&
		slices.Equal(a.AxisOfPair, b.AxisOfPair) && sameAngles(a, b) && a.LengthDependent == b.LengthDependent
	if !same || !a.LengthDependent {
		return same
	}
	// A user's scaling may be or hold a function, which equals nothing but has an address.
	return a.Base == b.Base &&
		(reflect.DeepEqual(a.Scaling, b.Scaling) || fmt.Sprintf("%#v", a.Scaling) == fmt.Sprintf("%#v", b.Scaling))
}

// refresh makes a sequence's stale keys anew from their originals, so that no
// error builds up however often that is done.
func (r *rotation[T]) refresh(s *sequence) error {
	stale := span{s.held.from + s.fresh, s.held.to}
	err := r.convert(s, &s.keys, &s.originals, stale, func(x []T, shape []int, positions []float64) error {
		return r.ForwardAt(x, x, shape, positions)
	})
	if err == nil {
		s.fresh = s.held.len()
	}
	return err
}

// recoverOriginals makes a sequence keep its keys unrotated too, from now on.
func (r *rotation[T]) recoverOriginals(s *sequence) error {
	s.keepOriginals(true)
	// The transposed rotation applies the attention factor a second time.
	factor := T(1 / r.AttentionFactor)
	err := r.convert(s, &s.originals, &s.keys, s.held, func(x []T, shape []int, positions []float64) error {
		for head := 0; factor != 1 && head < len(x); head += r.HeadDim {
			for i := range r.RotaryDim {
				x[head+r.RotaryOffset+i] = x[head+r.RotaryOffset+i] * factor * factor
			}
		}
		return r.BackwardAt(x, x, shape, positions)
	})
	s.keepOriginals(err == nil)
	return err
}

// convert sets some slots of dst to those of src as turn leaves them. It takes a
// few tokens at a time, which keeps the rotation's tables small and of one size.
func (r *rotation[T]) convert(s *sequence, dst, src *shelf, slots span, turn func(x []T, shape []int, positions []float64) error) error {
	const chunk = 128
	scratch := runsOf[T]().Get()
	defer scratch.release()
	for from := slots.from; from < slots.to; from += chunk {
		part := span{from, min(from+chunk, slots.to)}
		n, size := part.len(), part.len()*r.HeadDim
		x, positions := pool.Resize(&scratch.rotatedK, src.rows*size), s.positionsByAxis(&scratch.positions, part)
		for head := range src.rows {
			rowsOf[T](src, s.format, head, from).Load(x[head*size:][:size])
		}
		scratch.shape = [...]int{src.rows, n, 1, r.HeadDim} // the heads share their positions, as a batch may
		if err := turn(x, scratch.shape[:], positions); err != nil {
			return err
		}
		for head := range dst.rows {
			rowsOf[T](dst, s.format, head, from).Store(x[head*size:][:size])
		}
	}
	return nil
}
