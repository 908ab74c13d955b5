package rope

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

func rotateTensor(x *tensor.Dense, positions []int, dir direction, opts []Option) (*tensor.Dense, error) {
	if isFloat64(x) {
		return rotateTensorOf[float64](x, positions, dir, opts)
	}
	return rotateTensorOf[float32](x, positions, dir, opts)
}

func rotateTensorOf[T dense.Float](x *tensor.Dense, positions []int, dir direction, opts []Option) (*tensor.Dense, error) {
	r, src, shared, err := openTensor[T](x, opts)
	if err != nil {
		return nil, err
	}
	dst := src
	if shared {
		dst = make([]T, len(src))
	}
	if err := r.rotate(dst, src, x.Shape(), dense.Ints(positions), dir); err != nil {
		return nil, err
	}
	return dense.New(x.Shape(), dst), nil
}

func isFloat64(x *tensor.Dense) bool { return x != nil && x.Dtype() == tensor.Float64 }

// openTensor returns a rotator for x, and its elements as dense.Floats does.
func openTensor[T dense.Float](x *tensor.Dense, opts []Option) (r Rotator[T], data []T, shared bool, err error) {
	if x != nil && x.Dtype().Type != nil {
		if err := checkFloat(x.Dtype()); err != nil {
			return r, nil, false, err
		}
	}
	if data, shared, err = dense.Floats[T](x); err != nil {
		return r, nil, false, blame("x", err)
	}
	s, width, err := settingsForShape(x.Shape(), opts)
	if err != nil {
		return r, nil, false, err
	}
	p, err := newTunedPlan(s, width)
	return Rotator[T]{p, engineOf[T]()}, data, shared, err
}

func checkFloat(dtype tensor.Dtype) error {
	if dtype != tensor.Float32 && dtype != tensor.Float64 {
		return fmt.Errorf("rope: x has dtype %v, must be float32 or float64", dtype)
	}
	return nil
}
