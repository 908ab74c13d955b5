package nn

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// This file has the arithmetic that LinearCrossEntropy and LinearLogProbs share. It
// computes the logits one tile at a time: a chunk of tokens by a block of classes.
//
// The gradient of a logit needs its token's softmax denominator, which is known only
// after the last block. A token's row of dx can be summed without it and divided at the
// end, as FlashAttention does with its output. But dw mixes the tokens. So a pass that
// computes both dw and the denominators uses tiles that span all classes, and have few
// tokens. Every other pass uses squarer tiles, which stay in the cache and read w less often.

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
	shape, d := b.channels("x", x)
	weight := b.projectionWeight(w, d.cols)
	h := head{d, weight, labelsFor(b, shape, weight.rows, labels), applyOptions(b, opts)}
	b.require(!h.capped || 0x1p-126 <= h.logitCap && h.logitCap <= math.MaxFloat32,
		"logit cap is %v, must be positive and within the range of float32", h.logitCap)
	b.spec.Saved, b.spec.GradsEarly = h.workspaceSize(), true
	return h, shape[:len(shape)-1]
}

const (
	// cachedLogits is the size of a tile that stays in the cache.
	cachedLogits = 1 << 20
	// A tile that spans all classes has from minChunk to maxChunk tokens. Each chunk
	// reads w and adds to its gradient, so small chunks cost time, and large ones memory.
	minChunk, maxChunk = 32, 512
)

// wideTile returns the size of a tile that spans all classes.
func (h head) wideTile() dims {
	rows := max(minChunk, min(maxChunk, 2*h.x.cols, (h.x.rows+2)/3), cachedLogits/h.w.rows)
	return dims{min(rows, h.x.rows), h.w.rows}
}

// cachedTile returns the size of a tile that need not span all classes.
func (h head) cachedTile() dims {
	rows := min(h.x.rows, max(2*maxChunk, cachedLogits/h.w.rows))
	return dims{rows, min(h.w.rows, cachedLogits/rows)}
}

// workspaceSize returns the room for two numbers for each token, and for a tile with
// its rows of x and dx.
func (h head) workspaceSize() int {
	size := func(tile dims) int { return 2*h.x.rows + 2*tile.rows*h.x.cols + tile.size() }
	if h.w.format != elem.Plain { // there is no dw
		return size(h.cachedTile())
	}
	return max(size(h.wideTile()), size(h.cachedTile()))
}

// A headPass is the state of a job that goes through the tiles.
type headPass[T elem.Float] struct {
	// A token's softmax is exp(logit - largest[token]) / sums[token].
	largest, sums []T
	// hasSums says that the forward pass has left those two in Args.Saved.
	hasSums       bool
	wantsGradient bool
	firstClass    int // of the present tile
	dxRows        []T // of the present chunk
}

// A headKernel takes x, w and the labels. Where the machine provides Args.Saved, that
// is its workspace.
type headKernel[T elem.Float] struct{ head }

