package program

import (
	"slices"
)

// alignment is that of every buffer: a cache line, and the widest vector.
const alignment = 64

// A buffer is a stretch of a program's own storage or of its scratch.
type buffer struct {
	size, offset int
	kept         bool
	lastUse      int
}

// plan gives buffers to the steps, and places the buffers.
func (p *Program) plan() {
	p.findLastUses()
	born := make([][]*buffer, len(p.steps))
	for i, st := range p.steps {
		if st.saved != nil {
			if st.saved.lastUse = i; st.native.GradientOf == nil {
				born[i] = append(born[i], st.saved)
			}
		}
		out := st.out
		if st.gradient != nil {
			out = slices.Concat(out, st.gradient.out)
		}
		for result, s := range out {
			switch {
			case s == nil, s.buffer != nil, !st.planned && !st.view:
				continue
			case st.view:
				s.buffer = st.in[0].buffer
				continue
			case result == 0:
				s.buffer = st.spareOperand(i)
			}
			if s.buffer == nil {
				s.buffer = &buffer{size: s.size()}
				born[i] = append(born[i], s.buffer)
			}
			s.buffer.kept, s.buffer.lastUse = s.kept, s.lastUse
		}
	}

	var own, scratch space
	dying := make([][]*buffer, len(p.steps))
	for i := range p.steps {
		for _, b := range born[i] {
			if b.kept {
				b.offset = own.take(b.size)
			} else {
				b.offset, dying[b.lastUse] = scratch.take(b.size), append(dying[b.lastUse], b)
			}
		}
		for _, b := range dying[i] {
			scratch.give(b.offset, b.size)
		}
	}
	p.ownSize, p.scratchSize = own.size, scratch.size
}

func (p *Program) findLastUses() {
	for i, st := range slices.Backward(p.steps) {
		// A kept value has storage of its own, which the user may change.
		if s := st.out[0]; s != nil && s.kept && (st.view || st.native != nil && st.native.Literal != nil) {
			st.view, st.planned = false, true
		}
		for _, s := range slices.Concat(st.in, st.out, []*slot{st.result}) {
			if s != nil {
				s.lastUse = max(s.lastUse, i)
			}
		}
		if st.view {
			st.in[0].lastUse = max(st.in[0].lastUse, st.out[0].lastUse)
		}
	}
	for _, s := range p.slots {
		if !s.kept && len(p.steps) > 0 {
			p.steps[s.lastUse].done = append(p.steps[s.lastUse].done, s)
		}
	}
}

// spareOperand returns a buffer that step i may overwrite with its first result:
// one that it reads through a single operand, and that nothing needs afterwards.
func (st *step) spareOperand(i int) *buffer {
	for _, operand := range st.overwrites {
		b, readers := st.in[operand].buffer, 0
		for _, s := range slices.Concat(st.in, []*slot{st.result}) {
			if s != nil && s.buffer == b {
				readers++
			}
		}
		if b != nil && !b.kept && b.lastUse == i && readers == 1 && b.size == st.out[0].size() {
			return b
		}
	}
	return nil
}

// A space hands out stretches of a block that grows as needed.
type space struct {
	size int
	free []stretch // in order, and not touching
}

type stretch struct{ from, to int }

func aligned(size int) int { return (size + alignment - 1) &^ (alignment - 1) }

// take uses the smallest free stretch that fits.
func (s *space) take(size int) (offset int) {
	size = aligned(size)
	best := -1
	for i, f := range s.free {
		if f.to-f.from >= size && (best < 0 || f.to-f.from < s.free[best].to-s.free[best].from) {
			best = i
		}
	}
	if best < 0 {
		if len(s.free) == 0 || s.free[len(s.free)-1].to < s.size {
			s.free = append(s.free, stretch{s.size, s.size})
		}
		best = len(s.free) - 1
		s.size = s.free[best].from + size
		s.free[best].to = s.size
	}
	offset = s.free[best].from
	if s.free[best].from += size; s.free[best].from == s.free[best].to {
		s.free = slices.Delete(s.free, best, best+1)
	}
	return offset
}

func (s *space) give(offset, size int) {
	given := stretch{offset, offset + aligned(size)}
	from, _ := slices.BinarySearchFunc(s.free, offset, func(f stretch, offset int) int { return f.from - offset })
	to := from
	if from > 0 && s.free[from-1].to == given.from {
		from--
		given.from = s.free[from].from
	}
	if to < len(s.free) && s.free[to].from == given.to {
		given.to = s.free[to].to
		to++
	}
	s.free = slices.Replace(s.free, from, to, given)
}
