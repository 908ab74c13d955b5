package program

import "testing"

// RepeatAlways makes programs repeat their cheap steps, however little that saves.
func RepeatAlways(t *testing.T) {
	usual := worthRepeating
	worthRepeating = 0
	t.Cleanup(func() { worthRepeating = usual })
}

// Sizes returns the number of sums that are steps of their own, and the bytes of scratch.
func (p *Program) Sizes() (sums, scratch int) {
	for _, st := range p.steps {
		if st.isSum {
			sums++
		}
	}
	return sums, p.scratchSize
}
