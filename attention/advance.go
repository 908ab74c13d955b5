package attention

import "fmt"

// This file checks that positions keep advancing within each segment of a cache. That
// catches a forgotten Reset, and an eviction that would give two tokens one position.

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
				last = lastOfEachSegment(ids)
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

// lastOfEachSegment maps each id to the place of its last occurrence.
func lastOfEachSegment(ids []float64) map[float64]int {
	last := map[float64]int{}
	for i, id := range ids {
		if i+1 == len(ids) || ids[i+1] != id {
			last[id] = i
		}
	}
	return last
}

// checkAfter returns an error unless a row of t lies beyond the token in a slot, on at least one axis.
func (s *sequence) checkAfter(slot int, t *tokens, row int) error {
	cached := elements[float64](&s.positions, 0, span{slot, slot + 1})
	for axis, p := range cached {
		if t.position(row, axis) > p {
			return nil
		}
	}
	return fmt.Errorf("position %v after the cached %v, but in a cache a segment's positions must advance", t.position(row, 0), cached[0])
}

// checkShift returns an error if a removal would move a later token back onto the
// positions of an earlier one. That happens if the removed tokens took up fewer
// positions than their number, as the patches of an image do under M-RoPE.
func (s *sequence) checkShift(removed span, axes int) error {
	slots, shift := s.slotsOf(removed), s.shift(removed)
	later := span{slots.to, s.used.to}
	if shift == 0 || later.len() == 0 {
		return nil
	}
	moved := tokens{layout: &layout{batch: 1, axes: axes}, ids: elements[float64](&s.ids, 0, later)}
	moved.Queries = later.len()
	for i := range s.positionsByAxis(&moved.positions, later) {
		moved.positions[i] -= shift
	}
	return s.checkAdvance(span{s.used.from, slots.from}, &moved, 0)
}
