package sdpa

import (
	"cmp"
	"slices"
	"sort"
)

// A Band is the part of the mask that depends on the order of tokens, in which
// padding takes no place. Unless it is zero, the queries must be the last of the
// keys.
type Band struct {
	Causal bool
	Window int // see tokens fewer than this many places away; 0: all
}

// reach returns how many tokens before and after itself a query sees, among n.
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
	index int // in its sequence
	place int // among the keys that are not padding
}

// A query is a token with the keys that it sees, as a span of the mask's order.
type query struct {
	index int
	keys  span
}

// A mask lists the tokens of a sequence by segment, without the padding. In that
// order each query sees one span of keys, however the segments are scattered,
// and neither end of the span moves backwards from one query to the next.
type mask struct {
	queries []query // those that see a key
	blind   []int   // the indices of the others
	keys    []token // empty if the order is the sequence's own

	sorted []token // storage for sorting the queries
}

func (m *mask) set(b Band, queries, keys int, queryIDs, keyIDs []float64) {
	m.queries, m.blind, m.keys = m.queries[:0], m.blind[:0], m.keys[:0]
	if queryIDs != nil && !oneSegment(queryIDs, keyIDs) {
		m.setSegments(b, queryIDs, keyIDs)
		return
	}
	before, after := b.reach(max(queries, keys))
	for i := range queries {
		place := keys - queries + i
		m.add(i, span{place - before, place + after + 1}.intersect(span{0, keys}))
	}
}

// oneSegment reports whether ids hide nothing, as is usual in decoding.
func oneSegment(queryIDs, keyIDs []float64) bool {
	other := func(id float64) bool { return id != queryIDs[0] }
	return queryIDs[0] >= 0 && !slices.ContainsFunc(queryIDs, other) && !slices.ContainsFunc(keyIDs, other)
}

func (m *mask) setSegments(b Band, queryIDs, keyIDs []float64) {
	m.keys, m.sorted = bySegment(m.keys, keyIDs), bySegment(m.sorted[:0], queryIDs)
	for i, id := range queryIDs {
		if id < 0 {
			m.blind = append(m.blind, i)
		}
	}
	before, after := b.reach(max(len(m.sorted), len(m.keys)))
	for _, q := range m.sorted {
		place := len(m.keys) - len(m.sorted) + q.place
		m.add(q.index, span{m.search(q.id, place-before), m.search(q.id, place+after+1)})
	}
}

func (m *mask) add(index int, keys span) {
	if keys.len() == 0 {
		m.blind = append(m.blind, index)
	} else {
		m.queries = append(m.queries, query{index, keys})
	}
}

// search returns where a key with that id and place would stand in the order.
func (m *mask) search(id float64, place int) int {
	return sort.Search(len(m.keys), func(i int) bool {
		k := &m.keys[i]
		return k.id > id || k.id == id && k.place >= place
	})
}

// bySegment fills an empty list with the tokens of a sequence, sorted by id.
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

// key returns the index in its sequence of the key at i in the order.
func (m *mask) key(i int) int {
	if len(m.keys) == 0 {
		return i
	}
	return m.keys[i].index
}

// run returns the indices of the first of some keys, as far as they are
// consecutive in the sequence.
func (m *mask) run(keys span) span {
	if len(m.keys) == 0 {
		return keys
	}
	first, n := m.keys[keys.from].index, 1
	for n < keys.len() && m.keys[keys.from+n].index == first+n {
		n++
	}
	return span{first, first + n}
}

// runs returns an iterator over all such runs, each after the number of keys
// before it.
func (m *mask) runs(keys span) func(yield func(at int, indices span) bool) {
	return func(yield func(int, span) bool) {
		for at := 0; at < keys.len(); {
			indices := m.run(span{keys.from + at, keys.to})
			if !yield(at, indices) {
				return
			}
			at += indices.len()
		}
	}
}

// seenBy returns the span that covers the keys of some consecutive queries.
func seenBy(queries []query) span {
	if len(queries) == 0 {
		return span{}
	}
	return span{queries[0].keys.from, queries[len(queries)-1].keys.to}
}
