package attention

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"weak"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/option"
)

// A Cache is the KV cache of one layer. It keeps the keys and values of earlier tokens
// from run to run, so that generating a token does not compute them again.
//
// Pass it with [WithCache] to that layer's [Causal] in each graph. Typically there are two
// graphs: one for the prompt, and one for a single token, whose position is a node. Every
// run appends its tokens to the cache. Its result is what the op without a cache would give
// for those tokens if they followed the cached ones. If a scaling such as dynamic NTK changes
// its frequencies as the sequence grows, the cached keys are rotated again.
//
// Graphs that share a cache must agree on the dtype, the heads of k and v, the RoPE options,
// the window, and whether there are segment ids. They may differ in S and B, but unless the
// cache is empty, a run must have as many sequences as the cache holds. Within each segment,
// a run must start at a later position than the last cached token.
//
// An op with a cache has no gradient, and does not run in a clone of its graph.
//
// If a run or a method returns an error, the cache is unchanged. The methods are safe for
// concurrent use, and concurrent runs wait for each other.
type Cache struct {
	capacity int
	format   elem.Format

	mu     sync.Mutex
	spec   *cacheSpec                         // set by the first op that uses the cache; nil until then
	graphs []weak.Pointer[gorgonia.ExprGraph] // the graphs that have an op with this cache
	content
	free    []*sequence    // discarded sequences, whose storage can be reused
	lastRun graph.Stateful // the kernel that appended the last tokens; nil after an edit
}

// content is the part of a cache that CopyFrom copies and Reset clears.
type content struct {
	length    int
	sequences []*sequence // empty if length is 0
	rotation  anyRotation // the rotation that the cached keys have; nil without RoPE
}

// An anyRotation is a *rotation[T] for either T. Cache is not generic, so it cannot name T.
type anyRotation interface{ recoverUnrotated(*sequence) error }

// A CacheOption configures [NewCache].
type CacheOption func(*Cache)

// WithFloat16 stores keys and values as float16. That halves the memory of float32, and
// makes decoding faster on a long cache. float16 has 11 bits of precision. A key or value
// beyond ±65504 becomes an infinity, and the results that depend on it are not finite.
func WithFloat16() CacheOption { return func(c *Cache) { c.format = elem.Float16 } }

// WithBFloat16 is like [WithFloat16], but stores bfloat16, which has 8 bits of precision
// and the range of float32.
func WithBFloat16() CacheOption { return func(c *Cache) { c.format = elem.BFloat16 } }

// NewCache returns an empty cache that can hold capacity tokens of each sequence. capacity
// must be positive. Memory is allocated as tokens arrive.
//
// A run that would exceed the capacity is an error. The exception is an op whose window
// (see [WithWindow]) is at most the capacity: old tokens are then dropped, and the cache
// never fills.
//
// By default, keys and values are stored in their own dtype.
func NewCache(capacity int, opts ...CacheOption) (*Cache, error) {
	if capacity <= 0 {
		return nil, prefixed(fmt.Errorf("capacity is %d, must be positive", capacity))
	}
	c := &Cache{capacity: capacity}
	if err := option.Apply(c, opts); err != nil {
		return nil, prefixed(err)
	}
	return c, nil
}

func (c *Cache) checkMade(name string) error {
	if c == nil || c.capacity == 0 {
		return fmt.Errorf("%s is nil or zero, must come from NewCache", name)
	}
	return nil
}

// Len returns the number of tokens in each sequence, including padding and the tokens that
// a window has dropped. Without padding, that is usually the position of the next token.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.length
}

// Reset empties the cache. The next run may have any batch size. The cache keeps its memory,
// and the graphs that use it stay valid.
func (c *Cache) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reset()
}

