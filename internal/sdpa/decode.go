package sdpa

import (
	"math"
	"math/bits"
	"time"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// This file has the forward pass for few queries, as in decoding. Its speed is limited by
// reading the keys and values, so narrow tiles read them only once, in place and in
// their stored format. The splits of a group divide its keys rather than its queries,
// and their results are then merged.

const (
	// maxSplitKeys is the most keys in a split, which keeps its scores in the L1 cache.
	maxSplitKeys = 1024
	// minSplitKeys is the fewest keys for which an extra split repays the merge.
	minSplitKeys = 32
)

// splitResults holds the result of each split, as if its keys were the only ones.
type splitResults[T elem.Float] struct {
	values       []T // [B, S, H, splits, Dv]
	maxima, sums []T // [B, S, H, splits]: the largest score, and the sum of the exponentials
}

// usesNarrowTiles reports whether the forward pass uses narrow tiles, which it does if
// most columns of a wide tile would be empty. The dropout mask depends on the tiles, and
// the backward pass has only wide ones, so training with dropout never uses narrow tiles.
func (j *job[T]) usesNarrowTiles() bool {
	few := j.Queries <= 2 || j.Queries*j.packing.heads <= tileSize/4 && j.maxKeys() >= 2*minSplitKeys
	return few && (!j.Drops || j.ForwardOnly)
}

// decode is Forward with narrow tiles.
func (j *job[T]) decode() {
	keys := j.maxKeys()
	j.splits = max(1, ceilDiv(keys, maxSplitKeys))
	if items := j.groups() * j.splits; items%2 == 1 && items < targetSplits && keys >= 2*minSplitKeys {
		j.splits++ // so that two threads finish together
	}
	if results := len(j.out) / j.ValueDim * j.splits; j.splits > 1 {
		pool.Resize(&j.splitResults.values, results*j.ValueDim)
		clear(pool.Resize(&j.splitResults.maxima, results))
		clear(pool.Resize(&j.splitResults.sums, results))
	}
	const slowdown = 4 // compared with wide tiles, because a key is fetched for a single use
	parallel.Do(decodeTask[T]{j}, j.groups()*j.splits, slowdown*j.cost(2))
	if j.splits > 1 {
		parallel.Do(mergeTask[T]{j}, len(j.out)/j.ValueDim, time.Duration(len(j.splitResults.values)/8))
	}
	j.clearFullyMasked(j.out)
}

// A decodeTask has an item for each split of each group.
type decodeTask[T elem.Float] struct{ *job[T] }

func (j decodeTask[T]) Run(item int) {
	w := newWorker(j.job, item/j.splits, item%j.splits)
	defer w.release()
	all := keysSeenBy(w.mask.queries)
	size := ceilDiv(all.len(), j.splits)
	splitKeys := span{all.from + w.split*size, all.from + (w.split+1)*size}
	groupHeads := span{w.keyHead * j.groupSize(), (w.keyHead + 1) * j.groupSize()}
	for i, q := range w.mask.queries {
		for head := groupHeads.from; head < groupHeads.to; head += tileSize {
			heads, keys := span{head, min(head+tileSize, groupHeads.to)}, q.keys.intersect(splitKeys)
			width := 1 << bits.Len(uint(padForKernel(heads.len())-1)) // the next power of two
			w.tile.set(queryBlock{w.mask.queries[i : i+1], heads}, keys, width)
			w.forwardNarrow()
		}
	}
}

// padForKernel rounds a number of columns up to one that the kernels of vecmath.Rows
// accept. The tile masks the extra columns.
func padForKernel(columns int) int {
	if columns == 1 {
		return 1
	}
	return ceilDiv(columns, vecmath.Together) * vecmath.Together
}

// narrowWeights sets the scores of the current narrow tile to its attention weights, and
// w.norms to the statistics of their softmax.
func (w *worker[T]) narrowWeights() {
	j, t := w.job, &w.tile
	q := pool.Resize(&w.queryRows, padForKernel(t.columns())*j.Dim)
	copy(q, j.Q[t.queryOffset(0)*j.Dim:])
	for at, keys := range w.mask.runs(t.keys) {
		rows := j.Sequences[w.sequence].K.From(w.keyHead, keys.from)
		rows.Dots(t.scores[at*t.width:], q, t.width, keys.len(), j.Scale)
	}
	if t.isFirst() {
		t.startSoftmax(&w.norms) // only the first split counts the sinks
	} else {
		w.norms.Reset()
	}
	t.capAndBias(false)
	t.softmax(&w.norms)
}

// forwardNarrow computes the current narrow tile. It writes to the job's result if there
// is one split, and otherwise to its splitResults.
func (w *worker[T]) forwardNarrow() {
	j, t := w.job, &w.tile
	first, results := t.queryOffset(0)*j.splits+w.split, j.out
	if j.splits > 1 {
		results = j.splitResults.values
	}
	sums := pool.Resize(&w.resultRows, padForKernel(t.columns())*j.ValueDim)
	if clear(sums); t.keys.len() > 0 {
		w.narrowWeights()
		t.dropout(t.scores)
		w.addValuesNarrow(sums)
	}
	for column := range t.columns() {
		i := first + column*j.splits
		copy(results[i*j.ValueDim:][:j.ValueDim], sums[column*j.ValueDim:])
		if j.splits > 1 && t.keys.len() > 0 {
			j.splitResults.maxima[i], j.splitResults.sums[i] = w.norms.Top[column], w.norms.Sum[column]
		}
	}
}

// addValuesNarrow adds the weighted values to sums, which has a row of zeros for each
// column of the tile.
func (w *worker[T]) addValuesNarrow(sums []T) {
	j, t := w.job, &w.tile
	values := &j.Sequences[w.sequence].V
	for at, keys := range w.mask.runs(t.keys) {
		values.From(w.keyHead, keys.from).AddWeighted(sums, t.scores[at*t.width:], t.width, keys.len())
	}
	// A key that the bias masks has the weight 0, but 0 times a NaN or an infinity in its
	// value is NaN. That would show in every column, so it is enough to check the first.
	// If it does, start again with the visible keys alone.
	if j.Bias.Data == nil || vecmath.Finite(sums[:j.ValueDim]) {
		return
	}
	clear(sums)
	for column, rows := range t.visibleRuns {
		for at, keys := range w.mask.runs(span{t.keys.from + rows.from, t.keys.from + rows.to}) {
			weights := t.scores[(rows.from+at)*t.width+column:]
			values.From(w.keyHead, keys.from).AddWeighted(sums[column*j.ValueDim:][:j.ValueDim], weights, t.width, keys.len())
		}
	}
}

// A mergeTask has an item for each head of each query. It averages the results of the
// splits, weighting each by its fraction of the whole softmax's sum.
type mergeTask[T elem.Float] struct{ *job[T] }

func (j mergeTask[T]) Run(item int) {
	n, width := j.splits, j.ValueDim
	maxima, weights := j.splitResults.maxima[item*n:][:n], j.splitResults.sums[item*n:][:n]
	largest, total := T(math.Inf(-1)), T(0)
	for i, sum := range weights {
		if sum != 0 {
			largest = max(largest, maxima[i])
		}
	}
	for i, sum := range weights {
		if sum != 0 {
			weights[i] *= T(math.Exp(float64(maxima[i] - largest)))
			total += weights[i]
		}
	}
	out := gemm.Dense(j.out[item*width:], 1, width)
	if total == 0 {
		clear(out.Data())
		return
	}
	gemm.Mul(out, gemm.Dense(weights, 1, n), gemm.Dense(j.splitResults.values[item*n*width:], n, width), 1/total, gemm.Set)
}
