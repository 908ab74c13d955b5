package sdpa

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Gradients receive the gradients of a problem's inputs. Q is [B, S, H, D]. K and V are
// [B, keys, KeyHeads, width]. Sinks and Bias are nil if they are not wanted.
type Gradients[T elem.Float] struct{ Q, K, V, Sinks, Bias []T }

// Backward sets grads, given the gradient dy of the result. It computes the attention
// weights again, a tile at a time. Every sequence must have the same number of keys.
func Backward[T elem.Float](grads Gradients[T], dy []T, p *Problem[T]) {
	j := newJob(p)
	defer j.release()
	j.grads, j.dy = grads, dy
	j.planKeyBlocks(j.Saved != nil && j.Result != nil && !j.usesNarrowTiles())
	j.clearFullyMasked(grads.Q)
	items := j.splitBackward()

	s := &j.partialGrads
	s.k.prepare(grads.K, j.splits)
	s.v.prepare(grads.V, j.splits)
	s.bias.prepare(grads.Bias, j.biasPlan.copies)
	s.sinks.prepare(grads.Sinks, j.groups()*j.splits)
	s.bias.clear()
	s.sinks.clear()
	parallel.Do(backwardTask[T]{j}, items, j.cost(5))
	for _, sum := range [...]*partialSums[T]{&s.k, &s.v, &s.bias, &s.sinks} {
		sum.addUp()
	}
}

// splitBackward decides how threads share the work, and returns the number of items
// of the backwardTask.
func (j *job[T]) splitBackward() int {
	if j.grads.Bias == nil {
		j.biasPlan = biasPlan{copies: 1}
		// Each split has its own copy of the gradients of k and v. This limit keeps the
		// copies of each within about twice the size of q.
		j.splitQueries(2 * j.groupSize())
		return j.groups() * j.splits
	}
	j.splits, j.biasPlan = 1, biasPlan{sequences: len(j.Sequences), keyHeads: j.KeyHeads}
	if j.Bias.Sequence == 0 {
		j.biasPlan.sequences = 1
	}
	if j.Bias.Head == 0 {
		j.biasPlan.keyHeads = 1
	}
	distinct := j.biasPlan.sequences * j.biasPlan.keyHeads
	j.biasPlan.copies = min(j.groups()/distinct, ceilDiv(targetSplits/2, distinct))
	return distinct * j.biasPlan.copies
}

// A biasPlan says how threads share the work when the gradient of the bias is wanted.
//
// A bias that is shared between sequences or heads gets its gradient from several
// groups, which must not add to it at the same time. So one item runs such groups one
// after the other. If that leaves too few items, the groups are divided between
// several copies of the gradient, which are added up at the end.
type biasPlan struct {
	sequences, keyHeads int // how many have their own entries in the bias: all of them, or 1 if it is shared
	copies              int // of the gradient of the bias
}

// A backwardTask has an item for each split of each group. With a gradient for the bias,
// it has an item for each distinct slice of the bias and each copy of the gradient.
type backwardTask[T elem.Float] struct{ *job[T] }

func (j backwardTask[T]) Run(item int) {
	if j.grads.Bias == nil {
		j.backwardSplit(item/j.splits, item%j.splits, nil)
		return
	}
	plan := j.biasPlan
	slice, gradCopy := item/plan.copies, item%plan.copies
	found := 0 // groups that use this slice of the bias; the copies take them in turn
	for group := range j.groups() {
		if b, head := group/j.KeyHeads, group%j.KeyHeads; b%plan.sequences*plan.keyHeads+head%plan.keyHeads == slice {
			if found%plan.copies == gradCopy {
				j.backwardSplit(group, 0, j.partialGrads.bias.part(gradCopy))
			}
			found++
		}
	}
}

// backwardSplit sets the gradients of the queries in one split, and that split's partial
// gradients of k, v and the sinks. It adds to dBias, unless that is nil.
func (j *job[T]) backwardSplit(group, split int, dBias []T) {
	w := newWorker(j, group, split)
	defer w.release()
	dK, dV := w.groupRows(j.partialGrads.k.part(split), j.Dim), w.groupRows(j.partialGrads.v.part(split), j.ValueDim)
	// The first active query blocks overwrite the gradients of the keys that they see, and
	// later ones add to them. So zeroing is needed only if the first do not see every key.
	if w.nextQueryBlocks(); w.activeKeys.len() < dK.Rows() {
		gemm.Scale(dK, 0)
		gemm.Scale(dV, 0)
	}
	for started := false; len(w.active) > 0; started = true {
		for range w.keyBlocks {
			w.loadGrads(&w.keyGrads, dK, started)
			w.loadGrads(&w.valueGrads, dV, started)
			for a := range w.tiles {
				w.backwardTile(a, j.partialGrads.sinks.part(group*j.splits+split), dBias)
			}
			w.storeGrads(dK, w.keyGrads)
			w.storeGrads(dV, w.valueGrads)
		}
		w.nextQueryBlocks()
	}
}

