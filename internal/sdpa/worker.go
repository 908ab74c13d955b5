package sdpa

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A worker computes one split of one group, and holds the scratch memory for it.
type worker[T elem.Float] struct {
	job                      *job[T]
	sequence, keyHead, split int
	mask                     *mask
	tile                     tile[T]
	norms                    vecmath.Norms[T] // the softmax of a narrow tile

	// For wide tiles. See blocks.go.
	queryBlocksTaken     int // how many of the split's query blocks have been made active so far
	active               []queryBlock
	activeKeys           span       // the keys that the active query blocks see
	nextBlock            queryBlock // the active block after the tile's, if any, for prefetching
	accumulators         []accumulator[T]
	keyBlock             span
	keys, values         operand[T] // the rows of k and v in keyBlock
	keyGrads, valueGrads []T        // the gradients of those rows
	weights              operand[T] // the tile's weights or their gradient

	queryRows, resultRows []T // scratch, with a row for each column of the tile
}

// An accumulator is the state that a query block carries from one of its tiles to the next.
type accumulator[T elem.Float] struct {
	q, dy operand[T]
	norms vecmath.Norms[T] // the running softmax
	mean  vecmath.Row[T]   // in the backward pass, Σ weight·gradient of the weight, for each column
	sums  []T              // [channels, tileSize]: the result so far, or in the backward pass the gradient of q
}

func newWorker[T elem.Float](j *job[T], group, split int) *worker[T] {
	w := pool.For[T, worker[T]](&workerPools).Get()
	w.job, w.sequence, w.keyHead, w.split = j, group/j.KeyHeads, group%j.KeyHeads, split
	w.mask, w.queryBlocksTaken, w.accumulators = &j.masks[w.sequence], 0, w.accumulators[:0]
	w.tile.problem, w.tile.sequence, w.tile.mask = &j.Problem, w.sequence, w.mask
	return w
}

// release returns the worker to its pool, without any pointer into the caller's memory.
func (w *worker[T]) release() {
	w.job, w.mask, w.keys.Matrix, w.values.Matrix = nil, nil, gemm.Matrix[T]{}, gemm.Matrix[T]{}
	w.tile.problem, w.tile.mask = nil, nil
	for i := range w.accumulators {
		w.accumulators[i].q.Matrix = gemm.Matrix[T]{}
	}
	pool.For[T, worker[T]](&workerPools).Put(w)
}

// loadKeyBlock sets o to the current key block's rows of h, as a contiguous matrix of T. It
// copies them unless they are stored like that. Reading strided rows in place would be
// slow, as rows that lie a power of two apart compete for a few sets of the CPU's cache.
func (w *worker[T]) loadKeyBlock(o *operand[T], h *Heads[T]) {
	n := w.keyBlock.len()
	if first := w.mask.firstRun(w.keyBlock); first.len() == n && h.Format == elem.Plain && h.Stride == h.Width {
		o.set(gemm.Dense(elem.Cast[T](h.From(w.keyHead, first.from).Data), n, h.Width), w.job.BFloat16)
		return
	}
	o.set(resizeMatrix(&o.storage, n, h.Width), w.job.BFloat16)
	for at, keys := range w.mask.runs(w.keyBlock) {
		if rows, dst := h.From(w.keyHead, keys.from), o.RowRange(at, keys.len()); h.Format == elem.Plain {
			gemm.Copy(dst, gemm.Strided(elem.Cast[T](rows.Data), keys.len(), h.Width, h.Stride))
		} else {
			rows.Load(dst.Data())
		}
	}
}

// stridedRows returns the query block's rows of x, which is [B, S, H, width], without
// copying. It reports false if they are not evenly spaced in x.
func (w *worker[T]) stridedRows(x []T, width int) (m gemm.Matrix[T], ok bool) {
	t, j := &w.tile, w.job
	stride := width
	if t.heads.len() == 1 {
		stride *= j.Heads
	} else if t.heads.len() < j.Heads && len(t.queries) > 1 {
		return m, false
	}
	for i := 1; len(w.mask.keys) > 0 && i < len(t.queries); i++ {
		if t.queries[i].index != t.queries[0].index+i {
			return m, false
		}
	}
	return gemm.Strided(x[t.queryOffset(0)*width:], t.columns(), width, stride), true
}

// loadQueryBlock sets o to a copy of the query block's rows of x, which is [B, S, H, width].
func (w *worker[T]) loadQueryBlock(o *operand[T], x []T, width int) {
	t := &w.tile
	o.set(resizeMatrix(&o.storage, tileSize, width).RowRange(0, t.columns()), w.job.BFloat16)
	if src, ok := w.stridedRows(x, width); ok {
		gemm.Copy(o.Matrix, src)
		return
	}
	size := t.heads.len() * width
	for i := range t.queries {
		copy(o.storage[i*size:][:size], x[t.queryOffset(i)*width:])
	}
}

// viewQueryBlock is loadQueryBlock for a caller that reads only o.transposed. That is a
// copy itself, so the first copy is skipped where possible.
func (w *worker[T]) viewQueryBlock(o *operand[T], x []T, width int) {
	if src, ok := w.stridedRows(x, width); ok && src.Rows() == padForTranspose(src.Rows()) {
		o.set(src, w.job.BFloat16)
	} else {
		w.loadQueryBlock(o, x, width)
	}
}

// storeQueryBlock sets the query block's rows of x, which is [B, S, H, width], to the
// columns of sums.
func (w *worker[T]) storeQueryBlock(x, sums []T) {
	t, width := &w.tile, len(sums)/tileSize
	src := gemm.Strided(sums, width, padForTranspose(t.columns()), tileSize)
	if dst, ok := w.stridedRows(x, width); ok && dst.Rows() == src.Cols() {
		gemm.Transpose(dst, src)
		return
	}
	gemm.Transpose(resizeMatrix(&w.resultRows, src.Cols(), width), src)
	size := t.heads.len() * width
	for i := range t.queries {
		copy(x[t.queryOffset(i)*width:][:size], w.resultRows[i*size:])
	}
}

// prefetch asks the CPU to fetch a query block's rows of x, which is [B, S, H, width]. They
// lie too far apart for the hardware prefetcher. It assumes that the query tokens are
// consecutive. If they are not, it fetches the wrong rows, which does no harm.
func (w *worker[T]) prefetch(b queryBlock, x []T, width int) {
	if len(b.queries) > 0 {
		first := ((w.sequence*w.job.Queries+b.queries[0].index)*w.job.Heads + b.heads.from) * width
		vecmath.Prefetch(x[first:], len(b.queries), b.heads.len()*width, w.job.Heads*width)
	}
}

// padForTranspose rounds a number of columns up to a multiple of 8, which is fast to transpose.
func padForTranspose(columns int) int { return (columns + 7) &^ 7 }

// resizeMatrix resizes a buffer, and returns it as a matrix with arbitrary content.
func resizeMatrix[T elem.Float](buffer *[]T, rows, cols int) gemm.Matrix[T] {
	return gemm.Dense(pool.Resize(buffer, rows*cols), rows, cols)
}
