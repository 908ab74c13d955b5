package attention

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/sdpa"
)

// Weights returns a node with the weight that each token gives to each key in one
// head of y, which must be the result of [Causal], [Full] or [Cross]. It is for
// looking at: it computes the scores again, takes memory quadratic in S, and has
// no gradient.
//
// The weights are [B, S, Skeys], before dropout. Those of hidden keys and of
// padding are zero, and a sink's is left out. With a cache, Skeys is its capacity,
// the first [Cache.Len] are in use, and a run that passes the capacity is an error.
func Weights(y *gorgonia.Node, head int) (*gorgonia.Node, error) {
	if y != nil {
		if k, ok := graph.KernelOf[float32](y).(attender[float32]); ok {
			return applyWeights(k, y, head)
		}
		if k, ok := graph.KernelOf[float64](y).(attender[float64]); ok {
			return applyWeights(k, y, head)
		}
	}
	return nil, prefixed(errors.New("y is not attention, must be the result of Causal, Full or Cross"))
}

// An attender is the kernel of attention, with a cache or without.
type attender[T dense.Float] interface {
	// origin returns the layer, and the length of a row of its weights.
	origin() (l *layer[T], keys int)
	// weights gives those of the run that Forward has just done.
	weights(out []T, in graph.Args[T], head int) error
}

func applyWeights[T dense.Float](k attender[T], y *gorgonia.Node, head int) (*gorgonia.Node, error) {
	l, keys := k.origin()
	if head < 0 || head >= l.Heads {
		return nil, prefixed(fmt.Errorf("head is %d, must be from 0 to %d", head, l.Heads-1))
	}
	after, err := graph.Data("y", y) // so that a cache has the run's tokens
	if err != nil {
		return nil, prefixed(err)
	}
	spec := graph.Spec{Package: packageName, Name: "AttentionWeights", Shape: []int{l.batch, l.Queries, keys}}
	return graph.Apply[T](spec, weightsKernel[T]{k, head}, append(slices.Clone(l.withoutDropout().inputs), after)...)
}

type weightsKernel[T dense.Float] struct {
	of   attender[T]
	head int
}

// Forward implements graph.Kernel.
func (k weightsKernel[T]) Forward(out []T, in graph.Args[T]) error {
	return k.of.weights(out, in, k.head)
}

// withoutDropout returns a copy of the layer that takes no seed, since another
// reader of a seed would change the masks of the nodes after it.
func (l layer[T]) withoutDropout() *layer[T] {
	if c := *l.call; c.seed != 0 {
		c.inputs, c.seed = c.inputs[:c.seed], 0
		l.call, l.drop = &c, 0
	}
	return &l
}

func (l *layer[T]) origin() (*layer[T], int) { return l, l.keys }

func (l *layer[T]) weights(out []T, in graph.Args[T], head int) error {
	r := runsOf[T]().Get()
	defer r.release()
	if err := l.withoutDropout().prepare(r, in); err != nil {
		return err
	}
	sdpa.Weights(out, &r.problem, head)
	return nil
}

func (k *cachedLayer[T]) origin() (*layer[T], int) { return k.layer, k.cache.capacity }

func (k *cachedLayer[T]) weights(out []T, in graph.Args[T], head int) error {
	r, c := runsOf[T]().Get(), k.cache
	defer r.release()
	if err := k.layer.withoutDropout().read(r, in); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.lastRun != k:
		return errors.New("cache has changed while its graph ran, must not if Weights reads it")
	case c.length > c.capacity:
		return fmt.Errorf("cache has %d tokens, must have at most its capacity %d for Weights", c.length, c.capacity)
	}
	rotation, _ := c.rotation.(*rotation[T])
	if err := k.layer.rotate(r, rotation); err != nil {
		return err
	}
	k.attendToCache(r)
	sdpa.Weights(out, &r.problem, head)
	return nil
}
