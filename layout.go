package rope

import (
	"fmt"
	"slices"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A frame is a tensor of any rank seen as [batch, outer, seq, inner, head].
type frame struct{ batch, outer, seq, inner int }

func (f frame) heads() int { return f.batch * f.outer * f.seq * f.inner }

func (p *plan) frame(shape []int) (frame, error) {
	if err := checkShape(shape); err != nil {
		return frame{}, err
	}
	last := len(shape) - 1
	if p.heads > shape[last] || int64(shape[last]) != int64(p.heads)*int64(p.width) {
		return frame{}, fmt.Errorf("rope: last axis of x is %d, must be %d head(s) of width %d", shape[last], p.heads, p.width)
	}
	if p.seqAxis.given && p.seqAxis.value >= last {
		return frame{}, fmt.Errorf("rope: sequence axis is %d, must come before the last axis of shape %s", p.seqAxis.value, dense.Format(shape))
	}
	f := frame{batch: 1, outer: 1, seq: 1, inner: p.heads}
	seqAxis := p.seqAxis.or(last - 1)
	for axis, n := range shape[:last] {
		switch {
		case axis == seqAxis:
			f.seq = n
		case axis > seqAxis:
			f.inner *= n
		case axis == 0:
			f.batch = n
		default:
			f.outer *= n
		}
	}
	return f, nil
}

// A layout says which table row serves each head. The tensor is
// [blocks, repeats, tokens, heads, head] and the table [blocks, tokens, pairs].
type layout struct{ blocks, repeats, tokens, heads int }

func (l layout) rows() int { return l.blocks * l.tokens }

// layout returns the layout for a table with a row for each token of the
// sequence, or of the whole batch.
func (f frame) layout(perBatch bool) layout {
	l := layout{blocks: 1, repeats: f.batch * f.outer, tokens: f.seq, heads: f.inner}
	if perBatch {
		l.blocks, l.repeats = f.batch, f.outer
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

// fitCount returns the layout for a flat list of positions on some axes.
func (f frame) fitCount(name string, count, axes int) (layout, error) {
	shared := int64(axes) * int64(f.seq)
	if perBatch := shared * int64(f.batch); int64(count) == shared || int64(count) == perBatch {
		return f.layout(int64(count) == perBatch), nil
	}
	rule := fmt.Sprintf("%d for a sequence of %d", shared, f.seq)
	if axes > 1 {
		rule += fmt.Sprintf(" on %d axes", axes)
	}
	if f.batch > 1 {
		rule += fmt.Sprintf(", or %d for a batch of %d", shared*int64(f.batch), f.batch)
	}
	return layout{}, fmt.Errorf("rope: %s has %d entries, must have %s", name, count, rule)
}

// fitShape returns the layout for positions of the given shape, on x.
func (p *plan) fitShape(x []int, name string, shape []int, axes int) (layout, error) {
	f, err := p.frame(x)
	if err != nil {
		return layout{}, err
	}
	count, err := dense.Size(shape)
	if err != nil {
		return layout{}, blame(name, err)
	}
	if len(shape) <= 1 {
		return f.fitCount(name, count, axes)
	}
	var lead []int
	if axes > 1 || len(shape) > 2 && p.tuning != nil && p.tuning.axes.ofPair != nil {
		lead = []int{axes}
	}
	shared, perBatch := slices.Concat(lead, []int{f.seq}), slices.Concat(lead, []int{f.batch, f.seq})
	rows := shape[len(lead):]
	switch {
	case slices.Equal(shape, shared), slices.Equal(shape, slices.Concat(lead, []int{1, f.seq})):
		return f.layout(false), nil
	case slices.Equal(shape, perBatch),
		// The rows of a matrix may be a whole batch.
		len(x) == 2 && slices.Equal(shape[:len(lead)], lead) && len(rows) == 2 && rows[0]*rows[1] == f.seq:
		return f.layout(true), nil
	}
	if len(x) == 2 {
		return layout{}, fmt.Errorf("rope: %s has shape %v, must have %v, or a batch and a sequence axis that multiply to %d rows", name, shape, shared, f.seq)
	}
	return layout{}, fmt.Errorf("rope: %s has shape %v, must have %v or %v", name, shape, shared, perBatch)
}
