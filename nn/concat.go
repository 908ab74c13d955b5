package nn

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
)

// Concat joins the parts along an axis, which is counted from 0. The parts must have
// the same dtype, and the same shape apart from that axis.
//
// Use it instead of Gorgonia's Concat, whose gradient is made of slices that Gorgonia
// merges by mistake at widths such as 256 and 384.
func Concat(axis int, parts ...*gorgonia.Node) (*gorgonia.Node, error) {
	b := newBuilder("Concat")
	b.require(len(parts) > 0, "there are no parts, must be at least one")
	var shape []int
	offsets := []int{0}
	for i, part := range parts {
		name := fmt.Sprint("part ", i)
		own := b.add(graph.Data(name, part))
		if i == 0 {
			b.require(len(own) > 0, "%s is a scalar, must have an axis to join along", name)
			b.require(0 <= axis && axis < len(own), "axis is %d, must be from 0 to %d for parts of shape %v", axis, len(own)-1, own)
			shape = slices.Clone(own)
		}
		if b.err != nil {
			break
		}
		fits := len(own) == len(shape) && slices.Equal(own[:axis], shape[:axis]) && slices.Equal(own[axis+1:], shape[axis+1:])
		b.require(fits, "%s has shape %v, must match the %v of part 0 on every axis but %d", name, own, shape, axis)
		if fits {
			offsets = append(offsets, offsets[i]+dense.Len(own[axis:]))
		}
	}
	if err := b.failure(); err != nil {
		return nil, err
	}
	whole := dims{dense.Len(shape[:axis]), offsets[len(parts)]}
	shape[axis] = whole.cols / dense.Len(shape[axis+1:])
	return b.buildByRows(shape, whole, &concat[float32]{offsets}, &concat[float64]{offsets})
}

// concat takes the parts. It sees the result as a matrix with a row for each index of
// the axes before the joined one, in which part i has the columns from offsets[i] up
// to offsets[i+1].
type concat[T elem.Float] struct{ offsets []int }

func (k *concat[T]) forwardRows(j *job[T], r parallel.Range) {
	for part, end := range k.offsets[1:] {
		start, x := k.offsets[part], j.in.Floats(part)
		for i := r.From; i < r.To; i++ {
			copy(j.row(j.out, i)[start:], rowOf(x, i, end-start))
		}
	}
}

func (k *concat[T]) backwardRows(j *job[T], r parallel.Range) {
	for part, end := range k.offsets[1:] {
		start, dx := k.offsets[part], j.grads[part]
		for i := r.From; i < r.To && dx != nil; i++ {
			copy(rowOf(dx, i, end-start), j.row(j.dy, i)[start:])
		}
	}
}
