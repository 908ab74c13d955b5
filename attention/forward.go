package attention

import (
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// fewTokens is the most for which a tile would leave too many lanes empty.
const fewTokens = 2

// forward fills out with the result, and returns it.
func (j *job[T]) forward(out []T) []T {
	j.out = out
	if j.tokens <= fewTokens {
		const slowdown = 8 // as each key is fetched for a single use
		parallel.Do(parallel.Func(j.forwardTokens), j.cut(ceilDiv(j.group(), 4)), slowdown*j.cost(2))
	} else {
		parallel.Do(parallel.Func(j.forwardTiles), j.cutTiles(minItems), j.cost(2))
	}
	return out
}

func (j *job[T]) forwardTiles(item int) {
	w := newWorker(j, item)
	defer w.release()
	w.compactHead()
	out, tiled := viewOf(&j.layout, j.out, j.heads), w.finite(w.values)
	for head, queries := range w.tiles {
		switch result := w.rowsOf(&out, head, queries); {
		case !tiled:
			for token := queries.from; token < queries.to; token++ {
				w.forwardToken(token, span{head, head + 1})
			}
		case w.see(queries):
			w.mix(result, w.attend(w.rowsOf(&j.q, head, queries)), w.values, 1)
		default:
			gemm.Scale(result, 0)
		}
	}
}

// forwardTokens is for decoding. Parts divide the heads of a group.
func (j *job[T]) forwardTokens(item int) {
	w := newWorker(j, item)
	defer w.release()
	group := j.group()
	first := w.keyHead * group
	for token := range j.tokens {
		w.forwardToken(token, span{first + group*w.part/j.parts, first + group*(w.part+1)/j.parts})
	}
}

// forwardToken computes some heads of one token, with a row of scores for each.
func (w *worker[T]) forwardToken(token int, heads span) {
	out, n := viewOf(&w.layout, w.out, w.heads), heads.len()
	q, result := w.q.token(w.sequence, token, heads.from, n), out.token(w.sequence, token, heads.from, n)
	if !w.see(span{token, token + 1}) {
		gemm.Scale(result, 0)
		return
	}
	weights := matrixIn(&w.weights, n, len(w.visible))
	for at, keys := range w.each {
		gemm.MulTransB(weights.Block(0, at, n, keys.len()), q, w.keys.Band(keys.from, keys.len()), w.scale, gemm.Set)
	}
	for i := range n {
		vecmath.Softmax(weights.Row(i))
	}
	for at, keys := range w.each {
		gemm.Mul(result, weights.Block(0, at, n, keys.len()), w.values.Band(keys.from, keys.len()), 1, at > 0)
	}
}
