package nn

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A LossOption changes a setting of [LinearCrossEntropy] or [LinearLogProbs] from
// its default.
type LossOption func(*lossSettings)

type lossSettings struct {
	capped   bool
	logitCap float64
}

// WithLogitCap replaces each logit with c·tanh(logit/c), as Gemma 2 does with its
// final_logit_softcapping. c must be positive, and within the range of float32.
func WithLogitCap(c float64) LossOption {
	return func(s *lossSettings) { s.capped, s.logitCap = true, c }
}

// LinearCrossEntropy returns the [CrossEntropy] of [Linear](x, w), for an x of
// [..., width] and a w of [classes, width]. w may be a frozen weight in 16 bits.
//
// It computes a part of the logits at a time, and none for ignored tokens, so
// a large vocabulary takes little memory. It holds the logits of at most 512 tokens,
// or a million logits if that is more.
//
// On package machine it is as fast as the two ops, because the forward pass also
// computes the gradients. On Gorgonia's TapeMachine and LispMachine, the backward
// pass computes the logits again.
func LinearCrossEntropy[L *gorgonia.Node | []int](x, w *gorgonia.Node, labels L, opts ...LossOption) (*gorgonia.Node, error) {
	b := newBuilder("LinearCrossEntropy")
	h, _ := newHead(b, x, w, labels, opts)
	return b.build(nil, &linearCrossEntropy[float32]{headKernel[float32]{h}}, &linearCrossEntropy[float64]{headKernel[float64]{h}})
}

// LinearLogProbs returns each token's log-probability of its label: the
// [LogSoftMax] of [Linear](x, w), at the label. It is 0 for a token whose label is
// negative. The result has the shape of x without its last axis, or [1] if x is a
// vector. The arguments and the memory are those of [LinearCrossEntropy].
//
// Each token may get any gradient, so weighted losses, preference losses such as
// DPO, and perplexity can be built on it. If w is frozen, it takes as long as
// LinearCrossEntropy. If w is trained, the backward pass computes the logits again,
// so it takes about a third longer.
func LinearLogProbs[L *gorgonia.Node | []int](x, w *gorgonia.Node, labels L, opts ...LossOption) (*gorgonia.Node, error) {
	b := newBuilder("LinearLogProbs")
	h, tokens := newHead(b, x, w, labels, opts)
	if len(tokens) == 0 {
		tokens = []int{1}
	}
	return b.build(tokens, &linearLogProbs[float32]{headKernel[float32]{h}}, &linearLogProbs[float64]{headKernel[float64]{h}})
}

// linearCrossEntropy computes the gradients for a dy of 1 in Forward, if the machine
// allows that. Backward then only scales them.
type linearCrossEntropy[T elem.Float] struct{ headKernel[T] }

func (k *linearCrossEntropy[T]) Forward(out []T, in graph.Args[T]) (err error) {
	out[0], err = k.meanLoss(in.Grad(0), in.Grad(1), 1, in)
	return err
}

func (k *linearCrossEntropy[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	if in.Saved == nil {
		_, err := k.meanLoss(grads[0], grads[1], dy[0], in)
		return err
	}
	for _, grad := range grads {
		if dy[0] != 1 {
			j := forwardJob(scale[T]{}, grad, in)
			j.factor = dy[0]
			j.runAndRelease(elementDims(len(grad)))
		}
	}
	return nil
}

// meanLoss returns the loss, and sets dx and dw to the gradients of dy · loss.
func (k *linearCrossEntropy[T]) meanLoss(dx, dw []T, dy T, in graph.Args[T]) (T, error) {
	j := forwardJob(k, nil, in)
	defer j.release()
	weight, err := j.readLabels(k.labels, 2)
	if err != nil {
		return 0, err
	}
	j.factor = T(float64(dy) * weight)
	err = k.compute(j, dx, dw)
	return T(j.totalLoss() * weight), err
}

// linearLogProbs uses the fact that a token's row of dx depends on that token's dy
// alone. If w is frozen, Forward computes dx for a dy of 1, and Backward scales its
// rows. dw mixes the tokens, so it has to wait for dy.
type linearLogProbs[T elem.Float] struct{ headKernel[T] }

func (k *linearLogProbs[T]) Forward(out []T, in graph.Args[T]) error {
	var dx []T
	if in.Grad(1) == nil {
		dx = in.Grad(0)
	}
	return k.logProbs(out, dx, nil, nil, in)
}

func (k *linearLogProbs[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	if in.Saved == nil || grads[1] != nil {
		return k.logProbs(nil, grads[0], grads[1], dy, in)
	}
	j := backwardJob(k, grads, dy, in)
	defer j.release()
	if err := j.readIndices(k.labels, 2); err != nil {
		return err
	}
	j.run(k.x)
	return nil
}

// backwardRows leaves the zeros of an ignored token, even if its dy is not finite.
func (k *linearLogProbs[T]) backwardRows(j *job[T], r parallel.Range) {
	for token := r.From; token < r.To; token++ {
		if dx := j.row(j.grads[0], token); j.indices[token] >= 0 {
			vecmath.Scale(dx, dx, j.dy[token])
		}
	}
}

// logProbs sets those of out, dx and dw that are not nil. A nil dy stands for ones.
func (k *linearLogProbs[T]) logProbs(out, dx, dw, dy []T, in graph.Args[T]) error {
	j := forwardJob(k, nil, in)
	defer j.release()
	if err := j.readIndices(k.labels, 2); err != nil {
		return err
	}
	j.factor, j.dy = -1, dy // a log-probability is the negative of a loss
	j.hasSums = out == nil && in.Saved != nil
	if err := k.compute(j, dx, dw); err != nil {
		return err
	}
	for token := range out {
		out[token] = T(0 - j.losses[token]) // 0 stays +0
	}
	return nil
}

// scale multiplies the job's out by its factor.
type scale[T elem.Float] struct{}

func (scale[T]) forwardRows(j *job[T], r parallel.Range) {
	vecmath.Scale(j.part(j.out, r), j.part(j.out, r), j.factor)
}
