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
)

// A Cache keeps the keys and values of one layer from run to run, so that
// generating a token costs one token's work.
//
// Give it, by [WithCache], to that layer's [Causal] in each graph: typically one
// for the prompt, and one for a single token whose positions are a node. Every
// run appends its tokens. Its result is what the op without a cache gives for
// those tokens, after all that the cache holds. If a scaling changes its
// frequencies with the length, the cached keys are rotated again.
//
// The graphs may differ in S, and in B, though a run must have the B of the
// cache's content unless that is empty. They must agree in the dtype, the heads
// of k and v, the rotation, the window and in having segment ids. In each
// segment, a run's positions must advance beyond the last cached one. An op with a
// cache has no gradient, and does not run in a clone of its graph.
//
// After an error, from a run or from a method, the cache is unchanged. The
// methods are safe for concurrent use, and runs take turns.
type Cache struct {
	capacity int
	format   elem.Format

	mu     sync.Mutex
	traits *traits                            // of the first op; nil before it
	graphs []weak.Pointer[gorgonia.ExprGraph] // the graphs that have an op with this cache
	content
	spare   []*sequence    // whose storage can be used again
	lastRun graph.Stateful // the kernel that appended the last tokens, until an edit
}

// content is what a cache holds.
type content struct {
	length    int
	sequences []*sequence // none if the length is 0
	rotation  rotator     // by which the keys are turned; nil without RoPE
}

// A rotator is a *rotation[T], for the methods that do not know T.
type rotator interface{ recoverOriginals(*sequence) error }

// A CacheOption configures [NewCache].
type CacheOption func(*Cache)

// WithFloat16 stores keys and values as float16, in half the memory of float32,
// which makes decoding on a long cache faster. They keep 11 bits of precision.
// One beyond ±65504 becomes an infinity, and gives results that are not finite.
func WithFloat16() CacheOption { return func(c *Cache) { c.format = elem.Float16 } }

// WithBFloat16 is [WithFloat16] for bfloat16, which keeps 8 bits of precision and
// has the range of float32.
func WithBFloat16() CacheOption { return func(c *Cache) { c.format = elem.BFloat16 } }

// NewCache returns an empty cache for capacity tokens of each sequence, which
// must be positive. Memory is taken as tokens arrive. A run that would exceed
// the capacity is an error, but with a window of at most the capacity, old
// tokens are dropped and the cache never fills.
//
// Keys and values are stored in their own dtype, unless an option says otherwise.
func NewCache(capacity int, opts ...CacheOption) (*Cache, error) {
	if capacity <= 0 {
		return nil, prefixed(fmt.Errorf("capacity is %d, must be positive", capacity))
	}
	c := &Cache{capacity: capacity}
	for i, opt := range opts {
		if opt == nil {
			return nil, prefixed(fmt.Errorf("option %d is nil, must come from a With function", i))
		}
		opt(c)
	}
	return c, nil
}

func (c *Cache) check(name string) error {
	if c == nil || c.capacity == 0 {
		return fmt.Errorf("%s is nil or zero, must come from NewCache", name)
	}
	return nil
}

// Len returns the number of tokens in each sequence, including padding and those
// that a window has dropped. It is usually the next position.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.length
}

// Reset empties the cache for new sequences, of any number. It keeps its memory
// and its graphs.
func (c *Cache) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.empty()
}

// edit runs a method's work on the locked cache.
func (c *Cache) edit(work func() error) error {
	if err := c.check("cache"); err != nil {
		return prefixed(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return prefixed(work())
}

// Truncate keeps the first n tokens of each sequence, for n from 0 to Len, as
// after a rejected draft or an edited prompt.
//
// With a window, it is an error if the next token would see one that has been
// dropped. A run can always be taken back, and so can 32 tokens before it, or as
// many as the window if that is smaller, less those that recent edits took.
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

// Select makes a new batch of the sequences with the given indices, of which
// there must be at least one. An index may repeat, to fork a sequence or to follow
// beams, or be left out when its sequence is finished.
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
		// A sequence's first use takes it as it is, and later ones copy it.
		c.sequences, c.lastRun = make([]*sequence, len(rows)), nil
		left := slices.Clone(old)
		for i, row := range rows {
			c.sequences[i], left[row] = left[row], nil
		}
		for _, s := range left {
			if s != nil {
				c.spare = append(c.spare, s)
			}
		}
		for i, row := range rows {
			if c.sequences[i] == nil {
				c.sequences[i] = c.takeSpare().set(old[row])
			}
		}
		c.spare = nil
		return nil
	})
}

