package program

import "slices"

// A region is a block of memory that holds buffers.
type region uint8

const (
	// scratchRegion is for values that end with the run. Programs share it.
	scratchRegion region = iota
	// ownRegion is for values that outlast the run.
	ownRegion
	// gradientRegion is for the inputs' gradients, if they are in a GradientStore.
	gradientRegion
	regions
)

// A buffer is a range of bytes in a region. Slots that overwrite one another hold it in turn.
type buffer struct {
	size, offset int
	region       region
	holder       *slot // the last slot to hold it, or nil for a kernel's saved state
	lastUse      int
}

// plan gives a buffer to each planned slot, and places the buffers in their regions.
func (p *Program) plan() {
	p.findLastUses()
	created := make([][]*buffer, len(p.steps)) // by each step
	for i, st := range p.steps {
		results := st.out
		if k := st.kernel; k != nil {
			if k.saved != nil {
				if k.saved.lastUse = i; k.GradientOf == nil {
					created[i] = append(created[i], k.saved)
				}
			}
			if k.backward != nil {
				results = slices.Concat(results, k.backward.out)
			}
		}
		for result, s := range results {
			if s == nil || !s.planned || s.buffer != nil {
				continue
			}
			if s.buffer = st.spareBuffer(i, result, s.size()); s.buffer == nil {
				s.buffer = &buffer{size: s.size()}
				created[i] = append(created[i], s.buffer)
			}
			s.buffer.holder, s.buffer.region, s.buffer.lastUse = s, s.region, s.lastUse
		}
	}
	p.place(created)
}

// findLastUses sets lastUse in each slot, and lastUsed in each step.
func (p *Program) findLastUses() {
	lastUserOp := 0
	for i, st := range slices.Backward(p.steps) {
		until := i
		if st.isUserOp {
			lastUserOp = max(lastUserOp, i)
		}
		if st.retains {
			until = lastUserOp
		}
		for _, s := range slices.Concat(st.reads(), st.out) {
			if s != nil {
				s.lastUse = max(s.lastUse, until)
			}
		}
	}
	for _, s := range p.slots {
		if !s.kept() && len(p.steps) > 0 {
			p.steps[s.lastUse].lastUsed = append(p.steps[s.lastUse].lastUsed, s)
		}
	}
}

// spareBuffer returns a buffer of the given size that step i may overwrite with one
// of its results, or nil. The step must read it through a single operand, and no
// later step may need it.
func (st *step) spareBuffer(i, result, size int) *buffer {
	if st.canOverwrite == nil {
		return nil
	}
	reads := st.reads()
	for j, o := range st.in {
		b := o.buffer
		if b != nil && b.holder == o.slot && !o.kept() && o.lastUse == i && b.size == size && o.isWhole() &&
			slices.Index(reads, o.slot) == j && !slices.Contains(reads[j+1:], o.slot) && st.canOverwrite(result, j) {
			return b
		}
	}
	return nil
}

// place sets the offsets of the buffers that each step creates, and the regions' sizes.
func (p *Program) place(created [][]*buffer) {
	var spaces [regions]space
	ending := make([][]*buffer, len(p.steps))
	for i := range p.steps {
		for _, b := range created[i] {
			if b.offset = spaces[b.region].take(b.size); b.region == scratchRegion {
				ending[b.lastUse] = append(ending[b.lastUse], b)
			}
		}
		for _, b := range ending[i] {
			spaces[scratchRegion].release(b.offset, b.size)
		}
	}
	for r, s := range spaces {
		p.sizes[r] = s.size
	}
}
