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
	for b, s := range j.masks {
		for i := 0; seenBy(s.queries).len() > short && i < j.bundles(b); i++ {
			widest = max(widest, seenBy(j.bundle(b, 0, i).queries).len())
		}
	}
	if j.plan = (plan{limit: max(short, 2*widest)}); mayBlock && widest > short {
		j.plan = plan{blocked: true, limit: ceilDiv(panelChannels, channels)}
	}
}

// headsPerBundle returns the largest power of two that divides a group and a tile.
// Heads of one token see the same keys, so a bundle takes as many as pack evenly.
func (s *Sizes) headsPerBundle() int { return min(s.group()&-s.group(), tileSize) }

// bundles returns how many each unit of a sequence has.
func (j *job[T]) bundles(sequence int) int {
	heads := j.headsPerBundle()
	return ceilDiv(len(j.masks[sequence].queries), tileSize/heads) * (j.group() / heads)
}

// bundle returns one of a unit's. They count from the end, so that the first sees
// the most keys, and the one that is not full the fewest.
func (j *job[T]) bundle(sequence, keyHead, i int) bundle {
	queries, heads := j.masks[sequence].queries, j.headsPerBundle()
	tokens, perToken := tileSize/heads, j.group()/heads
	end, head := len(queries)-i/perToken*tokens, keyHead*j.group()+i%perToken*heads
	return bundle{queries[max(0, end-tokens):end], span{head, head + heads}}
}

// setPanel takes the part's bundles from the unit's bundle first on, as many as fit,
// and returns the keys that they see. Parts take bundles in turn, which evens out
// their work.
func (w *worker[T]) setPanel(first int) (keys span) {
	j := w.job
	w.panel = w.panel[:0]
	for i, count := first, j.bundles(w.sequence); i < count; i += j.parts {
		b := j.bundle(w.sequence, w.keyHead, i)
		wider := seenBy(b.queries)
		if len(w.panel) > 0 {
			wider.to = keys.to
			if j.blocked && len(w.panel) == j.limit || !j.blocked && wider.len() > j.limit {
				break
			}
		}
		w.panel, keys = append(w.panel, b), wider
	}
	return keys
}

// firstPanel returns the keys that the part's first panel sees.
func (w *worker[T]) firstPanel() span { return w.setPanel(w.part) }

// blocks holds each block of each of the part's panels in turn, and yields the
// number of the panel. Where a block starts does not depend on the parts.
func (w *worker[T]) blocks(yield func(panel int) bool) {
	j := w.job
	s := &j.Sequences[w.sequence]
	for panel, first := 0, w.part; first < j.bundles(w.sequence); panel, first = panel+1, first+len(w.panel)*j.parts {
		keys := w.setPanel(first)
		for from := keys.from &^ 1; from < keys.to; from = w.held.to {
			if w.held = (span{from, keys.to}); j.blocked {
				w.held.to = min(keys.to, (from/blockKeys+1)*blockKeys)
			}
			w.gather(&w.keys, &s.K)
			w.gather(&w.values, &s.V)
			if !yield(panel) {
				return
			}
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
	pool.Resize(&w.states, max(states, len(w.states)))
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
