package attention

import (
	"math"
	"math/bits"
	"slices"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
)

const (
	// undoMargin is the most tokens that a sequence keeps beyond its window, so that Truncate
	// can undo a draft that was decoded one token at a time.
	undoMargin = 32
	// Storage grows by 1/8, and by at least 16 slots. Each token is then copied about eight
	// times in all, which is little beside being read for every token that is decoded.
	growthDivisor, minGrowth = 8, 16
)

// A sequence holds the cached tokens of one sequence of the batch. Padding is not stored.
//
// A token has the same slot in each of the buffers. New tokens are added at used.to, and a
// window drops old ones by advancing used.from. A token's slot thus differs from its index,
// which is its number as Cache.Len counts, including padding and dropped tokens.
type sequence struct {
	format   elem.Format
	used     span // the slots that hold tokens
	upToDate int  // how many keys, from the first used slot on, have the right rotation; the rest are stale

	keys, values kvBuffer // a row for each head
	unrotated    kvBuffer // the keys before rotation; it has no rows unless keys may become stale
	indices      kvBuffer // an int: the token's index
	ids          kvBuffer // a float64: the segment id, if there are segments
	positions    kvBuffer // a float64 for each position axis

	// dropped has the indices of the tokens that a window has dropped, in order. The
	// gaps between its spans were padding. maxDropped is their largest position,
	// which a length-dependent scaling still counts.
	dropped    []span
	maxDropped float64
}

func (s *sequence) buffers() [6]*kvBuffer {
	return [...]*kvBuffer{&s.keys, &s.values, &s.unrotated, &s.indices, &s.ids, &s.positions}
}

// reset empties s, and sizes its slots for the given spec and format. Any storage that s
// already has must be for the same spec and format.
func (s *sequence) reset(spec *cacheSpec, format elem.Format) *sequence {
	const floatSize, intSize = 8, bits.UintSize / 8
	size := int(spec.dtype.Size())
	if format != elem.Plain {
		size = elem.StoredSize[float32](format)
	}
	s.format, s.used, s.upToDate, s.dropped = format, span{}, 0, s.dropped[:0]
	s.keys.rows, s.keys.slotBytes = spec.keyHeads, spec.dim*size
	s.values.rows, s.values.slotBytes = spec.keyHeads, spec.valueDim*size
	s.indices.rows, s.indices.slotBytes = 1, intSize
	s.positions.rows, s.positions.slotBytes = 1, spec.axes*floatSize
	if s.ids.rows = 1; spec.segmented {
		s.ids.slotBytes = floatSize
	}
	s.keepUnrotated(spec.rotation != nil && spec.rotation.LengthDependent)
	return s
}

func (s *sequence) hasUnrotated() bool { return s.unrotated.rows > 0 }

// keepUnrotated allocates or frees the buffer of unrotated keys.
func (s *sequence) keepUnrotated(keep bool) {
	if !keep {
		s.unrotated = kvBuffer{}
	} else if !s.hasUnrotated() {
		s.unrotated = kvBuffer{rows: s.keys.rows, slotBytes: s.keys.slotBytes}
		s.unrotated.allocate(s.keys.slots)
	}
}

// copyFrom makes s a deep copy of src. It reuses the storage of s if that is of a suitable size.
func (s *sequence) copyFrom(src *sequence) *sequence {
	old := *s
	*s = *src
	s.used, s.dropped = span{0, src.used.len()}, slices.Clone(src.dropped)
	slots := old.keys.slots
	if slots < s.used.len() || slots > src.keys.slots {
		slots = min(withHeadroom(s.used.len()), src.keys.slots)
	}
	for i, buffer := range s.buffers() {
		buffer.data = old.buffers()[i].data
		buffer.allocate(slots)
		buffer.copyFrom(0, src.buffers()[i], src.used)
	}
	return s
}

func withHeadroom(slots int) int { return slots + max(slots/growthDivisor, minGrowth) }

func (s *sequence) usedIndices() []int { return elements[int](&s.indices, 0, s.used) }

func (s *sequence) usedIDs() []float64 { return elements[float64](&s.ids, 0, s.used) }

// applyWindow drops the tokens that are outside the next token's window, except for the last
// min(window, undoMargin) of them.
func (s *sequence) applyWindow(window int) {
	if window == 0 || s.used.len()-min(window, undoMargin) < window {
		return
	}
	expired := span{s.used.from, s.used.to - (window - 1) - min(window, undoMargin)}
	if len(s.dropped) == 0 {
		s.maxDropped = math.Inf(-1)
	}
	for _, index := range s.usedIndices()[:expired.len()] {
		if last := len(s.dropped) - 1; last >= 0 && s.dropped[last].to == index {
			s.dropped[last].to++
		} else {
			s.dropped = append(s.dropped, span{index, index + 1})
		}
	}
	s.maxDropped = s.maxPositionIn(expired, s.maxDropped)
	s.used.from, s.upToDate = expired.to, s.upToDate-expired.len()
}

// maxPosition returns the largest position of any token, even a dropped one, or -Inf.
func (s *sequence) maxPosition() float64 {
	if len(s.dropped) > 0 {
		return s.maxPositionIn(s.used, s.maxDropped)
	}
	return s.maxPositionIn(s.used, math.Inf(-1))
}

