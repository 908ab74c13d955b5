package program

import (
	"slices"

	"github.com/gorgonia-rope/rope/internal/loop"
)

// These are variables so that tests can lower them.
var (
	// minKernelSaving is the least number of bytes that recomputing kernels must save,
	// since it adds about 2% to the time of a training step.
	minKernelSaving = 100 << 20
	// minElementwiseBytes is the size from which a result is evicted from a core's cache
	// before the backward pass reads it. Computing it again is then faster than storing and
	// loading it.
	minElementwiseBytes = 256 << 10
)

// maxRecomputedChain is the most elementwise steps that are run again for one result.
const maxRecomputedChain = 8

// A recomputation is the state of Program.recompute.
type recomputation struct {
	backward int // the index of the first step of the backward pass
	readers  map[*slot][]int
	madeBy   map[*slot]*step // in the forward pass
}

// recompute makes the backward pass compute some results of the forward pass again, so
// that they need not be held until then. It does so only from values that the backward
// pass holds anyway. For kernels with the hint Recompute that saves memory. For
// elementwise steps it also saves time, since both copies fuse with their readers and
// neither is stored.
func (p *Program) recompute() {
	r := recomputation{readers: p.readers(), madeBy: map[*slot]*step{}}
	for i, st := range p.steps {
		if st.node.Deriv() != nil {
			r.backward = i + 1
		}
	}
	var chosen, kernels []*step
	saved, lastUnfused := 0, -1
	unfusedBefore := make([]int, len(p.steps)) // the last step before each that will not fuse
	for i, st := range p.steps {
		if unfusedBefore[i] = lastUnfused; !st.fuses() {
			lastUnfused = i
		}
	}
	for i, st := range p.steps[:r.backward] {
		for _, s := range st.out {
			r.madeBy[s] = st
		}
		s := st.out[0]
		first, _ := slices.BinarySearch(r.readers[s], r.backward)
		if first == len(r.readers[s]) || s.kept() {
			continue
		}
		at := r.readers[s][first]
		switch {
		case unfusedBefore[at] <= i: // nothing lies between the result and its reader
		case st.kernel != nil && st.kernel.Recompute:
			if !slices.ContainsFunc(st.in, func(o operand) bool { return !r.isHeld(o, at) }) {
				kernels, saved = append(kernels, st), saved+s.size()
			}
		case s.size() >= minElementwiseBytes && !slices.ContainsFunc(r.readers[s], func(reader int) bool { return !p.steps[reader].fuses() }):
			if chain, ok := r.chain(nil, st, at); ok {
				chosen = append(chosen, chain...)
			}
		}
	}
	if saved >= minKernelSaving {
		chosen = append(chosen, kernels...)
	}
	p.insertCopies(chosen, r.backward)
}

// fuses reports whether the step is an instruction that usually shares a loop with others.
func (st *step) fuses() bool { return st.instruction != nil && st.instruction.Kind != loop.Product }

// isHeld reports whether an operand still exists when the step with index at runs.
func (r *recomputation) isHeld(o operand, at int) bool {
	return r.madeBy[o.slot] == nil || o.kept() || slices.Max(r.readers[o.slot]) >= at
}

// chain appends to list the steps that must run again to recompute st just before the
// step with index at. They are st itself, and the steps that compute those of its
// operands that no longer exist then. It reports false if there are too many, or if one
// is not elementwise.
func (r *recomputation) chain(list []*step, st *step, at int) (_ []*step, ok bool) {
	if op := st.instruction; op == nil || op.Kind != loop.Unary && op.Kind != loop.Binary || len(list) == maxRecomputedChain {
		return nil, false
	}
	list = append(list, st)
	for _, o := range st.in {
		isSmall := 8*o.len <= st.out[0].len // and so is cheap to hold
		if maker := r.madeBy[o.slot]; !isSmall && !r.isHeld(o, at) && !slices.Contains(list, maker) {
			if list, ok = r.chain(list, maker, at); !ok {
				return nil, false
			}
		}
	}
	return list, true
}

// insertCopies runs each chosen step again just before the first step of the backward pass
// that needs its result, and makes that and all later steps read the new result.
func (p *Program) insertCopies(chosen []*step, backward int) {
	pending, copies := map[*slot]*step{}, map[*slot]*slot{}
	for _, st := range chosen {
		pending[st.out[0]] = st
	}
	steps := slices.Clone(p.steps[:backward])
	var add func(st *step)
	add = func(st *step) {
		for i, o := range st.in {
			if original := pending[o.slot]; original != nil && copies[o.slot] == nil {
				again, result := *original, *o.slot
				again.in, again.out = slices.Clone(original.in), []*slot{&result}
				add(&again)
				p.slots, copies[o.slot] = append(p.slots, &result), &result
			}
			if s := copies[o.slot]; s != nil {
				st.in[i].slot = s
			}
		}
		steps = append(steps, st)
	}
	for _, st := range p.steps[backward:] {
		add(st)
	}
	p.steps = steps
}
