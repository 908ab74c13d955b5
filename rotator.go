package rope

import (
	"errors"
	"fmt"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A Rotator applies RoPE to slices. It is safe for concurrent use, and its
// methods allocate nothing once warm.
type Rotator[T float32 | float64] struct {
	plan   *plan
	engine *engine[T]
}

// NewRotator returns a Rotator for heads of headDim channels, at most 2^20.
func NewRotator[T float32 | float64](headDim int, opts ...Option) (*Rotator[T], error) {
	p, err := planForHead(headDim, opts)
	if err != nil {
		return nil, err
	}
	return &Rotator[T]{p, engineOf[T]()}, nil
}

func (r *Rotator[T]) rotate(dst, src []T, shape []int, positions dense.Numbers, dir direction) error {
	f, err := r.frame(dst, src, shape)
	if err != nil {
		return err
	}
	l, err := f.fitCount("positions", positions.Len(), r.plan.tuning.axes.count)
	if err != nil {
		return err
	}
	return r.engine.rotate(dst, src, r.plan, l, positions, dir)
}

// frame checks the slices against the shape and each other.
func (r *Rotator[T]) frame(dst, src []T, shape []int) (frame, error) {
	if r == nil || r.plan == nil {
		return frame{}, errors.New("rope: Rotator is nil or zero, must come from NewRotator")
	}
	f, err := r.plan.frame(shape)
	switch size := f.heads() * r.plan.width; {
	case err != nil:
	case len(src) != size:
		err = fmt.Errorf("rope: src has %d elements, must have %d for shape %s", len(src), size, dense.Format(shape))
	case len(dst) != size:
		err = fmt.Errorf("rope: dst has %d elements, must have %d for shape %s", len(dst), size, dense.Format(shape))
	case &dst[0] != &src[0] && dense.Overlap(dst, src):
		err = errors.New("rope: dst and src partly overlap, must be the same slice or apart")
	}
	return f, err
}
