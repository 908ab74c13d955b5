package nn

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Dropout sets each element of x to 0 with probability p, and divides the others
// by 1-p. p is at least 0 and below 1. No mask is stored: the backward pass computes
// it again. The mask is the same on every CPU.
//
// With a number as the seed, each run draws a new mask, and a program that builds
// the same graph with the same seed gets the same sequence of them. With a scalar
// node, such as the number of the step, the mask depends on its value alone, so
// training can resume bit for bit. Either way, each Dropout of a graph has masks
// of its own, even if they all share one seed.
//
// For evaluation, pass a p of 0, or run the graph with machine.WithEvalMode or
// gorgonia.EvalMode. The result then equals x. Gorgonia's TapeMachine and
// LispMachine store their mode in the graph, so all such machines of one graph have
// the mode of the newest. With them, give evaluation a graph of its own.
func Dropout[S int | int64 | uint64 | *gorgonia.Node](x *gorgonia.Node, p float64, seed S) (*gorgonia.Node, error) {
	b := newBuilder("Dropout")
	shape := b.elementwise("x", x)
	b.require(0 <= p && p < 1, "p is %v, must be at least 0 and below 1", p)
	b.add(graph.Seed(seed))
	return b.build(shape, &dropout[float32]{p}, &dropout[float64]{p})
}

// dropout takes x and the seed. It is its own transpose.
type dropout[T elem.Float] struct{ p float64 }

func (k *dropout[T]) Transposed() graph.Transposable[T] { return k }

func (k *dropout[T]) Forward(out []T, in graph.Args[T]) error {
	forwardJob(k, out, in).runAndRelease(elementDims(len(out)))
	return nil
}

func (k *dropout[T]) forwardRows(j *job[T], r parallel.Range) {
	y, x := j.part(j.out, r), j.input(0, r)
	if k.p > 0 && j.in.Training(1) {
		vecmath.Drop(y, x, vecmath.NewMask(k.p, j.in.Seed(1)), uint64(r.From))
	} else {
		copy(y, x)
	}
}
