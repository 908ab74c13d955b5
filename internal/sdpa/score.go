package sdpa

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// startSoftmax resets the running softmax of each column. A sink counts as its first score.
func (t *tile[T]) startSoftmax(n *vecmath.Norms[T]) {
	n.Reset()
	for column := 0; t.problem.Sinks != nil && column < t.columns(); column++ {
		if sink := t.problem.Sinks[t.headOf(column)]; !isNegInf(sink) {
			n.Top[column], n.Sum[column] = sink, 1
		}
	}
}

// capAndBias applies the soft cap and then the bias to the scaled dot products. In the
// backward pass it also keeps what capAndBiasGrad needs.
func (t *tile[T]) capAndBias(backward bool) {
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

// capAndBiasGrad turns t.grads from the gradient of the result of capAndBias into the
// gradient of its input. It also adds to dBias, unless that is nil.
func (t *tile[T]) capAndBiasGrad(dBias []T) {
	if dBias != nil {
		for run := range t.biasRuns {
			for i, offset := range run.offsets {
				dBias[run.base+offset] += t.grads[run.first+i*t.width]
			}
		}
	}
	if c := t.problem.Cap; c != 0 {
		vecmath.SoftCapGrad(t.grads, t.capped, c)
	}
}

// softmax turns the scores into weights, for a tile that is the only one in its softmax.
func (t *tile[T]) softmax(n *vecmath.Norms[T]) {
	n.Extend(t.scores, t.visible, t.width, nil)
	n.Normalize(t.scores, t.width)
}

// dropout applies dropout to x, which has the layout of the scores. The random numbers
// are indexed by the tile's first query and first key, so that the backward pass gets the
// same mask, and no two tiles do.
func (t *tile[T]) dropout(x []T) {
	if p := t.problem; p.Drops {
		const perQueryBlock = 1 << 32 // indices of random numbers
		vecmath.Drop(x, x, p.Dropout, uint64(t.queryOffset(0))*perQueryBlock+uint64(t.keys.from*t.width))
	}
}

// addSinkGrads adds a query block's terms to the gradient of the sinks. A sink has no
// value, so its term is minus its weight times the mean (see backwardTile).
func (t *tile[T]) addSinkGrads(dSinks []T, n *vecmath.Norms[T], mean *vecmath.Row[T]) {
	for first := range t.heads.len() {
		head := t.headOf(first)
		sink := t.problem.Sinks[head]
		var sum float64 // of the block alone, so that fewer additions round at the size of the total
		for column := first; column < t.columns() && !isNegInf(sink); column += t.heads.len() {
			sum += math.Exp(float64(sink-n.Top[column])) / float64(n.Sum[column]) * float64(mean[column])
		}
		dSinks[head] -= T(sum)
	}
}

// addBias adds the bias to the scores, and masks those whose bias is -Inf.
func (t *tile[T]) addBias() {
	for run := range t.biasRuns {
		row, score := t.problem.Bias.Data[run.base:], run.first
		for _, offset := range run.offsets {
			bias := row[offset]
			if t.scores[score] += bias; isNegInf(bias) {
				t.hide(score)
			}
			score += t.width
		}
	}
}

func isNegInf[T elem.Float](logit T) bool { return float64(logit) < -math.MaxFloat64 }

// A biasRun pairs consecutive scores in one column of a tile with their entries in the bias.
type biasRun struct {
	first   int   // the index of the first score; the others are in the rows below it
	base    int   // the offset in the bias for the column's sequence, head and query
	offsets []int // each key's offset from base
}

// biasRuns covers all scores of the tile. It takes 128 rows at a time through every
// column, so that those rows stay in the CPU's cache.
func (t *tile[T]) biasRuns(yield func(biasRun) bool) {
	const rows = 128
	b := &t.problem.Bias
	for from := 0; from < t.keys.len(); from += rows {
		offsets := pool.Resize(&t.biasOffsets, min(rows, t.keys.len()-from))
		for i := range offsets {
			offsets[i] = t.biasIndex(from+i) * b.Key
		}
		for column := range t.columns() {
			query, head := t.queries[column/t.heads.len()].index, t.headOf(column)
			if !yield(biasRun{from*t.width + column, t.sequence*b.Sequence + head*b.Head + query*b.Query, offsets}) {
				return
			}
		}
	}
}
