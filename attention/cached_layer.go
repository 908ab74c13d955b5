package attention

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"weak"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/sdpa"
)

// A cachedLayer is the kernel of causal attention to all of a cache's tokens.
type cachedLayer[T dense.Float] struct {
	layer *layer[T]
	cache *Cache
}

func applyCached[T dense.Float](spec graph.Spec, l *layer[T], c *Cache) (*gorgonia.Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := weak.Make(cmp.Or(l.nodes[inputQ].Graph(), l.nodes[inputK].Graph(), l.nodes[inputV].Graph())) // a constant has no graph
	if slices.Contains(c.graphs, g) {
		return nil, prefixed(errors.New("cache is already used in this graph, each layer must have its own"))
	}
	t := traitsOf(l)
	if err := c.admit("op", t, l.Queries); err != nil {
		return nil, prefixed(err)
	}
	spec.Name = "CachedAttention"
	y, err := graph.Apply[T](spec, &cachedLayer[T]{l, c}, l.inputs...)
	if err != nil {
		return nil, err
	}
	collected := func(g weak.Pointer[gorgonia.ExprGraph]) bool { return g.Value() == nil }
	c.traits, c.graphs = cmp.Or(c.traits, t), append(slices.DeleteFunc(c.graphs, collected), weak.Make(y.Graph()))
	return y, nil
}

// Forward implements graph.Kernel.
func (k *cachedLayer[T]) Forward(out []T, in graph.Args[T]) error {
	r, l, c := runsOf[T]().Get(), k.layer, k.cache
	defer r.release()
	if err := l.read(r, in); err != nil {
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
	k.attendToCache(r)
	sdpa.Forward(out, &r.problem)
	return nil
}

// Undo implements graph.Stateful.
func (k *cachedLayer[T]) Undo() {
	c := k.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastRun == k {
		_ = c.remove(span{c.length - k.layer.Queries, c.length}) // a run can always be taken back
	}
}

// check returns an error unless a run's tokens can follow the cache's.
func (k *cachedLayer[T]) check(t *tokens) error {
	l, c := k.layer, k.cache
	length := c.length + l.Queries
	if err := c.checkRoom(length, l.problem.Window); err != nil {
		return err
	}
	if bias := l.shape(l.bias); l.problem.Bias.Key != 0 && bias[len(bias)-1] < length {
		return fmt.Errorf("bias has shape %v, must have a column for each of the %d tokens, cached and new", bias, length)
	}
	if c.length > 0 && len(c.sequences) != l.batch {
		return fmt.Errorf("op has %d sequences, must match the %d that the cache holds: state B by WithBatch, or Select or Reset the cache",
			l.batch, len(c.sequences))
	}
	for b, s := range c.sequences {
		if err := s.checkAdvance(s.held, t, b); err != nil {
			return fmt.Errorf("sequence %d has %w: Reset the cache for a new prompt, or Truncate it to go back", b, err)
		}
	}
	return nil
}

// rotate turns the run's q and k, and brings the cached keys up to date, by the
// rotation that one call would use for all their positions.
func (k *cachedLayer[T]) rotate(r *run[T]) (err error) {
	l, c := k.layer, k.cache
	by := l.rotation
	if by == nil {
		return nil
	}
	current, _ := c.rotation.(*rotation[T])
	if by.LengthDependent {
		largest := r.largest()
		for _, s := range c.sequences {
			largest = max(largest, s.largestPosition())
		}
		if by, err = by.at(max(largest+1, 1), current); err != nil {
			return err
		}
	}
	if err := l.rotate(r, by); err != nil {
		return err
	}
	c.rotation = by
	for _, s := range c.sequences {
		if l.rotation.LengthDependent && by != current {
			s.fresh = 0
		}
	}
	for _, s := range c.sequences {
		if s.fresh < s.held.len() {
			err = errors.Join(err, by.refresh(s))
		}
	}
	return err
}

// append adds the run's tokens to the cache, all but its padding.
func (k *cachedLayer[T]) append(r *run[T], unrotated []T) {
	l, c := k.layer, k.cache
	if c.length == 0 {
		for range l.batch {
			c.sequences = append(c.sequences, c.takeSpare().reset(c.traits, c.format))
		}
		c.spare = nil
	}
	most := c.capacity
	if c.slides(l.problem.Window) {
		most = math.MaxInt
	}
	for b, s := range c.sequences {
		first, count := b*l.Queries, 0
		for i := range l.Queries {
			if r.id(first+i) >= 0 {
				count++
			}
		}
		s.slide(l.problem.Window)
		s.reserve(count, most)
		for row := first; row < first+l.Queries; row++ {
			if r.id(row) < 0 {
				continue
			}
			slot := s.add(c.length+row-first, &r.tokens, row)
			put(&s.keys, s.format, slot, r.k, row)
			put(&s.values, s.format, slot, r.v, row)
			put(&s.originals, s.format, slot, unrotated, row)
		}
	}
	c.length, c.lastRun = c.length+l.Queries, k
}

// attendToCache points the run's problem at the cached keys and values.
func (k *cachedLayer[T]) attendToCache(r *run[T]) {
	for b, s := range k.cache.sequences {
		r.sequences[b] = sdpa.Sequence[T]{
			Keys: s.held.len(), K: headsOf[T](s, &s.keys), V: headsOf[T](s, &s.values), BiasIndices: s.heldIndices(),
			QueryIDs: ofSequence(r.ids, b, r.Queries), KeyIDs: s.heldIDs(),
		}
	}
}
