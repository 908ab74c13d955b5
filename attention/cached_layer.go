package attention

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"weak"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/sdpa"
)

// A cachedLayer is the graph.Kernel of causal attention with a cache.
type cachedLayer[T elem.Float] struct {
	layer *layer[T]
	cache *Cache
}

// applyCached adds the node for a layer with a cache. The first such node sets the cache's spec.
func applyCached[T elem.Float](spec graph.Spec, l *layer[T], c *Cache) (*gorgonia.Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := weak.Make(cmp.Or(l.nodes[inputQ].Graph(), l.nodes[inputK].Graph(), l.nodes[inputV].Graph())) // a constant has no graph
	if slices.Contains(c.graphs, g) {
		return nil, prefixed(errors.New("cache is already used in this graph; each layer must have its own cache"))
	}
	wanted := cacheSpecOf(l)
	if err := c.checkFits("op", wanted, l.Queries); err != nil {
		return nil, prefixed(err)
	}
	spec.Name = "CachedAttention"
	y, err := graph.Apply[T](spec, &cachedLayer[T]{l, c}, l.inputs...)
	if err != nil {
		return nil, err
	}
	collected := func(g weak.Pointer[gorgonia.ExprGraph]) bool { return g.Value() == nil }
	c.spec, c.graphs = cmp.Or(c.spec, wanted), append(slices.DeleteFunc(c.graphs, collected), weak.Make(y.Graph()))
	return y, nil
}

// Forward implements graph.Kernel.
func (k *cachedLayer[T]) Forward(out []T, in graph.Args[T]) error {
	r, l, c := runsOf[T]().Get(), k.layer, k.cache
	defer r.release()
	if err := l.readInputs(r, in); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := k.check(&r.tokens); err != nil {
		return err
	}
	if err := k.rotate(r); err != nil {
		return err
	}
	k.append(r, in.Floats(inputK))
	k.useCachedKeys(r)
	sdpa.Forward(out, &r.problem)
	return nil
}

// Undo implements graph.Stateful. It removes the tokens of the last run, when a later node
// of the same graph has failed.
func (k *cachedLayer[T]) Undo() {
	c := k.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastRun == k {
		_ = c.remove(span{c.length - k.layer.Queries, c.length}) // removing the last run cannot fail
	}
}

// check returns an error unless the tokens of a run can be appended to the cache.
func (k *cachedLayer[T]) check(t *tokens) error {
	l, c := k.layer, k.cache
	length := c.length + l.Queries
	if err := c.checkCapacity(length, l.problem.Window); err != nil {
		return err
	}
	if bias := l.shape(l.bias); l.problem.Bias.Key != 0 && bias[len(bias)-1] < length {
		return fmt.Errorf("bias has shape %v, must have a column for each of the %d tokens, cached and new", bias, length)
	}
	if c.length > 0 && len(c.sequences) != l.batch {
		return fmt.Errorf("op has %d sequences, must match the %d that the cache holds: %s, or Select or Reset the cache",
			l.batch, len(c.sequences), useWithBatch)
	}
	for b, s := range c.sequences {
		if err := s.checkAdvance(s.used, t, b); err != nil {
			return fmt.Errorf("sequence %d has %w: Reset the cache for a new prompt, or Truncate it to go back", b, err)
		}
	}
	return nil
}

// rotate rotates the run's q and k, and any cached keys that are stale. A length-dependent
// scaling gets the largest position of all tokens, cached and new, just as if they had come
// in one call. If that changes the frequencies, every cached key is stale.
func (k *cachedLayer[T]) rotate(r *run[T]) (err error) {
	l, c := k.layer, k.cache
	rot := l.rotation
	if rot == nil {
		return nil
	}
	current, _ := c.rotation.(*rotation[T])
	if rot.LengthDependent {
		largest := r.maxPosition()
		for _, s := range c.sequences {
			largest = max(largest, s.maxPosition())
		}
		if rot, err = rot.forLength(max(largest+1, 1), current); err != nil {
			return err
		}
	}
	if err := l.rotate(r, rot); err != nil {
		return err
	}
	c.rotation = rot
	for _, s := range c.sequences {
		if l.rotation.LengthDependent && rot != current {
			s.upToDate = 0
		}
	}
	for _, s := range c.sequences {
		if s.upToDate < s.used.len() {
			err = errors.Join(err, rot.rotateStaleKeys(s))
		}
	}
	return err
}

// append adds the run's tokens to the cache. Padding counts towards the length, but is not stored.
func (k *cachedLayer[T]) append(r *run[T], unrotated []T) {
	l, c := k.layer, k.cache
	if c.length == 0 {
		for range l.batch {
			c.sequences = append(c.sequences, c.takeSequence().reset(c.spec, c.format))
		}
		c.free = nil
	}
	maxSlots := c.capacity
	if c.neverFills(l.problem.Window) {
		maxSlots = math.MaxInt
	}
	for b, s := range c.sequences {
		first, count := b*l.Queries, 0
		for i := range l.Queries {
			if r.id(first+i) >= 0 {
				count++
			}
		}
		s.applyWindow(l.problem.Window)
		s.reserve(count, maxSlots)
		for row := first; row < first+l.Queries; row++ {
			if r.id(row) < 0 {
				continue
			}
			slot := s.addToken(c.length+row-first, &r.tokens, row)
			storeToken(&s.keys, s.format, slot, r.k, row)
			storeToken(&s.values, s.format, slot, r.v, row)
			storeToken(&s.unrotated, s.format, slot, unrotated, row)
		}
	}
	c.length, c.lastRun = c.length+l.Queries, k
}

// useCachedKeys makes the run attend to the keys and values in the cache.
func (k *cachedLayer[T]) useCachedKeys(r *run[T]) {
	for b, s := range k.cache.sequences {
		r.sequences[b] = sdpa.Sequence[T]{
			Keys: s.used.len(), K: headsOf[T](s, &s.keys), V: headsOf[T](s, &s.values), BiasIndices: s.usedIndices(),
			QueryIDs: ofSequence(r.ids, b, r.Queries), KeyIDs: s.usedIDs(),
		}
	}
}
