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

// chooseAngles completes a plan that has its pairs.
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
	case p.axisMap.rung != nil:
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
	p.variable = !p.length.given && dependsOnLength(p.scaling.value)
	return p.tune(&p.spectrum, p.length.or(1))
}

// tune sets dst to the spectrum at a length, and reuses its storage.
func (p *plan) tune(dst *table.Spectrum, length float64) (err error) {
	*dst = table.Spectrum{Freq: append(dst.Freq[:0], p.unscaled...), Factor: 1, Axes: p.axisMap.count, AxisOf: p.axisMap.ofPair}
	if p.scaling.given {
		if dst.Factor, err = scale(p.scaling.value, dst.Freq, p.base.value, length); err != nil {
			return err
		}
		if !(dst.Factor > 0 && dst.Factor <= math.MaxFloat32) {
			return fmt.Errorf("attention factor is %v, must be finite as a float32 and positive", dst.Factor)
		}
	}
	if p.axisMap.rung != nil {
		dst.Freq = append(dst.Freq, dst.Freq...)
		for i, rung := range p.axisMap.rung {
			dst.Freq[i] = dst.Freq[p.pairs+rung]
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

// scale calls what may be the user's code, and reports its panic as an error.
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

// A lastSpectrum remembers a spectrum that depended on the length.
type lastSpectrum struct {
	table.Spectrum
	plan   *plan
	length float64
}

// of returns the spectrum in force for a call's positions.
func (s *lastSpectrum) of(p *plan, positions dense.Numbers) (*table.Spectrum, error) {
	if !p.variable {
		return &p.spectrum, nil
	}
	largest, err := positions.Largest()
	if err != nil {
		return nil, blame("positions", err)
	}
	if length := largest + 1; s.plan != p || s.length != length {
		s.plan = nil
		if err := p.tune(&s.Spectrum, length); err != nil {
			return nil, err
		}
		s.plan, s.length = p, length
	}
	return &s.Spectrum, nil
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
		return Description{}, prefixed(err)
	}
	s := &p.spectrum
	axisOf := make([]int, p.pairs)
	copy(axisOf, s.AxisOf)
	return Description{
		HeadDim: p.width, RotaryDim: 2 * p.pairs, RotaryOffset: p.rotaryOffset, Pairing: p.pairing,
		Base: p.base.value, Scaling: p.scaling.value, LengthDependent: p.variable,
		Frequencies: slices.Clone(s.Freq), AttentionFactor: s.Factor,
		Axes: s.Axes, AxisOfPair: axisOf,
	}, nil
}
