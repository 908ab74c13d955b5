package attention

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A worker does one item of a job.
//
// It takes a tile of queries against all the keys that they see, at once. That
// is linear in the number of keys, lets the softmax see every score before it
// exponentiates, and leaves the backward pass nothing to be told by the forward
// one. Scores are held transposed, with a column for each query, so that the
// softmax runs down vector lanes and keys and values need no transposing.
type worker[T dense.Float] struct {
	*job[T]
	sequence, keyHead, part int
	keys, values            gemm.Matrix[T]

	// Storage that is kept for the next item.
	mask
	keyCopy, valueCopy, keyGrads, valueGrads []T // keys × D
	weights, weightGrads                     []T // keys × tileSize
	columns                                  []T // D × tileSize
	rows, gradRows                           []T // tileSize × D
}

func newWorker[T dense.Float](j *job[T], item int) *worker[T] {
	w := poolsOf[T]().workers.Get()
	whole := item / j.parts
	w.job, w.sequence, w.keyHead, w.part = j, whole/j.keyHeads, whole%j.keyHeads, item%j.parts
	w.keys, w.values = j.k.head(w.sequence, w.keyHead), j.v.head(w.sequence, w.keyHead)
	return w
}

func (w *worker[T]) release() {
	w.job, w.keys, w.values = nil, gemm.Matrix[T]{}, gemm.Matrix[T]{}
	poolsOf[T]().workers.Put(w)
}

// compactHead copies the keys and values, for work that reads them many times.
func (w *worker[T]) compactHead() {
	w.keys, w.values = compact(&w.keyCopy, w.keys), compact(&w.valueCopy, w.values)
}

// compact returns m without gaps, in buffer if need be. Rows that lie a power
// of two apart would compete for a few sets of the CPU's caches.
func compact[T dense.Float](buffer *[]T, m gemm.Matrix[T]) gemm.Matrix[T] {
	if m.Compact() {
		return m
	}
	c := matrixIn(buffer, m.Rows(), m.Cols())
	gemm.Copy(c, m)
	return c
}

func matrixIn[T dense.Float](buffer *[]T, rows, cols int) gemm.Matrix[T] {
	return gemm.Dense(pool.Resize(buffer, rows*cols), rows, cols)
}

// tileIn returns a matrix with a column for each query, in rows of tileSize.
func tileIn[T dense.Float](buffer *[]T, rows int, queries span) gemm.Matrix[T] {
	return gemm.Strided(pool.Resize(buffer, rows*tileSize), rows, queries.len(), tileSize)
}

// tiles yields the head and the queries of each of the worker's tiles. Later
// queries see more keys, so parts take tiles in turn, and from the end: buffers
// then grow only once, and the short tile is the cheapest.
func (w *worker[T]) tiles(yield func(head int, queries span) bool) {
	group := w.group()
	for tile := w.part; tile/group*tileSize < w.tokens; tile += w.parts {
		end := w.tokens - tile/group*tileSize
		if !yield(w.keyHead*group+tile%group, span{max(0, end-tileSize), end}) {
			return
		}
	}
}

// see sets the mask for some queries, and reports whether they see any key.
func (w *worker[T]) see(queries span) bool {
	n := w.keys.Rows()
	var segments []span
	if w.segmented() {
		segments = w.segments[w.sequence*n:][:n]
	}
	earlier := n - w.tokens
	w.set(w.band, span{earlier + queries.from, earlier + queries.to}, n, segments)
	return len(w.visible) > 0
}

// project returns scale·m·xᵀ in buffer, for the rows of m that the mask lists.
func (w *worker[T]) project(buffer *[]T, m, x gemm.Matrix[T], scale T) gemm.Matrix[T] {
	queries := span{0, x.Rows()}
	columns, product := tileIn(&w.columns, w.dim, queries), tileIn(buffer, len(w.visible), queries)
	gemm.Transpose(columns, x)
	for at, keys := range w.each {
		gemm.Mul(product.Band(at, keys.len()), m.Band(keys.from, keys.len()), columns, scale, gemm.Set)
	}
	return product
}

// attend returns the weight that each of the queries q gives to each key.
func (w *worker[T]) attend(q gemm.Matrix[T]) gemm.Matrix[T] {
	weights := w.project(&w.weights, w.keys, q, w.scale)
	vecmath.SoftmaxColumns(w.weights, w.visible)
	return weights
}

// mix sets dst to scale·weightsᵀ·m, for the rows of m that the mask lists.
func (w *worker[T]) mix(dst, weights, m gemm.Matrix[T], scale T) {
	columns := tileIn(&w.columns, w.dim, span{0, dst.Rows()})
	for at, keys := range w.each {
		gemm.MulTransA(columns, m.Band(keys.from, keys.len()), weights.Band(at, keys.len()), scale, at > 0)
	}
	gemm.Transpose(dst, columns)
}

// finite reports whether the sum of squares of a compact matrix is finite.
//
// A tile gives a hidden key the weight 0, which does not hide a NaN or an
// infinity: the product is NaN. Work that meets one is done a query at a time,
// for then the mask lists exactly the visible keys.
func (w *worker[T]) finite(m gemm.Matrix[T]) bool {
	row := gemm.Dense(m.Data(), 1, len(m.Data()))
	gemm.MulTransB(matrixIn(&w.columns, 1, 1), row, row, 1, gemm.Set)
	return float64(w.columns[0]) <= math.MaxFloat64
}

// rowsOf returns the rows of x for some queries of one head.
func (w *worker[T]) rowsOf(x *view[T], head int, queries span) gemm.Matrix[T] {
	return x.head(w.sequence, head).Band(queries.from, queries.len())
}
