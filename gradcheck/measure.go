package gradcheck

import (
	"fmt"
	"math"
)

// A precision holds what depends on the float type. Steps are relative to the
// size of an input's elements.
type precision struct {
	epsilon, tolerance   float64
	firstStep, leastStep float64
}

func precisionOf(f *function) precision {
	if f.hasFloat32 {
		return precision{0x1p-23, 2e-3, 0x1p-6, 0x1p-20}
	}
	return precision{0x1p-52, 1e-6, 0x1p-16, 0x1p-36}
}

// stepRatio is that between one step and the next.
const stepRatio = 4

// A block is a range of an input's elements.
type block struct {
	*input
	from, to int
}

// A measurement compares a gradient with differences along one direction.
type measurement struct {
	slope  float64 // by the differences
	excess float64 // the disagreement, as a multiple of what is allowed
}

// A sample is a central difference at one step.
type sample struct {
	slope    float64
	gap      float64 // from the gradient
	rounding float64 // the least error that slope may have
	bend     float64 // how far the one-sided differences are from slope
}

func (c checker) measure(b block) (measurement, error) {
	direction := make([]float64, b.to-b.from)
	var squares float64
	for i := range direction {
		if direction[i] = 1; len(direction) > 1 {
			direction[i] = signedUnit(c.random)
		}
		squares += math.Pow(direction[i]*b.gradient[b.from+i], 2)
	}
	// A gradient that should be 0 carries the rounding of those around it.
	allowed := c.tolerance*math.Sqrt(squares) + 8*c.epsilon*c.largestGradient

	// One step settles most blocks.
	first, err := c.sample(b, direction, c.firstStep*max(b.magnitude, 1.0/16))
	if gap := math.Abs(first.gap); err != nil || gap <= allowed+first.rounding {
		return measurement{first.slope, gap / (allowed + first.rounding + math.SmallestNonzeroFloat64)}, err
	}

	var samples []sample
	for step := max(b.magnitude, 1) * math.Sqrt(c.firstStep); step >= c.leastStep*min(b.magnitude, 1); step /= stepRatio {
		s, err := c.sample(b, direction, step)
		if gap := math.Abs(s.gap); err != nil || gap < allowed {
			return measurement{s.slope, gap / allowed}, err
		}
		samples = append(samples, s)
	}
	// The step to trust is the one that agrees best with those beside it.
	best, least := -1, math.Inf(1)
	for i := 1; i < len(samples)-1; i++ {
		s := samples[i]
		spread := max(math.Abs(s.slope-samples[i-1].slope)/stepRatio, math.Abs(s.slope-samples[i+1].slope))
		if doubt := 4*(spread+s.rounding) + s.bend; doubt < least {
			best, least = i, doubt
		}
	}
	if best < 0 {
		return measurement{}, fmt.Errorf("y is not finite on both sides of input %s, must be to have a gradient", b.name)
	}
	return measurement{samples[best].slope, math.Abs(samples[best].gap) / (allowed + least)}, nil
}

func (c checker) sample(b block, direction []float64, step float64) (sample, error) {
	defer b.values.set(b.from, b.at[b.from:b.to])
	var (
		change   [2]float64
		expected float64
		moved    = make([]float64, len(direction))
	)
	for side, sign := range [2]float64{1, -1} {
		for i, d := range direction {
			moved[i] = b.at[b.from+i] + sign*step*d
		}
		b.values.set(b.from, moved)
		for i := b.from; i < b.to; i++ {
			if finite(b.at[i]) {
				expected += sign * (b.values.at(i) - b.at[i]) * b.gradient[i] // by the step as it was rounded
			}
		}
		var err error
		if change[side], err = c.change(); err != nil {
			return sample{}, err
		}
	}
	slope := (change[0] - change[1]) / (2 * step)
	return sample{slope, slope - expected/(2*step), c.epsilon * c.norm / step, math.Abs(change[0]+change[1]) / (2 * step)}, nil
}
