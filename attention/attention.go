// Package attention provides the attention layer of a transformer as one Gorgonia op,
// with rotary position embedding (RoPE) built in, and a KV cache for generation. The op
// computes
//
//	softmax(cap(scale · rope(q)·rope(k)ᵀ) + bias + mask) · v
//
// Use [Causal] in a decoder, [Full] in an encoder, and [Cross] between the two. Options
// add a sliding window, padding, packed documents, a bias, dropout and more. A [Cache]
// keeps the keys and values of earlier tokens from one run of a graph to the next.
//
// The op takes q, k and v in the shape that their projections produce, so a model needs
// no Reshape or Transpose. It spends no time on keys that the mask hides, and its memory
// is linear in the length of a sequence. Results have the same bits on any number of
// threads.
//
// Shapes in this package are written with these letters:
//
//	B      sequences in the batch
//	S      tokens in each sequence of q
//	Skeys  tokens in each sequence of k and v
//	H      heads of q
//	Hkv    heads of k and v
//	D      channels in a head of q and k
//	Dv     channels in a head of v
//	A      axes of a position: 1 for text, 2 or 3 for images and video
package attention

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/sdpa"
)

// Causal returns self-attention in which each token attends to itself and to the
// tokens before it in its sequence. The mask follows the order of the tokens, not
// their positions.
//
// q is [B*S, H*D] or [B, S, H*D], float32 or float64, and heads is H. k and v have the
// same shape as q, except that their last axes are Hkv*D and Hkv*Dv. Hkv must divide H,
// and consecutive heads of q share a head of k and v. The result has the shape of q,
// with H*Dv as its last axis. q, k and v all get gradients, and are never overwritten.
//
// q and k are rotated by the positions, which are [S] or [B, S]. If the rotation has A
// position axes, they are [A, S] or [A, B, S]. A []int holds the same values flattened.
// A node may have any numeric dtype, may be a scalar if S is 1, and may change between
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
// Causal returns an error for a bad shape, option or constant. A bad value in any other
// node is an error when the graph runs.
func Causal[P rope.Positions](q, k, v *gorgonia.Node, positions P, heads int, opts ...Option) (*gorgonia.Node, error) {
	return apply(q, k, v, settings{kind: causal, heads: heads, positions: positionsOf(positions)}, opts)
}

// Full returns self-attention in which each token attends to its whole sequence, as in
// an encoder. It takes the same arguments as [Causal], but no cache.
func Full[P rope.Positions](q, k, v *gorgonia.Node, positions P, heads int, opts ...Option) (*gorgonia.Node, error) {
	return apply(q, k, v, settings{kind: full, heads: heads, positions: positionsOf(positions)}, opts)
}

// Cross returns cross-attention, in which each token of a sequence in q attends to all
// tokens of the matching sequence in k and v, as a decoder does to its encoder. batch is
// B. k and v have Skeys tokens in each sequence, and are otherwise as for [Causal].
// Nothing is rotated.
//
// Give segment ids with [WithCrossSegments]. [WithWindow], [WithCache] and [WithRoPE] are
// errors.
func Cross(q, k, v *gorgonia.Node, batch, heads int, opts ...Option) (*gorgonia.Node, error) {
	return apply(q, k, v, settings{kind: cross, heads: heads, noRoPE: true}, append([]Option{WithBatch(batch)}, opts...))
}

// A kind is the name of the function that was called: Causal, Full or Cross.
type kind string

const (
	causal kind = "Causal"
	full   kind = "Full"
	cross  kind = "Cross"
)

func positionsOf[P rope.Positions](positions P) *optionalInput {
	if positions == nil {
		return nil
	}
	return newOptionalInput(graph.Index("positions", positions))
}

// apply checks a call of Causal, Full or Cross, and adds its node to the graph.
func apply(q, k, v *gorgonia.Node, s settings, opts []Option) (*gorgonia.Node, error) {
	if err := s.applyOptions(opts); err != nil {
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

// build is the part of apply that depends on the dtype.
func build[T elem.Float](c *call, s *settings) (*gorgonia.Node, error) {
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

// The indices of the three inputs that every call has.
const (
	inputQ = iota
	inputK
	inputV
)

// A call holds the inputs of one attention node.
type call struct {
	nodes  [3]*gorgonia.Node // q, k and v
	inputs []graph.Input
	// Where each optional input is in inputs, or 0 if it was not given. The seed must be
	// the last, so that withoutDropout can remove it.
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
		*optionalInput
		index *int
	}{
		{s.positions, &c.positions}, {s.queryIDs, &c.queryIDs}, {s.keyIDs, &c.keyIDs},
		{s.sinks, &c.sinks}, {s.bias, &c.bias}, {s.seed, &c.seed},
	} {
		if optional.optionalInput == nil {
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

// prefixed adds the package's name to an error that is about to be returned to the user.
func prefixed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", packageName, err)
}
