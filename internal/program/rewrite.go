package program

import (
	"cmp"
	"slices"
)

// readers lists, in order, the steps that read each slot.
func (p *Program) readers() map[*slot][]int {
	readers := map[*slot][]int{}
	for i, st := range p.steps {
		for _, s := range slices.Concat(st.in, []*slot{st.result}) {
			readers[s] = append(readers[s], i)
		}
	}
	return readers
}

// foldSums drops each sum whose later term can be added to the earlier one by the
// step that makes it. That is how the gradients of a value with several readers meet.
func (p *Program) foldSums() {
	readers := p.readers()
	maker := map[*slot]int{} // counts from 1, and has only the module's ops
	for i, st := range p.steps {
		if st.native != nil {
			for _, s := range st.out {
				maker[s] = i + 1
			}
		}
		if !st.isSum {
			continue
		}
		earlier, later := st.in[0], st.in[1]
		if maker[earlier] > maker[later] {
			earlier, later = later, earlier
		}
		at := maker[later] - 1
		isNeeded := func(s *slot) bool {
			return s.kept || slices.ContainsFunc(readers[s], func(reader int) bool { return reader >= at && reader != i })
		}
		if maker[earlier] == 0 || maker[earlier] == maker[later] || isNeeded(earlier) || isNeeded(later) {
			continue
		}
		if into := p.steps[at]; into.native.Adds && !into.adds && into.out[0] == later {
			into.adds, into.overwrites, into.in = true, []int{len(into.in)}, append(into.in, earlier)
			into.out[0], maker[st.out[0]], p.steps[i] = st.out[0], at+1, nil
		}
	}
	p.steps = slices.DeleteFunc(p.steps, func(st *step) bool { return st == nil })
}

// worthRepeating is the least memory to save by repeating steps, which takes a
// fiftieth of a transformer's time. Tests lower it.
var worthRepeating = 100 << 20

// repeatCheapSteps runs cheap steps again for the backward pass, where that needs
// their operands anyway, so that their results need not be held until then.
func (p *Program) repeatCheapSteps() {
	backward := slices.IndexFunc(p.steps, func(st *step) bool { return st.native != nil && st.native.Of != nil })
	readers, repeats, saved := p.readers(), map[int][]*step{}, 0
	for _, st := range p.steps[:max(0, backward)] {
		s := st.out[0]
		if st.native == nil || !st.native.Cheap || s.kept {
			continue
		}
		late, _ := slices.BinarySearch(readers[s], backward)
		if late == len(readers[s]) {
			continue
		}
		at := readers[s][late]
		isGone := func(operand *slot) bool { return operand.node.Op() != nil && slices.Max(readers[operand]) < at }
		if at > backward && !slices.ContainsFunc(st.in, isGone) {
			repeats[at], saved = append(repeats[at], st), saved+s.size()
		}
	}
	if saved < worthRepeating {
		return
	}

	var steps []*step
	renamed := map[*slot]*slot{}
	add := func(st *step) {
		for i, s := range st.in {
			st.in[i] = cmp.Or(renamed[s], s)
		}
		steps = append(steps, st)
	}
	for i, st := range p.steps {
		for _, cheap := range repeats[i] {
			again, s := *cheap, *cheap.out[0]
			again.in, again.out = slices.Clone(cheap.in), []*slot{&s}
			add(&again)
			p.slots, renamed[cheap.out[0]] = append(p.slots, &s), &s
		}
		add(st)
	}
	p.steps = steps
}
