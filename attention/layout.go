package attention

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gorgonia-rope/rope/internal/sdpa"
)

// A layout holds the sizes that the shapes of the inputs imply.
type layout struct {
	sdpa.Sizes
	batch, keys int // B and Skeys, not counting a cache
	axes        int // of a position; 0 without positions

	// inferred says that B comes from the shape of the positions, because q is 2-D
	// and WithBatch was not given.
	inferred bool
	// flat says that B was inferred to be 1 from a flat list with a position for each
	// row of q. See [tokens.checkOneSequence].
	flat bool
}

// setHeads reads the heads from the shapes of q, k and v.
func (l *layout) setHeads(q, k, v []int, s *settings) error {
	last := len(q) - 1
	switch {
	case len(q) != 2 && len(q) != 3:
		return fmt.Errorf("q has shape %v, must be [B*S, H*D] or [B, S, H*D]", q)
	case s.heads <= 0 || q[last]%s.heads != 0:
		return fmt.Errorf("heads is %d, must be positive and divide the width of q, %d", s.heads, q[last])
	case s.kind == cross && len(k) != 2 && len(k) != 3:
		return fmt.Errorf("k has shape %v, must be [B*Skeys, Hkv*D] or [B, Skeys, Hkv*D]", k)
	case s.kind != cross && !sameRows(k, q):
		return fmt.Errorf("k has shape %v, must match that of q, %v, on all but the last axis", k, q)
	case !sameRows(v, k):
		return fmt.Errorf("v has shape %v, must match that of k, %v, on all but the last axis", v, k)
	}
	l.Heads, l.Dim = s.heads, q[last]/s.heads
	keyWidth, valueWidth := k[len(k)-1], v[len(v)-1]
	if l.KeyHeads = keyWidth / l.Dim; keyWidth%l.Dim != 0 || l.Heads%l.KeyHeads != 0 {
		return fmt.Errorf("k has width %d, must be the head width %d times a divisor of the %d heads", keyWidth, l.Dim, l.Heads)
	}
	if l.ValueDim = valueWidth / l.KeyHeads; valueWidth%l.KeyHeads != 0 {
		return fmt.Errorf("v has width %d, must be a multiple of the %d heads of k", valueWidth, l.KeyHeads)
	}
	return nil
}

func sameRows(a, b []int) bool { return len(a) == len(b) && slices.Equal(a[:len(a)-1], b[:len(b)-1]) }

// setTokens reads the sequences from the shapes, once the axes are known.
func (l *layout) setTokens(c *call, s *settings) (err error) {
	q := c.shape(inputQ)
	var list []int // the shape of one axis's positions
	if c.positions != 0 {
		if list, err = l.oneAxis(c.shape(c.positions)); err != nil {
			return err
		}
	}
	switch l.batch = s.batch; {
	case l.batch != 0:
	case len(q) == 3:
		l.batch = q[0]
	default:
		if err := l.inferBatch(c, list, s.cache != nil); err != nil {
			return err
		}
	}
	if l.Queries, err = l.tokensOf("q", q); err != nil {
		return err
	}
	if l.keys, err = l.tokensOf("k", c.shape(inputK)); err != nil {
		return err
	}
	if c.positions != 0 && !l.perToken(list, l.Queries) {
		return l.positionsError(c)
	}
	return errors.Join(l.checkIDs(c, c.queryIDs, l.Queries), l.checkIDs(c, c.keyIDs, l.keys))
}

// oneAxis returns the shape of the positions on one of their axes.
func (l *layout) oneAxis(positions []int) ([]int, error) {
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

// inferBatch reads B from the shape of one axis's positions, for a 2-D q.
func (l *layout) inferBatch(c *call, list []int, cached bool) error {
	if c.positions == 0 {
		return errors.New("positions is nil and q is 2-D, so B must be stated by WithBatch")
	}
	rows, positions, tokens := c.shape(inputQ)[0], c.shape(c.positions), 1
	if len(list) > 0 {
		tokens = list[len(list)-1]
	}
	l.inferred, l.flat = true, len(list) == 1 && tokens == rows
	switch {
	case rows%tokens != 0:
		return l.positionsError(c)
	case l.axes > 1 && len(positions) == 1 && positions[0] == rows:
		return fmt.Errorf("positions has one entry for each row of q, must have one on each of the A = %d axes of the rotation; "+
			"if it is [A, S] for a batch of %[1]d, state that by WithBatch", l.axes)
	}
	if ids := c.shape(c.queryIDs); l.flat && !cached && c.queryIDs != 0 && len(ids) == 2 && ids[0]*ids[1] == rows {
		l.flat, tokens = false, ids[1] // segment ids of shape [B, S] say how to read the list
	}
	l.batch = rows / tokens

	// Decoding runs one token of each sequence. So with a cache, a position for each
	// row could mean a prompt or a batch, and a single position must mean a batch.
	ambiguous := tokens == 1 && l.perToken(list, tokens)
	if cached {
		ambiguous = l.flat || slices.Equal(list, []int{rows, 1})
	}
	if ambiguous && rows > 1 {
		return fmt.Errorf("positions has shape %v, so the %d rows of q could be one sequence or %[2]d sequences of one token: "+
			"state B by WithBatch", positions, rows)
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

// tokensOf returns the length of the sequences in q or k.
func (l *layout) tokensOf(name string, shape []int) (int, error) {
	switch {
	case len(shape) == 3 && shape[0] == l.batch:
		return shape[1], nil
	case len(shape) == 2 && shape[0]%l.batch == 0:
		return shape[0] / l.batch, nil
	}
	return 0, fmt.Errorf("%s has shape %v, must hold a batch of %d sequences of equal length", name, shape, l.batch)
}

// perToken reports whether a shape has an entry for each token of one sequence,
// or of the batch.
func (l *layout) perToken(shape []int, tokens int) bool {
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
	if input == 0 || l.perToken(c.shape(input), tokens) {
		return nil
	}
	return fmt.Errorf("%s has shape %v, must be [S] or [B, S] with B = %d and S = %d", c.inputs[input].Name, c.shape(input), l.batch, tokens)
}

// biasStrides returns the strides of a bias on the axes B, H, S and Skeys, with 0
// for a shared one. With a cache, only a run can tell whether the last fits.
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
		return strides, fmt.Errorf("bias has shape %v, must be [S, Skeys] or [B, H, S, Skeys], which is %v, with 1 for a shared axis", shape, want)
	}
	return strides, nil
}
