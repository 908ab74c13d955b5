package rope

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// rotatorFor returns a Rotator for x, and the elements of x in row-major order. They
// are the tensor's own storage, or a copy if it has another layout.
func rotatorFor[T elem.Float](x *tensor.Dense, opts []Option) (r Rotator[T], data []T, err error) {
	if x != nil && x.Dtype().Type != nil && x.Dtype() != dense.Dtype[T]() {
		return r, nil, fmt.Errorf("rope: x has dtype %v, must be float32 or float64", x.Dtype())
	}
	elements, err := dense.Elements(x)
	if err != nil {
		return r, nil, prefixed(withName("x", err))
	}
	p, err := planForShape(x.Shape(), opts)
	return Rotator[T]{p, kernelsOf[T]()}, elem.Cast[T](elements.Bytes()), prefixed(err)
}

func isFloat64(x *tensor.Dense) bool { return x != nil && x.Dtype() == tensor.Float64 }

func rotateTensor(x *tensor.Dense, positions []int, dir direction, opts []Option) (*tensor.Dense, error) {
	if isFloat64(x) {
		return rotateTensorOf[float64](x, positions, dir, opts)
	}
	return rotateTensorOf[float32](x, positions, dir, opts)
}

func rotateTensorOf[T elem.Float](x *tensor.Dense, positions []int, dir direction, opts []Option) (*tensor.Dense, error) {
	r, src, err := rotatorFor[T](x, opts)
	if err != nil {
		return nil, err
	}
	dst := src
	if elem.Address(src) == elem.Address(x.Raw) {
		dst = make([]T, len(src))
	}
	if err := r.rotate(dst, src, x.Shape(), dense.Ints(positions), dir); err != nil {
		return nil, err
	}
	return dense.New(x.Shape(), dst), nil
}
