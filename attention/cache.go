package attention

import (
	"errors"
	"fmt"
	"sync"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A Cache keeps the keys and values of one layer from run to run, so that
// generating a token costs one token's work.
//
// Give it, by [WithCache], to that layer's [Causal] in each graph: typically one
// for the prompt, and one for a single token whose positions are a node. Every
// run appends its tokens. Its result is what the op without a cache gives for
// those tokens, on everything since the last [Cache.Reset]. If a scaling changes
// its frequencies with the length, the cached keys are rotated again.
//
// The graphs may differ in S. They must agree in B, the dtype, the heads of k,
// the rotation, the window and in having segment ids. An op with a cache has no
// gradient. If it fails, the cache is unchanged.
//
// The methods are safe for concurrent use, and runs take turns.
type Cache struct {
	capacity int

	mu     sync.Mutex
	length int
	traits traits               // of the first op
	store  interface{ reset() } // its *store[T]
}

// NewCache returns an empty cache for capacity tokens of each sequence, which
// must be positive. Memory is taken as tokens arrive. A run that would exceed
// the capacity is an error, but with a window of at most the capacity, old
// tokens are dropped and the cache never fills.
func NewCache(capacity int) (*Cache, error) {
	if capacity <= 0 {
		return nil, fmt.Errorf("attention: capacity is %d, must be positive", capacity)
	}
	return &Cache{capacity: capacity}, nil
}

// Len returns the number of tokens appended to each sequence since the last
// Reset, those that a window dropped included. It is usually the next position.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.length
}

// Reset empties the cache for new sequences. It keeps its memory and its graphs.
func (c *Cache) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.length = 0; c.store != nil {
		c.store.reset()
	}
}

// traits are what the ops that share a cache have in common.
type traits struct {
	layout   []string
	rotation string
}

func traitsOf[T dense.Float](l *layer[T]) traits {
	// Options cannot be compared, but what they do to a probe can: at a near
	// position, and at one so far that every frequency and scaling shows.
	var rotated []T
	for _, distance := range []float64{1, dense.MaxPosition / 2} {
		probe, position := make([]T, l.dim), make([]float64, l.axes)
		for i := range probe {
			probe[i] = T(i + 1)
		}
		for axis := range position {
			position[axis] = distance * (1 + float64(axis)/float64(l.axes))
		}
		if l.rotator.ForwardAt(probe, probe, []int{1, 1, 1, l.dim}, position) == nil {
			rotated = append(rotated, probe...)
		}
	}
	return traits{
		[]string{
			fmt.Sprintf("%d sequences", l.batch),
			fmt.Sprintf("%d key heads of %d", l.keyHeads, l.dim),
			fmt.Sprint("dtype ", dense.Dtype[T]()),
			fmt.Sprint(l.axes, " position axes"),
			fmt.Sprint("window ", l.window),
			fmt.Sprint("segments ", l.segmented()),
		},
		fmt.Sprint(rotated),
	}
}

// check returns an error that names the first trait in which an op differs.
func (t traits) check(op traits) error {
	for i, want := range t.layout {
		if got := op.layout[i]; got != want {
			var hint string
			if i == 0 {
				hint = "; to decode a batch, the positions must be a scalar or [B, 1]"
			}
			return fmt.Errorf("op has %s, must match the cache's %s%s", got, want, hint)
		}
	}
	if op.rotation != t.rotation {
		return errors.New("op has other RoPE options than the first with this cache, must have the same")
	}
	return nil
}

func applyCached[T dense.Float](l *layer[T], in inputs, c *Cache) (*gorgonia.Node, error) {
	for _, n := range in.graph.AllNodes() {
		if other, ok := n.Op().(*cachedOp[T]); ok && other.cache == c {
			return nil, errors.New("cache is already used in this graph, each layer must have its own")
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkRoom(l.tokens, l.window); err != nil {
		return nil, err
	}
	if c.store == nil {
		c.traits, c.store = traitsOf(l), newStore(l, c.capacity)
	} else if err := c.traits.check(traitsOf(l)); err != nil {
		return nil, err
	}
	return in.apply(&cachedOp[T]{l.newBase("CachedAttention", len(l.shapes), l.shapes[inputQ]), c, c.store.(*store[T])})
}

// checkRoom returns an error unless the cache serves sequences of that length.
func (c *Cache) checkRoom(length, window int) error {
	if length > c.capacity && (window == 0 || window > c.capacity) {
		return fmt.Errorf("cache is full: the length would be %d, must be at most the capacity %d; "+
			"use a larger cache, Reset it, or give WithWindow at most %[2]d",
			length, c.capacity)
	}
	return nil
}

// A cachedOp is causal attention to the tokens of all its cache's runs.
type cachedOp[T dense.Float] struct {
	base[T]
	cache *Cache
	store *store[T]
}

// Do implements gorgonia.Op.
func (o *cachedOp[T]) Do(values ...gorgonia.Value) (_ gorgonia.Value, err error) {
	defer prefix(&err)
	if err := o.CheckArity(values); err != nil {
		return nil, err
	}
	j := newJob(o.layer)
	defer j.release()
	r, err := o.read(j, values)
	if err != nil {
		return nil, err
	}
	o.cache.mu.Lock()
	defer o.cache.mu.Unlock()
	if err := o.cache.checkRoom(o.cache.length+o.tokens, o.window); err != nil {
		return nil, err
	}
	if err := o.store.extend(j, r); err != nil {
		return nil, err
	}
	o.cache.length += o.tokens
	return dense.New(o.Shape(), j.forward(o.output(r.q, r.k, r.v))), nil
}

var errCachedGradient = errors.New("attention: an op with a cache has no gradient, train without one")

// DiffWRT implements gorgonia.SDOp. Were it all false, Gorgonia would silently
// leave the op out of a gradient.
func (o *cachedOp[T]) DiffWRT(n int) []bool { return differentiable(n) }

// SymDiff implements gorgonia.SDOp.
func (o *cachedOp[T]) SymDiff(gorgonia.Nodes, *gorgonia.Node, *gorgonia.Node) (gorgonia.Nodes, error) {
	return nil, errCachedGradient
}

// DoDiff implements gorgonia.ADOp.
func (o *cachedOp[T]) DoDiff(gorgonia.ExecutionContext, gorgonia.Nodes, *gorgonia.Node) error {
	return errCachedGradient
}
