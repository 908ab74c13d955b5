package program

import (
	"slices"

	"github.com/gorgonia-rope/rope/internal/loop"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// isSum reports whether the step adds two whole slots.
func (st *step) isSum() bool {
	op := st.instruction
	return op != nil && op.Kind == loop.Binary && op.Binary == vecmath.OpAdd && st.in[0].isWhole() && st.in[1].isWhole()
}

// addTo makes a step add its first result to another slot, which becomes its last operand.
func (st *step) addTo(term *slot) {
	last := len(st.in)
	st.in, st.canAdd, st.adds = append(st.in, whole(term)), false, true
	st.canOverwrite = func(result, operand int) bool { return result == 0 && operand == last }
}

// startSum reports whether the step adds to its last operand. If so it copies that to
// the memory of the result, unless the two are the same.
func (st *step) startSum(result []byte) bool {
	if st.adds {
		if term := st.in[len(st.in)-1].data.Bytes(); &term[0] != &result[0] {
			copy(result, term)
		}
	}
	return st.adds
}

// foldSums removes a step a + b if the step that computes b, after a, can add b to a in
// place. Such sums collect the gradient of a value with several readers.
func (p *Program) foldSums() {
	readers := p.readers()
	madeBy := map[*slot]int{} // the index of the step that computes each planned slot
	for i, st := range p.steps {
		for _, s := range st.out {
			madeBy[s] = i
		}
		if !st.isSum() || !st.in[0].planned || !st.in[1].planned {
			continue
		}
		earlier, later := st.in[0].slot, st.in[1].slot
		if madeBy[earlier] > madeBy[later] {
			earlier, later = later, earlier
		}
		at := madeBy[later]
		isNeeded := func(s *slot) bool {
			return s.kept() || slices.ContainsFunc(readers[s], func(reader int) bool { return reader >= at && reader != i })
		}
		if maker := p.steps[at]; madeBy[earlier] < at && maker.canAdd && maker.out[0] == later && !isNeeded(earlier) && !isNeeded(later) {
			maker.addTo(earlier)
			maker.out[0], madeBy[st.out[0]], p.steps[i] = st.out[0], at, nil
		}
	}
	p.steps = slices.DeleteFunc(p.steps, func(st *step) bool { return st == nil })
}
