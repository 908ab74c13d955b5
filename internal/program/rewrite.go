package program

import (
	"cmp"
	"slices"

	"github.com/gorgonia-rope/rope/internal/loop"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// reads returns the slots that a step reads.
func (st *step) reads() []*slot {
	var slots []*slot
	for _, o := range st.in {
		slots = append(slots, o.slot)
	}
	if st.kernel != nil && st.kernel.forwardResult != nil {
		slots = append(slots, st.kernel.forwardResult)
	}
	return slots
}

// readers returns for each slot the indices of the steps that read it, in order.
func (p *Program) readers() map[*slot][]int {
	readers := map[*slot][]int{}
	for i, st := range p.steps {
		for _, s := range st.reads() {
			readers[s] = append(readers[s], i)
		}
	}
	return readers
}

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

// foldSums removes a sum if the step that makes its later term can add that to the
// earlier term in place. Such sums collect the gradient of a value with several readers.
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

// worthRecomputing is the least memory that recomputing must save, since it costs
// about 2% of a training step. Tests lower it.
var worthRecomputing = 100 << 20

// recomputeCheapSteps runs cheap kernels again in the backward pass, so that their
// results need not be held until then. It does so only where the backward pass
// holds their operands anyway.
func (p *Program) recomputeCheapSteps() {
	backward := slices.IndexFunc(p.steps, func(st *step) bool { return st.kernel != nil && st.kernel.Of != nil })
	readers, saved := p.readers(), 0
	before := map[int][]*step{} // the steps to run again before the step with each index
	for _, st := range p.steps[:max(0, backward)] {
		if st.kernel == nil || !st.kernel.Recompute || st.out[0].kept() {
			continue
		}
		s := st.out[0]
		first, _ := slices.BinarySearch(readers[s], backward)
		if first == len(readers[s]) {
			continue
		}
		at := readers[s][first]
		isFreed := func(o operand) bool { return o.node.Op() != nil && !o.constant && slices.Max(readers[o.slot]) < at }
		if at > backward && !slices.ContainsFunc(st.in, isFreed) {
			before[at], saved = append(before[at], st), saved+s.size()
		}
	}
	if saved < worthRecomputing {
		return
	}

	var steps []*step
	recomputed := map[*slot]*slot{}
	add := func(st *step) {
		for i, o := range st.in {
			st.in[i].slot = cmp.Or(recomputed[o.slot], o.slot)
		}
		steps = append(steps, st)
	}
	for i, st := range p.steps {
		for _, cheap := range before[i] {
			again, result := *cheap, *cheap.out[0]
			again.in, again.out = slices.Clone(cheap.in), []*slot{&result}
			add(&again)
			p.slots, recomputed[cheap.out[0]] = append(p.slots, &result), &result
		}
		add(st)
	}
	p.steps = steps
}
