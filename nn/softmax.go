package nn

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// SoftMax returns exp(x) / Σ exp(x) along the last axis. An element of -Inf gets the
// probability 0. A row that holds NaN or +Inf, or only -Inf, becomes NaN.
//
// Use it and [LogSoftMax] instead of Gorgonia's ops of the same names. Gorgonia merges
// those two if they have the same operand, and its Log of a SoftMax changes the SoftMax.
func SoftMax(x *gorgonia.Node) (*gorgonia.Node, error) { return newSoftmax("SoftMax", x, false) }

// LogSoftMax returns x - log Σ exp(x) along the last axis. That is the logarithm of
// [SoftMax], but it stays finite where the probability would round to 0.
func LogSoftMax(x *gorgonia.Node) (*gorgonia.Node, error) { return newSoftmax("LogSoftMax", x, true) }

func newSoftmax(name string, x *gorgonia.Node, log bool) (*gorgonia.Node, error) {
	b := newBuilder(name)
	b.spec.InPlace, b.spec.GradInPlace, b.spec.ReadsResult = true, true, true
	shape, d := b.channels("x", x)
	return b.buildByRows(shape, d, softmax[float32]{log}, softmax[float64]{log})
}

// softmax takes x.
type softmax[T elem.Float] struct{ log bool }

func (k softmax[T]) forwardRows(j *job[T], r parallel.Range) {
	vecmath.Softmax(j.part(j.out, r), j.input(0, r), j.cols, k.log)
}

func (k softmax[T]) backwardRows(j *job[T], r parallel.Range) {
	var y []T
	if j.in.Result != nil {
		y = j.part(j.in.Result, r)
	} else { // the machine has not kept the result
		var loan pool.Loan
		y, loan = pool.Borrow[T]((r.To - r.From) * j.cols)
		defer loan.Release()
		vecmath.Softmax(y, j.input(0, r), j.cols, k.log)
	}
	vecmath.SoftmaxGrad(j.part(j.grads[0], r), y, j.part(j.dy, r), j.cols, k.log)
}
