package attention

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gorgonia-rope/rope/internal/sdpa"
)

// A layout holds the sizes that follow from the shapes of the inputs.
type layout struct {
	sdpa.Sizes
	batch, keys int // B and Skeys; Skeys does not count cached tokens
	axes        int // A, or 0 if there are no positions

	// inferred says that B comes from the shape of the positions, because q is 2-D
	// and WithBatch was not given.
	inferred bool
	// flat says that B was inferred to be 1 from a flat list with a position for each
	// row of q. See tokens.checkOneSequence.
	flat bool
}

const useWithBatch = "give the batch size with WithBatch"

// setHeads works out H, Hkv, D and Dv from the shapes of q, k and v.
func (l *layout) setHeads(q, k, v []int, s *settings) error {
	last := len(q) - 1
	switch {
	case len(q) != 2 && len(q) != 3:
		return fmt.Errorf("q has shape %v, must be [B*S, H*D] or [B, S, H*D]", q)
	case s.heads <= 0 || q[last]%s.heads != 0:
		return fmt.Errorf("heads is %d, must be positive and divide the width of q, %d", s.heads, q[last])
	case s.kind == cross && len(k) != 2 && len(k) != 3:
		return fmt.Errorf("k has shape %v, must be [B*Skeys, Hkv*D] or [B, Skeys, Hkv*D]", k)
	case s.kind != cross && !sameButLastAxis(k, q):
		return fmt.Errorf("k has shape %v, must match that of q, %v, on all but the last axis", k, q)
	case !sameButLastAxis(v, k):
		return fmt.Errorf("v has shape %v, must match that of k, %v, on all but the last axis", v, k)
	}
	l.Heads, l.Dim = s.heads, q[last]/s.heads
	keyWidth, valueWidth := k[len(k)-1], v[len(v)-1]
	if l.KeyHeads = keyWidth / l.Dim; keyWidth%l.Dim != 0 || l.Heads%l.KeyHeads != 0 {
		return fmt.Errorf("k has width %d, must be Hkv*D, where D is %d and Hkv divides the %d heads of q", keyWidth, l.Dim, l.Heads)
	}
	if l.ValueDim = valueWidth / l.KeyHeads; valueWidth%l.KeyHeads != 0 {
		return fmt.Errorf("v has width %d, must be a multiple of the %d heads of k", valueWidth, l.KeyHeads)
	}
	return nil
}

func sameButLastAxis(a, b []int) bool {
	return len(a) == len(b) && slices.Equal(a[:len(a)-1], b[:len(b)-1])
}

// setSequences works out B, S and Skeys, and checks the shapes of the positions and the
// segment ids. l.axes must be set.
func (l *layout) setSequences(c *call, s *settings) (err error) {
	q := c.shape(inputQ)
	var perAxis []int // the shape of the positions without the leading A
	if c.positions != 0 {
		if perAxis, err = l.shapeOfOneAxis(c.shape(c.positions)); err != nil {
			return err
		}
	}
	switch l.batch = s.batch; {
	case l.batch != 0:
	case len(q) == 3:
		l.batch = q[0]
	default:
		if err := l.inferBatch(c, perAxis, s.cache != nil); err != nil {
			return err
		}
	}
	if l.Queries, err = l.sequenceLength("q", q); err != nil {
		return err
	}
	if l.keys, err = l.sequenceLength("k", c.shape(inputK)); err != nil {
		return err
	}
	if c.positions != 0 && !l.fitsTokens(perAxis, l.Queries) {
		return l.positionsError(c)
	}
	return errors.Join(l.checkIDs(c, c.queryIDs, l.Queries), l.checkIDs(c, c.keyIDs, l.keys))
}

// shapeOfOneAxis returns the shape of the positions without the leading A.
func (l *layout) shapeOfOneAxis(positions []int) ([]int, error) {
	switch {
	case l.axes == 1:
		return positions, nil
	case len(positions) == 1 && positions[0]%l.axes == 0:
		return []int{positions[0] / l.axes}, nil
	case len(positions) > 1 && positions[0] == l.axes:
		return positions[1:], nil
	}
	return nil, fmt.Errorf("positions has shape %v, must be [A, S] or [A, B, S] for the A = %d axes of the rotation", positions, l.axes)
}

