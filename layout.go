package rope

import (
	"fmt"
	"slices"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A layout says which row of the cosine and sine tables each head uses. It views
// the tensor as [blocks, repeats, tokens, heads, head width], and a table as
// [blocks, tokens, pairs]. So a block has positions of its own, and all its repeats
// and heads share them. For example, [B,H,S,D] with positions [B,S] has B blocks, H
// repeats, S tokens and 1 head.
type layout struct{ blocks, repeats, tokens, heads int }

func (l layout) rows() int     { return l.blocks * l.tokens }
func (l layout) allHeads() int { return l.rows() * l.repeats * l.heads }

// layoutOf returns the layout of a shape, with a block for each sequence of the batch.
func (p *plan) layoutOf(shape []int) (layout, error) {
	if err := checkShape(shape); err != nil {
		return layout{}, err
	}
	last := len(shape) - 1
	if p.heads > shape[last] || int64(shape[last]) != int64(p.heads)*int64(p.width) {
		return layout{}, fmt.Errorf("last axis of x is %d, must be %d head(s) of width %d", shape[last], p.heads, p.width)
	}
	if p.seqAxis.given && p.seqAxis.value >= last {
		return layout{}, fmt.Errorf("sequence axis is %d, must come before the last axis of shape %s", p.seqAxis.value, dense.Format(shape))
	}
	return p.layoutAlong(shape, p.seqAxis.or(last-1)), nil
}

// layoutAlong is like layoutOf, but takes the sequence axis, and expects a valid shape.
func (p *plan) layoutAlong(shape []int, seqAxis int) layout {
	l := layout{1, 1, 1, p.heads}
	for axis, n := range shape[:len(shape)-1] {
		switch {
		case axis == seqAxis:
			l.tokens = n
		case axis > seqAxis:
			l.heads *= n
		case axis == 0:
			l.blocks = n
		default:
			l.repeats *= n
		}
	}
	return l
}

// fit adapts the layout to the table. If perBatch is set, each sequence of the batch has
// its own table rows. Otherwise all sequences share the same rows.
func (l layout) fit(perBatch bool) layout {
	if !perBatch {
		l.blocks, l.repeats = 1, l.blocks*l.repeats
	}
	// Kernels are fastest with long inner loops.
	if l.tokens == 1 {
		l.repeats, l.heads = 1, l.repeats*l.heads
	}
	if l.repeats == 1 {
		l.blocks, l.tokens = 1, l.blocks*l.tokens
	}
	return l
}

// fitCount returns the layout for a flat list of count positions, on the given
// number of position axes.
func (l layout) fitCount(name string, count, axes int) (layout, error) {
	shared := int64(axes) * int64(l.tokens)
	if perBatch := shared * int64(l.blocks); int64(count) == shared || int64(count) == perBatch {
		return l.fit(int64(count) == perBatch), nil
	}
	rule := fmt.Sprintf("%d for a sequence of %d", shared, l.tokens)
	if axes > 1 {
		rule += fmt.Sprintf(" on %d axes", axes)
	}
	if l.blocks > 1 {
		rule += fmt.Sprintf(", or %d for a batch of %d", shared*int64(l.blocks), l.blocks)
	}
	return layout{}, fmt.Errorf("%s has %d entries, must have %s", name, count, rule)
}

// fitShape returns the layout for a tensor of shape x and positions of the given shape.
func (p *plan) fitShape(x []int, name string, shape []int) (layout, error) {
	l, err := p.layoutOf(x)
	if err != nil {
		return layout{}, err
	}
	count, err := dense.Size(shape)
	if err != nil {
		return layout{}, withName(name, err)
	}
	if l, err = p.fitPositions(l, len(x), name, shape, count); err != nil {
		return layout{}, p.suggestSeqAxis(err, x, shape, count)
	}
	return l, nil
}

// suggestSeqAxis adds advice to the error about positions of some shape and count, if
// they would fit another axis of x. For a flat list, shape may be nil.
func (p *plan) suggestSeqAxis(err error, x, shape []int, count int) error {
	for axis := len(x) - 2; axis >= 0; axis-- {
		if _, misfit := p.fitPositions(p.layoutAlong(x, axis), len(x), "", shape, count); misfit == nil {
			return fmt.Errorf("%w: if the sequence is axis %d of shape %s, pass WithSeqAxis(%[2]d)", err, axis, dense.Format(x))
		}
	}
	return err
}

// fitPositions does the work of fitShape, given the layout and the rank of the tensor.
func (p *plan) fitPositions(l layout, rank int, name string, shape []int, count int) (layout, error) {
	axes := p.spec.Axes
	if len(shape) <= 1 {
		return l.fitCount(name, count, axes)
	}
	var lead []int
	if axes > 1 || len(shape) > 2 && p.axes != nil {
		lead = []int{axes}
	}
	shared, perBatch := slices.Concat(lead, []int{l.tokens}), slices.Concat(lead, []int{l.blocks, l.tokens})
	rows := shape[len(lead):]
	switch {
	case slices.Equal(shape, shared), slices.Equal(shape, slices.Concat(lead, []int{1, l.tokens})):
		return l.fit(false), nil
	case slices.Equal(shape, perBatch),
		// The rows of a matrix may be a whole batch.
		rank == 2 && slices.Equal(shape[:len(lead)], lead) && len(rows) == 2 && rows[0]*rows[1] == l.tokens:
		return l.fit(true), nil
	}
	if rank == 2 {
		return layout{}, fmt.Errorf("%s has shape %v, must have %v, or a batch and a sequence axis that multiply to %d rows", name, shape, shared, l.tokens)
	}
	return layout{}, fmt.Errorf("%s has shape %v, must have %v or %v", name, shape, shared, perBatch)
}
