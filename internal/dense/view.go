package dense

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/strided"
)

// viewOf checks that every element of t lies inside its storage. It returns their
// number, and where they lie. The view is nil if t is row-major.
func viewOf(t *tensor.Dense) (size int, view *strided.View, err error) {
	switch {
	case t == nil:
		return 0, nil, errors.New("is nil, must be a tensor")
	case t.Dtype().Type == nil:
		return 0, nil, errors.New("has no dtype, must be an initialised tensor")
	case !t.IsNativelyAccessible():
		return 0, nil, errors.New("is on another device, must be in main memory")
	}
	shape, strides := []int(t.Shape()), t.Strides()
	if size, err = Size(shape); err != nil {
		return 0, nil, err
	}
	switch {
	case size == 1, len(strides) == len(shape) && isRowMajor(shape, strides):
	case slices.ContainsFunc(strides, func(stride int) bool { return stride < 0 }):
		return 0, nil, fmt.Errorf("has strides %v, must have none that is negative", strides)
	case len(strides) == len(shape):
		view = strided.Of(shape, strides)
	case len(strides) == 1 && slices.Contains(shape, size):
		// A column-major (1,n) or (n,1) keeps only the stride of its long axis.
		view = strided.Of([]int{size}, strides)
	default:
		return 0, nil, fmt.Errorf("has shape %v and strides %v, must have a stride for each axis", shape, strides)
	}
	last := size - 1
	if view != nil {
		last = view.Index(last)
	}
	if stored := len(t.Raw) / max(1, int(t.Dtype().Size())); last < 0 || last >= stored {
		return 0, nil, fmt.Errorf("has shape %v over %d stored elements, must have %d", shape, stored, last+1)
	}
	return size, view, nil
}

// IsStrided reports whether t has a layout other than row-major. t must have passed Elements.
func IsStrided(t *tensor.Dense) bool {
	_, view, _ := viewOf(t)
	return view != nil
}

func isRowMajor(shape, strides []int) bool {
	want := 1
	for axis := len(shape) - 1; axis >= 0; axis-- {
		if shape[axis] > 1 && strides[axis] != want {
			return false
		}
		want *= shape[axis]
	}
	return true
}
