package rope

import (
	"fmt"
	"slices"

	"github.com/gorgonia-rope/rope/internal/option"
)

// An Option changes a setting from its default. A later option replaces an
// earlier one of the same kind. The function that takes the options checks them.
type Option func(*settings)

// settings are the options as given, before the head width is known.
type settings struct {
	// These say which channels rotate, and how x is laid out.
	pairing      Pairing
	rotaryDim    optional[int]
	rotaryOffset int
	seqAxis      optional[int]
	heads        int

	angles
	reuseOutput bool
}

// angles are the settings that decide the angles of the rotation.
type angles struct {
	base        optional[float64]
	frequencies optional[[]float64]
	scaling     optional[Scaling]
	length      optional[float64]
	clockwise   bool
	axes        func(pairs int) (axisMap, error)
}

func (a *angles) choosesAngles() bool {
	return a.base.given || a.frequencies.given || a.scaling.given || a.length.given || a.clockwise || a.axes != nil
}

type optional[T any] struct {
	value T
	given bool
}

func some[T any](value T) optional[T] { return optional[T]{value, true} }

func (o optional[T]) or(fallback T) T {
	if o.given {
		return o.value
	}
	return fallback
}

// set applies the options, and checks those that do not depend on the head width.
func (s *settings) set(opts []Option) error {
	s.heads = 1
	if err := option.Apply(s, opts); err != nil {
		return err
	}
	if s.heads < 1 {
		return fmt.Errorf("heads is %d, must be positive", s.heads)
	}
	if axis := s.seqAxis.value; axis < 0 {
		return fmt.Errorf("sequence axis is %d, must not be negative", axis)
	}
	return positive("length", s.length.or(1))
}

// A Pairing says which two channels rotate together. Weights trained with one
// pairing give wrong results with another. With eight channels, the pairs are numbered
//
//	Adjacent   0 0 1 1 2 2 3 3
//	Halves     0 1 2 3 0 1 2 3
//	Quarters   0 1 0 1 2 3 2 3
type Pairing int

const (
	// Adjacent pairs channel 2i with 2i+1, as RoFormer and GPT-J do.
	Adjacent Pairing = iota
	// Halves pairs channel i with i+R/2, as Llama does in transformers.
	Halves
	// Quarters applies Halves to each half, as Gemma 4's vision tower does.
	Quarters
)

func (p Pairing) String() string {
	switch p {
	case Adjacent:
		return "adjacent"
	case Halves:
		return "halves"
	case Quarters:
		return "quarters"
	}
	return fmt.Sprintf("Pairing(%d)", int(p))
}

// WithPairing sets which two channels rotate together. The default is [Adjacent].
func WithPairing(p Pairing) Option { return func(s *settings) { s.pairing = p } }

// WithRotaryDim rotates r channels of each head and copies the others. The
// frequencies and the pairing are those of a head of width r, which must be even.
func WithRotaryDim(r int) Option { return func(s *settings) { s.rotaryDim = some(r) } }

// WithRotaryOffset starts the rotated channels at the given one instead of 0, as
// DeepSeek does. Without [WithRotaryDim] they run to the end of the head.
func WithRotaryOffset(channel int) Option { return func(s *settings) { s.rotaryOffset = channel } }

// WithSeqAxis names the axis that positions run along, counted from 0. The
// default is the second to last; [B,S,H,D] needs 1.
func WithSeqAxis(axis int) Option { return func(s *settings) { s.seqAxis = some(axis) } }

// WithHeads says that the last axis holds h heads side by side, as a projection
// delivers them. The default is 1.
func WithHeads(h int) Option { return func(s *settings) { s.heads = h } }

// WithBase sets the frequencies to base^(−2i/R). The base must be finite and
// positive. The default is 10000.
func WithBase(base float64) Option { return func(s *settings) { s.base = some(base) } }

// WithFrequencies gives each pair's frequency, in radians per position, instead
// of a base. They must be finite, and may be zero or negative.
func WithFrequencies(f []float64) Option {
	f = slices.Clone(f)
	return func(s *settings) { s.frequencies = some(f) }
}

// WithScaling changes the frequencies and the attention factor, to extend a
// model's context.
func WithScaling(scaling Scaling) Option {
	scaling = snapshot(scaling)
	return func(s *settings) { s.scaling = some(scaling) }
}

// WithLength fixes the sequence length that the scaling sees, so that every call
// uses the same frequencies. It must be finite and positive. By default it is one
// more than the call's largest position.
func WithLength(length float64) Option { return func(s *settings) { s.length = some(length) } }

// WithClockwise negates every angle, as nanochat does.
func WithClockwise() Option { return func(s *settings) { s.clockwise = true } }

// WithOutputReuse is for Gorgonia's TapeMachine and LispMachine. It makes a node,
// and its gradient node, write to the same buffer on every run instead of allocating
// one. Each run then overwrites the result of the last. Clones of the graph share
// the buffer, so they must not run at the same time. The option has no effect outside
// a graph, or on package machine, which plans its own buffers.
func WithOutputReuse() Option { return func(s *settings) { s.reuseOutput = true } }
