package rope

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// A Scaling adapts a model's frequencies to a longer context.
//
// Scale receives the unscaled frequency of each pair, rewrites them, and returns
// the attention factor, which multiplies the rotated channels. The base is the
// one that the frequencies came from, or 0 under [WithFrequencies], whose frequencies
// may also be zero or negative. The length is one more than the call's largest
// position, unless [WithLength] fixes it.
//
// Scale must depend on its arguments alone, must not keep freq, and may be
// called from several goroutines at once. It is first called when the options
// are checked, with a length of 1 if none is fixed.
type Scaling interface {
	Scale(freq []float64, base, length float64) (attentionFactor float64, err error)
}

// snapshot copies one of this package's scalings, so that the caller cannot change
// it later. It returns a user's scaling unchanged.
func snapshot(s Scaling) Scaling {
	v := reflect.Indirect(reflect.ValueOf(s)) // not valid for nil, or for a nil pointer
	if v.IsValid() && v.Type().PkgPath() == reflect.TypeFor[Linear]().PkgPath() {
		s = v.Interface().(Scaling)
	}
	if l, ok := s.(LongRoPE); ok {
		l.Short, l.Long = slices.Clone(l.Short), slices.Clone(l.Long)
		return l
	}
	return s
}

// dependsOnLength reports whether the scaling may depend on the sequence length. It
// assumes that a user's scaling does.
func dependsOnLength(s Scaling) bool {
	switch s := s.(type) {
	case nil, Linear, YaRN, Llama3, Proportional:
		return false
	case DynamicNTK:
		return s.Alpha == 0
	}
	return true
}

// Linear divides every frequency by Factor, which must be positive (Chen et al.,
// arXiv:2306.15595).
type Linear struct{ Factor float64 }

// Scale implements [Scaling].
func (s Linear) Scale(freq []float64, _, _ float64) (float64, error) {
	if err := positive("Linear.Factor", s.Factor); err != nil {
		return 0, err
	}
	for i := range freq {
		freq[i] /= s.Factor
	}
	return 1, nil
}

// DynamicNTK raises the base once the length L exceeds MaxLength, by a factor of
// (Factor·L/MaxLength − Factor + 1)^(R/(R−2)).
type DynamicNTK struct {
	Factor    float64 // positive
	MaxLength int     // positive
	// Alpha, unless 0, raises the base by Alpha^(R/(R−2)) at every length
	// instead, as Hunyuan does. Factor and MaxLength are then unused.
	Alpha float64
}

// Scale implements [Scaling].
func (s DynamicNTK) Scale(freq []float64, _, length float64) (float64, error) {
	stretch, err := s.stretch(length)
	if err != nil {
		return 0, err
	}
	if stretch != 1 && len(freq) > 1 {
		// The new base leaves the first frequency alone, divides the last by stretch,
		// and divides those between by a geometric series. This runs for every token
		// when decoding, so it calls Exp only for every eighth pair.
		step := -math.Log(stretch) / float64(len(freq)-1)
		ratio, slowdown := math.Exp(step), 1.0
		for i := 1; i < len(freq); i++ {
			if slowdown *= ratio; i%8 == 0 {
				slowdown = math.Exp(step * float64(i))
			}
			freq[i] *= slowdown
		}
	}
	return 1, nil
}

// stretch returns the divisor of the last frequency at a length.
func (s DynamicNTK) stretch(length float64) (float64, error) {
	if s.Alpha != 0 {
		return s.Alpha, positive("DynamicNTK.Alpha", s.Alpha)
	}
	limit := float64(s.MaxLength)
	err := errors.Join(positive("DynamicNTK.Factor", s.Factor), positive("DynamicNTK.MaxLength", limit))
	if length <= limit {
		return 1, err
	}
	return s.Factor*length/limit - s.Factor + 1, err
}

