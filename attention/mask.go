package attention

import (
	"iter"

	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// tileSize is the most queries in a tile: a bit each in a uint32.
const tileSize = vecmath.Columns

// A span is the tokens from index from up to, but not including, index to.
type span struct{ from, to int }

func (s span) len() int { return s.to - s.from }

func (s span) intersect(t span) span {
	from := max(s.from, t.from)
	return span{from, max(from, min(s.to, t.to))}
}

// A band is the part of the mask that depends only on the order of tokens.
type band struct {
	causal bool
	window int // 0: none
}

// reach returns how many tokens before and after itself a query sees, in a
// sequence of n.
func (b band) reach(n int) (before, after int) {
	if before = n; b.window > 0 {
		before = min(b.window-1, n)
	}
	if b.causal {
		return before, 0
	}
	return before, before
}

// appendSegments appends, for each token, the span from the first to the last
// token with its id. That tells ids apart, and bounds the search for keys.
// Padding gets an empty span.
func appendSegments(segments []span, ids []float64) []span {
	spans := map[float64]span{}
	for run := range runsOf(ids) {
		if id := ids[run.from]; id >= 0 {
			if earlier, ok := spans[id]; ok {
				run.from = earlier.from
			}
			spans[id] = run
		}
	}
	for run := range runsOf(ids) {
		segment := spans[ids[run.from]]
		for range run.len() {
			segments = append(segments, segment)
		}
	}
	return segments
}

// runsOf yields the spans over which the id stays the same.
func runsOf(ids []float64) iter.Seq[span] {
	return func(yield func(span) bool) {
		from := 0
		for to := 1; to <= len(ids); to++ {
			if to == len(ids) || ids[to] != ids[from] {
				if !yield(span{from, to}) {
					return
				}
				from = to
			}
		}
	}
}

// A mask lists the keys that any of a few consecutive queries sees.
type mask struct {
	runs    []span   // of keys, in order
	visible []uint32 // for each of those keys, a bit for each query that sees it
}

// set fills the mask for at most tileSize queries, which are numbered as their
// own keys are. The sequence has n keys, and a segment for each or none.
func (m *mask) set(b band, queries span, n int, segments []span) {
	before, after := b.reach(n)
	keys := span{queries.from - before, queries.to + after}.intersect(span{0, n})
	if segments != nil {
		keys = keys.intersect(hull(segments[queries.from:queries.to]))
	}
	pool.Resize(&m.visible, keys.len())
	all := bits(span{0, queries.len()})
	for i := range m.visible {
		m.visible[i] = all
	}
	// Only keys near the ends are out of some query's reach.
	for _, edge := range []span{{keys.from, queries.to - 1 - before}, {queries.from + after + 1, keys.to}} {
		edge = edge.intersect(keys)
		for key := edge.from; key < edge.to; key++ {
			seers := span{key - after, key + before + 1}.intersect(queries)
			m.visible[key-keys.from] = bits(span{seers.from - queries.from, seers.to - queries.from})
		}
	}
	if m.runs = m.runs[:0]; segments == nil {
		m.runs = append(m.runs, keys)
	} else {
		m.keepSegments(keys, segments, segments[queries.from:queries.to])
	}
}

// keepSegments hides keys from the queries of other segments, and drops those
// that are left with none.
func (m *mask) keepSegments(keys span, ofKeys, ofQueries []span) {
	var (
		segment span // padding, which has no members
		members uint32
	)
	kept := m.visible[:0]
	for i, visible := range m.visible {
		key := keys.from + i
		if ofKeys[key] != segment {
			segment, members = ofKeys[key], 0
			for query, s := range ofQueries {
				if s == segment && s.len() > 0 {
					members |= 1 << query
				}
			}
		}
		if visible&members == 0 {
			continue
		}
		kept = append(kept, visible&members)
		if last := len(m.runs) - 1; last >= 0 && m.runs[last].to == key {
			m.runs[last].to++
		} else {
			m.runs = append(m.runs, span{key, key + 1})
		}
	}
	m.visible = kept
}

// each yields every run of keys after the number of keys in those before it.
func (m *mask) each(yield func(at int, keys span) bool) {
	at := 0
	for _, keys := range m.runs {
		if !yield(at, keys) {
			return
		}
		at += keys.len()
	}
}

// hull returns the least span that covers all that are not empty.
func hull(spans []span) (h span) {
	for _, s := range spans {
		if h.len() == 0 {
			h = s
		} else if s.len() > 0 {
			h = span{min(h.from, s.from), max(h.to, s.to)}
		}
	}
	return h
}

func bits(s span) uint32 { return uint32(uint64(1)<<s.to - uint64(1)<<s.from) }
