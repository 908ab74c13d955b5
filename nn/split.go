package nn

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Split cuts the channels of x into parts of the given widths, which must be
// positive and add up to the last axis. Use it to take a fused projection apart into
// q, k and v, because Gorgonia may merge two results of its own Slice by mistake.
//
// A part may go unused. A LispMachine would treat an unused part as a cost, so give
// that machine g.SubgraphRoots(cost).
func Split(x *gorgonia.Node, widths ...int) (gorgonia.Nodes, error) {
	b := newBuilder("Split")
	shape, d := b.channels("x", x)
	b.spec.GradAdds = true
	left := d.cols
	for _, width := range widths {
		b.require(width > 0, "widths are %v, must be positive", widths)
		left = max(-1, left-width)
	}
	b.require(left == 0, "widths are %v, must add up to the %d channels of x", widths, d.cols)
	if err := b.failure(); err != nil {
		return nil, err
	}
	parts, offset := make(gorgonia.Nodes, len(widths)), 0
	for i, width := range widths {
		c := channels{d, offset, width}
		var err error
		if parts[i], err = b.build(withWidth(shape, width), &sliceChannels[float32]{c}, &sliceChannels[float64]{c}); err != nil {
			return nil, err
		}
		offset += width
	}
	return parts, nil
}

// channels are some adjacent columns of a matrix.
type channels struct {
	whole         dims
	offset, width int
}

// sliceChannels takes the whole matrix, and gives the channels.
type sliceChannels[T elem.Float] struct{ channels }

func (k *sliceChannels[T]) Transposed() graph.Transposable[T] { return &padChannels[T]{k.channels} }

func (k *sliceChannels[T]) Forward(out []T, in graph.Args[T]) error {
	forwardJob(k, out, in).runAndRelease(dims{k.whole.rows, k.width})
	return nil
}

func (k *sliceChannels[T]) forwardRows(j *job[T], r parallel.Range) {
	for i := r.From; i < r.To; i++ {
		copy(j.row(j.out, i), rowOf(j.in.Floats(0), i, k.whole.cols)[k.offset:])
	}
}

// padChannels takes the channels, and gives the whole matrix with zeros in the others.
type padChannels[T elem.Float] struct{ channels }

func (k *padChannels[T]) Transposed() graph.Transposable[T] { return &sliceChannels[T]{k.channels} }

func (k *padChannels[T]) Forward(out []T, in graph.Args[T]) error {
	forwardJob(k, out, in).runAndRelease(k.whole)
	return nil
}

func (k *padChannels[T]) forwardRows(j *job[T], r parallel.Range) {
	for i := r.From; i < r.To; i++ {
		row, dy := j.row(j.out, i), rowOf(j.in.Floats(0), i, k.width)
		if part := row[k.offset:][:k.width]; j.in.Add {
			vecmath.Add(part, part, dy)
		} else {
			clear(row[:k.offset])
			copy(part, dy)
			clear(row[k.offset+k.width:])
		}
	}
}