// maxPositionIn returns the maximum of largest and the positions in the given slots.
func (s *sequence) maxPositionIn(slots span, largest float64) float64 {
	for _, p := range elements[float64](&s.positions, 0, slots) {
		if p > largest {
			largest = p
		}
	}
	return largest
}

// reserve makes room for n more tokens, with at most maxSlots slots in all. It moves the
// tokens to the front of the buffers, and grows those if necessary. It also shrinks buffers
// that a long prompt needed and that a window has since emptied.
func (s *sequence) reserve(n, maxSlots int) {
	slots, wanted := s.keys.slots, min(withHeadroom(s.used.len()+n), maxSlots)
	oversized := s.used.from > 0 && slots > withHeadroom(wanted)
	if s.used.to+n <= slots && !oversized {
		return
	}
	// Keep the size if moving the tokens to the front leaves at least half of the usual headroom.
	if slots < wanted-(wanted-s.used.len()-n)/2 || oversized {
		slots = wanted
	}
	for _, buffer := range s.buffers() {
		old := *buffer
		buffer.allocate(slots)
		buffer.copyFrom(0, &old, s.used)
	}
	s.used = span{0, s.used.len()}
}

// addToken takes the next free slot for a row of a run, and records the token's index, segment
// id and position. It returns the slot, in which the caller stores the key and the value.
func (s *sequence) addToken(index int, t *tokens, row int) int {
	slot := span{s.used.to, s.used.to + 1}
	s.used.to, s.upToDate = slot.to, s.upToDate+1
	elements[int](&s.indices, 0, slot)[0] = index
	if id := elements[float64](&s.ids, 0, slot); len(id) > 0 {
		id[0] = t.id(row)
	}
	position := elements[float64](&s.positions, 0, slot)
	for axis := range position {
		position[axis] = t.position(row, axis)
	}
	return slot.from
}

// slotsOf returns the slots of the stored tokens that have the given indices.
func (s *sequence) slotsOf(indices span) span {
	from, _ := slices.BinarySearch(s.usedIndices(), indices.from)
	to, _ := slices.BinarySearch(s.usedIndices(), indices.to)
	return span{s.used.from + from, s.used.from + to}
}

// afterRemoving returns what is left of the indices in s once those in removed are deleted
// and the later ones are renumbered.
func (s span) afterRemoving(removed span) span {
	renumber := func(i int) int { return i - min(max(i-removed.from, 0), removed.len()) }
	return span{renumber(s.from), renumber(s.to)}
}

// droppedIn returns how many of the tokens with the given indices a window has dropped.
func (s *sequence) droppedIn(indices span) (n int) {
	for i := len(s.dropped) - 1; i >= 0 && s.dropped[i].to > indices.from; i-- {
		n += s.dropped[i].len() - s.dropped[i].afterRemoving(indices).len()
	}
	return n
}

// canRemove reports whether, after the removal, the sequence would still hold every
// token in the window of the next token. That is so if it holds a whole window, or
// if all that the window has dropped is removed too.
func (s *sequence) canRemove(removed span, window int) bool {
	last := len(s.dropped) - 1
	return last < 0 || s.used.len()-s.slotsOf(removed).len() >= window-1 ||
		removed.from <= s.dropped[0].from && s.dropped[last].to <= removed.to
}

// shift returns by how many positions a removal moves the later tokens back: one
// for each removed token that is not padding.
func (s *sequence) shift(removed span) float64 {
	return float64(s.slotsOf(removed).len() + s.droppedIn(removed))
}

// positionsByAxis resizes dst to [A, tokens], fills it with the positions in some
// slots, and returns it.
func (s *sequence) positionsByAxis(dst *[]float64, slots span) []float64 {
	byToken := elements[float64](&s.positions, 0, slots)
	byAxis, axes := pool.Resize(dst, len(byToken)), len(byToken)/slots.len()
	for i, p := range byToken {
		byAxis[i%axes*slots.len()+i/axes] = p
	}
	return byAxis
}

// remove deletes the tokens with the given indices. Later tokens get lower indices
// and positions, and their keys become stale.
func (s *sequence) remove(removed span) {
	slots, shift := s.slotsOf(removed), s.shift(removed)
	for _, buffer := range s.buffers() {
		buffer.copyFrom(slots.from, buffer, span{slots.to, s.used.to})
	}
	s.used.to -= slots.len()
	later := span{slots.from, s.used.to}
	indices, positions := elements[int](&s.indices, 0, later), elements[float64](&s.positions, 0, later)
	for i := range indices {
		indices[i] -= removed.len()
	}
	for i := range positions {
		positions[i] -= shift
	}
	s.upToDate = min(s.upToDate, later.from-s.used.from)

	if last := len(s.dropped) - 1; last >= 0 && s.dropped[last].to > removed.from {
		// The positions of dropped tokens are not kept. Like the shift, this assumes
		// that they rose by one from token to token.
		s.maxDropped -= float64(s.droppedIn(removed))
		for i := range s.dropped {
			s.dropped[i] = s.dropped[i].afterRemoving(removed)
		}
		s.dropped = slices.DeleteFunc(s.dropped, func(d span) bool { return d.len() == 0 })
	}
}
