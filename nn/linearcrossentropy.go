package nn

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// LinearCrossEntropy returns the [CrossEntropy] of [Linear](x, w), for an x of
// [..., width] and a w of [classes, width]. It makes the logits of some tokens
// at a time, and none for those that are ignored, so a large vocabulary takes
// little memory: at most that of 512 tokens' logits, or of a million.
//
// On package machine it is as fast as the two ops, since the forward pass also
// finds the gradients. On a stock machine the backward pass makes the logits again.
func LinearCrossEntropy[L *gorgonia.Node | []int](x, w *gorgonia.Node, labels L) (*gorgonia.Node, error) {
	b := newBuilder("LinearCrossEntropy")
	shape, g := b.activation("x", x)
	classes := b.weight(w, g.cols)
	h := head{g, grid{classes, g.cols}, labelsFor(b, shape, classes, labels)}
	b.spec.Saved, b.spec.GradsEarly = h.workSize(), true
	return b.build(nil, &headLoss[float32]{h}, &headLoss[float64]{h})
}

// A head is the sizes of a model's last projection, with the rule for its labels.
type head struct {
	x, w   grid
	labels indexRange
}

const (
	// cachedLogits is how many logits are too few to be worth dividing.
	cachedLogits = 1 << 20
	// Each chunk reads w and adds to its gradient, so short chunks cost time, and
	// tall ones memory.
	minChunk, maxChunk = 32, 512
)

// chunkRows returns how many tokens have their logits made at a time.
func (h head) chunkRows() int {
	rows := max(minChunk, min(maxChunk, 2*h.x.cols, (h.x.rows+2)/3), cachedLogits/h.w.rows)
	return min(rows, h.x.rows)
}

// workSize returns the elements in a chunk's tokens and logits.
func (h head) workSize() int { return h.chunkRows() * (h.x.cols + h.w.rows) }

// headLoss takes x, w and the labels. With Args.Saved, which is its space to work
// in, Forward finds the gradients for a dy of 1.
type headLoss[T dense.Float] struct{ head }

func (k *headLoss[T]) Forward(out []T, in graph.Args[T]) (err error) {
	out[0], err = k.compute(in.Grad(0), in.Grad(1), in.Saved, 1, in)
	return err
}

func (k *headLoss[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	if in.Saved == nil {
		_, err := k.compute(grads[0], grads[1], nil, dy[0], in)
		return err
	}
	for _, grad := range grads {
		if dy[0] != 1 {
			j := forwardJob(rescale[T]{}, grad, in)
			j.factor = dy[0]
			j.runOnce(column(grad))
		}
	}
	return nil
}

// compute returns the loss, and sets those of dx and dw that are not nil to the
// gradients of dy · loss. It borrows space if work is nil.
func (k *headLoss[T]) compute(dx, dw, work []T, dy T, in graph.Args[T]) (T, error) {
	j := forwardJob(k, nil, in)
	defer j.release()
	weight, err := j.readLabels(k.labels, 2)
	if err != nil {
		return 0, err
	}
	if work == nil {
		var s scratch[T]
		work, s = borrow[T](k.workSize())
		defer s.release()
	}
	x, w, width, height := in.Floats(0), in.Floats(1), k.x.cols, k.chunkRows()
	tokens, logits := work[:height*width], work[height*width:]
	j.out, j.factor = logits, T(float64(dy)*weight)
	if dx != nil || dw != nil {
		j.dy = logits
	}

	var sum float64
	mode := gemm.Set
	for next := 0; next < k.x.rows; {
		if next = j.pick(next, height, dx, width); len(j.picked) == 0 {
			break
		}
		p := projection{len(j.picked), width, k.w.rows}
		for i, token := range j.picked {
			copy(rowOf(tokens, i, width), rowOf(x, token, width))
		}
		project(p, logits, tokens, w, in.BFloat16)
		pool.Resize(&j.losses, p.rows)
		j.run(grid{p.rows, p.out})
		sum += j.totalLoss()

		weightGradient(p, dw, logits, tokens, mode, in.BFloat16)
		mode = gemm.Add
		if dx != nil {
			inputGradient(p, tokens, logits, w, gemm.Set, in.BFloat16)
			for i, token := range j.picked {
				copy(rowOf(dx, token, width), rowOf(tokens, i, width))
			}
		}
	}
	if mode == gemm.Set { // no token has a label
		clear(dw)
	}
	return T(sum * weight), nil
}

// pick lists up to n tokens that have a label, from the given one on, and returns
// where it stopped. It clears the rows of dx, if any, that it passes over.
func (j *job[T]) pick(token, n int, dx []T, width int) int {
	j.picked = j.picked[:0]
	for ; token < len(j.indices) && len(j.picked) < n; token++ {
		if j.indices[token] >= 0 {
			j.picked = append(j.picked, token)
		} else if dx != nil {
			clear(rowOf(dx, token, width))
		}
	}
	return token
}

// forwardBand finds the losses of a chunk's logits. If a gradient is wanted, it
// leaves theirs in their place.
func (k *headLoss[T]) forwardBand(j *job[T], b band) {
	for i := b.from; i < b.to; i++ {
		logits, label := j.row(j.out, i), int(j.indices[j.picked[i]])
		loss, sum := tokenLoss(logits, logits, label)
		if j.losses[i] = loss; j.dy != nil {
			tokenGradient(logits, sum, label, j.factor)
		}
	}
}

// rescale multiplies the job's out by its factor.
type rescale[T dense.Float] struct{}

func (rescale[T]) forwardBand(j *job[T], b band) {
	vecmath.Scale(j.part(j.out, b), j.part(j.out, b), j.factor)
}
