package rope

import (
	"fmt"
	"slices"
)

// maxAxes bounds the number of position axes; models use two or three.
const maxAxes = 1 << 10

// An axisMap says which of a token's positions each pair rotates by.
type axisMap struct {
	count  int   // of position axes
	ofPair []int // nil without an option for axes
	// freqIndex, if not nil, is the index of each pair's frequency in the list that the base gives.
	freqIndex []int
}

// WithAxisMap gives each token a position on each of several axes, and rotates
// pair i by the position on axis axisOfPair[i]. Positions become [A,S] or [A,B,S].
// It replaces, and is replaced by, [WithMRoPE] and [WithAxial].
func WithAxisMap(axes int, axisOfPair []int) Option {
	axisOfPair = slices.Clone(axisOfPair)
	return withAxes(func(pairs int) (axisMap, error) {
		if axes < 1 || axes > maxAxes {
			return axisMap{}, fmt.Errorf("axes is %d, must be from 1 to %d", axes, maxAxes)
		}
		if len(axisOfPair) != pairs {
			return axisMap{}, fmt.Errorf("axis map has %d entries, must have one for each of %d pairs", len(axisOfPair), pairs)
		}
		for i, axis := range axisOfPair {
			if axis < 0 || axis >= axes {
				return axisMap{}, fmt.Errorf("axis of pair %d is %d, must be from 0 to %d", i, axis, axes-1)
			}
		}
		return axisMap{count: axes, ofPair: axisOfPair}, nil
	})
}

func withAxes(build func(pairs int) (axisMap, error)) Option {
	return func(s *settings) { s.axes = build }
}

// Sections says how M-RoPE assigns pairs to the time, height and width axes. With
// sections of 4, 2 and 2 pairs:
//
//	Sectioned     t t t t h h w w
//	Interleaved   t h w t h w t t
//	Alternating   h w h w h w t t
type Sections int

const (
	// Sectioned gives each axis consecutive pairs, as Qwen2-VL does.
	Sectioned Sections = iota
	// Interleaved cycles through the axes, as Qwen3-VL does. Once height or width has
	// all the pairs of its section, its later turns go to time.
	Interleaved
	// Alternating gives the pairs of the first two sections to height and width
	// alternately, and those of the third to time, as ERNIE 4.5 VL does.
	Alternating
)

// WithMRoPE gives each token a time, a height and a width position, on axes 0, 1
// and 2. The three sections are a config's mrope_section: they count pairs, and
// must add up to the number of pairs.
func WithMRoPE(layout Sections, n0, n1, n2 int) Option {
	return withAxes(func(pairs int) (axisMap, error) {
		if layout < Sectioned || layout > Alternating {
			return axisMap{}, fmt.Errorf("M-RoPE layout is %d, must be Sectioned, Interleaved or Alternating", layout)
		}
		if min(n0, n1, n2) < 0 || max(n0, n1, n2) > pairs || n0+n1+n2 != pairs {
			return axisMap{}, fmt.Errorf("M-RoPE sections are [%d %d %d], must be counts that add up to %d pairs", n0, n1, n2, pairs)
		}
		m := axisMap{count: 3, ofPair: make([]int, pairs)}
		for i := range m.ofPair {
			switch {
			case layout == Sectioned && i >= n0+n1, layout == Interleaved && i%3 == 2 && i < 3*n2:
				m.ofPair[i] = 2
			case layout == Sectioned && i >= n0, layout == Interleaved && i%3 == 1 && i < 3*n1:
				m.ofPair[i] = 1
			case layout == Alternating && i < n0+n1:
				m.ofPair[i] = 1 + i%2
			}
		}
		return m, nil
	})
}

// Axial says which frequencies the two axes of an image get.
type Axial int

const (
	// SharedFrequencies gives pair j of either axis base^(−4j/R), as the vision
	// towers of Qwen-VL, GLM-4V and Gemma 4 do.
	SharedFrequencies Axial = iota
	// StaggeredFrequencies gives the second axis base^(−(4j+2)/R) instead, as
	// Pixtral does.
	StaggeredFrequencies
)

// WithAxial gives each token two positions, such as a patch's row and column.
// The first half of the pairs rotate by the first position, and the rest by the
// second. The rotary width must be a multiple of 4.
func WithAxial(frequencies Axial) Option {
	return withAxes(func(pairs int) (axisMap, error) {
		if frequencies != SharedFrequencies && frequencies != StaggeredFrequencies {
			return axisMap{}, fmt.Errorf("axial kind is %d, must be SharedFrequencies or StaggeredFrequencies", frequencies)
		}
		if pairs%2 != 0 {
			return axisMap{}, fmt.Errorf("rotary width is %d, must be a multiple of 4 for WithAxial", 2*pairs)
		}
		m := axisMap{count: 2, ofPair: make([]int, pairs), freqIndex: make([]int, pairs)}
		for i := range pairs {
			axis, j := i/(pairs/2), i%(pairs/2)
			m.ofPair[i], m.freqIndex[i] = axis, 2*j
			if frequencies == StaggeredFrequencies {
				m.freqIndex[i] += axis
			}
		}
		return m, nil
	})
}
