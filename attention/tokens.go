package attention

import (
	"fmt"
	"math"
	"slices"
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

// A step is the largest and the smallest change of position on any axis, over some
// rows. Within an image, one axis falls only when another rises.
type step struct {
	most, least float64
	rows        int
}

// skips reports whether every axis rises by more than one a row.
func (s step) skips() bool { return s.least > float64(s.rows) }

// steps yields the step to each row from the one before it in its segment.
func (t *tokens) steps(yield func(row int, s step) bool) {
	previous, paused := -1, map[float64]int{} // the last row of each segment that has been left
	for row := range t.batch * t.Queries {
		id := t.id(row)
		if id < 0 {
			continue
		}
		from, found := previous, previous >= 0
		if found && t.id(previous) != id {
			paused[t.id(previous)] = previous
			from, found = paused[id]
		}
		if previous = row; found && !yield(row, t.step(from, row)) {
			return
		}
	}
}

func (t *tokens) step(from, to int) step {
	s := step{math.Inf(-1), math.Inf(1), to - from}
	for axis := range t.axes {
		change := t.position(to, axis) - t.position(from, axis)
		s.most, s.least = max(s.most, change), min(s.least, change)
	}
	return s
}

const (
	stateTheBatch = "state B by WithBatch"
	decoding      = "as in decoding a batch"
)

func notOneRun(does string, row int, like string) error {
	return fmt.Errorf("positions %s at row %d, %s, but a flat list for all rows means one sequence: %s", does, row, like, stateTheBatch)
}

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
			return notOneRun("steps backwards", row, "as a batch would")
		case step.most <= 0 && cached:
			return notOneRun("repeats", row, decoding)
		}
	}
	return nil
}

// checkFirstRun refuses positions that suit another B than their shape does, when a
// cache is empty and cannot tell. Constant ones may start anywhere, since their
// graph cannot decode a second token.
func (t *tokens) checkFirstRun(constant bool) error {
	switch t.basis {
	case oneRun:
		for row, step := range t.steps {
			if step.skips() {
				return notOneRun("skips ahead", row, decoding)
			}
		}
		if row, late := t.startsLate(); late && !constant && t.Queries > 1 {
			return notOneRun("starts beyond 0", row, decoding)
		}
	case column:
		if t.countsUp() {
			return fmt.Errorf("positions counts up as a prompt's would, but a column means sequences of one token: %s", stateTheBatch)
		}
	}
	return nil
}

// startsLate returns the first row that is not padding, and whether it lies further
// on than the padding explains.
func (t *tokens) startsLate() (row int, late bool) {
	row = max(0, slices.IndexFunc(t.ids, func(id float64) bool { return id >= 0 }))
	late = t.id(row) >= 0
	for axis := range t.axes {
		late = late && t.position(row, axis) > float64(row)
	}
	return row, late
}

// countsUp reports whether there are steps, and all rise without skipping.
func (t *tokens) countsUp() (counts bool) {
	for _, step := range t.steps {
		if counts = step.most > 0 && !step.skips(); !counts {
			break
		}
	}
	return counts
}
