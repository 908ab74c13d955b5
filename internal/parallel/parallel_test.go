package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// useThreads pretends that the machine has n cores.
func useThreads(t *testing.T, n int) {
	oldCores, oldProcs := cores, runtime.GOMAXPROCS(n)
	cores = n
	t.Cleanup(func() {
		cores = oldCores
		runtime.GOMAXPROCS(oldProcs)
	})
}

func assertEachItemOnce(t *testing.T, items int, cost time.Duration) {
	runs := make([]int, items)
	Do(Func(func(item int) { runs[item]++ }), items, cost)
	for item, n := range runs {
		assert.Equal(t, 1, n, "item %d of %d", item, items)
	}
}

func TestEachItemRunsOnce(t *testing.T) {
	for _, threads := range []int{1, 2, 7} {
		useThreads(t, threads)
		for items := range 70 {
			assertEachItemOnce(t, items, time.Duration(items)*time.Microsecond)
		}
	}
}

func TestConcurrentAndNestedJobs(t *testing.T) {
	useThreads(t, 8)
	var wg sync.WaitGroup
	for range 3 {
		wg.Add(1)
		go func() {
			defer wg.Done()
			for range 30 {
				Do(Func(func(int) { assertEachItemOnce(t, 9, time.Second) }), 4, time.Second)
			}
		}()
	}
	wg.Wait()
}

func TestHelpersJoinAndThenExit(t *testing.T) {
	useThreads(t, 3)
	gone := func() bool {
		for i := range helpers {
			if helpers[i].mailbox.Load() != nil {
				return false
			}
		}
		return true
	}
	require.Eventually(t, gone, time.Minute, time.Millisecond)

	// No item ends until three have begun, and no more run at once.
	var begun, running atomic.Int32
	Do(Func(func(int) {
		assert.LessOrEqual(t, running.Add(1), int32(3))
		for begun.Add(1); begun.Load() < 3; {
			runtime.Gosched()
		}
		running.Add(-1)
	}), 100, time.Second)
	require.Eventually(t, gone, time.Minute, time.Millisecond)
}

func TestPanicOnAHelperReachesTheCaller(t *testing.T) {
	useThreads(t, 2)
	var begun atomic.Int32
	require.PanicsWithValue(t, "item 1", func() {
		Do(Func(func(item int) {
			for begun.Add(1); begun.Load() < 2; {
				runtime.Gosched()
			}
			if item == 1 {
				panic("item 1")
			}
		}), 2, time.Second)
	})
	assertEachItemOnce(t, 50, time.Second)
}
