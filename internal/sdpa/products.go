package sdpa

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// The three products of a wide tile. In each, keys is the held block of k or v, and
// lanes the bundle's rows of q or of the result's gradient.
//
// The weight 0 does not hide a NaN or an infinity. Where an operand has one, the
// products that take weights go lane by lane, over the visible keys alone.

// project sets dst, which is laid out as the scores are, to scale·keys·lanesᵀ.
func (w *worker[T]) project(dst []T, keys, lanes *operand[T], scale T) {
	w.mul(w.tile.matrix(dst), w.seen(keys.along()), lanes.columns(), scale, gemm.Set)
}

// mix adds scale·keysᵀ·weights to totals, which a bundle's first tile starts.
func (w *worker[T]) mix(totals *[]T, weights []T, keys *operand[T], scale T) {
	t, factors := &w.tile, w.weighing(weights)
	dst := gemm.Strided(pool.Resize(totals, keys.Cols()*tileSize), keys.Cols(), t.lanes(), tileSize)
	switch mode := gemm.Mode(!t.isFirst()); {
	case !keys.finite():
		if mode == gemm.Set {
			clear(*totals)
		}
		for lane, run := range t.visibleRuns {
			gemm.MulTransA(dst.Block(0, lane, dst.Rows(), 1), w.seen(keys.Matrix).RowRange(run.from, run.len()),
				factors.Block(run.from, lane, run.len(), 1), scale, gemm.Add)
		}
	case w.job.BFloat16:
		pairs := factors.down()
		gemm.MulPairsTransA(dst, keys.down().RowRange((t.keys.from-w.held.from)/2, pairs.Rows()), pairs, scale, mode)
	default:
		gemm.MulTransA(dst, w.seen(keys.Matrix), factors.Matrix, scale, mode)
	}
}

// spread adds scale·weights·lanes to sums, which has a row for each held key.
func (w *worker[T]) spread(sums, weights []T, lanes *operand[T], scale T) {
	dst, factors := w.seen(gemm.Dense(sums, w.held.len(), lanes.Cols())), w.weighing(weights)
	if lanes.finite() {
		w.mul(dst, factors.along(), lanes.down(), scale, gemm.Add)
		return
	}
	for lane, run := range w.tile.visibleRuns {
		gemm.Mul(dst.RowRange(run.from, run.len()), factors.Block(run.from, lane, run.len(), 1), lanes.RowRange(lane, 1), scale, gemm.Add)
	}
}

func (w *worker[T]) mul(c, a, b gemm.Matrix[T], scale T, mode gemm.Mode) {
	if w.job.BFloat16 {
		gemm.MulPairs(c, a, b, scale, mode)
	} else {
		gemm.Mul(c, a, b, scale, mode)
	}
}

// seen returns the tile's rows of m, which has one for each held key.
func (w *worker[T]) seen(m gemm.Matrix[T]) gemm.Matrix[T] {
	return m.RowRange(w.tile.keys.from-w.held.from, w.tile.keys.len())
}

// weighing returns x, which is laid out as the scores are, as an operand.
func (w *worker[T]) weighing(x []T) *operand[T] {
	w.weights.set(w.tile.matrix(x), w.job.BFloat16)
	return &w.weights
}

// An operand is a matrix with the forms of it that products read. Each is made
// when it is first needed.
type operand[T elem.Float] struct {
	gemm.Matrix[T]
	storage []T // for the matrix, if it is a copy; with lanes, for tileSize of them

	paired                          bool // the forms hold pairs of bfloat16
	checked, isFinite               bool
	alongForm, downForm, columnForm form[T]
}

type form[T elem.Float] struct {
	gemm.Matrix[T]
	made    bool
	storage []T
}

// begin gives the form a size and reports true, unless it has been made.
func (f *form[T]) begin(rows, cols, stride int) bool {
	if f.made {
		return false
	}
	f.Matrix, f.made = gemm.Strided(pool.Resize(&f.storage, evenly(rows)*stride), rows, cols, stride), true
	return true
}

func (o *operand[T]) set(m gemm.Matrix[T], paired bool) {
	o.Matrix, o.paired = m, paired
	o.checked, o.alongForm.made, o.downForm.made, o.columnForm.made = false, false, false, false
}

// finite is for a matrix without gaps.
func (o *operand[T]) finite() bool {
	if !o.checked {
		o.checked, o.isFinite = true, vecmath.Finite(o.Data())
	}
	return o.isFinite
}

// along returns the form for sums along the rows.
func (o *operand[T]) along() gemm.Matrix[T] {
	if !o.paired {
		return o.Matrix
	}
	if pairs := ceilDiv(o.Cols(), 2); o.alongForm.begin(o.Rows(), pairs, pairs) {
		gemm.PairAlong(o.alongForm.Matrix, o.Matrix)
	}
	return o.alongForm.Matrix
}

// down returns the form for sums down the columns.
func (o *operand[T]) down() gemm.Matrix[T] {
	if !o.paired {
		return o.Matrix
	}
	if o.downForm.begin(ceilDiv(o.Rows(), 2), o.Cols(), o.Cols()) {
		gemm.PairDown(o.downForm.Matrix, o.Matrix)
	}
	return o.downForm.Matrix
}

// columns returns the transpose of along, for a matrix with a row for each lane.
func (o *operand[T]) columns() gemm.Matrix[T] {
	rows := o.along()
	if padded := evenly(o.Rows()); o.columnForm.begin(rows.Cols(), padded, tileSize) {
		if o.paired {
			rows = gemm.Dense(o.alongForm.storage, padded, rows.Cols())
		} else if padded > o.Rows() {
			rows = gemm.Dense(o.storage, padded, rows.Cols())
		}
		gemm.Transpose(o.columnForm.Matrix, rows)
	}
	return o.columnForm.Block(0, 0, rows.Cols(), o.Rows())
}
