package sdpa

import (
	"cmp"
	"slices"
	"sort"
)

// A Band is the part of the mask that depends on the order of the tokens: causality and
// the sliding window. Distances do not count padding. Unless the Band is zero, the S
// queries must be the same tokens as the last S keys.
type Band struct {
	Causal bool
	Window int // a query sees the tokens at a distance below this; 0 for no limit
}

// reach returns how many tokens before and after itself a query sees, in a sequence of n.
func (b Band) reach(n int) (before, after int) {
	if before = n; b.Window > 0 {
		before = min(b.Window-1, n)
	}
	if b.Causal {
		return before, 0
	}
	return before, before
}

// A token is a query or a key that is not padding.
type token struct {
	id    float64
	index int // in its sequence, counting padding
	rank  int // the same, not counting padding
}

// A query is a query token with the keys that it sees.
type query struct {
	index int  // in its sequence
	keys  span // in sorted order; see mask
}

// A mask says which keys each query of one sequence sees. It leaves out the padding, and
// sorts the other tokens by segment id, keeping their order within a segment:
//
//	index           0  1  2  3  4
//	segment id      1  0 -1  1  0
//	sorted order    1  4  0  3
//
// In sorted order, each query sees one contiguous span of keys, however the segments are
// scattered. Neither end of that span moves backwards from one query to the next. Every
// span of keys in this package is in sorted order, unless it is called indices.
type mask struct {
	queries     []query // the queries that see at least one key, in sorted order
	fullyMasked []int   // the indices of the other queries
	keys        []token // in sorted order; empty if there is no padding and nothing to sort

	sorted []token // storage for sorting the queries
}

// set makes the mask for the given numbers of queries and keys. The ids may be nil.
func (m *mask) set(b Band, queries, keys int, queryIDs, keyIDs []float64) {
	m.queries, m.fullyMasked, m.keys = m.queries[:0], m.fullyMasked[:0], m.keys[:0]
	if queryIDs != nil && !oneSegment(queryIDs, keyIDs) {
		m.setSegments(b, queryIDs, keyIDs)
		return
	}
	before, after := b.reach(max(queries, keys))
	for i := range queries {
		rank := keys - queries + i
		m.add(i, span{rank - before, rank + after + 1}.intersect(span{0, keys}))
	}
}

// oneSegment reports whether the ids mask nothing, as is usual in decoding.
func oneSegment(queryIDs, keyIDs []float64) bool {
	other := func(id float64) bool { return id != queryIDs[0] }
	return queryIDs[0] >= 0 && !slices.ContainsFunc(queryIDs, other) && !slices.ContainsFunc(keyIDs, other)
}

func (m *mask) setSegments(b Band, queryIDs, keyIDs []float64) {
	m.keys, m.sorted = bySegment(m.keys, keyIDs), bySegment(m.sorted[:0], queryIDs)
	for i, id := range queryIDs {
		if id < 0 {
			m.fullyMasked = append(m.fullyMasked, i)
		}
	}
	before, after := b.reach(max(len(m.sorted), len(m.keys)))
	for _, q := range m.sorted {
		rank := len(m.keys) - len(m.sorted) + q.rank
		m.add(q.index, span{m.search(q.id, rank-before), m.search(q.id, rank+after+1)})
	}
}

func (m *mask) add(index int, keys span) {
	if keys.len() == 0 {
		m.fullyMasked = append(m.fullyMasked, index)
	} else {
		m.queries = append(m.queries, query{index, keys})
	}
}

// search returns the place in sorted order of the first key at or after the given id and rank.
func (m *mask) search(id float64, rank int) int {
	return sort.Search(len(m.keys), func(i int) bool {
		k := &m.keys[i]
		return k.id > id || k.id == id && k.rank >= rank
	})
}

// bySegment appends the tokens that are not padding to an empty list, and sorts them by id.
func bySegment(tokens []token, ids []float64) []token {
	inOrder, last := true, 0.0
	for i, id := range ids {
		if id >= 0 {
			tokens = append(tokens, token{id, i, len(tokens)})
			inOrder, last = inOrder && id >= last, id
		}
	}
	if !inOrder {
		slices.SortFunc(tokens, func(a, b token) int { return cmp.Or(cmp.Compare(a.id, b.id), a.index-b.index) })
	}
	return tokens
}

// keyIndex returns the index in its sequence of key i of the sorted order.
func (m *mask) keyIndex(i int) int {
	if len(m.keys) == 0 {
		return i
	}
	return m.keys[i].index
}

// firstRun returns the indices of the longest prefix of keys that is contiguous in the
// sequence, and thus in memory.
func (m *mask) firstRun(keys span) span {
	if len(m.keys) == 0 {
		return keys
	}
	first, n := m.keys[keys.from].index, 1
	for n < keys.len() && m.keys[keys.from+n].index == first+n {
		n++
	}
	return span{first, first + n}
}

// runs cuts keys into runs that are contiguous in the sequence. It yields the offset of
// each run within keys, and the run's indices in the sequence.
func (m *mask) runs(keys span) func(yield func(at int, indices span) bool) {
	return func(yield func(int, span) bool) {
		for at := 0; at < keys.len(); {
			indices := m.firstRun(span{keys.from + at, keys.to})
			if !yield(at, indices) {
				return
			}
			at += indices.len()
		}
	}
}

// keysSeenBy returns the smallest span that has every key of some consecutive queries.
func keysSeenBy(queries []query) span {
	if len(queries) == 0 {
		return span{}
	}
	return span{queries[0].keys.from, queries[len(queries)-1].keys.to}
}
