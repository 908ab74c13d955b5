package hfconfig

import (
	"fmt"
	"math"

	"github.com/gorgonia-rope/rope"
)

// An axesRule returns the option that assigns each rotated pair to a position axis, given the
// number of pairs.
type axesRule func(p parameters, pairs int) rope.Option

// mrope returns the rule for M-RoPE in the given layout. n0, n1 and n2 are the default mrope_section.
func mrope(layout rope.Sections, n0, n1, n2 int) axesRule {
	return func(p parameters, pairs int) rope.Option {
		defaults := [3]int{n0, n1, n2}
		if layout == rope.Interleaved {
			// This layout gives the leftover pairs to time, so the default can be fitted to any width.
			defaults[1], defaults[2] = min(n1, (pairs+1)/3), min(n2, pairs/3)
			defaults[0] = pairs - defaults[1] - defaults[2]
		}
		n := p.sections(defaults, pairs)
		return rope.WithMRoPE(layout, n[0], n[1], n[2])
	}
}

// sections returns mrope_section, the number of pairs for each of the three axes.
func (p parameters) sections(defaults [3]int, pairs int) [3]int {
	v, n := p.get("mrope_section"), defaults[:]
	if v.present() {
		n = list(v, func(count value) int { return count.integer(0, maxHeadDim) })
	}
	if len(n) != 3 || n[0]+n[1]+n[2] != pairs {
		v.must(fmt.Sprintf("be three counts that add up to the %d pairs", pairs))
		return [3]int{}
	}
	return [3]int(n)
}

// rowsAndColumns assigns the pairs to two axes alternately.
func rowsAndColumns(_ parameters, pairs int) rope.Option {
	axisOfPair := make([]int, pairs)
	for i := range axisOfPair {
		axisOfPair[i] = i % 2
	}
	return rope.WithAxisMap(2, axisOfPair)
}

// compassSections is the default mrope_section of Cohere Compass.
var compassSections = [3]int{22, 22, 20}

// compassAxes is the rule of Cohere Compass, which assigns consecutive ranges of pairs to height,
// width and time, in that order.
func compassAxes(p parameters, pairs int) rope.Option {
	var axisOfPair []int
	for section, n := range p.sections(compassSections, pairs) {
		for range n {
			axisOfPair = append(axisOfPair, (section+1)%3)
		}
	}
	return rope.WithAxisMap(3, axisOfPair)
}

// reorderedFrequencies returns the frequencies of Cohere Compass. Among the pairs for height and
// width, the usual frequencies with even indices come first, and then those with odd ones.
func reorderedFrequencies(p parameters, base float64, pairs int) rope.Option {
	if p.scalingName != "default" {
		p.scalingValue.refuse("for this model_type, transformers orders the frequencies differently when there is a scaling")
	}
	spatial := pairs - p.sections(compassSections, pairs)[2]
	frequencies := make([]float64, pairs)
	for i := range frequencies {
		place := i
		if i < spatial {
			place = i/2 + i%2*((spatial+1)/2)
		}
		frequencies[place] = math.Pow(base, -float64(i)/float64(pairs))
	}
	return rope.WithFrequencies(frequencies)
}
