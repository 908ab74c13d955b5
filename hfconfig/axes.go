package hfconfig

import (
	"fmt"
	"math"

	"github.com/gorgonia-rope/rope"
)

// An axes function says which of a token's positions each of so many pairs turns by.
type axes func(p parameters, pairs int) rope.Option

// mrope is M-RoPE in a layout, with a default for mrope_section.
func mrope(layout rope.Sections, n0, n1, n2 int) axes {
	return func(p parameters, pairs int) rope.Option {
		usual := [3]int{n0, n1, n2}
		if layout == rope.Interleaved {
			// The default serves any width, since this layout gives time what is left.
			usual[1], usual[2] = min(n1, (pairs+1)/3), min(n2, pairs/3)
			usual[0] = pairs - usual[1] - usual[2]
		}
		n := p.sections(usual, pairs)
		return rope.WithMRoPE(layout, n[0], n[1], n[2])
	}
}

// sections returns the three parts into which the pairs are divided.
func (p parameters) sections(usual [3]int, pairs int) [3]int {
	v, n := p.get("mrope_section"), usual[:]
	if v.present() {
		n = list(v, func(count value) int { return count.integer(0, maxHeadDim) })
	}
	if len(n) != 3 || n[0]+n[1]+n[2] != pairs {
		v.must(fmt.Sprintf("be three counts that add up to the %d pairs", pairs))
		return [3]int{}
	}
	return [3]int(n)
}

// rowsAndColumns deals the pairs to two axes in turn.
func rowsAndColumns(_ parameters, pairs int) rope.Option {
	axisOfPair := make([]int, pairs)
	for i := range axisOfPair {
		axisOfPair[i] = i % 2
	}
	return rope.WithAxisMap(2, axisOfPair)
}

// Cohere Compass gives runs of pairs to height, width and time, in that order. Of
// the frequencies before time's, the even ones come first and then the odd ones.

var compassSections = [3]int{22, 22, 20}

func compassAxes(p parameters, pairs int) rope.Option {
	var axisOfPair []int
	for section, n := range p.sections(compassSections, pairs) {
		for range n {
			axisOfPair = append(axisOfPair, (section+1)%3)
		}
	}
	return rope.WithAxisMap(3, axisOfPair)
}

func reorderedFrequencies(p parameters, base float64, pairs int) rope.Option {
	if p.name != "default" {
		p.nameValue.refuse("with a scaling, transformers orders the frequencies of this model_type in another way")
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
