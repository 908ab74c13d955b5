package rope

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/gorgonia-rope/rope/internal/dense"
)

const (
	defaultBase = 10000
	// maxFrequency keeps every angle finite.
	maxFrequency = math.MaxFloat64 / dense.MaxPosition
)

// A spectrum is all that turns positions into cosines and sines. Variants of
// RoPE differ in nothing else.
type spectrum struct {
	freq    []float64
	fastest float64 // the largest magnitude in freq
	factor  float64
	axes    int
	axisOf  []int // nil when every pair uses axis 0
}

// A tuning gives the spectrum for each sequence length. It is immutable.
type tuning struct {
	base      float64 // 0 when the frequencies were given
	unscaled  []float64
	scaling   Scaling
	axes      axisMap
	clockwise bool

	variable bool     // whether the length matters
	initial  spectrum // at the fixed length, or else at 1
}

func newTuning(s *settings, pairs int) (*tuning, error) {
	t := &tuning{scaling: s.scaling.value, axes: axisMap{count: 1}, clockwise: s.clockwise}
	if s.axes != nil {
		var err error
		if t.axes, err = s.axes(pairs); err != nil {
			return nil, err
		}
	}

	switch {
	case !s.frequencies.given:
		t.base = s.base.or(defaultBase)
		if err := positive("rope: base", t.base); err != nil {
			return nil, err
		}
		t.unscaled = geometric(t.base, pairs)
	case s.base.given:
		return nil, errors.New("rope: WithBase conflicts with WithFrequencies, only one may be given")
	case t.axes.rung != nil:
		return nil, errors.New("rope: WithAxial conflicts with WithFrequencies, use WithAxisMap instead")
	case len(s.frequencies.value) != pairs:
		return nil, fmt.Errorf("rope: frequencies has %d entries, must have one for each of %d pairs", len(s.frequencies.value), pairs)
	default:
		t.unscaled = s.frequencies.value
	}

	if v := reflect.ValueOf(t.scaling); s.scaling.given &&
		(!v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()) {
		return nil, errors.New("rope: scaling is nil, must be a Scaling")
	}
	length := s.length.or(1)
	if math.IsNaN(length) || math.IsInf(length, 0) {
		return nil, fmt.Errorf("rope: length is %v, must be finite", length)
	}
	t.variable = !s.length.given && dependsOnLength(t.scaling)
	if err := t.tune(&t.initial, length); err != nil {
		return nil, err
	}
	return t, nil
}

// tune sets dst to the spectrum at a length, and reuses its storage.
func (t *tuning) tune(dst *spectrum, length float64) error {
	*dst = spectrum{freq: append(dst.freq[:0], t.unscaled...), factor: 1, axes: t.axes.count, axisOf: t.axes.ofPair}
	if t.scaling != nil {
		var err error
		if dst.factor, err = t.scaling.Scale(dst.freq, t.base, length); err != nil {
			return fmt.Errorf("rope: %w", err)
		}
		if !(dst.factor > 0 && dst.factor <= math.MaxFloat32) {
			return fmt.Errorf("rope: attention factor is %v, must be finite as a float32 and positive", dst.factor)
		}
	}
	if t.axes.rung != nil {
		pairs := len(dst.freq)
		dst.freq = append(dst.freq, dst.freq...)
		for i, rung := range t.axes.rung {
			dst.freq[i] = dst.freq[pairs+rung]
		}
		dst.freq = dst.freq[:pairs]
	}
	for i, f := range dst.freq {
		magnitude := math.Abs(f)
		if !(magnitude <= maxFrequency) {
			return fmt.Errorf("rope: frequency %d is %v, must be finite and within ±%.0e", i, f, maxFrequency)
		}
		if magnitude > dst.fastest {
			dst.fastest = magnitude
		}
		if t.clockwise {
			dst.freq[i] = -f
		}
	}
	return nil
}

type ladder struct {
	base float64
	freq []float64
}

// lastLadder spares the tensor functions, which check their options on every
// call, from powers that take longer than a small rotation.
var lastLadder atomic.Pointer[ladder]

// geometric returns base^(−i/pairs) for each pair, for reading only.
func geometric(base float64, pairs int) []float64 {
	if l := lastLadder.Load(); l != nil && l.base == base && len(l.freq) == pairs {
		return l.freq
	}
	freq := make([]float64, pairs)
	for i := range freq {
		freq[i] = math.Pow(base, -float64(i)/float64(pairs))
	}
	lastLadder.Store(&ladder{base, freq})
	return freq
}

// A Description is what a list of options comes to for one width of head.
type Description struct {
	HeadDim, RotaryDim, RotaryOffset int
	Pairing                          Pairing

	Base    float64 // 0 under WithFrequencies
	Scaling Scaling // nil without one
	// LengthDependent reports whether the next two fields may differ from call
	// to call. They are then given for a length of 1; see [WithLength].
	LengthDependent bool
	Frequencies     []float64 // scaled, in radians per position
	AttentionFactor float64

	Axes       int   // how many positions a token has
	AxisOfPair []int // which of them each pair turns by
}

// Describe checks the options for heads of headDim channels, and returns what
// they select.
func Describe(headDim int, opts ...Option) (Description, error) {
	p, err := planForHead(headDim, opts)
	if err != nil {
		return Description{}, err
	}
	s := &p.tuning.initial
	axisOf := make([]int, p.pairs)
	copy(axisOf, s.axisOf)
	return Description{
		HeadDim: p.width, RotaryDim: 2 * p.pairs, RotaryOffset: p.offset, Pairing: p.pairing,
		Base: p.tuning.base, Scaling: p.tuning.scaling, LengthDependent: p.tuning.variable,
		Frequencies: slices.Clone(s.freq), AttentionFactor: s.factor,
		Axes: s.axes, AxisOfPair: axisOf,
	}, nil
}
