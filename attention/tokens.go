package attention

import (
	"fmt"
	"math"
)

// tokens are the positions and segment ids of a run. A list that the call does
// not have is empty.
type tokens struct {
	*layout
	positions   []float64 // [A, S] or [A, B, S]
	ids, keyIDs []float64 // [S] or [B, S]
}

// A list is where the values of an input go.
type list struct {
	input  int
	values *[]float64
}

func (t *tokens) lists(c *call) [3]list {
	return [...]list{{c.positions, &t.positions}, {c.queryIDs, &t.ids}, {c.keyIDs, &t.keyIDs}}
}

// ofSequence returns the entries for sequence b of a list that is [n] or [B, n].
func ofSequence(list []float64, b, n int) []float64 {
	if len(list) == 0 {
		return nil
	}
	return list[b*n%len(list):][:n]
}

// id returns the segment of a row of q, which is 0 if there are none.
func (t *tokens) id(row int) float64 {
	if len(t.ids) == 0 {
		return 0
	}
	return t.ids[row%len(t.ids)]
}

func (t *tokens) position(row, axis int) float64 {
	n := len(t.positions) / t.axes
	return t.positions[axis*n+row%n]
}

// largest returns the largest position that is not padding's, or -Inf.
func (t *tokens) largest() float64 {
	largest := math.Inf(-1)
	for row := range t.batch * t.Queries {
		for axis := 0; axis < t.axes && t.id(row) >= 0; axis++ {
			largest = max(largest, t.position(row, axis))
		}
	}
	return largest
}

// ignorePadding keeps the positions of padding from raising the length that a
// scaling sees.
func (t *tokens) ignorePadding() {
	if len(t.ids) == 0 {
		return
	}
	limit := t.largest()
	if math.IsInf(limit, -1) {
		limit = 0
	}
	for i, p := range t.positions {
		t.positions[i] = min(p, limit)
	}
}

// A step is the largest and the smallest change of position on any axis. Within
// an image, one axis falls only when another rises.
type step struct{ most, least float64 }

// steps yields the step to each row that follows another of its segment, padding
// aside.
func (t *tokens) steps(yield func(row int, s step) bool) {
	previous := -1
	for row := range t.batch * t.Queries {
		if t.id(row) < 0 {
			continue
		}
		if previous >= 0 && t.id(row) == t.id(previous) {
			most, least := math.Inf(-1), math.Inf(1)
			for axis := range t.axes {
				change := t.position(row, axis) - t.position(previous, axis)
				most, least = max(most, change), min(least, change)
			}
			if !yield(row, step{most, least}) {
				return
			}
		}
		previous = row
	}
}

const stateTheBatch = "state B by WithBatch"

// checkOneRun refuses rows that were taken for one sequence, if their positions
// start again as a batch's would. With a cache, so do those of a batch that is
// being decoded, where they may also stand still.
func (t *tokens) checkOneRun(cached bool) error {
	if t.basis != oneRun {
		return nil
	}
	for row, step := range t.steps {
		switch {
		case step.most <= 0 && step.least < 0:
			return fmt.Errorf("positions steps backwards at row %d, as a batch would, but a flat list for all rows means one sequence: %s", row, stateTheBatch)
		case step.most <= 0 && cached:
			return fmt.Errorf("positions repeats at row %d, as in decoding a batch, but a flat list for all rows means one sequence: %s", row, stateTheBatch)
		}
	}
	return nil
}

// checkFirstRun refuses positions from a node that suit another B than their
// shape does, when a cache is empty and cannot tell.
func (t *tokens) checkFirstRun() error {
	if t.axes != 1 || t.basis != oneRun && t.basis != column {
		return nil
	}
	counts := 0
	for row, step := range t.steps {
		if t.basis == oneRun && step.most > 1 {
			return fmt.Errorf("positions skips ahead at row %d, as in decoding a batch, but a flat list for all rows means one sequence: %s", row, stateTheBatch)
		}
		if t.basis == column && step.most != 1 {
			return nil
		}
		counts++
	}
	if t.basis == column && counts > 0 {
		return fmt.Errorf("positions counts up as a prompt's would, but a column means sequences of one token: %s", stateTheBatch)
	}
	return nil
}