// inferBatch works out B for a 2-D q from the shape of the positions. It refuses a shape
// that could mean more than one B.
func (l *layout) inferBatch(c *call, perAxis []int, cached bool) error {
	if c.positions == 0 {
		return errors.New("positions is nil and q is 2-D, so the batch size is unknown: " + useWithBatch)
	}
	rows, positions, tokens := c.shape(inputQ)[0], c.shape(c.positions), 1
	if len(perAxis) > 0 {
		tokens = perAxis[len(perAxis)-1]
	}
	l.inferred, l.flat = true, len(perAxis) == 1 && tokens == rows
	switch {
	case rows%tokens != 0:
		return l.positionsError(c)
	case l.axes > 1 && len(positions) == 1 && positions[0] == rows:
		return fmt.Errorf("positions has one entry for each row of q, must have one on each of the A = %d axes of the rotation; "+
			"if it is [A, S] for a batch of %[1]d, say so with WithBatch", l.axes)
	}
	if ids := c.shape(c.queryIDs); l.flat && !cached && c.queryIDs != 0 && len(ids) == 2 && ids[0]*ids[1] == rows {
		l.flat, tokens = false, ids[1] // segment ids of shape [B, S] say how to read the list
	}
	l.batch = rows / tokens

	// Decoding runs one token of each sequence. So with a cache, a position for each
	// row could mean a prompt or a batch, and a single position must mean a batch.
	ambiguous := tokens == 1 && l.fitsTokens(perAxis, tokens)
	if cached {
		ambiguous = l.flat || slices.Equal(perAxis, []int{rows, 1})
	}
	if ambiguous && rows > 1 {
		return fmt.Errorf("positions has shape %v, so the %d rows of q could be one sequence or %[2]d sequences of one token: %[3]s",
			positions, rows, useWithBatch)
	}
	return nil
}

func (l *layout) positionsError(c *call) error {
	rule, sizes := "[S] or [B, S]", "[B*S, H*D] or [B, S, H*D]"
	if l.axes > 1 {
		rule = "[A, S] or [A, B, S]"
	}
	if !l.inferred {
		sizes = fmt.Sprintf("B = %d sequences of S = %d", l.batch, l.Queries)
	}
	return fmt.Errorf("positions has shape %v, must be %s, where q of shape %v is %s", c.shape(c.positions), rule, c.shape(inputQ), sizes)
}

// sequenceLength returns the number of tokens in each sequence of q or k.
func (l *layout) sequenceLength(name string, shape []int) (int, error) {
	switch {
	case len(shape) == 3 && shape[0] == l.batch:
		return shape[1], nil
	case len(shape) == 2 && shape[0]%l.batch == 0:
		return shape[0] / l.batch, nil
	}
	return 0, fmt.Errorf("%s has shape %v, must hold a batch of %d sequences of equal length", name, shape, l.batch)
}

// fitsTokens reports whether positions or segment ids of the given shape fit sequences of
// the given length. They may have an entry for each token of the batch, or for each token
// of one sequence, which all sequences then share.
func (l *layout) fitsTokens(shape []int, tokens int) bool {
	rows := l.batch * tokens
	switch len(shape) {
	case 0:
		return tokens == 1
	case 1:
		return shape[0] == tokens || shape[0] == rows
	case 2:
		return (shape[0] == 1 || shape[0] == l.batch) && shape[1] == tokens ||
			!l.inferred && min(shape[0], shape[1]) == 1 && max(shape[0], shape[1]) == rows
	}
	return false
}

func (l *layout) checkIDs(c *call, input, tokens int) error {
	if input == 0 || l.fitsTokens(c.shape(input), tokens) {
		return nil
	}
	return fmt.Errorf("%s has shape %v, must be [S] or [B, S] with B = %d and S = %d", c.inputs[input].Name, c.shape(input), l.batch, tokens)
}

// biasStrides returns the strides of a bias on the axes B, H, S and Skeys, with 0 for an
// axis that is broadcast. With a cache, the length of the last axis is checked on each run.
func (l *layout) biasStrides(shape []int, cached bool) (strides [4]int, err error) {
	want, fits := [...]int{l.batch, l.Heads, l.Queries, l.keys}, len(shape) == 2 || len(shape) == 4
	for i, stride := 1, 1; fits && i <= len(shape); i++ {
		axis, n := len(want)-i, shape[len(shape)-i]
		if n > 1 {
			fits = n == want[axis] || i == 1 && cached && n > want[axis]
			strides[axis], stride = stride, stride*n
		}
	}
	if !fits {
		return strides, fmt.Errorf("bias has shape %v, must be [S, Skeys] or [B, H, S, Skeys], which is %v, with 1 for an axis to broadcast",
			shape, want)
	}
	return strides, nil
}
