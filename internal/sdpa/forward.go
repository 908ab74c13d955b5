package sdpa

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/parallel"
)

// Forward sets out, which is [B, S, H, Dv], to the result of attention. A query that sees
// no key gets zeros.
func Forward[T elem.Float](out []T, p *Problem[T]) {
	j := newJob(p)
	defer j.release()
	j.out = out
	if j.usesNarrowTiles() {
		j.decode()
		return
	}
	j.clearFullyMasked(out)
	j.planKeyBlocks(true)
	j.splitQueries(targetSplits)
	parallel.Do(forwardTask[T]{j}, j.groups()*j.splits, j.cost(2))
}

// A forwardTask has an item for each split of each group. Tasks are types rather than
// method values, because a method value would be allocated on every call.
type forwardTask[T elem.Float] struct{ *job[T] }

func (j forwardTask[T]) Run(item int) {
	w := newWorker(j.job, item/j.splits, item%j.splits)
	defer w.release()
	for w.nextQueryBlocks(); len(w.active) > 0; w.nextQueryBlocks() {
		for range w.keyBlocks {
			for a := range w.tiles {
				w.forwardTile(a)
			}
		}
	}
}

// forwardTile adds the current tile to the running softmax of its query block. After the
// block's last tile, it writes the result.
func (w *worker[T]) forwardTile(a *accumulator[T]) {
	j, t := w.job, &w.tile
	var earlier []T // the weighted values of earlier tiles, which a larger maximum rescales
	if t.isFirst() {
		w.viewQueryBlock(&a.q, j.Q, j.Dim)
		t.startSoftmax(&a.norms)
		w.prefetch(w.nextBlock, j.Q, j.Dim)
		w.prefetch(t.queryBlock, j.out, j.ValueDim)
	} else {
		earlier = a.sums
	}
	w.dotProducts(t.scores, &w.keys, &a.q, j.Scale)
	t.capAndBias(false)
	a.norms.Extend(t.scores, t.visible, t.width, earlier)
	t.dropout(t.scores)
	w.sumOverKeys(&a.sums, t.scores, &w.values, 1)
	if !t.isLast() {
		return
	}
	a.norms.Normalize(a.sums, t.width)
	w.storeQueryBlock(j.out, a.sums)
	for column := 0; j.manyKeyBlocks && j.Saved != nil && column < t.columns(); column++ {
		saved := j.Saved[t.columnOffset(column)*SavedPerHead:]
		saved[0], saved[1] = a.norms.Top[column], a.norms.Sum[column]
	}
}

// Weights sets out, which is [B, S, keys], to the attention weights of one head before
// dropout. A key's weight goes to the index that the key has in a bias (see
// Sequence.BiasIndices), so the last axis must be long enough for those indices.
func Weights[T elem.Float](out []T, p *Problem[T], head int) {
	j := newJob(p)
	defer j.release()
	clear(out)
	keys := len(out) / (len(p.Sequences) * p.Queries)
	for b := range p.Sequences {
		w := newWorker(j, b*j.KeyHeads+head/j.groupSize(), 0)
		for i, q := range w.mask.queries {
			w.tile.set(queryBlock{w.mask.queries[i : i+1], span{head, head + 1}}, q.keys, 1)
			w.narrowWeights()
			row := out[(b*p.Queries+q.index)*keys:][:keys]
			for n, weight := range w.tile.scores[:q.keys.len()] {
				if w.tile.isVisible(n) {
					row[w.tile.biasIndex(n)] = weight
				}
			}
		}
		w.release()
	}
}
