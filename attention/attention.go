// Package attention is scaled dot-product attention with rotary position
// embedding, fused into one Gorgonia op:
//
//	softmax(scale · rope(q)·rope(k)ᵀ + mask) · v
//
// It takes q, k and v as their projections deliver them, so a model needs no
// Reshape or Transpose. Time is spent only on keys that the mask leaves, and
// memory is linear in the length of a sequence. Results have the same bits on
// any number of threads. A [Cache] keeps keys and values for generation.
//
// Shapes are written with B sequences of S tokens, and H heads of D channels.
package attention

import (
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// Causal lets each token attend to itself and to those before it in its
// sequence. That goes by the order of the tokens, whatever their positions.
//
// q is [B*S, H*D] or [B, S, H*D], float32 or float64, with H given by heads.
// The result has the shape of q. k and v are like q, except that they may have
// fewer heads, each shared by a group of consecutive heads of q. All three have
// gradients, on the TapeMachine and on the LispMachine. None is written to.
//
// The positions, by which q and k are rotated, are [S] or [B, S], with a leading
// axis [A] for a rotation that has A axes. A []int holds them flat. A node may
// have any numeric dtype, may be a scalar when S is 1, and may change between
// runs.
//
// For a 2-D q the positions give S, so a flat list with a position for each row
// means one sequence. If that list steps backwards it is more likely a batch,
// and is an error unless [WithSegments] tells the examples apart. Positions of
// shape [n, 1] mean n sequences of one token.
//
// Shapes, options and constants that do not fit are errors here. Values that
// do not fit are errors when the graph runs.
func Causal[P rope.Positions](q, k, v *gorgonia.Node, positions P, heads int, opts ...Option) (*gorgonia.Node, error) {
	return apply(q, k, v, positions, heads, true, opts)
}

// Full lets each token attend to its whole sequence, as in an encoder. It is
// otherwise like [Causal], but takes no cache.
func Full[P rope.Positions](q, k, v *gorgonia.Node, positions P, heads int, opts ...Option) (*gorgonia.Node, error) {
	return apply(q, k, v, positions, heads, false, opts)
}

// The inputs of the op, in order. Segment ids are optional.
const (
	inputQ = iota
	inputK
	inputV
	inputPositions
	inputSegments
)

var inputNames = [...]string{"q", "k", "v", "positions", "segments"}

func apply[P rope.Positions](q, k, v *gorgonia.Node, positions P, heads int, causal bool, opts []Option) (_ *gorgonia.Node, err error) {
	defer prefix(&err)
	s, err := newSettings(causal, opts)
	if err != nil {
		return nil, err
	}
	sources := []source{sourceOf(q), sourceOf(k), sourceOf(v), sourceOf(positions)}
	if s.segments != nil {
		sources = append(sources, s.segments)
	}
	in, err := inspect(sources)
	if err != nil {
		return nil, err
	}
	switch dtype := in.list[inputQ].Dtype; dtype {
	case tensor.Float32:
		return build[float32](in, heads, s)
	case tensor.Float64:
		return build[float64](in, heads, s)
	default:
		return nil, fmt.Errorf("q has dtype %v, must be float32 or float64", dtype)
	}
}

func build[T dense.Float](in inputs, heads int, s settings) (*gorgonia.Node, error) {
	l, err := newLayer[T](in.list, heads, s)
	if err != nil {
		return nil, err
	}
	if s.cache != nil {
		return applyCached(l, in, s.cache)
	}
	return in.apply(&op[T]{l.newBase("Attention", len(l.shapes), l.shapes[inputQ])})
}

// A source checks an input that the caller gave as a node or as a list.
type source func() (graph.Input, error)

func sourceOf[P rope.Positions](input P) source {
	return func() (graph.Input, error) { return graph.NewInput(input) }
}

// inputs are those of an op, and the graph that it goes into.
type inputs struct {
	list  []graph.Input
	graph *gorgonia.ExprGraph
}

func inspect(sources []source) (in inputs, err error) {
	for i, s := range sources {
		input, err := s()
		if err != nil {
			return in, inputError(i, err)
		}
		in.list = append(in.list, input)
	}
	in.graph, err = graph.Of(in.list...)
	return in, err
}

// apply adds the op to the graph. Nothing is added before, so that a call which
// fails leaves the graph as it was.
func (in inputs) apply(op gorgonia.Op) (*gorgonia.Node, error) {
	return gorgonia.ApplyOp(op, graph.Nodes(in.graph, in.list...)...)
}

// inputError puts the name of an input before an error that continues it.
func inputError(input int, err error) error { return fmt.Errorf("%s %w", inputNames[input], err) }

// prefix names the package in an error that is about to leave it.
func prefix(err *error) {
	if *err != nil {
		*err = fmt.Errorf("attention: %w", *err)
	}
}
