package sdpa

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// This file has the three matrix products of a wide tile. In each, keys is the current key
// block of k or v, and queries is the query block of q or of the result's gradient.
//
// A masked key has the weight 0, but 0 times NaN or an infinity is NaN. So if an operand
// has such a value, the products that take weights go one column at a time, over the
// visible keys alone.

// dotProducts sets dst, which has the layout of the scores, to scale·keys·queriesᵀ.
func (w *worker[T]) dotProducts(dst []T, keys, queries *operand[T], scale T) {
	w.mul(w.tile.matrix(dst), w.tileRows(keys.forRowSums()), queries.transposed(), scale, gemm.Set)
}

// sumOverKeys adds scale·keysᵀ·weights to sums, which has a column for each query vector.
// The first tile of a query block overwrites sums instead.
func (w *worker[T]) sumOverKeys(sums *[]T, weights []T, keys *operand[T], scale T) {
	t, factors := &w.tile, w.asOperand(weights)
	dst := gemm.Strided(pool.Resize(sums, keys.Cols()*tileSize), keys.Cols(), t.columns(), tileSize)
	switch mode := gemm.Mode(!t.isFirst()); {
	case !keys.finite():
		if mode == gemm.Set {
			clear(*sums)
		}
		for column, run := range t.visibleRuns {
			gemm.MulTransA(dst.Block(0, column, dst.Rows(), 1), w.tileRows(keys.Matrix).RowRange(run.from, run.len()),
				factors.Block(run.from, column, run.len(), 1), scale, gemm.Add)
		}
	case w.job.BFloat16:
		pairs := factors.forColumnSums()
		gemm.MulPairsTransA(dst, keys.forColumnSums().RowRange((t.keys.from-w.keyBlock.from)/2, pairs.Rows()), pairs, scale, mode)
	default:
		gemm.MulTransA(dst, w.tileRows(keys.Matrix), factors.Matrix, scale, mode)
	}
}

// sumOverQueries adds scale·weights·queries to sums, which has a row for each key of the
// key block.
func (w *worker[T]) sumOverQueries(sums, weights []T, queries *operand[T], scale T) {
	dst, factors := w.tileRows(gemm.Dense(sums, w.keyBlock.len(), queries.Cols())), w.asOperand(weights)
	if queries.finite() {
		w.mul(dst, factors.forRowSums(), queries.forColumnSums(), scale, gemm.Add)
		return
	}
	for column, run := range w.tile.visibleRuns {
		gemm.Mul(dst.RowRange(run.from, run.len()), factors.Block(run.from, column, run.len(), 1), queries.RowRange(column, 1), scale, gemm.Add)
	}
}

func (w *worker[T]) mul(c, a, b gemm.Matrix[T], scale T, mode gemm.Mode) {
	if w.job.BFloat16 {
		gemm.MulPairs(c, a, b, scale, mode)
	} else {
		gemm.Mul(c, a, b, scale, mode)
	}
}

// tileRows returns the rows of m for the tile's keys. m has a row for each key of the key block.
func (w *worker[T]) tileRows(m gemm.Matrix[T]) gemm.Matrix[T] {
	return m.RowRange(w.tile.keys.from-w.keyBlock.from, w.tile.keys.len())
}

// asOperand returns x, which has the layout of the scores, as an operand.
func (w *worker[T]) asOperand(x []T) *operand[T] {
	w.weights.set(w.tile.matrix(x), w.job.BFloat16)
	return &w.weights
}

// An operand is a matrix, with the other layouts of it that the products read. Each layout
// is made when it is first needed, and kept until the next call of set.
type operand[T elem.Float] struct {
	gemm.Matrix[T]
	storage []T // holds the matrix if that is a copy; for a query block, it has tileSize rows

	bfloat16 bool // the other layouts hold two bfloat16 in each element
	// isFinite caches the result of finite, once checked is set.
	checked, isFinite                bool
	rowPairs, columnPairs, transpose converted[T]
}

// A converted is an operand in another layout.
type converted[T elem.Float] struct {
	gemm.Matrix[T]
	valid   bool
	storage []T
}

// allocate reports whether the caller must fill the matrix, and if so gives it its size.
func (f *converted[T]) allocate(rows, cols, stride int) bool {
	if f.valid {
		return false
	}
	f.Matrix, f.valid = gemm.Strided(pool.Resize(&f.storage, padForTranspose(rows)*stride), rows, cols, stride), true
	return true
}

func (o *operand[T]) set(m gemm.Matrix[T], bfloat16 bool) {
	o.Matrix, o.bfloat16 = m, bfloat16
	o.checked, o.rowPairs.valid, o.columnPairs.valid, o.transpose.valid = false, false, false, false
}

// finite reports whether the matrix is free of NaN and infinities. Its rows must be contiguous.
func (o *operand[T]) finite() bool {
	if !o.checked {
		o.checked, o.isFinite = true, vecmath.Finite(o.Data())
	}
	return o.isFinite
}

// forRowSums returns the matrix for a product that sums along its rows. In bfloat16,
// neighbours within a row are paired.
func (o *operand[T]) forRowSums() gemm.Matrix[T] {
	if !o.bfloat16 {
		return o.Matrix
	}
	if pairs := ceilDiv(o.Cols(), 2); o.rowPairs.allocate(o.Rows(), pairs, pairs) {
		gemm.PairAlong(o.rowPairs.Matrix, o.Matrix)
	}
	return o.rowPairs.Matrix
}

// forColumnSums returns the matrix for a product that sums down its columns. In bfloat16,
// neighbours within a column are paired.
func (o *operand[T]) forColumnSums() gemm.Matrix[T] {
	if !o.bfloat16 {
		return o.Matrix
	}
	if o.columnPairs.allocate(ceilDiv(o.Rows(), 2), o.Cols(), o.Cols()) {
		gemm.PairDown(o.columnPairs.Matrix, o.Matrix)
	}
	return o.columnPairs.Matrix
}

// transposed returns the transpose of forRowSums. The operand must be a query block.
func (o *operand[T]) transposed() gemm.Matrix[T] {
	rows := o.forRowSums()
	if padded := padForTranspose(o.Rows()); o.transpose.allocate(rows.Cols(), padded, tileSize) {
		if o.bfloat16 {
			rows = gemm.Dense(o.rowPairs.storage, padded, rows.Cols())
		} else if padded > o.Rows() {
			rows = gemm.Dense(o.storage, padded, rows.Cols())
		}
		gemm.Transpose(o.transpose.Matrix, rows)
	}
	return o.transpose.Block(0, 0, rows.Cols(), o.Rows())
}
