package sdpa

import "github.com/gorgonia-rope/rope/internal/pool"

// Wide tiles are walked so that what they read stays in the CPU's caches. A part's
// bundles are cut into panels, and the keys of a panel into blocks. Each block is
// copied once, and then meets every bundle of the panel.
//
// That pays only if bundles see many keys. Otherwise a panel has one block and a
// bundle one tile, and the backward pass needs nothing from the forward one.

const (
	// blockKeys is the length of a block. It is a multiple of every product's height.
	blockKeys = 192
	// panelChannels bounds a panel of several blocks: its bundles times D+Dv.
	panelChannels = 4096
	// shortChannels is the most keys, times D+Dv, that are not worth several blocks.
	shortChannels = 1 << 17
)

// A plan says how a job's panels are cut.
type plan struct {
	blocked bool // a panel may have several blocks
	limit   int  // of a panel: its bundles if blocked, and otherwise its keys
}

func (j *job[T]) planPanels(mayBlock bool) {
	channels, widest := j.Dim+j.ValueDim, 0
	short := max(blockKeys, shortChannels/channels)
	for i := range j.masks {
		queries := j.masks[i].queries
		for end := len(queries); end > 0; end -= j.packing.tokens {
			widest = max(widest, seenBy(queries[max(0, end-j.packing.tokens):end]).len())
		}
	}
	if j.plan = (plan{limit: max(short, 2*widest)}); mayBlock && widest > short {
		j.plan = plan{blocked: true, limit: ceilDiv(panelChannels, channels)}
	}
}

// A packing says how a unit's queries and heads make bundles.
type packing struct {
	heads, tokens int // of a bundle
	perToken      int // how many bundles share a token
}

// pack gives a bundle as many heads of a token as pack evenly, since those see the
// same keys: the largest power of two that divides a group and a tile.
func (s *Sizes) pack() packing {
	heads := min(s.group()&-s.group(), tileSize)
	return packing{heads, tileSize / heads, s.group() / heads}
}

// bundle returns one of a unit's, or false if it has too few. They count from the
// end, so that the first sees the most keys, and the one that is not full the fewest.
func (p *packing) bundle(queries []query, keyHead, i int) (bundle, bool) {
	end, head := len(queries)-i/p.perToken*p.tokens, (keyHead*p.perToken+i%p.perToken)*p.heads
	if end <= 0 {
		return bundle{}, false
	}
	return bundle{queries[max(0, end-p.tokens):end], span{head, head + p.heads}}, true
}

// nextPanel takes as many of the part's next bundles as fit, which is none after
// the last. Parts take bundles in turn, which evens out their work.
func (w *worker[T]) nextPanel() {
	j := w.job
	for w.panel, w.panelKeys = w.panel[:0], (span{}); ; w.taken++ {
		b, ok := j.packing.bundle(w.mask.queries, w.keyHead, w.part+w.taken*j.parts)
		if !ok {
			return
		}
		wider := seenBy(b.queries)
		if len(w.panel) > 0 {
			wider.to = w.panelKeys.to
			if j.blocked && len(w.panel) == j.limit || !j.blocked && wider.len() > j.limit {
				return
			}
		}
		w.panel, w.panelKeys = append(w.panel, b), wider
	}
}

// blocks holds each block of the panel in turn. Where one starts does not depend on
// the parts.
func (w *worker[T]) blocks(yield func() bool) {
	j, keys := w.job, w.panelKeys
	s := &j.Sequences[w.sequence]
	for from := keys.from &^ 1; from < keys.to; from = w.held.to {
		if w.held = (span{from, keys.to}); j.blocked {
			w.held.to = min(keys.to, (from/blockKeys+1)*blockKeys)
		}
		w.gather(&w.keys, &s.K)
		w.gather(&w.values, &s.V)
		if !yield() {
			return
		}
	}
}

// tiles sets the tile to each of the held block's in turn, and yields the state of
// its bundle. Tiles and blocks start at even keys, as pairs of bfloat16 do.
func (w *worker[T]) tiles(yield func(*state[T]) bool) {
	states := 1
	if w.job.blocked {
		states = len(w.panel)
	}
	pool.Resize(&w.states, max(states, len(w.states))) // release visits all that were used
	for i, b := range w.panel {
		keys := seenBy(b.queries).intersect(w.held)
		if keys.len() == 0 {
			continue
		}
		if w.next = (bundle{}); i+1 < len(w.panel) {
			w.next = w.panel[i+1]
		}
		w.tile.set(b, span{keys.from &^ 1, keys.to}, tileSize)
		if !yield(&w.states[i%states]) {
			return
		}
	}
}
