package program

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/pool"
)

func TestProgramsShareTheLargestArena(t *testing.T) {
	runtime.GC() // takes the arenas of earlier tests
	var programs []*Program
	for _, size := range []int{100, 300, 200, 800, 400} {
		p, err := New(nil, Options{})
		require.NoError(t, err)
		p.sizes[scratchRegion] = size
		require.NoError(t, p.Run())
		programs = append(programs, p)
	}
	held := 0
	for _, p := range programs {
		if p.arena != nil {
			held += len(p.arena.bytes)
		}
	}
	assert.Equal(t, 800, held)

	// Runs in progress have one each.
	first, second := programs[0].borrow(), programs[2].borrow()
	assert.NotSame(t, first, second)
	first.giveBack()
	second.giveBack()

	largest := weak.Make(programs[3].arena)
	programs[3].Release()
	runtime.GC()
	assert.Nil(t, largest.Value())
	require.NoError(t, programs[4].Run())
}

func TestSpaceNeverHandsOutAByteTwice(t *testing.T) {
	var (
		s    space
		live []byteRange
	)
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		if i := random.IntN(20); i < len(live) {
			s.release(live[i].from, live[i].to-live[i].from)
			live = slices.Delete(live, i, i+1)
			continue
		}
		size := 1 + random.IntN(1000)
		from := s.take(size)
		require.Zero(t, from%pool.CacheLine)
		require.LessOrEqual(t, from+size, s.size)
		require.False(t, slices.ContainsFunc(live, func(l byteRange) bool { return l.from < from+size && from < l.to }))
		live = append(live, byteRange{from, from + size})
	}
	for _, l := range live {
		s.release(l.from, l.to-l.from)
	}
	assert.Equal(t, []byteRange{{0, s.size}}, s.free)
	assert.Less(t, s.size, 20*1024)
}