// CopyFrom replaces the cache's content with a copy of that of src. The two must
// store the same format, and their ops agree as those of one cache must. The
// capacities may differ, if the content fits.
func (c *Cache) CopyFrom(src *Cache) error {
	if err := src.check("src"); err != nil {
		return prefixed(err)
	}
	// Holding both locks could deadlock with a copy the other way.
	from, traits := src.snapshot()
	return c.edit(func() error {
		if src.format != c.format {
			return fmt.Errorf("src stores %v, must match the cache's %v", src.format, c.format)
		}
		if traits != nil {
			if err := c.admit("src", traits, from.length); err != nil {
				return err
			}
			c.traits = traits
		}
		c.content, c.spare, c.lastRun = from, nil, nil
		return nil
	})
}

func (c *Cache) snapshot() (content, *traits) {
	c.mu.Lock()
	defer c.mu.Unlock()
	copied := content{length: c.length, rotation: c.rotation}
	for _, s := range c.sequences {
		copied.sequences = append(copied.sequences, new(sequence).set(s))
	}
	return copied, c.traits
}

// admit returns an error unless the cache can hold so many tokens of such an op.
func (c *Cache) admit(who string, t *traits, length int) error {
	if err := c.checkRoom(length, t.window); err != nil || c.traits == nil {
		return err
	}
	return c.traits.check(who, t)
}

func (c *Cache) checkRoom(length, window int) error {
	if length > c.capacity && !c.slides(window) {
		return fmt.Errorf("cache is full: the length would be %d, must be at most the capacity %d; "+
			"use a larger cache, Evict or Reset it, or give WithWindow at most %[2]d", length, c.capacity)
	}
	return nil
}

// slides reports whether a window keeps the cache from ever filling.
func (c *Cache) slides(window int) bool { return 0 < window && window <= c.capacity }

func (c *Cache) empty() {
	c.spare = append(c.spare, c.sequences...)
	clear(c.sequences)
	c.content, c.lastRun = content{sequences: c.sequences[:0]}, nil
}

// takeSpare returns a sequence of any content.
func (c *Cache) takeSpare() (s *sequence) {
	last := len(c.spare) - 1
	if last < 0 {
		return new(sequence)
	}
	s, c.spare[last], c.spare = c.spare[last], nil, c.spare[:last]
	return s
}

// remove drops the tokens with those indices, and turns later ones back.
func (c *Cache) remove(gone span) error {
	switch gone.len() {
	case 0:
		return nil
	case c.length:
		c.empty()
		return nil
	}
	for b, s := range c.sequences {
		if !s.canRemove(gone, c.traits.window) {
			return fmt.Errorf("the window has dropped tokens of sequence %d that the next would see without tokens %d to %d; "+
				"Reset the cache and run the prompt again", b, gone.from, gone.to)
		}
		if c.rotation == nil {
			continue
		}
		if err := s.checkShift(gone, c.traits.axes); err != nil {
			return fmt.Errorf("without tokens %d to %d, sequence %d would have %w: "+
				"the tokens to evict must take up one position each", gone.from, gone.to, b, err)
		}
	}
	for _, s := range c.sequences {
		if c.rotation != nil && gone.to < c.length && !s.hasOriginals() {
			if err := c.rotation.recoverOriginals(s); err != nil {
				return err
			}
		}
	}
	for _, s := range c.sequences {
		s.remove(gone)
	}
	c.length, c.lastRun = c.length-gone.len(), nil
	return nil
}
