package sdpa

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A purpose says what a tile's weights are for.
type purpose uint8

const (
	forResult   purpose = iota
	forGradient         // keeps what differentiate needs
	forPiece            // of a result, whose sinks are in another piece
)

// weigh is the score stage. It turns scaled products into weights, before dropout.
func (t *tile[T]) weigh(why purpose) {
	p := t.problem
	if p.Cap != 0 {
		vecmath.SoftCap(t.scores, p.Cap)
		if why == forGradient {
			t.capped = append(t.capped[:0], t.scores...)
		}
	}
	if p.Bias.Data != nil {
		t.addBias()
	}
	if p.Sinks != nil && why != forPiece {
		t.addSinks()
	}
	vecmath.SoftmaxColumns(t.scores, t.visible, t.width, &t.norms)
}

// drop applies dropout to x, which is laid out as the scores are. Each tile has
// its own range of the generator's indices.
func (t *tile[T]) drop(x []T) {
	if p := t.problem; p.Drops {
		const room = 1 << 32 // for the scores of one tile
		vecmath.Drop(x, x, p.Dropout, uint64(t.offset(0))*room+uint64(t.keys.from*t.width))
	}
}

// differentiate turns t.grads, the gradient of the weights after dropout, into
// that of the scores before the softmax. It reports whether that is finite.
func (t *tile[T]) differentiate() bool {
	clear(t.grads[t.keys.len()*t.width:]) // sinks have no value
	t.drop(t.grads)
	vecmath.SoftmaxColumnsGrad(t.grads, t.scores)
	return finite(t.grads[:t.lanes()]) // every row has the lane's mean in it
}

// unweigh takes t.grads on to the gradient of the scaled products. On the way it
// adds to those of the sinks and of the bias, either of which may be nil.
func (t *tile[T]) unweigh(dSinks, dBias []T) {
	if dSinks != nil {
		for lane, g := range t.grads[t.keys.len()*t.width:][:t.lanes()] {
			dSinks[t.heads.from+lane%t.heads.len()] += g
		}
	}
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

func (t *tile[T]) addSinks() {
	for lane := range t.lanes() {
		score := t.keys.len()*t.width + lane
		if t.scores[score] = t.problem.Sinks[t.heads.from+lane%t.heads.len()]; !hides(t.scores[score]) {
			t.show(score)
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

func hides[T Float](logit T) bool { return float64(logit) < -math.MaxFloat64 }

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
			query, head := t.queries[lane/t.heads.len()].index, t.heads.from+lane%t.heads.len()
			if !yield(biasBlock{from*t.width + lane, t.sequence*b.Sequence + head*b.Head + query*b.Query, columns}) {
				return
			}
		}
	}
}
