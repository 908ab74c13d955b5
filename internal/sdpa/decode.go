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

// With few queries, the limit is reading the keys and values. Narrow tiles read
// them once, where they are stored and in their own format. A unit's parts share
// its keys instead of its queries, and their results are then merged.

const (
	// maxPiece is the most keys in a part, which keeps its scores in the fastest cache.
	maxPiece = 1024
	// minPiece is the fewest that repay a merge.
	minPiece = 32
)

// pieces holds the parts' results, each normalized by itself.
type pieces[T elem.Float] struct {
	results    []T // [B, S, H, parts, Dv]
	tops, sums []T // [B, S, H, parts]: the softmax's Norms
}

// suitsNarrowTiles reports whether wide ones would leave too many lanes empty.
// Dropout depends on the tiles, and the backward pass has only wide ones.
func (j *job[T]) suitsNarrowTiles() bool {
	few := j.Queries <= 2 || j.Queries*j.packing.heads <= tileSize/4 && j.mostKeys() >= 2*minPiece
	return few && (!j.Drops || j.ForwardOnly)
}

func (j *job[T]) decode() {
	keys := j.mostKeys()
	j.parts = max(1, ceilDiv(keys, maxPiece))
	if items := j.units() * j.parts; items%2 == 1 && items < minItems && keys >= 2*minPiece {
		j.parts++ // so that two threads finish together
	}
	if lanes := len(j.out) / j.ValueDim * j.parts; j.parts > 1 {
		pool.Resize(&j.pieces.results, lanes*j.ValueDim)
		clear(pool.Resize(&j.pieces.tops, lanes))
		clear(pool.Resize(&j.pieces.sums, lanes))
	}
	const slowdown = 4 // as each key is fetched for a single use
	parallel.Do(decodeTask[T]{j}, j.units()*j.parts, slowdown*j.cost(2))
	if j.parts > 1 {
		parallel.Do(mergeTask[T]{j}, len(j.out)/j.ValueDim, time.Duration(len(j.pieces.results)/8))
	}
	j.clearBlind(j.out)
}

type decodeTask[T elem.Float] struct{ *job[T] }

func (j decodeTask[T]) Run(item int) {
	w := newWorker(j.job, item/j.parts, item%j.parts)
	defer w.release()
	all := seenBy(w.mask.queries)
	size := ceilDiv(all.len(), j.parts)
	piece := span{all.from + w.part*size, all.from + (w.part+1)*size}
	group := span{w.keyHead * j.group(), (w.keyHead + 1) * j.group()}
	for i, q := range w.mask.queries {
		for head := group.from; head < group.to; head += tileSize {
			heads, keys := span{head, min(head+tileSize, group.to)}, q.keys.intersect(piece)
			w.tile.set(bundle{w.mask.queries[i : i+1], heads}, keys, 1<<bits.Len(uint(padded(heads.len())-1)))
			w.attendNarrow()
		}
	}
}

// padded rounds up a number of lanes to one that the kernels take. The tile hides
// the others.
func padded(lanes int) int {
	if lanes == 1 {
		return 1
	}
	return ceilDiv(lanes, vecmath.Together) * vecmath.Together
}

// weighNarrow sets the weights of a narrow tile, and their norms.
func (w *worker[T]) weighNarrow() {
	j, t := w.job, &w.tile
	q := pool.Resize(&w.queryRows, padded(t.lanes())*j.Dim)
	copy(q, j.Q[t.offset(0)*j.Dim:])
	for at, keys := range w.mask.runs(t.keys) {
		rows := j.Sequences[w.sequence].K.From(w.keyHead, keys.from)
		rows.Dots(t.scores[at*t.width:], q, t.width, keys.len(), j.Scale)
	}
	if t.isFirst() {
		t.start(&w.norms)
	} else {
		w.norms.Reset()
	}
	t.score(false)
	t.weighAll(&w.norms)
}

// attendNarrow sets the part's result for a narrow tile.
func (w *worker[T]) attendNarrow() {
	j, t := w.job, &w.tile
	first, results := t.offset(0)*j.parts+w.part, j.out
	if j.parts > 1 {
		results = j.pieces.results
	}
	sums := pool.Resize(&w.resultRows, padded(t.lanes())*j.ValueDim)
	if clear(sums); t.keys.len() > 0 {
		w.weighNarrow()
		t.drop(t.scores)
		w.mixNarrow(sums)
	}
	for lane := range t.lanes() {
		i := first + lane*j.parts
		copy(results[i*j.ValueDim:][:j.ValueDim], sums[lane*j.ValueDim:])
		if j.parts > 1 && t.keys.len() > 0 {
			j.pieces.tops[i], j.pieces.sums[i] = w.norms.Top[lane], w.norms.Sum[lane]
		}
	}
}

// mixNarrow adds each lane's weighted values to its row of sums, which is zero.
func (w *worker[T]) mixNarrow(sums []T) {
	j, t := w.job, &w.tile
	values := &j.Sequences[w.sequence].V
	for at, keys := range w.mask.runs(t.keys) {
		values.From(w.keyHead, keys.from).AddWeighted(sums, t.scores[at*t.width:], t.width, keys.len())
	}
	// The weight 0 does not hide a NaN or an infinity, which spoils every lane.
	if j.Bias.Data == nil || vecmath.Finite(sums[:j.ValueDim]) {
		return
	}
	clear(sums)
	for lane, rows := range t.visibleRuns {
		for at, keys := range w.mask.runs(span{t.keys.from + rows.from, t.keys.from + rows.to}) {
			weights := t.scores[(rows.from+at)*t.width+lane:]
			values.From(w.keyHead, keys.from).AddWeighted(sums[lane*j.ValueDim:][:j.ValueDim], weights, t.width, keys.len())
		}
	}
}

// A mergeTask has an item for each head of each query. It weighs the parts'
// results by their shares of the whole softmax.
type mergeTask[T elem.Float] struct{ *job[T] }

func (j mergeTask[T]) Run(item int) {
	n, width := j.parts, j.ValueDim
	tops, shares := j.pieces.tops[item*n:][:n], j.pieces.sums[item*n:][:n]
	top, total := T(math.Inf(-1)), T(0)
	for i, sum := range shares {
		if sum != 0 {
			top = max(top, tops[i])
		}
	}
	for i, sum := range shares {
		if sum != 0 {
			shares[i] *= T(math.Exp(float64(tops[i] - top)))
			total += shares[i]
		}
	}
	out := gemm.Dense(j.out[item*width:], 1, width)
	if total == 0 {
		clear(out.Data())
		return
	}
	gemm.Mul(out, gemm.Dense(shares, 1, n), gemm.Dense(j.pieces.results[item*n*width:], n, width), 1/total, gemm.Set)
}
