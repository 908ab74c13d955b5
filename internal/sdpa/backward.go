package sdpa

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Gradients receive those of a problem's inputs. K and V are [B, keys, heads,
// width]. Sinks and Bias may be nil.
type Gradients[T Float] struct{ Q, K, V, Sinks, Bias []T }

// Backward sets the gradients, given that of the result. Every sequence must have
// the same number of keys.
func Backward[T Float](grads Gradients[T], dy []T, p *Problem[T]) {
	j := newJob(p)
	defer j.release()
	j.grads, j.dy = grads, dy
	j.clearBlind(grads.Q)
	items := j.cutBackward()

	s := &j.shares
	s.k.reserve(grads.K, j.parts)
	s.v.reserve(grads.V, j.parts)
	s.bias.reserve(grads.Bias, j.teams.copies)
	s.sinks.reserve(grads.Sinks, j.units()*j.parts)
	s.bias.clear()
	s.sinks.clear()
	parallel.Do(backwardTask[T]{j}, items, j.cost(5))
	for _, sum := range [...]*sum[T]{&s.k, &s.v, &s.bias, &s.sinks} {
		sum.finish()
	}
}

// cutBackward decides on parts and teams, and returns the number of items. Each
// part has gradients of k and v to itself, which must stay in proportion to q.
func (j *job[T]) cutBackward() int {
	if j.grads.Bias == nil {
		j.teams = teams{copies: 1}
		j.cutTiles(2 * j.group())
		return j.units() * j.parts
	}
	j.parts, j.teams = 1, teams{sequences: len(j.Sequences), keyHeads: j.KeyHeads}
	if j.Bias.Sequence == 0 {
		j.teams.sequences = 1
	}
	if j.Bias.Head == 0 {
		j.teams.keyHeads = 1
	}
	distinct := j.teams.sequences * j.teams.keyHeads
	j.teams.copies = min(j.units()/distinct, ceilDiv(minItems/2, distinct))
	return distinct * j.teams.copies
}

// Units that share entries of a bias cannot add to its gradient at the same
// time. They are dealt into teams, whose members take turns at one copy.
type teams struct {
	sequences, keyHeads int // that have entries of their own: all, or 1
	copies              int
}

type backwardTask[T Float] struct{ *job[T] }

func (j backwardTask[T]) Run(item int) {
	if j.grads.Bias == nil {
		j.differentiate(item/j.parts, item%j.parts, nil)
		return
	}
	t, member := j.teams, 0
	for unit := range j.units() {
		if b, head := unit/j.KeyHeads, unit%j.KeyHeads; b%t.sequences*t.keyHeads+head%t.keyHeads == item/t.copies {
			if member%t.copies == item%t.copies {
				j.differentiate(unit, 0, j.shares.bias.share(item%t.copies))
			}
			member++
		}
	}
}

// differentiate sets the gradients of a part's queries, and its shares of the others.
func (j *job[T]) differentiate(unit, part int, dBias []T) {
	w := newWorker(j, unit, part)
	defer w.release()
	var dK, dV gemm.Matrix[T]
	if w.hold() {
		dK, dV = matrixIn(&w.keyGrads, w.held.len(), j.Dim), matrixIn(&w.valueGrads, w.held.len(), j.ValueDim)
		clear(dK.Data())
		clear(dV.Data())
		for range w.tiles {
			w.differentiateTile(dK, dV, j.shares.sinks.share(unit*j.parts+part), dBias)
		}
	}
	w.scatter(j.shares.k.share(part), dK, j.Dim)
	w.scatter(j.shares.v.share(part), dV, j.ValueDim)
}

func (w *worker[T]) differentiateTile(dK, dV gemm.Matrix[T], dSinks, dBias []T) {
	j, t := w.job, &w.tile
	q, dy := w.load(&w.rows, j.Q, j.Dim), w.load(&w.gradRows, j.dy, j.ValueDim)
	w.project(t.scores, w.keys, q, j.Scale)
	t.weigh(forGradient)
	w.project(pool.Resize(&t.grads, len(t.scores)), w.values, dy, 1)

	// Whatever is not finite shows in the scores' gradient, unless a bias or
	// dropout has removed all of a lane. It must then be kept from hidden keys.
	clean := t.differentiate() && (j.Bias.Data == nil && !j.Drops || finite(q.Data()) && finite(dy.Data()))
	if !clean {
		w.project(t.grads, w.values, dy, 1)
		t.clearHidden(t.grads)
		t.clearHidden(t.scores)
		t.differentiate()
		t.clearHidden(t.grads)
	}
	t.unweigh(dSinks, dBias)
	t.drop(t.scores)
	w.spread(dV, t.scores, dy, 1, clean)
	w.spread(dK, t.grads, q, j.Scale, clean)
	w.mix(j.grads.Q, t.grads, w.keys, j.Scale)
}

// spread adds scale·weights·x to the tile's rows of m. Unless all is clean, it
// leaves out the hidden weights.
func (w *worker[T]) spread(m gemm.Matrix[T], weights []T, x gemm.Matrix[T], scale T, clean bool) {
	dst, factors := w.seen(m), w.tile.matrix(weights)
	if clean {
		gemm.Mul(dst, factors, x, scale, gemm.Add)
		return
	}
	for lane, keys := range w.tile.visibleRuns {
		gemm.Mul(dst.Band(keys.from, keys.len()), factors.Block(keys.from, lane, keys.len(), 1), x.Band(lane, 1), scale, gemm.Add)
	}
}

// scatter is the reverse of gather, into x. Keys that are not held get zeros.
func (w *worker[T]) scatter(x []T, m gemm.Matrix[T], width int) {
	j := w.job
	keys := j.Sequences[w.sequence].Keys
	dst := gemm.Strided(x[(w.sequence*keys*j.KeyHeads+w.keyHead)*width:], keys, width, j.KeyHeads*width)
	if w.held.len() < keys {
		gemm.Scale(dst, 0)
	}
	for at, run := range w.mask.runs(w.held) {
		gemm.Copy(dst.Band(run.from, run.len()), m.Band(at, run.len()))
	}
}

// shares are the gradients that several items contribute to.
type shares[T Float] struct{ k, v, sinks, bias sum[T] }

// A sum is made of shares, which are added in a fixed order. The first is
// written where the total goes.
type sum[T Float] struct{ total, others []T }

func (s *sum[T]) reserve(total []T, shares int) {
	s.total = total
	pool.Resize(&s.others, (shares-1)*len(total))
}

func (s *sum[T]) clear() {
	clear(s.total)
	clear(s.others)
}

// share returns nil if no total is wanted.
func (s *sum[T]) share(i int) []T {
	if i == 0 || s.total == nil {
		return s.total
	}
	return s.others[(i-1)*len(s.total):][:len(s.total)]
}

func (s *sum[T]) finish() {
	if len(s.others) > 0 {
		parallel.Do(s, minItems, time.Duration(len(s.others)/4))
	}
	s.total = nil
}

// Run adds up one of minItems pieces.
func (s *sum[T]) Run(item int) {
	piece := span{0, len(s.total)}.piece(item, minItems)
	if piece.len() == 0 {
		return
	}
	total := s.total[piece.from:piece.to]
	for from := piece.from; from < len(s.others); from += len(s.total) {
		vecmath.Add(total, total, s.others[from:][:len(total)])
	}
}
