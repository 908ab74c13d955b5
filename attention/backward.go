package attention

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// backward fills packed with the gradients of q, k and v, given that of the result.
func (j *job[T]) backward(packed, grad []T, positions []float64) error {
	d := j.unpack(packed)
	j.grad, j.dQ, j.dKV = grad, d[inputQ], packed[len(grad):]
	items := j.cutBackward()
	pool.Resize(&j.partial, (j.parts-1)*len(j.dKV))
	parallel.Do(parallel.Func(j.backwardTiles), items, j.cost(5))
	if j.parts > 1 {
		parallel.Do(parallel.Func(j.addParts), minItems, time.Duration(len(j.partial)/4))
	}
	return j.rotate(j.rotator.BackwardAt, d[inputQ], d[inputK], d[inputQ], d[inputK], positions)
}

// gradientsOf returns where a part leaves its share of the gradients of k and v.
func (j *job[T]) gradientsOf(part int) []T {
	if part == 0 {
		return j.dKV
	}
	return j.partial[(part-1)*len(j.dKV):][:len(j.dKV)]
}

// addParts sums one of minItems pieces of the shares, always in the same order.
func (j *job[T]) addParts(item int) {
	size := ceilDiv(len(j.dKV), minItems)
	piece := span{item * size, (item + 1) * size}.intersect(span{0, len(j.dKV)})
	for part := 1; part < j.parts && piece.len() > 0; part++ {
		sum := j.dKV[piece.from:piece.to]
		for i, x := range j.gradientsOf(part)[piece.from:piece.to] {
			sum[i] += x
		}
	}
}

func (j *job[T]) backwardTiles(item int) {
	w := newWorker(j, item)
	defer w.release()
	w.compactHead()
	dK, dV := matrixIn(&w.keyGrads, j.tokens, j.dim), matrixIn(&w.valueGrads, j.tokens, j.dim)
	// Whatever is not finite in the other inputs reaches the gradient of a key.
	if w.backwardBy(tileSize, dK, dV); !w.finite(w.keys) || !w.finite(dK) {
		w.backwardBy(1, dK, dV)
	}
	share := j.gradientsOf(w.part)
	for i, m := range []gemm.Matrix[T]{dK, dV} {
		all := viewOf(&j.layout, share[i*len(share)/2:], j.keyHeads)
		gemm.Copy(all.head(w.sequence, w.keyHead), m)
	}
}

// backwardBy sets the gradients of the worker's queries, and its share of those
// of the keys and values, taking size queries at a time.
func (w *worker[T]) backwardBy(size int, dK, dV gemm.Matrix[T]) {
	clear(dK.Data())
	clear(dV.Data())
	grad, dQ := viewOf(&w.layout, w.grad, w.heads), viewOf(&w.layout, w.dQ, w.heads)
	for head, tile := range w.tiles {
		for first := tile.from; first < tile.to; first += size {
			queries := span{first, min(first+size, tile.to)}
			if !w.see(queries) {
				gemm.Scale(w.rowsOf(&dQ, head, queries), 0)
				continue
			}
			q, dOut := compact(&w.rows, w.rowsOf(&w.q, head, queries)), compact(&w.gradRows, w.rowsOf(&grad, head, queries))
			weights := w.attend(q)
			w.spread(dV, weights, dOut, 1)
			dScores := w.project(&w.weightGrads, w.values, dOut, 1)
			vecmath.SoftmaxColumnsGrad(w.weightGrads, w.weights)
			w.spread(dK, dScores, q, w.scale)
			w.mix(w.rowsOf(&dQ, head, queries), dScores, w.keys, w.scale)
		}
	}
}

// spread adds scale·weights·x to the rows of dst that the mask lists.
func (w *worker[T]) spread(dst, weights, x gemm.Matrix[T], scale T) {
	for at, keys := range w.each {
		gemm.Mul(dst.Band(keys.from, keys.len()), weights.Band(at, keys.len()), x, scale, gemm.Add)
	}
}
