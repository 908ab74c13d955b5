package nn

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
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
// It computes the logits of a few tokens at a time, and none for ignored tokens, so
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
// which takes a third longer.
func LinearLogProbs[L *gorgonia.Node | []int](x, w *gorgonia.Node, labels L, opts ...LossOption) (*gorgonia.Node, error) {
	b := newBuilder("LinearLogProbs")
	h, tokens := newHead(b, x, w, labels, opts)
	if len(tokens) == 0 {
		tokens = []int{1}
	}
	return b.build(tokens, &linearLogProbs[float32]{headKernel[float32]{h}}, &linearLogProbs[float64]{headKernel[float64]{h}})
}

// A head is a model's last projection together with its labels.
type head struct {
	x      dims
	w      weightMatrix
	labels indexRange
	lossSettings
}

// newHead adds the inputs of a fused loss. It also returns the axes of x that count
// tokens.
func newHead[L *gorgonia.Node | []int](b *builder, x, w *gorgonia.Node, labels L, opts []LossOption) (head, []int) {
	shape, d := b.activation("x", x)
	weight := b.projectionWeight(w, d.cols)
	h := head{d, weight, labelsFor(b, shape, weight.rows, labels), applyOptions(b, opts)}
	b.require(!h.capped || 0x1p-126 <= h.logitCap && h.logitCap <= math.MaxFloat32,
		"logit cap is %v, must be positive and within the range of float32", h.logitCap)
	b.spec.Saved, b.spec.GradsEarly = h.workspaceSize(), true
	return h, shape[:len(shape)-1]
}

const (
	// cachedLogits is a number of logits that is too small to be worth dividing.
	cachedLogits = 1 << 20
	// Each chunk of tokens reads w and adds to its gradient. So small chunks cost
	// time, and large ones memory.
	minChunk, maxChunk = 32, 512
)

// chunkRows returns how many tokens have their logits computed at a time.
func (h head) chunkRows() int {
	rows := max(minChunk, min(maxChunk, 2*h.x.cols, (h.x.rows+2)/3), cachedLogits/h.w.rows)
	return min(rows, h.x.rows)
}

// workspaceSize returns the number of elements in a chunk's rows of x and logits.
func (h head) workspaceSize() int { return h.chunkRows() * (h.x.cols + h.w.rows) }

// A headKernel takes x, w and the labels. It has the arithmetic that the two fused
// losses share. Where the machine provides Args.Saved, that is its workspace.
type headKernel[T dense.Float] struct{ head }

// compute sets j.losses to each token's cross-entropy, or to 0 if it is ignored. It
// also sets those of dx and dw that are not nil to the gradients of
//
//	j.factor · Σ j.dy[token] · j.losses[token]
//
// in which a nil j.dy stands for ones. The job must have read the labels.
func (k *headKernel[T]) compute(j *job[T], dx, dw []T) error {
	p, err := newProjection(k.w, j.in)
	if err != nil {
		return err
	}
	workspace := j.in.Saved
	if workspace == nil {
		var s scratch[T]
		workspace, s = borrow[T](k.workspaceSize())
		defer s.release()
	}
	j.wantsGradient = dx != nil || dw != nil
	clear(pool.Resize(&j.losses, k.x.rows))

	x, width, height, mode := j.in.Floats(0), k.x.cols, k.chunkRows(), gemm.Set
	for next := j.nextChunk(0, height, dx, width); len(j.chunk) > 0; next = j.nextChunk(next, height, dx, width) {
		tokens, logits := workspace[:len(j.chunk)*width], workspace[height*width:][:len(j.chunk)*p.out]
		for i, token := range j.chunk {
			copy(rowOf(tokens, i, width), rowOf(x, token, width))
		}
		p.forward(logits, tokens)
		j.out = logits
		j.run(dims{len(j.chunk), p.out}) // leaves the gradient of the logits in their place

		if dw != nil {
			p.weightGradient(dw, logits, tokens, mode)
			mode = gemm.Add
		}
		if dx != nil {
			p.inputGradient(tokens, logits, gemm.Set)
			for i, token := range j.chunk {
				copy(rowOf(dx, token, width), rowOf(tokens, i, width))
			}
		}
	}
	if mode == gemm.Set { // no token has a label
		clear(dw)
	}
	return nil
}

// nextChunk sets j.chunk to at most n tokens that have a label, from the given token
// on, and returns where it stopped. It clears the rows of dx, if any, that it skips.
func (j *job[T]) nextChunk(token, n int, dx []T, width int) int {
	j.chunk = j.chunk[:0]
	for ; token < len(j.indices) && len(j.chunk) < n; token++ {
		if j.indices[token] >= 0 {
			j.chunk = append(j.chunk, token)
		} else if dx != nil {
			clear(rowOf(dx, token, width))
		}
	}
	return token
}

// forwardRows computes the losses of some rows of a chunk's logits, and replaces the
// logits with their gradient if one is wanted.
func (k *headKernel[T]) forwardRows(j *job[T], r parallel.Range) {
	var capped []T
	if k.capped {
		var s scratch[T]
		capped, s = borrow[T](j.cols)
		defer s.release()
	}
	for i := r.From; i < r.To; i++ {
		token, row := j.chunk[i], j.row(j.out, i)
		label, logits, factor := int(j.indices[token]), row, j.factor
		if k.capped {
			copy(capped, row)
			vecmath.SoftCap(capped, T(k.logitCap))
			logits = capped
		}
		loss, sum := tokenLoss(row, logits, label)
		j.losses[token] = loss
		if !j.wantsGradient {
			continue
		}
		if j.dy != nil {
			factor *= j.dy[token]
		}
		tokenGradient(row, sum, label, factor)
		if k.capped {
			vecmath.SoftCapGrad(row, capped, T(k.logitCap))
		}
	}
}

// linearCrossEntropy computes the gradients for a dy of 1 in Forward, if the machine
// allows that. Backward then only scales them.
type linearCrossEntropy[T dense.Float] struct{ headKernel[T] }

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
			j.runAndRelease(elementsOf(grad))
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
type linearLogProbs[T dense.Float] struct{ headKernel[T] }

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
	if err := k.compute(j, dx, dw); err != nil {
		return err
	}
	for token := range out {
		out[token] = T(0 - j.losses[token]) // 0 stays +0
	}
	return nil
}

// scale multiplies the job's out by its factor.
type scale[T dense.Float] struct{}

func (scale[T]) forwardRows(j *job[T], r parallel.Range) {
	vecmath.Scale(j.part(j.out, r), j.part(j.out, r), j.factor)
}
