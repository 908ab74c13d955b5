package dense

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// A view is a tensor whose every element is known to lie inside raw.
type view struct {
	raw            []byte
	shape, strides []int // strides is nil for a row-major tensor
	size           int
}

func newView(t *tensor.Dense) (view, error) {
	switch {
	case t == nil:
		return view{}, errNil
	case t.Dtype().Type == nil:
		return view{}, errors.New("has no dtype, must be an initialised tensor")
	case !t.IsNativelyAccessible():
		return view{}, errors.New("is on another device, must be in main memory")
	}
	v := view{raw: t.Raw, shape: t.Shape()}
	var err error
	if v.size, err = Size(v.shape); err != nil {
		return view{}, err
	}

	last := v.size - 1
	if strides := t.Strides(); len(strides) == len(v.shape) {
		if !isRowMajor(v.shape, strides) {
			v.strides, last = strides, 0
			for axis, stride := range strides {
				if stride < 0 {
					return view{}, fmt.Errorf("has strides %v, must have none that is negative", strides)
				}
				last += (v.shape[axis] - 1) * stride
			}
		}
	} else if len(strides) == 1 && slices.Contains(v.shape, v.size) {
		// A column-major (1,n) or (n,1) keeps only the stride of its long axis.
		v.shape, v.strides, last = []int{v.size}, strides, (v.size-1)*strides[0]
	} else if v.size > 1 {
		return view{}, fmt.Errorf("has shape %v and strides %v, must have a stride for each axis", v.shape, strides)
	}
	if stored := len(v.raw) / max(1, int(t.Dtype().Size())); last < 0 || last >= stored {
		return view{}, fmt.Errorf("has shape %v over %d stored elements, must have %d", v.shape, stored, last+1)
	}
	return v, nil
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

// eachRun visits the elements in row-major order, in runs of n elements that lie
// stride apart. index and offset are where a run starts in row-major order and in storage.
func (v view) eachRun(visit func(index, offset, n, stride int)) {
	if v.strides == nil {
		visit(0, 0, v.size, 1)
		return
	}
	// Trailing axes whose elements are evenly spaced make a single run.
	outer := len(v.shape) - 1
	n, stride := v.shape[outer], v.strides[outer]
	for outer > 0 && v.strides[outer-1] == n*stride {
		outer--
		n *= v.shape[outer]
	}
	at := make([]int, outer)
	for index, offset := 0, 0; index < v.size; index += n {
		visit(index, offset, n, stride)
		for axis := outer - 1; axis >= 0; axis-- {
			offset += v.strides[axis]
			if at[axis]++; at[axis] < v.shape[axis] {
				break
			}
			offset -= at[axis] * v.strides[axis]
			at[axis] = 0
		}
	}
}

// rowMajor returns the elements of v, which must have the size of an E.
func rowMajor[E number](v view) (data []E, shared bool) {
	storage := elem.Cast[E](v.raw)
	if v.strides == nil {
		return storage[:v.size:v.size], true
	}
	gathered := make([]E, v.size)
	v.eachRun(func(index, offset, n, stride int) {
		run := gathered[index : index+n]
		if stride == 1 {
			copy(run, storage[offset:])
			return
		}
		for i := range run {
			run[i] = storage[offset+i*stride]
		}
	})
	return gathered, false
}
