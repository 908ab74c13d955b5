package sdpa

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// start readies the softmaxes of a bundle. A sink is their first element.
func (t *tile[T]) start(n *vecmath.Norms[T]) {
	n.Reset()
	for lane := 0; t.problem.Sinks != nil && lane < t.lanes(); lane++ {
		if sink := t.problem.Sinks[t.headOf(lane)]; !hides(sink) {
			n.Top[lane], n.Sum[lane] = sink, 1
		}
	}
}

// score is the score stage. It turns scaled products into the softmax's arguments,
// and in a backward pass keeps what unscore needs.
func (t *tile[T]) score(backward bool) {
	p := t.problem
	if p.Cap != 0 {
		vecmath.SoftCap(t.scores, p.Cap)
		if backward {
			t.capped = append(t.capped[:0], t.scores...)
		}
	}
	if p.Bias.Data != nil {
		t.addBias()
	}
}

// unscore takes t.grads back through the score stage. On the way it adds to the
// gradient of the bias, which may be nil.
func (t *tile[T]) unscore(dBias []T) {
	if dBias != nil {
		for block := range t.biasBlocks {
			for i, column := range block.columns {
				dBias[block.row+column] += t.grads[block.first+i*t.width]
			}
		}
	}
	if c := t.problem.Cap; c != 0 {
		vecmath.SoftCapGrad(t.grads, t.capped, c)
	}
}

// weighAll turns the scores into weights, if the norms are to have no others.
func (t *tile[T]) weighAll(n *vecmath.Norms[T]) {
	n.Extend(t.scores, t.visible, t.width, nil)
	n.Normalize(t.scores, t.width)
}

// drop applies dropout to x, which is laid out as the scores are. Each tile has
// its own range of the generator's indices.
func (t *tile[T]) drop(x []T) {
	if p := t.problem; p.Drops {
		const room = 1 << 32 // for the scores of one tile
		vecmath.Drop(x, x, p.Dropout, uint64(t.offset(0))*room+uint64(t.keys.from*t.width))
	}
}

// addSinkGrads adds a bundle's share, given the means of its weights' gradients.
func (t *tile[T]) addSinkGrads(dSinks []T, n *vecmath.Norms[T], mean *vecmath.Row[T]) {
	for lane := range t.lanes() {
		if head := t.headOf(lane); !hides(t.problem.Sinks[head]) {
			dSinks[head] -= T(math.Exp(float64(t.problem.Sinks[head]-n.Top[lane]))) / n.Sum[lane] * mean[lane]
		}
	}
}

func (t *tile[T]) addBias() {
	for block := range t.biasBlocks {
		row, score := t.problem.Bias.Data[block.row:], block.first
		for _, column := range block.columns {
			bias := row[column]
			if t.scores[score] += bias; hides(bias) {
				t.hide(score)
			}
			score += t.width
		}
	}
}

func hides[T elem.Float](logit T) bool { return float64(logit) < -math.MaxFloat64 }

// A biasBlock pairs some scores of one lane with their entries in the bias.
type biasBlock struct {
	first   int   // the first score; the others are in the rows below
	row     int   // the lane's offset in the bias
	columns []int // the keys' offsets from there
}

// biasBlocks yields all scores, a few rows at a time so that they stay cached.
func (t *tile[T]) biasBlocks(yield func(biasBlock) bool) {
	const rows = 128
	b := &t.problem.Bias
	for from := 0; from < t.keys.len(); from += rows {
		columns := pool.Resize(&t.columns, min(rows, t.keys.len()-from))
		for i := range columns {
			columns[i] = t.column(from+i) * b.Key
		}
		for lane := range t.lanes() {
			query, head := t.queries[lane/t.heads.len()].index, t.headOf(lane)
			if !yield(biasBlock{from*t.width + lane, t.sequence*b.Sequence + head*b.Head + query*b.Query, columns}) {
				return
			}
		}
	}
}
