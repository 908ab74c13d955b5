package program

import (
	"math"
	"slices"

	"github.com/gorgonia-rope/rope/internal/loop"
)

const (
	// maxInstructions bounds the length of a loop, and so the time to plan it.
	maxInstructions = 64
	// smallPart is the size, in elements, up to which a part fits the first-level cache.
	// Package loop explains parts.
	smallPart = 4096
	// A loop with larger parts, such as the rows of a wide softmax, accepts more
	// instructions only if it has at least minParts parts of at most largePart elements.
	largePart, minParts = 1 << 18, 4
	// searchDistance is how many later groups are searched for one that reads the same
	// array.
	searchDistance = 8
)

// A group is the instructions of one future loop, or a single step that cannot be fused.
type group struct {
	steps []*step
	at    int // its index in fusion.groups
	parts int // the most parts that the loop can be cut into; 0 if the step cannot be fused
	span  int // the most elements that an instruction covers
}

// A fusion is the state of Program.fuse.
type fusion struct {
	groups  []*group // in the order in which they run; nil where a group has moved away
	groupOf map[*step]*group
	readers map[*slot][]*step
}

// fuse replaces the instructions with loops. Each starts as a loop of its own, and a
// loop then joins a later one whenever that saves a pass over memory. Instructions only
// move later, so that no result is computed before it is needed.
func (p *Program) fuse() {
	f := fusion{groupOf: map[*step]*group{}, readers: map[*slot][]*step{}}
	for i, st := range p.steps {
		g := &group{steps: []*step{st}, at: i}
		if op := st.instruction; op != nil {
			g.parts, g.span = op.Parts(st.out[0].len), op.Span(st.out[0].len)
		}
		f.groups, f.groupOf[st] = append(f.groups, g), g
		for _, s := range st.reads() {
			f.readers[s] = append(f.readers[s], st)
		}
	}
	for moved := !p.options.WatchNaN; moved; {
		moved = false
		for _, g := range slices.Backward(f.groups) {
			moved = g != nil && g.parts > 0 && f.moveLater(g, len(p.steps)) || moved
		}
	}

	p.steps = nil
	for _, g := range f.groups {
		switch {
		case g == nil:
		case g.parts == 0:
			p.steps = append(p.steps, g.steps[0])
		default:
			p.steps = append(p.steps, newLoopStep(g.steps, g.parts, func(s *slot) bool {
				return slices.ContainsFunc(f.readers[s], func(reader *step) bool { return f.groupOf[reader] != g })
			}))
		}
	}
}

// moveLater joins g to the first group that reads its results, or else to a loop between
// the two that shares an operand with g. It reports whether g has moved. The groups at
// index end and beyond are those that were already moved to the end.
func (f *fusion) moveLater(g *group, end int) bool {
	firstReader := math.MaxInt
	for _, st := range g.steps {
		for _, reader := range f.readers[st.out[0]] {
			if other := f.groupOf[reader]; other != g {
				firstReader = min(firstReader, other.at)
			}
		}
	}
	if firstReader < math.MaxInt && f.join(g, f.groups[firstReader]) {
		return true
	}
	// Move unread scalar steps to the end, so that the sum before them can fuse with
	// the backward pass.
	if firstReader == math.MaxInt && g.at < end && g.isScalar() {
		f.groups[g.at], g.at = nil, len(f.groups)
		f.groups = append(f.groups, g)
		return true
	}
	for at, seen := g.at+1, 0; at < min(firstReader, end) && seen < searchDistance; at++ {
		if other := f.groups[at]; other != nil {
			if seen++; g.sharesOperand(other) && f.join(g, other) {
				return true
			}
		}
	}
	return false
}

// isScalar reports whether the group reads only single elements.
func (g *group) isScalar() bool {
	return g.span == 1 && !g.readsAny(func(o operand) bool { return o.len > 1 })
}

// sharesOperand reports whether both groups read an array that is at least a quarter as
// long as g.span.
func (g *group) sharesOperand(other *group) bool {
	return other.parts > 0 && g.readsAny(func(mine operand) bool {
		return 4*mine.len >= g.span && other.readsAny(func(theirs operand) bool { return theirs.slot == mine.slot })
	})
}

func (g *group) readsAny(matches func(operand) bool) bool {
	return slices.ContainsFunc(g.steps, func(st *step) bool { return slices.ContainsFunc(st.in, matches) })
}

// join moves the instructions of g to the start of a later loop, if the two can be
// cut into the same parts and those suit the cache. It reports whether it did.
func (f *fusion) join(g, later *group) bool {
	if later.parts == 0 || len(g.steps)+len(later.steps) > maxInstructions || g.steps[0].out[0].dtype != later.steps[0].out[0].dtype {
		return false
	}
	parts, span := loop.GCD(g.parts, later.parts), max(g.span, later.span)
	for _, st := range g.steps {
		result := st.out[0]
		for _, reader := range later.steps {
			for i, o := range reader.in {
				if o.slot != result {
					continue
				}
				if st.instruction.Accumulates() {
					return false
				}
				parts = loop.GCD(parts, reader.instruction.PartsReading(i, o.view, result.len))
			}
		}
	}
	part := span / parts
	if part > smallPart && (part > largePart || parts < max(minParts, min(g.parts, later.parts))) {
		return false
	}
	for _, st := range g.steps {
		f.groupOf[st] = later
	}
	later.steps, later.parts, later.span, f.groups[g.at] = slices.Concat(g.steps, later.steps), parts, span, nil
	return true
}
