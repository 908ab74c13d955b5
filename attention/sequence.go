package attention

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
)

const (
	// margin is how many tokens beyond its window a sequence keeps at most, so
	// that drafts which were decoded one at a time can be taken back.
	margin = 32
	// Storage grows by a part in spareShare, and by at least minSpare slots. A token
	// then moves some eight times in all, and is read whenever another is decoded.
	spareShare, minSpare = 8, 16
)

// A sequence holds the tokens of one row of a cache, without its padding, in slots
// that fill from left to right.
type sequence struct {
	format elem.Format
	held   span
	fresh  int // how many of the held keys are rotated as they should be

	keys, values shelf // a row for each head
	originals    shelf // the keys unrotated; no rows unless they may turn again
	indices      shelf // an int: the token's number, as Cache.Len counts
	ids          shelf // a float64, if there are segments
	positions    shelf // a float64 for each axis

	// dropped has the indices of the tokens that a window has dropped, in order. The
	// gaps between its spans were padding. largestDropped is their largest position,
	// which a length-dependent scaling still counts.
	dropped        []span
	largestDropped float64
}

func (s *sequence) shelves() [6]*shelf {
	return [...]*shelf{&s.keys, &s.values, &s.originals, &s.indices, &s.ids, &s.positions}
}

// reset makes s an empty sequence for some ops. Any storage that it has must have
// been for the same.
func (s *sequence) reset(t *traits, format elem.Format) *sequence {
	const floatSize, intSize = 8, bits.UintSize / 8
	size := int(t.dtype.Size())
	if format != elem.Plain {
		size = elem.Size[float32](format)
	}
	s.format, s.held, s.fresh, s.dropped = format, span{}, 0, s.dropped[:0]
	s.keys.rows, s.keys.size = t.keyHeads, t.dim*size
	s.values.rows, s.values.size = t.keyHeads, t.valueDim*size
	s.indices.rows, s.indices.size = 1, intSize
	s.positions.rows, s.positions.size = 1, t.axes*floatSize
	if s.ids.rows = 1; t.segmented {
		s.ids.size = floatSize
	}
	s.keepOriginals(t.rotation != nil && t.rotation.LengthDependent)
	return s
}

func (s *sequence) hasOriginals() bool { return s.originals.rows > 0 }

func (s *sequence) keepOriginals(keep bool) {
	if !keep {
		s.originals = shelf{}
	} else if !s.hasOriginals() {
		s.originals = shelf{rows: s.keys.rows, size: s.keys.size}
		s.originals.allocate(s.keys.slots)
	}
}

// set makes s a copy of src, in its own storage if that is of the right size.
func (s *sequence) set(src *sequence) *sequence {
	old := *s
	*s = *src
	s.held, s.dropped = span{0, src.held.len()}, append(old.dropped[:0], src.dropped...)
	slots := old.keys.slots
	if slots < s.held.len() || slots > src.keys.slots {
		slots = min(withSpare(s.held.len()), src.keys.slots)
	}
	for i, shelf := range s.shelves() {
		shelf.data = old.shelves()[i].data
		shelf.allocate(slots)
		shelf.copyFrom(0, src.shelves()[i], src.held)
	}
	return s
}

func withSpare(slots int) int { return slots + max(slots/spareShare, minSpare) }

func (s *sequence) heldIndices() []int { return elements[int](&s.indices, 0, s.held) }

func (s *sequence) heldIDs() []float64 { return elements[float64](&s.ids, 0, s.held) }

// slide drops the tokens that a window has passed by more than the margin.
func (s *sequence) slide(window int) {
	if window == 0 || s.held.len()-min(window, margin) < window {
		return
	}
	gone := span{s.held.from, s.held.to - (window - 1) - min(window, margin)}
	if len(s.dropped) == 0 {
		s.largestDropped = math.Inf(-1)
	}
	for _, index := range s.heldIndices()[:gone.len()] {
		if last := len(s.dropped) - 1; last >= 0 && s.dropped[last].to == index {
			s.dropped[last].to++
		} else {
			s.dropped = append(s.dropped, span{index, index + 1})
		}
	}
	s.largestDropped = s.largestIn(gone, s.largestDropped)
	s.held.from, s.fresh = gone.to, s.fresh-gone.len()
}

// largestPosition returns that of all the sequence's tokens, or -Inf.
func (s *sequence) largestPosition() float64 {
	if len(s.dropped) > 0 {
		return s.largestIn(s.held, s.largestDropped)
	}
	return s.largestIn(s.held, math.Inf(-1))
}

func (s *sequence) largestIn(slots span, largest float64) float64 {
	for _, p := range elements[float64](&s.positions, 0, slots) {
		if p > largest {
			largest = p
		}
	}
	return largest
}

// reserve frees n slots after the held ones, and has no more than most in all. It
// gives up storage that a long run needed and a window has since emptied.
func (s *sequence) reserve(n, most int) {
	slots, wanted := s.keys.slots, min(withSpare(s.held.len()+n), most)
	oversize := s.held.from > 0 && slots > withSpare(wanted)
	if s.held.to+n <= slots && !oversize {
		return
	}
	if slots < wanted-(wanted-s.held.len()-n)/2 || oversize { // moving alone would not free enough
		slots = wanted
	}
	for _, shelf := range s.shelves() {
		old := *shelf
		shelf.allocate(slots)
		shelf.copyFrom(0, &old, s.held)
	}
	s.held = span{0, s.held.len()}
}

