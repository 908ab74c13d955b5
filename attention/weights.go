package attention

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/sdpa"
)

// Weights returns a node with the attention weights of one head of y, which must be the
// result of [Causal], [Full] or [Cross]. It is meant for inspecting a model: it computes the
// scores again, takes memory quadratic in S, and has no gradient.
//
// The node is [B, S, Skeys], and holds the weights before dropout. Masked keys and padding
// have the weight 0. The weight of a sink is not included.
//
// With a cache, Skeys is the cache's capacity, and the first [Cache.Len] entries of each row
// are used. A run that takes Len past the capacity is an error, even with a window.
func Weights(y *gorgonia.Node, head int) (*gorgonia.Node, error) {
	if y != nil {
		if k, ok := graph.KernelOf[float32](y).(attentionKernel[float32]); ok {
			return applyWeights(k, y, head)
		}
		if k, ok := graph.KernelOf[float64](y).(attentionKernel[float64]); ok {
			return applyWeights(k, y, head)
		}
	}
	return nil, prefixed(errors.New("y is not an attention node, must be the result of Causal, Full or Cross"))
}

// An attentionKernel is a layer or a cachedLayer, as Weights needs it.
type attentionKernel[T elem.Float] interface {
	// weightsLayout returns the layer, and the length of the last axis of its weights.
	weightsLayout() (l *layer[T], keys int)
	// weights computes one head's weights for the run that Forward has just done.
	weights(out []T, in graph.Args[T], head int) error
}

func applyWeights[T elem.Float](k attentionKernel[T], y *gorgonia.Node, head int) (*gorgonia.Node, error) {
	l, keys := k.weightsLayout()
	if head < 0 || head >= l.Heads {
		return nil, prefixed(fmt.Errorf("head is %d, must be from 0 to %d", head, l.Heads-1))
	}
	// y is an input only to make this node run after it, when a cache has the run's tokens.
	after, err := graph.Data("y", y)
	if err != nil {
		return nil, prefixed(err)
	}
	spec := graph.Spec{Package: packageName, Name: "AttentionWeights", Shape: []int{l.batch, l.Queries, keys}}
	return graph.Apply[T](spec, weightsKernel[T]{k, head}, append(slices.Clone(l.withoutDropout().inputs), after)...)
}

type weightsKernel[T elem.Float] struct {
	of   attentionKernel[T]
	head int
}

// Forward implements graph.Kernel.
func (k weightsKernel[T]) Forward(out []T, in graph.Args[T]) error {
	return k.of.weights(out, in, k.head)
}

// withoutDropout returns a copy of the layer without the seed among its inputs. One more
// node that reads a seed would change the dropout masks of the nodes after it.
func (l layer[T]) withoutDropout() *layer[T] {
	if c := *l.call; c.seed != 0 {
		c.inputs, c.seed = c.inputs[:c.seed], 0
		l.call, l.dropout = &c, 0
	}
	return &l
}

func (l *layer[T]) weightsLayout() (*layer[T], int) { return l, l.keys }

func (l *layer[T]) weights(out []T, in graph.Args[T], head int) error {
	r := runsOf[T]().Get()
	defer r.release()
	if err := l.withoutDropout().prepare(r, in); err != nil {
		return err
	}
	sdpa.Weights(out, &r.problem, head)
	return nil
}

func (k *cachedLayer[T]) weightsLayout() (*layer[T], int) { return k.layer, k.cache.capacity }

func (k *cachedLayer[T]) weights(out []T, in graph.Args[T], head int) error {
	r, c := runsOf[T]().Get(), k.cache
	defer r.release()
	if err := k.layer.withoutDropout().readInputs(r, in); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.lastRun != k:
		return errors.New("cache was changed between attention and its Weights node; do not edit it while the graph runs")
	case c.length > c.capacity:
		return fmt.Errorf("cache has %d tokens, must have at most its capacity %d for Weights", c.length, c.capacity)
	}
	rotation, _ := c.rotation.(*rotation[T])
	if err := k.layer.rotate(r, rotation); err != nil {
		return err
	}
	k.useCachedKeys(r)
	sdpa.Weights(out, &r.problem, head)
	return nil
}
