package attention

import (
	"fmt"
	"math"
)

// tokens holds the positions and segment ids of one run. A slice is empty if the call
// does not have that input.
type tokens struct {
	*layout
	positions   []float64 // [A, S] or [A, B, S]
	ids, keyIDs []float64 // [S] or [B, S]; only Cross has keyIDs
}

// An indexInput pairs the positions or segment ids of a call with the slice in tokens
// that receives their values.
type indexInput struct {
	index  int // in call.inputs, or 0 if the input was not given
	values *[]float64
}

func (t *tokens) indexInputs(c *call) [3]indexInput {
	return [...]indexInput{{c.positions, &t.positions}, {c.queryIDs, &t.ids}, {c.keyIDs, &t.keyIDs}}
}

// ofSequence returns the n entries for sequence b of a list that is [n] or [B, n].
func ofSequence(list []float64, b, n int) []float64 {
	if len(list) == 0 {
		return nil
	}
	return list[b*n%len(list):][:n]
}

// id returns the segment id of a row of q. It is 0 if there are no segments.
func (t *tokens) id(row int) float64 {
	if len(t.ids) == 0 {
		return 0
	}
	return t.ids[row%len(t.ids)]
}

// position returns the position of a row of q on one axis.
func (t *tokens) position(row, axis int) float64 {
	n := len(t.positions) / t.axes
	return t.positions[axis*n+row%n]
}

// maxPosition returns the largest position of a token that is not padding, or -Inf.
func (t *tokens) maxPosition() float64 {
	largest := math.Inf(-1)
	for row := range t.batch * t.Queries {
		for axis := 0; axis < t.axes && t.id(row) >= 0; axis++ {
			largest = max(largest, t.position(row, axis))
		}
	}
	return largest
}

// clampPadding lowers the positions of padding to at most maxPosition. Otherwise padding
// could raise the sequence length that a length-dependent scaling sees.
func (t *tokens) clampPadding() {
	if len(t.ids) == 0 {
		return
	}
	limit := t.maxPosition()
	if math.IsInf(limit, -1) {
		limit = 0
	}
	for i, p := range t.positions {
		t.positions[i] = min(p, limit)
	}
}

// checkOneSequence refuses flat positions that step backwards within a segment, as
// 0 1 2 0 1 2 does. They were read as one sequence, but are almost certainly a batch.
func (t *tokens) checkOneSequence() error {
	if !t.flat {
		return nil
	}
	previous, lastRow := -1, map[float64]int{} // lastRow is updated when a segment is left
	for row := range t.Queries {
		id := t.id(row)
		if id < 0 {
			continue
		}
		from, found := previous, previous >= 0
		if found && t.id(previous) != id {
			lastRow[t.id(previous)] = previous
			from, found = lastRow[id]
		}
		if previous = row; found && t.stepsBackwards(from, row) {
			return fmt.Errorf("positions steps backwards at row %d, as in a batch, but a flat list for all rows means one sequence: %s",
				row, useWithBatch)
		}
	}
	return nil
}

// stepsBackwards reports whether the position falls on some axis and rises on none.
// Within an image, the column falls whenever the row rises, and that is allowed.
func (t *tokens) stepsBackwards(from, to int) (falls bool) {
	for axis := range t.axes {
		change := t.position(to, axis) - t.position(from, axis)
		if change > 0 {
			return false
		}
		falls = falls || change < 0
	}
	return falls
}
