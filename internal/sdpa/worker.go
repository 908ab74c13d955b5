package sdpa

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A worker does one part of one unit of a job.
type worker[T elem.Float] struct {
	job                     *job[T]
	sequence, keyHead, part int
	mask                    *mask
	tile                    tile[T]
	norms                   vecmath.Norms[T] // of a narrow tile

	// For wide tiles: a panel, and a block of its keys in the mask's order.
	taken                 int // how many of the part's bundles panels have had
	panelKeys             span
	panel                 []bundle
	next                  bundle // after the tile's, if the panel has one
	states                []state[T]
	held                  span
	keys, values, weights operand[T]
	keyGrads, valueGrads  []T // held × D

	queryRows, resultRows []T // lanes × D
}

// A state is what a bundle carries from one tile to the next.
type state[T elem.Float] struct {
	q, dy  operand[T]
	norms  vecmath.Norms[T]
	mean   vecmath.Row[T] // of the weights' gradients, by the weights
	totals []T            // D × tileSize: the result, or the gradient of q
}

func newWorker[T elem.Float](j *job[T], unit, part int) *worker[T] {
	w := poolsOf[T]().workers.Get()
	w.job, w.sequence, w.keyHead, w.part = j, unit/j.KeyHeads, unit%j.KeyHeads, part
	w.mask, w.taken, w.states = &j.masks[w.sequence], 0, w.states[:0]
	w.tile.problem, w.tile.sequence, w.tile.mask = &j.Problem, w.sequence, w.mask
	return w
}

func (w *worker[T]) release() {
	w.job, w.mask, w.keys.Matrix, w.values.Matrix = nil, nil, gemm.Matrix[T]{}, gemm.Matrix[T]{}
	w.tile.problem, w.tile.mask = nil, nil
	for i := range w.states {
		w.states[i].q.Matrix = gemm.Matrix[T]{}
	}
	poolsOf[T]().workers.Put(w)
}

// gather sets o to the held rows of the unit's head, without gaps. Rows that lie a
// power of two apart would compete for a few sets of the CPU's caches.
func (w *worker[T]) gather(o *operand[T], h *Heads[T]) {
	n := w.held.len()
	if first := w.mask.run(w.held); first.len() == n && h.Format == elem.Plain && h.Stride == h.Width {
		o.set(gemm.Dense(dense.Cast[T](h.From(w.keyHead, first.from).Data), n, h.Width), w.job.BFloat16)
		return
	}
	o.set(matrixIn(&o.storage, n, h.Width), w.job.BFloat16)
	for at, keys := range w.mask.runs(w.held) {
		if rows, dst := h.From(w.keyHead, keys.from), o.RowRange(at, keys.len()); h.Format == elem.Plain {
			gemm.Copy(dst, gemm.Strided(dense.Cast[T](rows.Data), keys.len(), h.Width, h.Stride))
		} else {
			rows.Load(dst.Data())
		}
	}
}

// inPlace returns the tile's rows of x, which is [B, S, H, width], if they are
// evenly spaced there.
func (w *worker[T]) inPlace(x []T, width int) (m gemm.Matrix[T], ok bool) {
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
	return gemm.Strided(x[t.offset(0)*width:], t.lanes(), width, stride), true
}

// load sets o to a copy of the tile's rows of x, which is [B, S, H, width].
func (w *worker[T]) load(o *operand[T], x []T, width int) {
	t := &w.tile
	o.set(matrixIn(&o.storage, tileSize, width).RowRange(0, t.lanes()), w.job.BFloat16)
	if src, ok := w.inPlace(x, width); ok {
		gemm.Copy(o.Matrix, src)
		return
	}
	size := t.heads.len() * width
	for i := range t.queries {
		copy(o.storage[i*size:][:size], x[t.offset(i)*width:])
	}
}

// view is load for a caller that needs only o.columns, which is a copy already.
func (w *worker[T]) view(o *operand[T], x []T, width int) {
	if src, ok := w.inPlace(x, width); ok && src.Rows() == evenly(src.Rows()) {
		o.set(src, w.job.BFloat16)
	} else {
		w.load(o, x, width)
	}
}

// store sets the tile's rows of x, which is [B, S, H, width], to the columns of totals.
func (w *worker[T]) store(x, totals []T) {
	t, width := &w.tile, len(totals)/tileSize
	src := gemm.Strided(totals, width, evenly(t.lanes()), tileSize)
	if dst, ok := w.inPlace(x, width); ok && dst.Rows() == src.Cols() {
		gemm.Transpose(dst, src)
		return
	}
	gemm.Transpose(matrixIn(&w.resultRows, src.Cols(), width), src)
	size := t.heads.len() * width
	for i := range t.queries {
		copy(x[t.offset(i)*width:][:size], w.resultRows[i*size:])
	}
}

// prefetch asks for a bundle's rows of x, which is [B, S, H, width]. They lie too
// far apart for the CPU to foresee. If the queries are scattered, it guesses wrong.
func (w *worker[T]) prefetch(b bundle, x []T, width int) {
	if len(b.queries) > 0 {
		first := ((w.sequence*w.job.Queries+b.queries[0].index)*w.job.Heads + b.heads.from) * width
		vecmath.Prefetch(x[first:], len(b.queries), b.heads.len()*width, w.job.Heads*width)
	}
}

// evenly rounds up a number of lanes to one that is fast to transpose.
func evenly(lanes int) int { return (lanes + 7) &^ 7 }

func matrixIn[T elem.Float](buffer *[]T, rows, cols int) gemm.Matrix[T] {
	return gemm.Dense(pool.Resize(buffer, rows*cols), rows, cols)
}