// edit calls work with the cache locked, and adds the package's name to its error.
func (c *Cache) edit(work func() error) error {
	if err := c.checkMade("cache"); err != nil {
		return prefixed(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return prefixed(work())
}

// Truncate keeps the first n tokens of each sequence and removes the rest, for example
// after a rejected draft or an edited prompt. n must be from 0 to [Cache.Len].
//
// With a window, it is an error if the next token would need one that the window has already
// dropped. Truncate can always undo the last run, and min(32, window) tokens before it. Tokens
// that a recent Truncate or Evict removed count against that number.
func (c *Cache) Truncate(n int) error {
	return c.edit(func() error {
		if n < 0 || n > c.length {
			return fmt.Errorf("length to keep is %d, must be from 0 to the cache's %d", n, c.length)
		}
		return c.remove(span{n, c.length})
	})
}

// Evict removes the tokens with indices in [from, to) from each sequence. The tokens
// after them move up, and their keys are rotated back, on every axis, by one position
// for each token that their sequence lost. Padding does not count. Lower the positions
// of later runs by the same number.
//
// It is an error if that would move a token back onto the position of an earlier one
// in its segment, as evicting an image does under M-RoPE. With a window, it is an
// error if the next token would need one that the window has already dropped.
//
// Evict takes time in proportion to the number of later tokens. From then until it is
// emptied, the cache also keeps the keys unrotated, so that rounding errors cannot
// build up over many evictions.
func (c *Cache) Evict(from, to int) error {
	return c.edit(func() error {
		if from < 0 || from > to || to > c.length {
			return fmt.Errorf("tokens to evict are %d to %d, must be in order and from 0 to the cache's %d", from, to, c.length)
		}
		return c.remove(span{from, to})
	})
}

// Select replaces the batch with the sequences at the given indices, in that order. There
// must be at least one. Repeat an index to fork a sequence, as beam search does, and leave
// one out when its sequence is finished.
func (c *Cache) Select(rows []int) error {
	return c.edit(func() error {
		if len(rows) == 0 {
			return errors.New("rows is empty, must select a sequence; use Reset to drop them all")
		}
		old := c.sequences
		for i, row := range rows {
			if row < 0 || row >= len(old) {
				return fmt.Errorf("rows has %d at index %d, must be one of the cache's %d sequences", row, i, len(old))
			}
		}
		// The first time that a sequence is selected, it is moved. Any repeats are copies.
		c.sequences, c.lastRun = make([]*sequence, len(rows)), nil
		unused := slices.Clone(old)
		for i, row := range rows {
			c.sequences[i], unused[row] = unused[row], nil
		}
		for _, s := range unused {
			if s != nil {
				c.free = append(c.free, s)
			}
		}
		for i, row := range rows {
			if c.sequences[i] == nil {
				c.sequences[i] = c.takeSequence().copyFrom(old[row])
			}
		}
		c.free = nil
		return nil
	})
}

// CopyFrom replaces the cache's content with a copy of the content of src. The two caches
// must have the same storage format, and their ops must agree like ops that share one cache.
// The capacities may differ, provided that the content fits.
func (c *Cache) CopyFrom(src *Cache) error {
	if err := src.checkMade("src"); err != nil {
		return prefixed(err)
	}
	// Copy src first. Holding both locks could deadlock with a concurrent src.CopyFrom(c).
	copied, spec := src.snapshot()
	return c.edit(func() error {
		if src.format != c.format {
			return fmt.Errorf("src stores %v, must match the cache's %v", src.format, c.format)
		}
		if spec != nil {
			if err := c.checkFits("src", spec, copied.length); err != nil {
				return err
			}
			c.spec = spec
		}
		c.content, c.free, c.lastRun = copied, nil, nil
		return nil
	})
}

// snapshot returns a deep copy of the content, and the spec.
func (c *Cache) snapshot() (content, *cacheSpec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	copied := content{length: c.length, rotation: c.rotation}
	for _, s := range c.sequences {
		copied.sequences = append(copied.sequences, new(sequence).copyFrom(s))
	}
	return copied, c.spec
}

// checkFits returns an error unless the cache can hold length tokens of an op with the given
// spec. name says in the message whose spec that is.
func (c *Cache) checkFits(name string, spec *cacheSpec, length int) error {
	if err := c.checkCapacity(length, spec.window); err != nil || c.spec == nil {
		return err
	}
	return c.spec.checkEqual(name, spec)
}

func (c *Cache) checkCapacity(length, window int) error {
	if length > c.capacity && !c.neverFills(window) {
		return fmt.Errorf("cache is full: the length would be %d, must be at most the capacity %d; "+
			"use a larger cache, Evict or Reset it, or use WithWindow with a size of at most %[2]d", length, c.capacity)
	}
	return nil
}

// neverFills reports whether a window is small enough to keep the cache from ever filling.
func (c *Cache) neverFills(window int) bool { return 0 < window && window <= c.capacity }

func (c *Cache) reset() {
	c.free = append(c.free, c.sequences...)
	clear(c.sequences)
	c.content, c.lastRun = content{sequences: c.sequences[:0]}, nil
}

// takeSequence returns a discarded sequence, or else a new one. The caller must overwrite it.
func (c *Cache) takeSequence() (s *sequence) {
	last := len(c.free) - 1
	if last < 0 {
		return new(sequence)
	}
	s, c.free[last], c.free = c.free[last], nil, c.free[:last]
	return s
}

// remove deletes the tokens with the given indices from every sequence. It does everything
// that can fail first, so that an error leaves the cache unchanged. The keys of later tokens
// are rotated to their new positions on the next run.
func (c *Cache) remove(removed span) error {
	switch removed.len() {
	case 0:
		return nil
	case c.length:
		c.reset()
		return nil
	}
	for b, s := range c.sequences {
		if !s.canRemove(removed, c.spec.window) {
			return fmt.Errorf("without tokens %d to %d, the next token of sequence %d would need earlier ones that the window has dropped; "+
				"Reset the cache and run the prompt again", removed.from, removed.to, b)
		}
		if c.rotation == nil {
			continue
		}
		if err := s.checkShift(removed, c.spec.axes); err != nil {
			return fmt.Errorf("without tokens %d to %d, sequence %d would have %w: "+
				"the tokens to evict must take up one position each", removed.from, removed.to, b, err)
		}
	}
	for _, s := range c.sequences {
		if c.rotation != nil && removed.to < c.length && !s.hasUnrotated() {
			if err := c.rotation.recoverUnrotated(s); err != nil {
				return err
			}
		}
	}
	for _, s := range c.sequences {
		s.remove(removed)
	}
	c.length, c.lastRun = c.length-removed.len(), nil
	return nil
}
