package table

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A source acquires tables of 64 pairs from a cache of its own.
type source struct {
	*Cache
	t *testing.T
}

func newSource(t *testing.T) source { return source{&Cache{EntryBytes: 4}, t} }

func (s source) hold(first, rows int) *Table {
	positions := make([]int, rows)
	positions[0] = first
	t, err := s.Acquire(new(Table), &Spec{Freq: slices.Repeat([]float64{1}, 64), Factor: 1, Axes: 1}, dense.Ints(positions))
	require.NoError(s.t, err)
	return t
}

func (s source) use(first, rows int) *Table {
	t := s.hold(first, rows)
	t.Release()
	return t
}

func TestCacheIsBounded(t *testing.T) {
	s := newSource(t)
	for i := range 40 {
		rows := 100
		if i >= 30 {
			rows = 10000
		}
		require.Same(t, s.use(i<<20, rows), s.use(i<<20, rows))
		require.LessOrEqual(t, len(s.shared), maxSharedTables)
		require.LessOrEqual(t, s.size(), maxSharedBytes)
	}
	require.NotContains(t, s.shared, s.use(0, 40000))
}

func TestLargeTablesAreRecycled(t *testing.T) {
	for _, rows := range []int{32768, maxTableBytes / (64*8 + 16)} {
		s, distinct := newSource(t), map[*Table]bool{}
		for i := range 4 {
			distinct[s.use(i, rows)] = true
		}
		require.Len(t, distinct, 2)
		require.Len(t, s.shared, 2)
	}
}

func TestOneOffPositionsDoNotEvictRecurringOnes(t *testing.T) {
	s := newSource(t)
	s.use(-1, 100)
	recurring := s.use(-1, 100)
	for i := range 100 {
		s.use(i, 100)
	}
	require.Len(t, s.shared, 1+maxUsedOnce)
	require.Same(t, recurring, s.shared[0])
}

func TestTableInUseIsNotOverwritten(t *testing.T) {
	s := newSource(t)
	held := s.hold(-1, 100)
	want := slices.Clone(held.Sin)
	for i := range 100 {
		s.use(i, 100)
	}
	require.Equal(t, want, held.Sin)
}
