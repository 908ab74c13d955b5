package attention

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gorgonia-rope/rope"
)

// An Option configures [Causal] or [Full]. A later option of the same kind
// replaces an earlier one, except that those of [WithRoPE] add up.
type Option func(*settings) error

type settings struct {
	band
	rope     []rope.Option
	scale    float64 // 0: the default
	segments source
	cache    *Cache

	reuseOutput bool
}

func newSettings(causal bool, opts []Option) (settings, error) {
	s := settings{band: band{causal: causal}}
	for i, opt := range opts {
		if opt == nil {
			return s, fmt.Errorf("option %d is nil, must come from a With function", i)
		}
		if err := opt(&s); err != nil {
			return s, err
		}
	}
	// The rotation is always given [B, S, H, D].
	s.rope = append(s.rope, rope.WithSeqAxis(1), rope.WithHeads(1))
	return s, nil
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

// WithScale sets the factor on the scores before the softmax, which is 1/√D by
// default. It must be positive, and finite as a float32.
func WithScale(scale float64) Option {
	return func(s *settings) error {
		if !(float32(scale) > 0 && scale <= math.MaxFloat32) {
			return fmt.Errorf("scale is %v, must be positive and within the range of float32", scale)
		}
		s.scale = scale
		return nil
	}
}

// WithWindow lets a token attend only to tokens fewer than size places away.
// For [Causal] those are itself and the size-1 before it, as with Mistral's
// sliding_window. The size must be positive. By default there is no limit.
func WithWindow(size int) Option {
	return func(s *settings) error {
		if size <= 0 {
			return fmt.Errorf("window is %d, must be positive", size)
		}
		s.window = size
		return nil
	}
}

// WithSegments lets a token attend only to tokens that have the same id, which
// keeps apart documents packed into one sequence. A negative id marks padding:
// no token attends to it, and its own result and gradients are zero.
//
// The ids are [S] or [B, S], in any of the forms that positions take.
func WithSegments[P rope.Positions](ids P) Option {
	segments := sourceOf(ids)
	return func(s *settings) error {
		s.segments = segments
		return nil
	}
}

// WithOutputReuse makes the node, and its gradient node, write to the same
// buffer on every run instead of allocating one. Each run then overwrites the
// results of the last, and clones of the graph share the buffers, so they must
// take turns.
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
		switch {
		case cache == nil || cache.capacity == 0:
			return errors.New("cache is nil or zero, must come from NewCache")
		case !s.causal:
			return errors.New("cache is given to Full, must be given to Causal")
		}
		s.cache = cache
		return nil
	}
}
