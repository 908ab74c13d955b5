// Package strided describes reshapes, transposes, slices and broadcasts of an array
// without moving its elements, and copies any part of such a view.
package strided

import "slices"

// A Dim is one level of a loop nest: Size elements that lie Stride apart. A
// stride of 0 repeats an element.
type Dim struct{ Size, Stride int }

// A View lists elements of an array in the order of a loop nest, whose outermost
// level comes first. It has no shape of its own, so a reshape leaves it as it is.
// Its dims are as few as possible: none has size 1, and no two could be merged.
type View struct {
	Offset int
	Dims   []Dim
}

// Whole returns the view of all n elements of an array, in order.
func Whole(n int) View { return newView(0, []Dim{{n, 1}}) }

// Of returns the view of a tensor that has the given stride along each axis.
func Of(shape, strides []int) *View {
	dims := make([]Dim, len(shape))
	for axis, size := range shape {
		dims[axis] = Dim{size, strides[axis]}
	}
	v := newView(0, dims)
	return &v
}

// newView joins lists of dims into a view.
func newView(offset int, lists ...[]Dim) View {
	v := View{Offset: offset}
	for _, d := range slices.Concat(lists...) {
		switch last := len(v.Dims) - 1; {
		case d.Size == 1:
		case last >= 0 && v.Dims[last].Stride == d.Size*d.Stride:
			v.Dims[last] = Dim{v.Dims[last].Size * d.Size, d.Stride}
		default:
			v.Dims = append(v.Dims, d)
		}
	}
	return v
}

// Len returns the number of elements in the view.
func (v View) Len() int { return count(v.Dims) }

func count(dims []Dim) int {
	n := 1
	for _, d := range dims {
		n *= d.Size
	}
	return n
}

// Equal reports whether two views list the same elements in the same order.
func (v View) Equal(w View) bool { return v.Offset == w.Offset && slices.Equal(v.Dims, w.Dims) }

// IsContiguous reports whether the elements lie side by side, in order.
func (v View) IsContiguous() bool {
	return len(v.Dims) == 0 || len(v.Dims) == 1 && v.Dims[0].Stride == 1
}

// IsWhole reports whether v is all of an array of n elements, in order.
func (v View) IsWhole(n int) bool {
	return len(v.Dims) == 1 && v.Dims[0] == Dim{n, 1} || len(v.Dims) == 0 && n == 1
}

// Index returns where element i of the view lies in the array.
func (v View) Index(i int) int {
	at := v.Offset
	for level := len(v.Dims) - 1; level > 0; level-- {
		d := v.Dims[level]
		at, i = at+i%d.Size*d.Stride, i/d.Size
	}
	if len(v.Dims) > 0 {
		at += i * v.Dims[0].Stride
	}
	return at
}

// Split gives the view a shape, and returns the dims that make up each axis. It
// reports false if an axis would end in the middle of a dim, as when a transposed
// [2,3] is reshaped to [2,3]. The methods that change a view fail in the same case.
// They succeed on a contiguous copy.
func (v View) Split(shape ...int) (axes [][]Dim, ok bool) {
	rest := slices.Clone(v.Dims)
	axes = make([][]Dim, len(shape))
	for axis, size := range shape {
		for size > 1 {
			d := rest[0]
			switch {
			case size%d.Size == 0:
				rest = rest[1:]
			case d.Size%size == 0:
				rest[0].Size /= size
				d = Dim{size, d.Stride * rest[0].Size}
			default:
				return nil, false
			}
			axes[axis], size = append(axes[axis], d), size/d.Size
		}
	}
	return axes, true
}

// Transpose takes v as having the given shape, and makes axis order[i] its axis i.
func (v View) Transpose(shape, order []int) (View, bool) {
	axes, ok := v.Split(shape...)
	if !ok {
		return View{}, false
	}
	moved := make([][]Dim, len(order))
	for i, axis := range order {
		moved[i] = axes[axis]
	}
	return newView(v.Offset, moved...), true
}

// Slice takes v as [outer, length, inner], and keeps n entries of the middle axis.
// They begin at start and are step apart.
func (v View) Slice(outer, length, inner, start, n, step int) (View, bool) {
	if n == length {
		return v, true
	}
	axes, ok := v.Split(outer, length, inner)
	if !ok || len(axes[1]) != 1 {
		return View{}, false
	}
	stride := axes[1][0].Stride
	return newView(v.Offset+start*stride, axes[0], []Dim{{n, step * stride}}, axes[2]), true
}

// Repeat takes v as [outer, inner], and returns it as [outer, times, inner].
func (v View) Repeat(outer, times, inner int) (View, bool) {
	axes, ok := v.Split(outer, inner)
	if !ok {
		return View{}, false
	}
	return newView(v.Offset, axes[0], []Dim{{times, 0}}, axes[1]), true
}

// Unrepeat returns v without its repetitions, and a second view that restores the
// repetitions when it is applied to a contiguous copy of the first.
func (v View) Unrepeat() (distinct, repeats View) {
	kept, dims, stride := []Dim{}, slices.Clone(v.Dims), 1
	for level, d := range slices.Backward(v.Dims) {
		if d.Stride != 0 {
			kept = slices.Insert(kept, 0, d)
			dims[level].Stride, stride = stride, stride*d.Size
		}
	}
	return newView(v.Offset, kept), newView(0, dims)
}

// Parts returns the largest number of equal parts into which both v and its array
// of n elements can be cut, so that each part of v lies in the same part of the
// array. Every divisor of that number will do too.
func (v View) Parts(n int) int {
	if len(v.Dims) == 0 {
		return 1
	}
	first, last := v.Dims[0], v.Offset // the last element of the first part
	for _, d := range v.Dims[1:] {
		last += (d.Size - 1) * d.Stride
	}
	if first.Size*first.Stride == n && last < first.Stride {
		return first.Size
	}
	return 1
}
