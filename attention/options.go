package attention

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// An Option configures [Causal], [Full] or [Cross]. Options combine freely, and
// one that cannot apply is an error. A later option of the same kind replaces an
// earlier one, except that those of [WithRoPE] add up.
type Option func(*settings) error

// settings are the arguments and options of a call. Zero or nil means not given.
type settings struct {
	kind                 kind
	heads, batch, window int
	rope                 []rope.Option
	noRoPE               bool
	scale, softCap, drop float64
	cache                *Cache
	reuseOutput          bool

	positions, queryIDs, keyIDs, sinks, bias, seed *operand
}

// An operand is an input, or the reason why it cannot be one.
type operand struct {
	graph.Input
	err error
}

func operandOf(in graph.Input, err error) *operand { return &operand{in, err} }

func (s *settings) take(opts []Option) error {
	for i, opt := range opts {
		if opt == nil {
			return fmt.Errorf("option %d is nil, must come from a With function", i)
		}
		if err := opt(s); err != nil {
			return err
		}
	}
	switch {
	case len(s.rope) > 0 && s.kind == cross:
		return errors.New("WithRoPE is given to Cross, which rotates nothing; rotate q and k with rope.Apply first")
	case len(s.rope) > 0 && s.noRoPE:
		return errors.New("WithRoPE conflicts with WithoutRoPE, only one may be given")
	}
	return nil
}

// WithBatch states that the rows of q are b sequences of equal length, which
// must be positive. The positions and the segment ids may then also have an entry
// for each row, as [B*S], [B*S, 1] or [1, B*S].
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

// WithRoPE configures the rotation of q and k, which by default is that of
// [rope.Apply] without options. [rope.WithSeqAxis], [rope.WithHeads] and
// [rope.WithOutputReuse] have no effect, since attention sets the layout and
// has its own [WithOutputReuse].
func WithRoPE(opts ...rope.Option) Option {
	opts = slices.Clone(opts)
	return func(s *settings) error {
		s.rope = append(s.rope, opts...)
		return nil
	}
}

// WithoutRoPE leaves q and k as they are, so D may be odd. The positions may then
// be nil, if [WithBatch] or a 3-D q gives B.
func WithoutRoPE() Option {
	return func(s *settings) error {
		s.noRoPE = true
		return nil
	}
}

// WithScale sets the factor on the scores before the softmax, which is 1/√D by
// default. It must be positive, and finite as a float32.
func WithScale(scale float64) Option {
	return func(s *settings) error {
		s.scale = scale
		return checkFactor("scale", scale, math.SmallestNonzeroFloat32)
	}
}

// WithSoftCap replaces each score, after the scale, with c·tanh(score/c), as
// Gemma 2 does. The cap must be positive, and it and its reciprocal finite as a
// float32.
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

// WithSinks gives each head a logit that joins its softmax and has no value, so
// that the weights may sum to less than 1, as in gpt-oss. The sinks are [H], of
// q's dtype, and have a gradient. Neither the scale nor the cap applies to them.
func WithSinks(sinks *gorgonia.Node) Option {
	in := operandOf(graph.Data("sinks", sinks))
	return func(s *settings) error {
		s.sinks = in
		return nil
	}
}

// WithBias adds to the scores, after the scale and the cap. The bias is
// [S, Skeys] or [B, H, S, Skeys], with 1 for an axis along which it is shared. It
// has q's dtype, and a gradient. An entry of -Inf hides its key, and a token that
// is left with none gets zeros.
//
// With a cache, the last axis counts all tokens, cached and new, as [Cache.Len]
// does. It may be longer than that, so that one graph serves every step.
func WithBias(bias *gorgonia.Node) Option {
	in := operandOf(graph.Data("bias", bias))
	return func(s *settings) error {
		s.bias = in
		return nil
	}
}

// WithDropout zeroes each weight with probability p, which must be at least 0 and
// below 1, and divides the others by 1-p. No mask is stored. It is off when the
// machine is in evaluation mode.
//
// If the seed is a number, each run has a new mask, in a sequence that the seed
// decides. If it is a node of one element, the mask depends on its value alone.
// The nodes of a graph have different masks.
func WithDropout[S int | int64 | uint64 | *gorgonia.Node](p float64, seed S) Option {
	in := operandOf(graph.Seed(seed))
	return func(s *settings) error {
		if !(0 <= p && p < 1) {
			return fmt.Errorf("dropout is %v, must be at least 0 and below 1", p)
		}
		s.drop, s.seed = p, in
		return nil
	}
}

// WithWindow lets a token attend only to tokens fewer than size places away.
// For [Causal] those are itself and the size-1 before it, as with Mistral's
// sliding_window. Padding takes no place. The size must be positive. By default
// there is no limit.
func WithWindow(size int) Option {
	return func(s *settings) error {
		switch {
		case size <= 0:
			return fmt.Errorf("window is %d, must be positive", size)
		case s.kind == cross:
			return errors.New("window is given to Cross, whose keys have no distance from a query; use WithBias")
		}
		s.window = size
		return nil
	}
}

// WithSegments lets a token attend only to tokens that have the same id, which
// keeps apart documents packed into one sequence. A negative id marks padding:
// it has no effect on any token, and its own result and gradients are zero.
//
// The ids are [S] or [B, S], in any of the forms that positions take.
func WithSegments[P rope.Positions](ids P) Option {
	in := operandOf(graph.Index("segments", ids))
	return func(s *settings) error {
		if s.kind == cross {
			return errors.New("WithSegments is given to Cross, which must have ids for queries and for keys: use WithCrossSegments")
		}
		s.queryIDs = in
		return nil
	}
}

// WithCrossSegments is [WithSegments] for [Cross]. The ids of the queries are [S]
// or [B, S], and those of the keys [Skeys] or [B, Skeys]. A query whose id no key
// has gets zeros.
func WithCrossSegments[Q, K rope.Positions](queries Q, keys K) Option {
	queryIDs, keyIDs := operandOf(graph.Index("query segments", queries)), operandOf(graph.Index("key segments", keys))
	return func(s *settings) error {
		if s.kind != cross {
			return fmt.Errorf("WithCrossSegments is given to %s, which must have WithSegments", s.kind)
		}
		s.queryIDs, s.keyIDs = queryIDs, keyIDs
		return nil
	}
}

// WithOutputReuse makes the node, and its gradient node, write to the same
// buffer on every run of a stock machine instead of allocating one. Each run then
// overwrites the results of the last, and clones of the graph share the buffers,
// so they must take turns. Package machine needs no such option.
func WithOutputReuse() Option {
	return func(s *settings) error {
		s.reuseOutput = true
		return nil
	}
}

// WithCache makes each run of [Causal] append its keys and values to the cache,
// and attend to the tokens of earlier runs as well. See [Cache].
func WithCache(cache *Cache) Option {
	return func(s *settings) error {
		if s.kind != causal {
			return fmt.Errorf("cache is given to %s, must be given to Causal", s.kind)
		}
		s.cache = cache
		return cache.check("cache")
	}
}