// backwardTile adds the current tile's terms to the gradients. With the weights P, the
// scores X and mean = Σ P·dP over the keys of a query, those are
//
//	dP = v·dy   dX = P·(dP - mean)   dv += P·dy   dk += dX·q   dq += dX·k
//
// t.scores holds X and then P, and t.grads holds dP and then dX.
func (w *worker[T]) backwardTile(a *accumulator[T], dSinks, dBias []T) {
	j, t := w.job, &w.tile
	if t.isFirst() {
		w.loadQueryBlock(&a.q, j.Q, j.Dim)
		w.loadQueryBlock(&a.dy, j.dy, j.ValueDim)
		w.restoreSoftmax(a)
		w.prefetch(w.nextBlock, j.Q, j.Dim)
		w.prefetch(w.nextBlock, j.dy, j.ValueDim)
		w.prefetch(t.queryBlock, j.grads.Q, j.Dim)
	}
	w.dotProducts(pool.Resize(&t.grads, len(t.scores)), &w.values, &a.dy, 1)
	t.dropout(t.grads)
	w.dotProducts(t.scores, &w.keys, &a.q, j.Scale)
	t.capAndBias(true)
	// Zero times NaN or an infinity is NaN, so such a value would leak through the mask
	// unless the masked entries are cleared. If the tile has all the keys of its queries,
	// the means reveal whether there is one. Otherwise the entries are always cleared.
	maybeNonFinite := j.manyKeyBlocks
	if j.manyKeyBlocks {
		a.norms.Recall(t.scores, t.visible)
	} else {
		t.softmax(&a.norms)
		a.mean = vecmath.DotColumns(t.grads, t.scores)
		if maybeNonFinite = !vecmath.Finite(a.mean[:t.columns()]); maybeNonFinite {
			vecmath.ClearHidden(t.grads, t.visible)
			a.mean = vecmath.DotColumns(t.grads, t.scores)
		}
	}
	vecmath.SoftmaxColumnsGrad(t.grads, t.scores, &a.mean)
	if t.dropout(t.scores); maybeNonFinite {
		vecmath.ClearHidden(t.scores, t.visible)
		vecmath.ClearHidden(t.grads, t.visible)
	}
	t.capAndBiasGrad(dBias)

	w.sumOverQueries(w.valueGrads, t.scores, &a.dy, 1)
	w.sumOverQueries(w.keyGrads, t.grads, &a.q, j.Scale)
	w.sumOverKeys(&a.sums, t.grads, &w.keys, j.Scale)
	if t.isLast() {
		w.storeQueryBlock(j.grads.Q, a.sums)
		if dSinks != nil {
			t.addSinkGrads(dSinks, &a.norms, &a.mean)
		}
	}
}

// restoreSoftmax prepares the softmax of a query block before its first tile. If the
// block has several tiles, each needs the maximum, the sum and the mean over all keys.
// Forward saved the first two, and the mean equals the dot product of dy and the result.
func (w *worker[T]) restoreSoftmax(a *accumulator[T]) {
	j, t := w.job, &w.tile
	if t.startSoftmax(&a.norms); !j.manyKeyBlocks {
		return
	}
	for column := range t.columns() {
		i := t.columnOffset(column)
		a.norms.Top[column], a.norms.Sum[column] = j.Saved[i*SavedPerHead], j.Saved[i*SavedPerHead+1]
		y := gemm.Dense(j.Result[i*j.ValueDim:], 1, j.ValueDim)
		gemm.MulTransB(gemm.Dense(a.mean[column:], 1, 1), a.dy.RowRange(column, 1), y, 1, gemm.Set)
	}
}

// groupRows returns the rows of x that belong to the worker's group. x is
// [B, keys, KeyHeads, width].
func (w *worker[T]) groupRows(x []T, width int) gemm.Matrix[T] {
	j := w.job
	keys := j.Sequences[w.sequence].Keys
	return gemm.Strided(x[(w.sequence*keys*j.KeyHeads+w.keyHead)*width:], keys, width, j.KeyHeads*width)
}

// loadGrads sets sums to the current key block's rows of m, or to zeros if nothing has
// been written to m yet.
func (w *worker[T]) loadGrads(sums *[]T, m gemm.Matrix[T], started bool) {
	dst := resizeMatrix(sums, w.keyBlock.len(), m.Cols())
	if !started {
		clear(*sums)
		return
	}
	for at, run := range w.mask.runs(w.keyBlock) {
		gemm.Copy(dst.RowRange(at, run.len()), m.RowRange(run.from, run.len()))
	}
}

// storeGrads is the reverse of loadGrads: it copies rows to the current key block's rows of m.
func (w *worker[T]) storeGrads(m gemm.Matrix[T], rows []T) {
	for at, run := range w.mask.runs(w.keyBlock) {
		gemm.Copy(m.RowRange(run.from, run.len()), gemm.Dense(rows[at*m.Cols():], run.len(), m.Cols()))
	}
}

// partialGrads are the gradients that several splits contribute to.
type partialGrads[T elem.Float] struct{ k, v, sinks, bias partialSums[T] }

// partialSums lets threads add to one slice without locks. Each writes its own part,
// which is as long as the total, and the parts are then added in a fixed order. Part 0
// is the total itself, and rest holds the others.
type partialSums[T elem.Float] struct{ total, rest []T }

func (s *partialSums[T]) prepare(total []T, parts int) {
	s.total = total
	pool.Resize(&s.rest, (parts-1)*len(total))
}

func (s *partialSums[T]) clear() {
	clear(s.total)
	clear(s.rest)
}

// part returns part i, or nil if the total is nil because it is not wanted.
func (s *partialSums[T]) part(i int) []T {
	if i == 0 || s.total == nil {
		return s.total
	}
	return s.rest[(i-1)*len(s.total):][:len(s.total)]
}

// addUp adds the other parts to the total.
func (s *partialSums[T]) addUp() {
	if len(s.rest) > 0 {
		parallel.DoRanges(s, len(s.total), ceilDiv(len(s.total), targetSplits), time.Duration(len(s.rest)/4))
	}
	s.total = nil
}

// RunRange implements parallel.RangeTask.
func (s *partialSums[T]) RunRange(r parallel.Range) {
	total := s.total[r.From:r.To]
	for from := r.From; from < len(s.rest); from += len(s.total) {
		vecmath.Add(total, total, s.rest[from:][:len(total)])
	}
}
