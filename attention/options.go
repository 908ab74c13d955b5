package attention

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/option"
)

// An Option configures [Causal], [Full] or [Cross]. Options can be combined freely. One
// that does not apply to the function is an error. If an option is given twice, the later
// one wins, except that the arguments of all calls of [WithRoPE] are combined.
type Option func(*settings) error

// settings holds the arguments and options of one call. Zero or nil means "not given".
type settings struct {
	kind                    kind
	heads, batch, window    int
	rope                    []rope.Option
	noRoPE                  bool
	scale, softCap, dropout float64
	cache                   *Cache
	reuseOutput             bool

	positions, queryIDs, keyIDs, sinks, bias, seed *optionalInput
}

// An optionalInput is an input of the op, or the error from making it. An option
// cannot return that error itself, so newCall reports it.
type optionalInput struct {
	graph.Input
	err error
}

func newOptionalInput(in graph.Input, err error) *optionalInput { return &optionalInput{in, err} }

func (s *settings) applyOptions(opts []Option) error {
	if err := option.ApplyChecked(s, opts); err != nil {
		return err
	}
	switch {
	case len(s.rope) > 0 && s.kind == cross:
		return errors.New("WithRoPE is given to Cross, which rotates nothing; rotate q and k with rope.Apply first")
	case len(s.rope) > 0 && s.noRoPE:
		return errors.New("WithRoPE conflicts with WithoutRoPE; give only one of them")
	}
	return nil
}

// WithBatch says that the rows of q are b sequences of equal length. b must be positive.
// The positions and the segment ids may then also have one entry for each row of q, in
// the shape [B*S], [B*S, 1] or [1, B*S].
func WithBatch(b int) Option {
	return func(s *settings) error {
		switch {
		case b <= 0:
			return fmt.Errorf("batch is %d, must be positive", b)
		case s.kind == cross && s.batch != 0 && s.batch != b:
			return fmt.Errorf("WithBatch is %d, must match the batch given to Cross, %d", b, s.batch)
		}
		s.batch = b
		return nil
	}
}

// WithRoPE configures the rotation of q and k. The default is that of [rope.Apply]
// without options. [rope.WithSeqAxis], [rope.WithHeads] and [rope.WithOutputReuse] have
// no effect here, because attention knows the layout and has its own [WithOutputReuse].
func WithRoPE(opts ...rope.Option) Option {
	opts = slices.Clone(opts)
	return func(s *settings) error {
		s.rope = append(s.rope, opts...)
		return nil
	}
}

// WithoutRoPE turns the rotation off, so D may be odd. The positions may then be nil,
// provided that [WithBatch] or a 3-D q gives B.
func WithoutRoPE() Option {
	return func(s *settings) error {
		s.noRoPE = true
		return nil
	}
}

// WithScale sets the factor by which the scores are multiplied before the softmax. The
// default is 1/√D. It must be positive, and within the range of float32.
func WithScale(scale float64) Option {
	return func(s *settings) error {
		s.scale = scale
		return checkFactor("scale", scale, math.SmallestNonzeroFloat32)
	}
}

// WithSoftCap replaces each scaled score with c·tanh(score/c), as Gemma 2 does. c must be
// positive, and both c and 1/c must be within the range of float32.
func WithSoftCap(c float64) Option {
	return func(s *settings) error {
		s.softCap = c
		return checkFactor("soft cap", c, 0x1p-126)
	}
}

func checkFactor(name string, x, least float64) error {
	if !(least <= x && x <= math.MaxFloat32) {
		return fmt.Errorf("%s is %v, must be positive and within the range of float32", name, x)
	}
	return nil
}

// WithSinks adds attention sinks, as in gpt-oss. A sink is an extra logit in the softmax
// of a head that has no value vector, so the weights of the real keys may sum to less
// than 1. sinks is [H], has the dtype of q, and gets a gradient. The scale and the soft
// cap do not apply to it.
func WithSinks(sinks *gorgonia.Node) Option {
	in := newOptionalInput(graph.Data("sinks", sinks))
	return func(s *settings) error {
		s.sinks = in
		return nil
	}
}

