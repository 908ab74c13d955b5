package sdpa

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/parallel"
)

// Forward sets out to the result. That of a query which sees no key is zero.
func Forward[T elem.Float](out []T, p *Problem[T]) {
	j := newJob(p)
	defer j.release()
	j.out = out
	if j.suitsNarrowTiles() {
		j.decode()
		return
	}
	j.clearBlind(out)
	j.planPanels(true)
	j.cutTiles(minItems)
	parallel.Do(forwardTask[T]{j}, j.units()*j.parts, j.cost(2))
}

// A forwardTask has an item for each part of each unit. Tasks are types, since a
// method value would be allocated.
type forwardTask[T elem.Float] struct{ *job[T] }

func (j forwardTask[T]) Run(item int) {
	w := newWorker(j.job, item/j.parts, item%j.parts)
	defer w.release()
	for w.nextPanel(); len(w.panel) > 0; w.nextPanel() {
		for range w.blocks {
			for s := range w.tiles {
				w.attendWide(s)
			}
		}
	}
}

func (w *worker[T]) attendWide(s *state[T]) {
	j, t := w.job, &w.tile
	var totals []T
	if t.isFirst() {
		w.view(&s.q, j.Q, j.Dim)
		t.start(&s.norms)
		w.prefetch(w.next, j.Q, j.Dim)
		w.prefetch(t.bundle, j.out, j.ValueDim)
	} else {
		totals = s.totals
	}
	w.project(t.scores, &w.keys, &s.q, j.Scale)
	t.score(false)
	s.norms.Extend(t.scores, t.visible, t.width, totals)
	t.drop(t.scores)
	w.mix(&s.totals, t.scores, &w.values, 1)
	if !t.isLast() {
		return
	}
	s.norms.Normalize(s.totals, t.width)
	w.store(j.out, s.totals)
	for lane := 0; j.blocked && j.Saved != nil && lane < t.lanes(); lane++ {
		saved := j.Saved[t.offsetOf(lane)*SavedPerHead:]
		saved[0], saved[1] = s.norms.Top[lane], s.norms.Sum[lane]
	}
}

// Weights sets out, which is [B, S, keys], to the weights of one head before
// dropout. Every sequence must have that many keys, counted as in a bias.
func Weights[T elem.Float](out []T, p *Problem[T], head int) {
	j := newJob(p)
	defer j.release()
	clear(out)
	keys := len(out) / (len(p.Sequences) * p.Queries)
	for b := range p.Sequences {
		w := newWorker(j, b*j.KeyHeads+head/j.group(), 0)
		for i, q := range w.mask.queries {
			w.tile.set(bundle{w.mask.queries[i : i+1], span{head, head + 1}}, q.keys, 1)
			w.weighNarrow()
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