// add takes a free slot for a row of a run, and returns it for the key and value.
func (s *sequence) add(index int, t *tokens, row int) int {
	slot := span{s.held.to, s.held.to + 1}
	s.held.to, s.fresh = slot.to, s.fresh+1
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

// slotsOf returns the slots that hold tokens with those numbers.
func (s *sequence) slotsOf(indices span) span {
	from, _ := slices.BinarySearch(s.heldIndices(), indices.from)
	to, _ := slices.BinarySearch(s.heldIndices(), indices.to)
	return span{s.held.from + from, s.held.from + to}
}

// without returns the numbers that those of s have once others are gone.
func (s span) without(gone span) span {
	renumber := func(i int) int { return i - min(max(i-gone.from, 0), gone.len()) }
	return span{renumber(s.from), renumber(s.to)}
}

// droppedIn returns how many of the tokens with the given indices a window has dropped.
func (s *sequence) droppedIn(indices span) (n int) {
	for i := len(s.dropped) - 1; i >= 0 && s.dropped[i].to > indices.from; i-- {
		n += s.dropped[i].len() - s.dropped[i].without(indices).len()
	}
	return n
}

// canRemove reports whether, after the removal, the sequence would still hold every
// token in the window of the next token. That is so if it holds a whole window, or
// if all that the window has dropped is removed too.
func (s *sequence) canRemove(gone span, window int) bool {
	last := len(s.dropped) - 1
	return last < 0 || s.held.len()-s.slotsOf(gone).len() >= window-1 ||
		gone.from <= s.dropped[0].from && s.dropped[last].to <= gone.to
}

// shift returns by how many positions a removal moves the later tokens back: one
// for each removed token that is not padding.
func (s *sequence) shift(gone span) float64 {
	return float64(s.slotsOf(gone).len() + s.droppedIn(gone))
}

// checkShift returns an error if a removal would move a later token back onto the
// positions of an earlier one. That happens if the removed tokens took up fewer
// positions than their number, as the patches of an image do under M-RoPE.
func (s *sequence) checkShift(gone span, axes int) error {
	slots, shift := s.slotsOf(gone), s.shift(gone)
	later := span{slots.to, s.held.to}
	if shift == 0 || later.len() == 0 {
		return nil
	}
	moved := tokens{layout: &layout{batch: 1, axes: axes}, ids: elements[float64](&s.ids, 0, later)}
	moved.Queries = later.len()
	for i := range s.positionsByAxis(&moved.positions, later) {
		moved.positions[i] -= shift
	}
	return s.checkAdvance(span{s.held.from, slots.from}, &moved, 0)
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
func (s *sequence) remove(gone span) {
	slots, shift := s.slotsOf(gone), s.shift(gone)
	for _, shelf := range s.shelves() {
		shelf.copyFrom(slots.from, shelf, span{slots.to, s.held.to})
	}
	s.held.to -= slots.len()
	later := span{slots.from, s.held.to}
	indices, positions := elements[int](&s.indices, 0, later), elements[float64](&s.positions, 0, later)
	for i := range indices {
		indices[i] -= gone.len()
	}
	for i := range positions {
		positions[i] -= shift
	}
	s.fresh = min(s.fresh, later.from-s.held.from)

	if last := len(s.dropped) - 1; last >= 0 && s.dropped[last].to > gone.from {
		// The positions of dropped tokens are not kept. Like the shift, this assumes
		// that they rose by one from token to token.
		s.largestDropped -= float64(s.droppedIn(gone))
		for i := range s.dropped {
			s.dropped[i] = s.dropped[i].without(gone)
		}
		s.dropped = slices.DeleteFunc(s.dropped, func(d span) bool { return d.len() == 0 })
	}
}

// checkAdvance returns an error unless sequence b of t can follow the tokens in the
// earlier slots. The first token of each segment must lie beyond that segment's last
// earlier token, on at least one axis.
func (s *sequence) checkAdvance(earlier span, t *tokens, b int) error {
	if t.axes == 0 || earlier.len() == 0 {
		return nil
	}
	ids := elements[float64](&s.ids, 0, earlier)
	var last map[float64]int // made only if a segment is not that of the last earlier token
	seen := map[float64]bool{}
	for row, previous := b*t.Queries, -1.0; row < (b+1)*t.Queries; row++ {
		id := t.id(row)
		if id < 0 || id == previous || seen[id] {
			continue
		}
		previous, seen[id] = id, true
		i, found := earlier.len()-1, true
		if len(ids) > 0 && ids[i] != id {
			if last == nil {
				last = lastOfEach(ids)
			}
			i, found = last[id]
		}
		if found {
			if err := s.checkAfter(earlier.from+i, t, row); err != nil {
				return err
			}
		}
	}
	return nil
}

func lastOfEach(ids []float64) map[float64]int {
	last := map[float64]int{}
	for i, id := range ids {
		if i+1 == len(ids) || ids[i+1] != id {
			last[id] = i
		}
	}
	return last
}

func (s *sequence) checkAfter(slot int, t *tokens, row int) error {
	held := elements[float64](&s.positions, 0, span{slot, slot + 1})
	for axis, p := range held {
		if t.position(row, axis) > p {
			return nil
		}
	}
	return fmt.Errorf("position %v after the cached %v, but in a cache a segment's positions must advance", t.position(row, 0), held[0])
}
