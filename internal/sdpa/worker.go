package sdpa

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A worker does one part of one unit of a job.
type worker[T Float] struct {
	job                     *job[T]
	sequence, keyHead, part int
	mask                    *mask
	tile                    tile[T]

	// The unit's keys and values in the mask's order, for wide tiles.
	held         span
	keys, values gemm.Matrix[T]

	// Storage that is kept for the next part.
	keyCopy, valueCopy, keyGrads, valueGrads []T // keys × D
	columns                                  []T // D × tileSize
	rows, gradRows, resultRows               []T // tileSize × D
}

func newWorker[T Float](j *job[T], unit, part int) *worker[T] {
	w := poolsOf[T]().workers.Get()
	w.job, w.sequence, w.keyHead, w.part = j, unit/j.KeyHeads, unit%j.KeyHeads, part
	w.mask = &j.masks[w.sequence]
	w.tile.problem, w.tile.sequence, w.tile.mask = &j.Problem, w.sequence, w.mask
	return w
}

func (w *worker[T]) release() {
	w.job, w.mask, w.keys, w.values = nil, nil, gemm.Matrix[T]{}, gemm.Matrix[T]{}
	w.tile.problem, w.tile.mask, w.tile.queries = nil, nil, nil
	poolsOf[T]().workers.Put(w)
}

// hold readies the keys and values for wide tiles, and reports whether there are any.
func (w *worker[T]) hold() bool {
	if w.held = seenBy(w.mask.queries); w.held.len() == 0 {
		return false
	}
	s := &w.job.Sequences[w.sequence]
	w.keys, w.values = w.gather(&w.keyCopy, &s.K), w.gather(&w.valueCopy, &s.V)
	return true
}

// gather returns the held rows of the unit's head without gaps, in buffer if need
// be. Rows that lie a power of two apart would compete for a few sets of the
// CPU's caches.
func (w *worker[T]) gather(buffer *[]T, h *Heads[T]) gemm.Matrix[T] {
	n := w.held.len()
	if first := w.mask.run(w.held); first.len() == n && h.Format == vecmath.Plain && h.Stride == h.Width {
		return gemm.Dense(dense.Cast[T](h.From(w.keyHead, first.from).Data), n, h.Width)
	}
	m := matrixIn(buffer, n, h.Width)
	for at, keys := range w.mask.runs(w.held) {
		if rows, dst := h.From(w.keyHead, keys.from), m.Band(at, keys.len()); h.Format == vecmath.Plain {
			gemm.Copy(dst, gemm.Strided(dense.Cast[T](rows.Data), keys.len(), h.Width, h.Stride))
		} else {
			rows.Load(dst.Data())
		}
	}
	return m
}

// seen returns the tile's rows of m, which has one for each held key.
func (w *worker[T]) seen(m gemm.Matrix[T]) gemm.Matrix[T] {
	return m.Band(w.tile.keys.from-w.held.from, w.tile.keys.len())
}

// tiles sets the tile to each of the part's wide ones in turn. They take as many
// heads of a token as will pack evenly, since those see the same keys. Later
// queries see more, so parts take tiles in turn, and from the end: buffers then
// grow only once, and the short tile is the cheapest.
func (w *worker[T]) tiles(yield func(*tile[T]) bool) {
	j, queries := w.job, w.mask.queries
	heads := j.headsPerTile()
	tokens, blocks := tileSize/heads, j.group()/heads
	for i := w.part; i/blocks*tokens < len(queries); i += j.parts {
		end, head := len(queries)-i/blocks*tokens, w.keyHead*j.group()+i%blocks*heads
		some := queries[max(0, end-tokens):end]
		w.tile.set(some, span{head, head + heads}, seenBy(some), tileSize)
		if !yield(&w.tile) {
			return
		}
	}
}

// headsPerTile returns the largest power of two that divides a group and a tile.
func (s *Sizes) headsPerTile() int { return min(s.group()&-s.group(), tileSize) }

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
	for i, q := range t.queries {
		if q.index != t.queries[0].index+i {
			return m, false
		}
	}
	return gemm.Strided(x[t.offset(0)*width:], t.lanes(), width, stride), true
}

// load returns the tile's rows of x, which is [B, S, H, width], without gaps.
func (w *worker[T]) load(buffer *[]T, x []T, width int) gemm.Matrix[T] {
	t := &w.tile
	src, ok := w.inPlace(x, width)
	if ok && src.Compact() {
		return src
	}
	m := matrixIn(buffer, t.lanes(), width)
	if ok {
		gemm.Copy(m, src)
		return m
	}
	size := t.heads.len() * width
	for i := range t.queries {
		copy((*buffer)[i*size:][:size], x[t.offset(i)*width:])
	}
	return m
}

// project sets dst, a tile's scores, to scale·m·xᵀ for the tile's rows of m.
func (w *worker[T]) project(dst []T, m, x gemm.Matrix[T], scale T) {
	columns := w.columnsOf(x.Cols())
	gemm.Transpose(columns, x)
	gemm.Mul(w.tile.matrix(dst), w.seen(m), columns, scale, gemm.Set)
}

// mix sets the tile's rows of x to scale·weightsᵀ·m, for the tile's rows of m.
func (w *worker[T]) mix(x, weights []T, m gemm.Matrix[T], scale T) {
	t, width := &w.tile, m.Cols()
	dst, direct := w.inPlace(x, width)
	if !direct {
		dst = matrixIn(&w.resultRows, t.lanes(), width)
	}
	columns, factors, rows := w.columnsOf(width), t.matrix(weights), w.seen(m)
	gemm.MulTransA(columns, rows, factors, scale, gemm.Set)
	gemm.Transpose(dst, columns)
	// The weight 0 does not hide a NaN or an infinity, which spoils every lane.
	if !finite(dst.Row(0)) {
		gemm.Scale(dst, 0)
		for lane, keys := range t.visibleRuns {
			gemm.MulTransA(dst.Band(lane, 1), factors.Block(keys.from, lane, keys.len(), 1), rows.Band(keys.from, keys.len()), scale, gemm.Add)
		}
	}
	if !direct {
		size := t.heads.len() * width
		for i := range t.queries {
			copy(x[t.offset(i)*width:][:size], w.resultRows[i*size:])
		}
	}
}

// columnsOf returns a matrix with a column for each lane.
func (w *worker[T]) columnsOf(rows int) gemm.Matrix[T] {
	return gemm.Strided(pool.Resize(&w.columns, rows*tileSize), rows, w.tile.lanes(), tileSize)
}

func matrixIn[T Float](buffer *[]T, rows, cols int) gemm.Matrix[T] {
	return gemm.Dense(pool.Resize(buffer, rows*cols), rows, cols)
}

// tileSize is the most lanes in a tile: a bit each in a uint32.
const tileSize = vecmath.Columns
