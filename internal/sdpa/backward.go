package sdpa

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Gradients receive those of a problem's inputs. K and V are [B, keys, heads,
// width]. Sinks and Bias may be nil.
type Gradients[T elem.Float] struct{ Q, K, V, Sinks, Bias []T }

// Backward sets the gradients, given that of the result. Every sequence must have
// the same number of keys.
func Backward[T elem.Float](grads Gradients[T], dy []T, p *Problem[T]) {
	j := newJob(p)
	defer j.release()
	j.grads, j.dy = grads, dy
	j.planPanels(j.Saved != nil && j.Result != nil && !j.suitsNarrowTiles())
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

type backwardTask[T elem.Float] struct{ *job[T] }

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
	dK, dV := w.headOf(j.shares.k.share(part), j.Dim), w.headOf(j.shares.v.share(part), j.ValueDim)
	// The first panel starts the sums of the keys that it sees, and others add to them.
	if w.nextPanel(); w.panelKeys.len() < dK.Rows() {
		gemm.Scale(dK, 0)
		gemm.Scale(dV, 0)
	}
	for begun := false; len(w.panel) > 0; begun = true {
		for range w.blocks {
			w.resume(&w.keyGrads, dK, begun)
			w.resume(&w.valueGrads, dV, begun)
			for s := range w.tiles {
				w.differentiateTile(s, j.shares.sinks.share(unit*j.parts+part), dBias)
			}
			w.scatter(dK, w.keyGrads)
			w.scatter(dV, w.valueGrads)
		}
		w.nextPanel()
	}
}

func (w *worker[T]) differentiateTile(s *state[T], dSinks, dBias []T) {
	j, t := w.job, &w.tile
	if t.isFirst() {
		w.load(&s.q, j.Q, j.Dim)
		w.load(&s.dy, j.dy, j.ValueDim)
		w.recall(s)
		w.prefetch(w.next, j.Q, j.Dim)
		w.prefetch(w.next, j.dy, j.ValueDim)
		w.prefetch(t.bundle, j.grads.Q, j.Dim)
	}
	w.project(pool.Resize(&t.grads, len(t.scores)), &w.values, &s.dy, 1)
	t.drop(t.grads)
	w.project(t.scores, &w.keys, &s.q, j.Scale)
	t.score(true)
	// A NaN or an infinity crosses the mask, from a key or to it, unless it is
	// cleared. The means show whether there is one, if they are the tile's own.
	doubtful := j.blocked
	if j.blocked {
		s.norms.Recall(t.scores, t.visible)
	} else {
		t.weighAll(&s.norms)
		s.mean = vecmath.DotColumns(t.grads, t.scores)
		if doubtful = !vecmath.Finite(s.mean[:t.lanes()]); doubtful {
			vecmath.ClearHidden(t.grads, t.visible)
			s.mean = vecmath.DotColumns(t.grads, t.scores)
		}
	}
	vecmath.SoftmaxColumnsGrad(t.grads, t.scores, &s.mean)
	if t.drop(t.scores); doubtful {
		vecmath.ClearHidden(t.scores, t.visible)
		vecmath.ClearHidden(t.grads, t.visible)
	}
	t.unscore(dBias)

	w.spread(w.valueGrads, t.scores, &s.dy, 1)
	w.spread(w.keyGrads, t.grads, &s.q, j.Scale)
	w.mix(&s.totals, t.grads, &w.keys, j.Scale)
	if t.isLast() {
		w.store(j.grads.Q, s.totals)
		if dSinks != nil {
			t.addSinkGrads(dSinks, &s.norms, &s.mean)
		}
	}
}

// recall gives a bundle what the first of its tiles must know of the others.
func (w *worker[T]) recall(s *state[T]) {
	j, t := w.job, &w.tile
	if t.start(&s.norms); !j.blocked {
		return
	}
	for lane := range t.lanes() {
		i := t.offsetOf(lane)
		s.norms.Top[lane], s.norms.Sum[lane] = j.Saved[i*SavedPerHead], j.Saved[i*SavedPerHead+1]
		y := gemm.Dense(j.Result[i*j.ValueDim:], 1, j.ValueDim)
		gemm.MulTransB(gemm.Dense(s.mean[lane:], 1, 1), s.dy.RowRange(lane, 1), y, 1, gemm.Set)
	}
}

// headOf returns the unit's rows of x, which is [B, keys, heads, width].
func (w *worker[T]) headOf(x []T, width int) gemm.Matrix[T] {
	j := w.job
	keys := j.Sequences[w.sequence].Keys
	return gemm.Strided(x[(w.sequence*keys*j.KeyHeads+w.keyHead)*width:], keys, width, j.KeyHeads*width)
}

// resume sets sums to the held rows of m if those have begun, and otherwise to zeros.
func (w *worker[T]) resume(sums *[]T, m gemm.Matrix[T], begun bool) {
	dst := matrixIn(sums, w.held.len(), m.Cols())
	if !begun {
		clear(*sums)
		return
	}
	for at, run := range w.mask.runs(w.held) {
		gemm.Copy(dst.RowRange(at, run.len()), m.RowRange(run.from, run.len()))
	}
}

// scatter sets the held rows of m.
func (w *worker[T]) scatter(m gemm.Matrix[T], rows []T) {
	for at, run := range w.mask.runs(w.held) {
		gemm.Copy(m.RowRange(run.from, run.len()), gemm.Dense(rows[at*m.Cols():], run.len(), m.Cols()))
	}
}

// shares are the gradients that several items contribute to.
type shares[T elem.Float] struct{ k, v, sinks, bias sum[T] }

// A sum is made of shares, which are added in a fixed order. The first is
// written where the total goes.
type sum[T elem.Float] struct{ total, others []T }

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
		parallel.DoRanges(s, len(s.total), ceilDiv(len(s.total), minItems), time.Duration(len(s.others)/4))
	}
	s.total = nil
}

// RunRange implements parallel.RangeTask.
func (s *sum[T]) RunRange(r parallel.Range) {
	total := s.total[r.From:r.To]
	for from := r.From; from < len(s.others); from += len(s.total) {
		vecmath.Add(total, total, s.others[from:][:len(total)])
	}
}
