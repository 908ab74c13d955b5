package nn

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A LinearOption changes a setting of [Linear] from its default.
type LinearOption func(*linearSettings)

type linearSettings struct {
	biased bool
	bias   *gorgonia.Node
}

// WithBias adds b, which has an entry for each output, to every token's result.
func WithBias(b *gorgonia.Node) LinearOption {
	return func(s *linearSettings) { s.biased, s.bias = true, b }
}

// Linear returns x·wᵀ. The weight w is [out, in], as checkpoints store it, x is
// [..., in], and the result is [..., out]. w may be a frozen weight in 16 bits.
// Under machine.WithBFloat16 the products of both passes may round their operands.
func Linear(x, w *gorgonia.Node, opts ...LinearOption) (*gorgonia.Node, error) {
	b := newBuilder("Linear")
	shape, d := b.channels("x", x)
	weight := b.projectionWeight(w, d.cols)
	b.spec.GradAdds = true
	s := applyOptions(b, opts)
	if s.biased {
		n := b.vector("bias", s.bias)
		b.require(n == weight.rows, "bias has %d entries, must have one for each of the %d rows of w", n, weight.rows)
	}
	return b.build(withWidth(shape, weight.rows), &linear[float32]{weight, s.biased}, &linear[float64]{weight, s.biased})
}

// linear takes x, w and perhaps a bias. Its jobs handle only the bias.
type linear[T elem.Float] struct {
	w      weightMatrix
	biased bool
}

func (k *linear[T]) Forward(out []T, in graph.Args[T]) error {
	p, err := newProjection(k.w, in)
	if err != nil {
		return err
	}
	p.forward(out, in.Floats(0))
	if k.biased {
		forwardJob(k, out, in).runAndRelease(dims{len(out) / p.out, p.out})
	}
	return nil
}

func (k *linear[T]) forwardRows(j *job[T], r parallel.Range) {
	for i := r.From; i < r.To; i++ {
		vecmath.Add(j.row(j.out, i), j.row(j.out, i), j.in.Floats(2))
	}
}

// Transposed gives the gradient of x as a step of its own, which does not read x. So
// x is not held for the backward pass if w and the bias are frozen.
func (k *linear[T]) Transposed() graph.Transposable[T] { return linearInputGradient[T]{k} }

// Backward gives the gradients of w and the bias.
func (k *linear[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	p, err := newProjection(k.w, in)
	if err != nil {
		return err
	}
	if k.biased && grads[2] != nil {
		j := backwardJob(k, grads, dy, in)
		j.runSumming(dims{len(dy) / p.out, p.out}, grads[2])
		j.release()
	}
	if grads[1] != nil {
		p.weightGradient(grads[1], dy, in.Floats(0), gemm.Set)
	}
	return nil
}

func (k *linear[T]) backwardRows(j *job[T], r parallel.Range) {
	vecmath.SumColumns(j.partialSum(0, r), j.part(j.dy, r))
}

// linearInputGradient takes the inputs of a linear, with dy in place of x.
type linearInputGradient[T elem.Float] struct{ of *linear[T] }

func (k linearInputGradient[T]) Transposed() graph.Transposable[T] { return &linear[T]{w: k.of.w} }

func (k linearInputGradient[T]) Forward(dx []T, in graph.Args[T]) error {
	p, err := newProjection(k.of.w, in)
	if err == nil {
		p.inputGradient(dx, in.Floats(0), gemm.Mode(in.Add))
	}
	return err
}
