package sdpa

import (
	"github.com/gorgonia-rope/rope/internal/parallel"
)

// Forward sets out to the result. That of a query which sees no key is zero.
func Forward[T Float](out []T, p *Problem[T]) {
	j := newJob(p)
	defer j.release()
	j.out = out
	if j.suitsNarrowTiles() {
		j.decode()
		return
	}
	j.clearBlind(out)
	j.cutTiles(minItems)
	parallel.Do(forwardTask[T]{j}, j.units()*j.parts, j.cost(2))
}

// A forwardTask has an item for each part of each unit. Tasks are types, since a
// method value would be allocated.
type forwardTask[T Float] struct{ *job[T] }

func (j forwardTask[T]) Run(item int) {
	w := newWorker(j.job, item/j.parts, item%j.parts)
	defer w.release()
	if !w.hold() {
		return
	}
	for t := range w.tiles {
		w.project(t.scores, w.keys, w.load(&w.rows, j.Q, j.Dim), j.Scale)
		t.weigh(forResult)
		t.drop(t.scores)
		w.mix(j.out, t.scores, w.values, 1)
	}
}

// Weights sets out, which is [B, S, keys], to the weights of one head before
// dropout. Every sequence must have that many keys, counted as in a bias.
func Weights[T Float](out []T, p *Problem[T], head int) {
	j := newJob(p)
	defer j.release()
	clear(out)
	keys := len(out) / (len(p.Sequences) * p.Queries)
	for b := range p.Sequences {
		w := newWorker(j, b*j.KeyHeads+head/j.group(), 0)
		for i, q := range w.mask.queries {
			w.tile.set(w.mask.queries[i:i+1], span{head, head + 1}, q.keys, 1)
			w.scoreNarrow(forResult)
			row := out[(b*p.Queries+q.index)*keys:][:keys]
			for n, weight := range w.tile.scores[:q.keys.len()] {
				if w.tile.sees(n) {
					row[w.tile.column(n)] = weight
				}
			}
		}
		w.release()
	}
}
