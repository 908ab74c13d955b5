package rope

import (
	"errors"
	"fmt"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// A Rotator applies RoPE to slices of float32, float64 or 16-bit floats. It is
// safe for concurrent use, and its methods allocate nothing once warm.
type Rotator[T float32 | float64 | ~uint16] struct {
	plan    *plan
	kernels *kernels
}

// NewRotator returns a Rotator for heads of headDim channels, at most 2^20.
func NewRotator[T float32 | float64](headDim int, opts ...Option) (*Rotator[T], error) {
	return newRotator[T](kernelsOf[T](), headDim, opts)
}

// A Format is a 16-bit floating-point format.
type Format = elem.Format

const (
	// Float16 is IEEE 754 binary16, with 5 bits of exponent and 10 of fraction.
	Float16 Format = elem.Float16
	// BFloat16 is the high half of a float32, with 8 bits of exponent and 7 of fraction.
	BFloat16 Format = elem.BFloat16
)

// NewRotator16 is [NewRotator] for 16-bit floats, held as their bits in uint16 or
// in any type based on it. The Rotator computes in float32, with the tables of
// float32, and rounds each result once: to nearest, with ties to even.
func NewRotator16[T ~uint16](format Format, headDim int, opts ...Option) (*Rotator[T], error) {
	switch format {
	case Float16:
		return newRotator[T](&best.f16, headDim, opts)
	case BFloat16:
		return newRotator[T](&best.bf16, headDim, opts)
	}
	return nil, fmt.Errorf("rope: format is %d, must be Float16 or BFloat16", format)
}

func newRotator[T float32 | float64 | ~uint16](k *kernels, headDim int, opts []Option) (*Rotator[T], error) {
	p, err := planForHead(headDim, opts)
	if err != nil {
		return nil, prefixed(err)
	}
	return &Rotator[T]{p, k}, nil
}

func (r *Rotator[T]) rotate(dst, src []T, shape []int, positions dense.Numbers, dir direction) error {
	l, err := r.layoutOf(dst, src, shape)
	if err == nil {
		if l, err = l.fitCount("positions", positions.Len(), r.plan.spec.Axes); err != nil {
			err = r.plan.suggestSeqAxis(err, shape, nil, positions.Len())
		}
	}
	if err == nil {
		err = (&rotation{r.plan, l, dir}).rotateAt(r.kernels, bytesOf(dst), bytesOf(src), positions)
	}
	return prefixed(err)
}

// layoutOf checks the slices against the shape and each other.
func (r *Rotator[T]) layoutOf(dst, src []T, shape []int) (layout, error) {
	if r == nil || r.plan == nil {
		return layout{}, errors.New("the Rotator is nil or zero, must come from NewRotator or NewRotator16")
	}
	l, err := r.plan.layoutOf(shape)
	switch size := l.allHeads() * r.plan.width; {
	case err != nil:
	case len(src) != size:
		err = fmt.Errorf("src has %d elements, must have %d for shape %s", len(src), size, dense.Format(shape))
	case len(dst) != size:
		err = fmt.Errorf("dst has %d elements, must have %d for shape %s", len(dst), size, dense.Format(shape))
	case &dst[0] != &src[0] && elem.Overlap(dst, src):
		err = errors.New("dst and src partly overlap, must be the same slice or not overlap")
	}
	return l, err
}
