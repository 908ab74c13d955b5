package table

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/pool"
)

const (
	// The bounds on the shared tables of one element type.
	maxSharedTables = 16
	maxSharedBytes  = 40 << 20
	// maxTableBytes is the largest shared table. Two of them fit in the cache, so
	// that one can be recycled while the other is in use.
	maxTableBytes = 18 << 20

	// maxUsedOnce bounds the shared tables that have been used only once. Positions
	// that never recur, as in decoding, then reuse a few buffers, and do not evict the
	// tables of positions that do recur.
	maxUsedOnce = 4

	// maxSmallEntries is the size up to which a table is quicker to build again
	// than to share between cores.
	maxSmallEntries = 512
)

// The caches, by the type of their entries.
var (
	Float32 = &Cache{EntryBytes: 4}
	Float64 = &Cache{EntryBytes: 8}
)

// A Cache lets queries, keys, layers and gradients use one table.
type Cache struct {
	EntryBytes int

	mu     sync.RWMutex
	shared []*Table
	clock  atomic.Uint64

	// oversize keeps the tables that are too large to share, until the garbage
	// collector finds them unused.
	oversize pool.Of[Table]
}

// A lease says where a table goes after use.
type lease uint8

const (
	private lease = iota
	shared
	oversize
)

// Acquire returns the table for positions of shape [axes, tokens], which stays valid
// until its Release. A small table is not shared, and is built in own. A position out of
// range gives an error, in front of which the caller puts the name of the positions.
func (c *Cache) Acquire(own *Table, s *Spec, positions dense.Numbers) (*Table, error) {
	t := own
	switch entries := positions.Len() / s.Axes * len(s.Freq); {
	case entries <= maxSmallEntries:
	case entries > (maxTableBytes-16*positions.Len())/(2*c.EntryBytes): // a table holds two copies of its positions
		t = c.oversize.Get()
		t.lease = oversize
	default:
		if t = c.find(s, positions); t != nil {
			return t, nil
		}
		t = c.recycle()
		t.lease = shared
	}
	if err := t.update(c, s, positions); err != nil {
		return nil, err
	}
	if t.lease == shared {
		c.insert(t)
	}
	return t, nil
}

// Release ends a use of the table.
func (t *Table) Release() {
	switch t.lease {
	case shared:
		t.users.Add(-1)
	case oversize:
		t.cache.oversize.Put(t)
	case private:
	}
}

func (c *Cache) find(s *Spec, positions dense.Numbers) *Table {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, t := range c.shared {
		if t.positions.Len() == positions.Len() && t.spec.equal(s) && t.positions.Equal(positions) {
			t.users.Add(1)
			t.lastUsed.Store(c.clock.Add(1))
			t.reused.Store(true)
			return t
		}
	}
	return nil
}

// recycle returns a table for the caller to fill. If the cache must make room, it
// reuses the evicted table, unless that is still in use.
func (c *Cache) recycle() *Table {
	c.mu.Lock()
	defer c.mu.Unlock()
	usedOnce := 0
	for _, t := range c.shared {
		if !t.reused.Load() {
			usedOnce++
		}
	}
	tooManyUsedOnce := usedOnce >= maxUsedOnce
	if tooManyUsedOnce || c.isFull() {
		if t := c.evict(tooManyUsedOnce); t.users.Load() == 0 {
			return t
		}
	}
	return new(Table)
}

// isFull reports whether adding a table as large as the largest would exceed the bounds.
func (c *Cache) isFull() bool {
	largest := 0
	for _, t := range c.shared {
		largest = max(largest, t.size())
	}
	return len(c.shared) >= maxSharedTables || len(c.shared) > 1 && c.size()+largest > maxSharedBytes
}

func (c *Cache) size() (bytes int) {
	for _, t := range c.shared {
		bytes += t.size()
	}
	return bytes
}

// insert shares a table that the caller is using.
func (c *Cache) insert(t *Table) {
	t.users.Store(1)
	t.lastUsed.Store(c.clock.Add(1))
	t.reused.Store(false)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shared = append(c.shared, t)
	for len(c.shared) > maxSharedTables || c.size() > maxSharedBytes {
		c.evict(false)
	}
}

// evict removes and returns the least recently used table.
func (c *Cache) evict(onlyUsedOnce bool) *Table {
	oldest := -1
	for i, t := range c.shared {
		if (!onlyUsedOnce || !t.reused.Load()) && (oldest < 0 || t.lastUsed.Load() < c.shared[oldest].lastUsed.Load()) {
			oldest = i
		}
	}
	t := c.shared[oldest]
	c.shared = slices.Delete(c.shared, oldest, oldest+1)
	return t
}
