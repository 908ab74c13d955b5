package gradcheck

import (
	"fmt"
	"math"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A precision holds the constants that depend on the float type. Steps are relative to
// the size of an input's elements.
type precision struct {
	epsilon, tolerance   float64
	firstStep, leastStep float64
	leastBlocks          int // per input; with fewer, a fault in a few elements could stay within the tolerance
}

func precisionOf(f *function) precision {
	if f.hasFloat32 {
		return precision{0x1p-23, 2e-3, 0x1p-6, 0x1p-20, 4}
	}
	return precision{0x1p-52, 1e-6, 0x1p-16, 0x1p-36, 1}
}

// stepRatio is the ratio of one step size to the next.
const stepRatio = 4

// A block is a range of an input's elements.
type block struct {
	*input
	from, to int
}

// A measurement compares a gradient with differences along one direction.
type measurement struct {
	slope  float64 // the derivative according to the central difference
	excess float64 // the disagreement, as a multiple of what is allowed
}

// A sample is a central difference at one step.
type sample struct {
	step     float64
	slope    float64
	gap      float64 // slope minus the derivative that the gradient gives
	rounding float64 // the error that rounding alone may cause in slope
	bend     float64 // how far the one-sided differences are from slope
}

// measure compares the gradient of a block with central differences along one direction.
func (c checker) measure(b block) (measurement, error) {
	direction := make([]float64, b.to-b.from)
	var squares, largest float64
	for i := range direction {
		if direction[i] = 1; len(direction) > 1 {
			direction[i] = signedUnit(c.random)
		}
		term := direction[i] * b.gradient[b.from+i]
		squares += term * term
		if x := b.at[b.from+i]; finite(x) {
			largest = max(largest, math.Abs(x))
		}
	}
	// A gradient that should be 0 can still carry the rounding error of larger ones.
	allowed := c.tolerance*math.Sqrt(squares) + 8*c.epsilon*c.largestGradient

	// One step size is enough for most blocks. It is larger where rounding would
	// otherwise hide the gradient.
	longest := max(b.magnitude, largest, 1) * math.Sqrt(c.firstStep)
	visible := 32 * c.epsilon * c.norm / (b.typical*math.Sqrt(float64(len(direction))) + math.SmallestNonzeroFloat64)
	first, err := c.sample(b, direction, max(c.firstStep*max(b.magnitude, largest/16, 1.0/16), min(visible, longest/stepRatio)))
	if gap := math.Abs(first.gap); err != nil || gap <= allowed+first.rounding {
		return measurement{first.slope, gap / (allowed + first.rounding + math.SmallestNonzeroFloat64)}, err
	}

	var samples []sample
	least := max(c.leastStep*min(b.magnitude, 1), 4*c.epsilon*largest) // smaller ones would round away
	for step := longest; step >= least; step /= stepRatio {
		s, err := c.sample(b, direction, step)
		// A step too small to change y gives a slope of 0, which would agree with a missing gradient.
		if gap := math.Abs(s.gap); err != nil || gap < allowed && s.slope != 0 {
			return measurement{s.slope, gap / allowed}, err
		}
		samples = append(samples, s)
	}
	best, uncertainty := mostCertain(samples)
	if !finite(uncertainty) {
		return measurement{}, fmt.Errorf("y is not finite on both sides of input %s, must be to have a gradient", b.name)
	}
	var kink float64
	if math.Abs(best.gap) > allowed+uncertainty {
		kink, err = c.kink(b, direction, best.step)
	}
	return measurement{best.slope, math.Abs(best.gap) / (allowed + uncertainty + kink + math.SmallestNonzeroFloat64)}, err
}

// kink returns how far the gradient along a direction is from the mean of the gradients
// at the two ends of a step. That detects points without a derivative on both sides,
// whose effects on the one-sided differences can cancel.
func (c checker) kink(b block, direction []float64, step float64) (float64, error) {
	defer b.set(b.at[b.from:b.to])
	var sum float64
	for _, by := range [2]float64{step, -step} {
		b.move(direction, by)
		if err := c.backward.Run(); err != nil {
			return 0, err
		}
		gradient, err := floatsOf(b.gradientNode, len(b.at))
		if err != nil {
			return 0, err
		}
		for i, d := range direction {
			sum += d * (gradient.Float(b.from+i) - b.gradient[b.from+i]) / 2
		}
	}
	if !finite(sum) {
		return 0, nil
	}
	return math.Abs(sum), nil
}

func (b block) move(direction []float64, by float64) {
	moved := make([]float64, len(direction))
	for i, d := range direction {
		moved[i] = b.at[b.from+i] + by*d
	}
	b.set(moved)
}

func (b block) set(values []float64) { b.values.Slice(b.from, b.to).CopyFrom(dense.Float64s(values)) }

// mostCertain returns the sample that agrees best with its neighbours, and a bound on
// its error. Steps that are much wider than a feature of the function also agree with
// each other. So it starts from the smallest step, and stops at the first sample that
// contradicts the best so far.
func mostCertain(samples []sample) (best sample, least float64) {
	least = math.Inf(1)
	for i := len(samples) - 2; i > 0; i-- {
		s := samples[i]
		spread := max(math.Abs(s.slope-samples[i-1].slope)/stepRatio, math.Abs(s.slope-samples[i+1].slope))
		uncertainty := 4*(spread+s.rounding) + s.bend
		if math.Abs(s.slope-best.slope) > least+uncertainty {
			break
		}
		if uncertainty < least {
			best, least = s, uncertainty
		}
	}
	return best, least
}

// sample takes the central difference along a direction at one step size.
func (c checker) sample(b block, direction []float64, step float64) (sample, error) {
	defer b.set(b.at[b.from:b.to])
	var (
		change          [2]float64
		expected        float64
		asked, achieved float64 // the step along the direction, before and after rounding
	)
	for side, sign := range [2]float64{1, -1} {
		b.move(direction, sign*step)
		for i, d := range direction {
			if by := sign * (b.values.Float(b.from+i) - b.at[b.from+i]); finite(by) {
				expected, asked, achieved = expected+by*b.gradient[b.from+i], asked+d*d, achieved+by*d
			}
		}
		var err error
		if change[side], err = c.change(); err != nil {
			return sample{}, err
		}
	}
	width := 2 * step
	if achieved > 0 {
		width = 2 * achieved / asked
	}
	rise := change[0] - change[1]
	return sample{step, rise / width, (rise - expected) / width, 2 * c.epsilon * c.norm / width, math.Abs(change[0]+change[1]) / width}, nil
}
