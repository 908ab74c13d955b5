// Package attention is scaled dot-product attention with rotary position
// embedding, fused into one Gorgonia op:
//
//	softmax(cap(scale · rope(q)·rope(k)ᵀ) + bias + mask) · v
//
// It takes q, k and v as their projections deliver them, so a model needs no
// Reshape or Transpose. Time is spent only on keys that the mask leaves, and
// memory is linear in the length of a sequence. Results have the same bits on
// any number of threads. A [Cache] keeps keys and values for generation.
//
// Shapes are written with B sequences of S tokens, and H heads of D channels.
package attention

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/sdpa"
)

// Causal lets each token attend to itself and to those before it in its
// sequence. That goes by the order of the tokens, whatever their positions.
//
// q is [B*S, H*D] or [B, S, H*D], float32 or float64, with H given by heads. k
// and v are like q, except that they may have fewer heads, each shared by a group
// of consecutive heads of q, and that those of v may have another width, Dv. The
// result is like q, with heads of Dv. All three have gradients. None is written to.
//
// The positions, by which q and k are rotated, are [S] or [B, S], with a leading
// axis [A] for a rotation that has A axes. A []int holds them flat. A node may
// have any numeric dtype, may be a scalar when S is 1, and may change between
// runs.
//
// A 3-D q gives B. For a 2-D q of n rows, [WithBatch] states B, or else the last
// axis of the positions gives S. These cases could be either one sequence or a
// batch, and are errors without WithBatch when n > 1:
//
//   - positions of shape [n, 1];
//   - with a cache, positions of shape [n];
//   - without a cache, a single position, or [n] positions that step backwards
//     within a segment.
//
// Shapes, options and constants that do not fit are errors here. Values that
// do not fit are errors when the graph runs.
func Causal[P rope.Positions](q, k, v *gorgonia.Node, positions P, heads int, opts ...Option) (*gorgonia.Node, error) {
	return apply(q, k, v, settings{kind: causal, heads: heads, positions: positionsOf(positions)}, opts)
}

// Full lets each token attend to its whole sequence, as in an encoder. It is
// otherwise like [Causal], but takes no cache.
func Full[P rope.Positions](q, k, v *gorgonia.Node, positions P, heads int, opts ...Option) (*gorgonia.Node, error) {
	return apply(q, k, v, settings{kind: full, heads: heads, positions: positionsOf(positions)}, opts)
}

// Cross lets each token of q attend to all those of another sequence, as a decoder
// does to its encoder. There are batch such pairs. k and v have Skeys tokens in
// each, and are otherwise as for [Causal]. Nothing is rotated.
//
// Segment ids are given by [WithCrossSegments]. A window, a cache and [WithRoPE]
// are errors.
func Cross(q, k, v *gorgonia.Node, batch, heads int, opts ...Option) (*gorgonia.Node, error) {
	return apply(q, k, v, settings{kind: cross, heads: heads, noRoPE: true}, append([]Option{WithBatch(batch)}, opts...))
}

// A kind says which function was called.
type kind string

const (
	causal kind = "Causal"
	full   kind = "Full"
	cross  kind = "Cross"
)

func positionsOf[P rope.Positions](positions P) *operand {
	if positions == nil {
		return nil
	}
	return operandOf(graph.Index("positions", positions))
}

func apply(q, k, v *gorgonia.Node, s settings, opts []Option) (*gorgonia.Node, error) {
	if err := s.take(opts); err != nil {
		return nil, prefixed(err)
	}
	c, err := newCall(q, k, v, &s)
	if err != nil {
		return nil, prefixed(err)
	}
	if c.inputs[inputQ].Dtype == tensor.Float64 {
		return build[float64](c, &s)
	}
	return build[float32](c, &s)
}

func build[T dense.Float](c *call, s *settings) (*gorgonia.Node, error) {
	l, err := newLayer[T](c, s)
	if err != nil {
		return nil, prefixed(err)
	}
	spec := graph.Spec{Package: packageName, Name: "Attention", Shape: l.resultShape(), Reuse: s.reuseOutput}
	if s.cache != nil {
		return applyCached(spec, l, s.cache)
	}
	spec.Saved, spec.ReadsResult = l.batch*l.Queries*l.Heads*sdpa.SavedPerHead, true
	return graph.Apply[T](spec, l, c.inputs...)
}

// The inputs that every call has.
const (
	inputQ = iota
	inputK
	inputV
)

// A call holds the inputs of a node.
type call struct {
	nodes  [3]*gorgonia.Node // q, k and v
	inputs []graph.Input
	// The indices of the optional inputs, or 0. The seed is the last.
	positions, queryIDs, keyIDs, sinks, bias, seed int
}

func newCall(q, k, v *gorgonia.Node, s *settings) (*call, error) {
	c := &call{nodes: [...]*gorgonia.Node{q, k, v}}
	for i, name := range []string{"q", "k", "v"} {
		in, err := graph.Data(name, c.nodes[i])
		if err != nil {
			return nil, err
		}
		c.inputs = append(c.inputs, in)
	}
	if s.positions == nil && !s.noRoPE {
		return nil, errors.New("positions is nil, must have an entry for each token unless WithoutRoPE is given")
	}
	for _, optional := range []struct {
		*operand
		index *int
	}{
		{s.positions, &c.positions}, {s.queryIDs, &c.queryIDs}, {s.keyIDs, &c.keyIDs},
		{s.sinks, &c.sinks}, {s.bias, &c.bias}, {s.seed, &c.seed},
	} {
		if optional.operand == nil {
			continue
		}
		if optional.err != nil {
			return nil, optional.err
		}
		*optional.index, c.inputs = len(c.inputs), append(c.inputs, optional.Input)
	}
	return c, nil
}

func (c *call) shape(input int) []int { return c.inputs[input].Shape }

const packageName = "attention"

// prefixed names the package in an error that is about to leave it.
func prefixed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", packageName, err)
}