// YaRN keeps the high frequencies, divides the low ones by Factor, blends those
// between, and sets an attention factor (Peng et al., arXiv:2309.00071). It needs a
// base. Below, h(k) is 1 + 0.1·k·ln Factor, or 1 if Factor ≤ 1.
type YaRN struct {
	Factor         float64 // positive
	OriginalLength int     // positive
	// A frequency is high if it makes more than BetaFast full turns in OriginalLength,
	// and low if it makes fewer than BetaSlow. Zero means 32 and 1 respectively.
	BetaFast, BetaSlow float64
	// AttentionFactor, if zero, is h(MScale)/h(MScaleAllDim) when neither of
	// those is zero, and h(1) otherwise.
	AttentionFactor      float64
	MScale, MScaleAllDim float64
	// NoTruncate keeps the ends of the blend from being rounded to whole pairs.
	NoTruncate bool
}

// Scale implements [Scaling].
func (s YaRN) Scale(freq []float64, base, _ float64) (float64, error) {
	fast, slow := cmp.Or(s.BetaFast, 32), cmp.Or(s.BetaSlow, 1)
	if err := errors.Join(
		positive("YaRN.Factor", s.Factor),
		positive("YaRN.OriginalLength", float64(s.OriginalLength)),
		positive("YaRN.BetaFast", fast),
		positive("YaRN.BetaSlow", slow),
		positive("YaRN.AttentionFactor", cmp.Or(s.AttentionFactor, 1)),
		positive("YaRN.MScale", cmp.Or(s.MScale, 1)),
		positive("YaRN.MScaleAllDim", cmp.Or(s.MScaleAllDim, 1)),
	); err != nil {
		return 0, err
	}
	switch {
	case fast < slow:
		return 0, fmt.Errorf("YaRN.BetaFast is %v, must be at least BetaSlow, %v", fast, slow)
	case base == 0:
		return 0, errors.New("YaRN conflicts with WithFrequencies, it must have a base")
	case base <= 1:
		return 0, fmt.Errorf("base is %v, must exceed 1 for YaRN", base)
	}

	pairs := float64(len(freq))
	pairTurning := func(turns float64) float64 {
		return pairs * math.Log(float64(s.OriginalLength)/(2*math.Pi*turns)) / math.Log(base)
	}
	lo, hi := pairTurning(fast), pairTurning(slow)
	if !s.NoTruncate {
		lo, hi = math.Floor(lo), math.Ceil(hi)
	}
	// The upper limit counts channels, not pairs; trained models depend on that.
	if lo, hi = max(lo, 0), min(hi, 2*pairs-1); lo == hi {
		hi += 0.001
	}
	for i, f := range freq {
		freq[i] = blend(f, f/s.Factor, (float64(i)-lo)/(hi-lo))
	}

	switch {
	case s.AttentionFactor != 0:
		return s.AttentionFactor, nil
	case s.MScale != 0 && s.MScaleAllDim != 0:
		return s.h(s.MScale) / s.h(s.MScaleAllDim), nil
	}
	return s.h(1), nil
}

// SoftmaxMultiplier returns h(MScaleAllDim)², by which DeepSeek multiplies the
// softmax scale. The rotation does not apply it.
func (s YaRN) SoftmaxMultiplier() float64 {
	h := s.h(s.MScaleAllDim)
	return h * h
}

func (s YaRN) h(k float64) float64 { return 1 + 0.1*k*math.Log(max(s.Factor, 1)) }

// Llama3 keeps the frequencies that make more than HighFreqFactor full turns in
// OriginalLength, divides by Factor those that make fewer than LowFreqFactor, and
// blends those between. All four fields must be positive.
type Llama3 struct {
	Factor, LowFreqFactor, HighFreqFactor float64
	OriginalLength                        int
}

// Scale implements [Scaling].
func (s Llama3) Scale(freq []float64, _, _ float64) (float64, error) {
	lo, hi := s.LowFreqFactor, s.HighFreqFactor
	if err := errors.Join(
		positive("Llama3.Factor", s.Factor),
		positive("Llama3.LowFreqFactor", lo),
		positive("Llama3.HighFreqFactor", hi),
		positive("Llama3.OriginalLength", float64(s.OriginalLength)),
	); err != nil {
		return 0, err
	}
	if hi < lo {
		return 0, fmt.Errorf("Llama3.HighFreqFactor is %v, must be at least LowFreqFactor, %v", hi, lo)
	}
	for i, f := range freq {
		// Where hi equals lo the weight is −Inf, which makes a step.
		if turns := float64(s.OriginalLength) * math.Abs(f) / (2 * math.Pi); turns < hi {
			freq[i] = blend(f/s.Factor, f, (turns-lo)/(hi-lo))
		}
	}
	return 1, nil
}

