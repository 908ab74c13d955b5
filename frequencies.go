package rope

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/table"
)

const (
	defaultBase = 10000
	// maxFrequency keeps every angle finite.
	maxFrequency = math.MaxFloat64 / dense.MaxPosition
)

// chooseAngles works out the position axes and the frequencies, once p.pairs is set.
func (p *plan) chooseAngles() (err error) {
	if p.axisMap.count = 1; p.axes != nil {
		if p.axisMap, err = p.axes(p.pairs); err != nil {
			return err
		}
	}
	switch {
	case !p.frequencies.given:
		p.base.value = p.base.or(defaultBase)
		if err := positive("base", p.base.value); err != nil {
			return err
		}
		p.unscaled = geometric(p.base.value, p.pairs)
	case p.base.given:
		return errors.New("WithBase conflicts with WithFrequencies, only one may be given")
	case p.axisMap.freqIndex != nil:
		return errors.New("WithAxial conflicts with WithFrequencies, use WithAxisMap instead")
	case len(p.frequencies.value) != p.pairs:
		return fmt.Errorf("frequencies has %d entries, must have one for each of %d pairs", len(p.frequencies.value), p.pairs)
	default:
		p.unscaled = p.frequencies.value
	}
	if v := reflect.ValueOf(p.scaling.value); p.scaling.given &&
		(!v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()) {
		return errors.New("scaling is nil, must be a Scaling")
	}
	p.lengthDependent = !p.length.given && dependsOnLength(p.scaling.value)
	return p.specForLength(&p.spec, p.length.or(1))
}

// specForLength sets dst to the scaled frequencies and the attention factor for a sequence
// length. It reuses the storage of dst.
func (p *plan) specForLength(dst *table.Spec, length float64) (err error) {
	*dst = table.Spec{Freq: append(dst.Freq[:0], p.unscaled...), Factor: 1, Axes: p.axisMap.count, AxisOf: p.axisMap.ofPair}
	if p.scaling.given {
		if dst.Factor, err = scale(p.scaling.value, dst.Freq, p.base.value, length); err != nil {
			return err
		}
		if !(dst.Factor > 0 && dst.Factor <= math.MaxFloat32) {
			return fmt.Errorf("attention factor is %v, must be finite as a float32 and positive", dst.Factor)
		}
	}
	if p.axisMap.freqIndex != nil {
		dst.Freq = append(dst.Freq, dst.Freq...)
		for i, freqIndex := range p.axisMap.freqIndex {
			dst.Freq[i] = dst.Freq[p.pairs+freqIndex]
		}
		dst.Freq = dst.Freq[:p.pairs]
	}
	for i, f := range dst.Freq {
		if !(math.Abs(f) <= maxFrequency) {
			return fmt.Errorf("frequency %d is %v, must be finite and within ±%.0e", i, f, maxFrequency)
		}
		if p.clockwise {
			dst.Freq[i] = -f
		}
	}
	return nil
}

// scale calls s.Scale, which may be the user's code, and turns a panic into an error.
func scale(s Scaling, freq []float64, base, length float64) (factor float64, err error) {
	returned := false
	defer func() {
		if !returned {
			err = fmt.Errorf("scaling %T: %w", s, err)
		}
	}()
	defer graph.Recover(&err)
	factor, err = s.Scale(freq, base, length)
	returned = true
	return factor, err
}

// A lastSpec remembers the frequencies for one plan and sequence length, for
// scalings that depend on the length.
type lastSpec struct {
	table.Spec
	plan   *plan
	length float64
}

// of returns the frequencies that apply to a call's positions.
func (s *lastSpec) of(p *plan, positions dense.Numbers) (*table.Spec, error) {
	if !p.lengthDependent {
		return &p.spec, nil
	}
	largest, err := positions.Largest()
	if err != nil {
		return nil, withName("positions", err)
	}
	if length := largest + 1; s.plan != p || s.length != length {
		s.plan = nil
		if err := p.specForLength(&s.Spec, length); err != nil {
			return nil, err
		}
		s.plan, s.length = p, length
	}
	return &s.Spec, nil
}

type baseFrequencies struct {
	base float64
	freq []float64
}

// lastBase caches the last result of geometric. The functions on tensors check
// their options on every call, and the powers take longer than a small rotation.
var lastBase atomic.Pointer[baseFrequencies]

// geometric returns base^(−i/pairs) for each pair. The caller must not change the slice.
func geometric(base float64, pairs int) []float64 {
	if l := lastBase.Load(); l != nil && l.base == base && len(l.freq) == pairs {
		return l.freq
	}
	freq := make([]float64, pairs)
	for i := range freq {
		freq[i] = math.Pow(base, -float64(i)/float64(pairs))
	}
	lastBase.Store(&baseFrequencies{base, freq})
	return freq
}

// A Description holds the settings that a list of options gives for one head width.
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
	AxisOfPair []int // which of them each pair rotates by
}

// Describe checks the options for heads of headDim channels, and returns what
// they select.
func Describe(headDim int, opts ...Option) (Description, error) {
	p, err := planForHead(headDim, opts)
	if err != nil {
		return Description{}, prefixed(err)
	}
	s := &p.spec
	axisOf := make([]int, p.pairs)
	copy(axisOf, s.AxisOf)
	return Description{
		HeadDim: p.width, RotaryDim: 2 * p.pairs, RotaryOffset: p.rotaryOffset, Pairing: p.pairing,
		Base: p.base.value, Scaling: p.scaling.value, LengthDependent: p.lengthDependent,
		Frequencies: slices.Clone(s.Freq), AttentionFactor: s.Factor,
		Axes: s.Axes, AxisOfPair: axisOf,
	}, nil
}
