package rope

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/isa"
)

// A tableSource acquires tables of 64 pairs from a cache of its own.
type tableSource struct {
	tableCache[float32]
	t *testing.T
}

func (s *tableSource) hold(first, rows int) *table[float32] {
	k, positions := kernelsFor[float32](isa.Best()), make([]int, rows)
	positions[0] = first
	spectrum := spectrum{freq: slices.Repeat([]float64{1}, 64), fastest: 1, factor: 1, axes: 1}
	t, err := s.acquire(new(table[float32]), &k, &spectrum, dense.Ints(positions), rows*64)
	require.NoError(s.t, err)
	return t
}

func (s *tableSource) use(first, rows int) *table[float32] {
	t := s.hold(first, rows)
	s.release(t)
	return t
}

func TestCacheIsBounded(t *testing.T) {
	s := tableSource{t: t}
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
		s, distinct := tableSource{t: t}, map[*table[float32]]bool{}
		for i := range 4 {
			distinct[s.use(i, rows)] = true
		}
		require.Len(t, distinct, 2)
		require.Len(t, s.shared, 2)
	}
}

func TestPassingPositionsDoNotEvictRecurringOnes(t *testing.T) {
	s := tableSource{t: t}
	s.use(-1, 100)
	recurring := s.use(-1, 100)
	for i := range 100 {
		s.use(i, 100)
	}
	require.Len(t, s.shared, 1+maxUnproven)
	require.Same(t, recurring, s.shared[0])
}

func TestTableInUseIsNotOverwritten(t *testing.T) {
	s := tableSource{t: t}
	held := s.hold(-1, 100)
	want := slices.Clone(held.sin)
	for i := range 100 {
		s.use(i, 100)
	}
	require.Equal(t, want, held.sin)
}