// LongRoPE divides each frequency by its entry in Short, or in Long once the
// length exceeds OriginalLength (Ding et al., arXiv:2402.13753).
type LongRoPE struct {
	Short, Long    []float64 // positive, one for each pair
	OriginalLength int       // at least 2
	// Factor is how many times longer the context has become. It gives the
	// attention factor √(1 + ln Factor / ln OriginalLength), or 1 if Factor ≤ 1.
	Factor float64
	// These, unless zero, replace that attention factor. With both, Factor is unused.
	ShortAttentionFactor, LongAttentionFactor float64
}

// Scale implements [Scaling].
func (s LongRoPE) Scale(freq []float64, _, length float64) (float64, error) {
	if s.OriginalLength < 2 {
		return 0, fmt.Errorf("LongRoPE.OriginalLength is %d, must be at least 2", s.OriginalLength)
	}
	if s.ShortAttentionFactor == 0 || s.LongAttentionFactor == 0 {
		if err := positive("LongRoPE.Factor", s.Factor); err != nil {
			return 0, err
		}
	}
	derived := math.Sqrt(1 + math.Log(max(s.Factor, 1))/math.Log(float64(s.OriginalLength)))
	short, long := cmp.Or(s.ShortAttentionFactor, derived), cmp.Or(s.LongAttentionFactor, derived)
	if err := errors.Join(
		positivePerPair("LongRoPE.Short", s.Short, len(freq)),
		positivePerPair("LongRoPE.Long", s.Long, len(freq)),
		positive("LongRoPE.ShortAttentionFactor", short),
		positive("LongRoPE.LongAttentionFactor", long),
	); err != nil {
		return 0, err
	}
	divisors, factor := s.Short, short
	if length > float64(s.OriginalLength) {
		divisors, factor = s.Long, long
	}
	for i, d := range divisors {
		freq[i] /= d
	}
	return factor, nil
}

// Proportional rotates only the first Fraction of the pairs, as Gemma 4 does.
// Unlike with [WithRotaryDim], the frequencies and the pairing are those of the whole head.
type Proportional struct {
	Fraction float64 // above 0, at most 1
	Factor   float64 // divides the frequencies; zero means 1
}

// Scale implements [Scaling].
func (s Proportional) Scale(freq []float64, base, length float64) (float64, error) {
	if !(s.Fraction > 0 && s.Fraction <= 1) {
		return 0, fmt.Errorf("Proportional.Fraction is %v, must be above 0 and at most 1", s.Fraction)
	}
	factor := cmp.Or(s.Factor, 1)
	if err := positive("Proportional.Factor", factor); err != nil {
		return 0, err
	}
	clear(freq[int(s.Fraction*float64(len(freq))):])
	return Linear{factor}.Scale(freq, base, length)
}

// blend interpolates linearly between from and to, with the weight clamped to [0, 1].
func blend(from, to, weight float64) float64 {
	weight = min(max(weight, 0), 1)
	return (1-weight)*from + weight*to
}

func isPositive(v float64) bool { return v > 0 && v <= math.MaxFloat64 }

func positive(name string, v float64) error {
	if isPositive(v) {
		return nil
	}
	return fmt.Errorf("%s is %v, must be finite and positive", name, v)
}

func positivePerPair(name string, list []float64, pairs int) error {
	if len(list) != pairs {
		return fmt.Errorf("%s has %d entries, must have one for each of %d pairs", name, len(list), pairs)
	}
	for i, v := range list {
		if !isPositive(v) {
			return positive(fmt.Sprintf("%s[%d]", name, i), v)
		}
	}
	return nil
}