// compute sets j.losses to each token's cross-entropy, or to 0 if it is ignored. It
// also sets those of dx and dw that are not nil to the gradients of
//
//	j.factor · Σ j.dy[token] · j.losses[token]
//
// in which a nil j.dy stands for ones. The job must have read the labels.
func (k *headKernel[T]) compute(j *job[T], dx, dw []T) error {
	whole, err := newProjection(k.w, j.in)
	if err != nil {
		return err
	}
	workspace, loan := pool.OrBorrow(j.in.Saved, k.workspaceSize())
	defer loan.Release()
	take := func(n int) (part []T) {
		part, workspace = workspace[:n], workspace[n:]
		return part
	}
	j.wantsGradient = dx != nil || dw != nil
	tile, width := k.cachedTile(), k.x.cols
	if dw != nil && !j.hasSums {
		tile = k.wideTile()
	}
	j.largest, j.sums, j.dxRows = take(k.x.rows), take(k.x.rows), take(tile.rows*width)
	xRows, logits := take(tile.rows*width), take(tile.size())
	clear(pool.Resize(&j.losses, k.x.rows))

	dwMode := gemm.Set
	for next := j.nextChunk(0, tile.rows, dx, width); len(j.chunk) > 0; next = j.nextChunk(next, tile.rows, dx, width) {
		tokens := len(j.chunk)
		for i, token := range j.chunk {
			copy(rowOf(xRows, i, width), rowOf(j.in.Floats(0), token, width))
		}
		for j.firstClass = 0; j.firstClass < k.w.rows; j.firstClass += tile.cols {
			p := whole.outputs(j.firstClass, min(tile.cols, k.w.rows-j.firstClass))
			j.out = logits[:tokens*p.out]
			p.forward(j.out, xRows[:tokens*width])
			j.run(dims{tokens, p.out}) // replaces the logits with their gradient
			if dw != nil {
				p.weightGradient(dw[j.firstClass*width:][:p.out*width], j.out, xRows[:tokens*width], dwMode)
			}
			if dx != nil {
				p.inputGradient(j.dxRows[:tokens*width], j.out, j.firstClass > 0)
			}
		}
		for i := 0; i < tokens && dx != nil; i++ {
			copy(rowOf(dx, j.chunk[i], width), rowOf(j.dxRows, i, width))
		}
		dwMode = gemm.Add
	}
	if dwMode == gemm.Set { // no token has a label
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

// forwardRows adds some rows of a tile to their tokens' losses, and replaces the
// logits with their gradient if one is wanted.
func (k *headKernel[T]) forwardRows(j *job[T], r parallel.Range) {
	var capped []T
	if k.capped {
		var loan pool.Loan
		capped, loan = pool.Borrow[T](j.cols)
		defer loan.Release()
	}
	for i := r.From; i < r.To; i++ {
		token, row := j.chunk[i], j.row(j.out, i)
		label, logits := int(j.indices[token])-j.firstClass, row
		if k.capped {
			copy(capped, row)
			vecmath.SoftCap(capped, T(k.logitCap))
			logits = capped
		}
		rescale := 1.0
		if j.hasSums {
			vecmath.ExpSum(row, logits, j.largest[token])
		} else {
			rescale = k.addToLoss(j, token, label, row, logits)
		}
		if !j.wantsGradient {
			continue
		}

		sumIsKnown := j.hasSums || j.firstClass+j.cols == k.w.rows
		if sumIsKnown {
			tokenGradient(row, float64(j.sums[token]), label, j.factorOf(token))
		} else if 0 <= label && label < j.cols {
			row[label] = 0 // finishInputGradient adds this term
		}
		if k.capped {
			vecmath.SoftCapGrad(row, capped, T(k.logitCap))
		}
		if j.hasSums || j.firstClass == 0 { // no earlier block's part of dx needs correcting
			continue
		}
		if dx := rowOf(j.dxRows, i, k.x.cols); sumIsKnown {
			k.finishInputGradient(j, token, dx, rescale)
		} else if rescale != 1 {
			vecmath.Scale(dx, dx, T(rescale))
		}
	}
}

// factorOf returns the gradient with respect to a token's loss.
func (j *job[T]) factorOf(token int) T {
	if j.dy == nil {
		return j.factor
	}
	return j.factor * j.dy[token]
}

// addToLoss adds a block of a token's logits to its softmax denominator, and completes
// its loss if the block is the last. label counts from the block's start, and may lie
// outside it. exps, which may be the same slice as logits, is set to exp(logit - largest),
// with the largest logit so far. If that has grown, the exponentials of earlier blocks
// must be multiplied by rescale.
func (k *headKernel[T]) addToLoss(j *job[T], token, label int, exps, logits []T) (rescale float64) {
	if 0 <= label && label < len(logits) {
		j.losses[token] = -float64(logits[label])
	}
	largest, sum := vecmath.Max(logits), 0.0
	if j.firstClass > 0 {
		largest = max(largest, j.largest[token])
		rescale = math.Exp(float64(j.largest[token]) - float64(largest))
		sum = rescale * float64(j.sums[token])
	}
	sum += vecmath.ExpSum(exps, logits, largest)
	j.largest[token], j.sums[token] = largest, T(sum)
	if j.firstClass+len(logits) == k.w.rows {
		j.losses[token] = j.losses[token] + float64(largest) + math.Log(sum)
	}
	return rescale
}

// finishInputGradient is called in a token's last block. So far dx holds Σ exp · w over
// the classes of the earlier blocks, other than the label. It turns that into the
// gradient from those blocks.
func (k *headKernel[T]) finishInputGradient(j *job[T], token int, dx []T, rescale float64) {
	factor, sum, label := float64(j.factorOf(token)), float64(j.sums[token]), int(j.indices[token])
	vecmath.Scale(dx, dx, T(factor*rescale/sum))
	if label >= j.firstClass {
		return
	}
	loss := j.losses[token]
	factor *= math.Expm1(-loss) // the label's probability, less 1
	if k.capped {
		tanh := (float64(j.largest[token]) + math.Log(sum) - loss) / k.logitCap
		factor *= 1 - tanh*tanh
	}
	term, loan := pool.Borrow[T](len(dx))
	defer loan.Release()
	rowsOf(&k.w, &j.in).Skip(label * len(dx)).Load(term)
	vecmath.Scale(term, term, T(factor))
	vecmath.Add(dx, dx, term)
}