// WithBias adds a bias to the scores, after the scale and the soft cap. The bias is
// [S, Skeys] or [B, H, S, Skeys], and any axis may be 1 to broadcast along it. It has the
// dtype of q, and gets a gradient. An entry of -Inf masks its key. A token whose keys are
// all masked gets zeros.
//
// With a cache, the last axis has an entry for every token, cached and new, as counted by
// [Cache.Len]. It may be longer than that, so that one graph can serve every step.
func WithBias(bias *gorgonia.Node) Option {
	in := newOptionalInput(graph.Data("bias", bias))
	return func(s *settings) error {
		s.bias = in
		return nil
	}
}

// WithDropout zeroes each attention weight with probability p, and divides the others by
// 1-p. p must be at least 0 and below 1. The mask is not stored, but drawn again in the
// backward pass. Dropout is off when the machine is in evaluation mode.
//
// If seed is a number, each run draws a new mask, and the seed determines the sequence of
// masks. If seed is a node of one element, the mask depends only on that node's value.
// Different attention nodes in a graph get different masks, even from the same seed.
func WithDropout[S int | int64 | uint64 | *gorgonia.Node](p float64, seed S) Option {
	in := newOptionalInput(graph.Seed(seed))
	return func(s *settings) error {
		if !(0 <= p && p < 1) {
			return fmt.Errorf("dropout is %v, must be at least 0 and below 1", p)
		}
		s.dropout, s.seed = p, in
		return nil
	}
}

// WithWindow gives attention a sliding window: a token attends only to tokens at a
// distance below size. For [Causal], those are the token itself and the size-1 tokens
// before it, as with Mistral's sliding_window. Padding does not count towards the
// distance. size must be positive. By default there is no window.
func WithWindow(size int) Option {
	return func(s *settings) error {
		switch {
		case size <= 0:
			return fmt.Errorf("window is %d, must be positive", size)
		case s.kind == cross:
			return errors.New("window is given to Cross, whose queries and keys are in different sequences; use WithBias to mask keys")
		}
		s.window = size
		return nil
	}
}

// WithSegments lets a token attend only to tokens with the same segment id. Use it to keep
// apart documents that are packed into one sequence, and to mask padding. A negative id
// marks padding: no token attends to it, and its own result and gradients are zero.
//
// ids is [S] or [B, S], as a []int or a node, like the positions.
func WithSegments[P rope.Positions](ids P) Option {
	in := newOptionalInput(graph.Index("segments", ids))
	return func(s *settings) error {
		if s.kind == cross {
			return errors.New("WithSegments is given to Cross, which needs separate ids for queries and keys; use WithCrossSegments")
		}
		s.queryIDs = in
		return nil
	}
}

// WithCrossSegments is [WithSegments] for [Cross]. The ids of the queries are [S] or
// [B, S], and those of the keys are [Skeys] or [B, Skeys]. A query gets zeros if no key
// has its id.
func WithCrossSegments[Q, K rope.Positions](queries Q, keys K) Option {
	queryIDs, keyIDs := newOptionalInput(graph.Index("query segments", queries)), newOptionalInput(graph.Index("key segments", keys))
	return func(s *settings) error {
		if s.kind != cross {
			return fmt.Errorf("WithCrossSegments is given to %s, but is only for Cross; use WithSegments", s.kind)
		}
		s.queryIDs, s.keyIDs = queryIDs, keyIDs
		return nil
	}
}

// WithOutputReuse saves allocations on Gorgonia's TapeMachine or LispMachine. The node
// and its gradient node then write to the same buffers on every run, so each run
// overwrites the results of the one before. Clones of the graph share those buffers, and
// must not run at the same time. Package machine reuses memory without this option.
func WithOutputReuse() Option {
	return func(s *settings) error {
		s.reuseOutput = true
		return nil
	}
}

// WithCache makes each run of [Causal] append its keys and values to the cache, and attend
// to the tokens of earlier runs too. See [Cache].
func WithCache(cache *Cache) Option {
	return func(s *settings) error {
		if s.kind != causal {
			return fmt.Errorf("cache is given to %s, must be given to Causal", s.kind)
		}
		s.cache = cache
		return cache.checkMade("cache")
	}
}
