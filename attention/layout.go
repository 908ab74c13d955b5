package attention

import (
	"fmt"
	"slices"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/gemm"
)

// A layout holds the sizes that the shapes of the inputs imply.
type layout struct {
	batch, tokens        int // B and S
	heads, keyHeads, dim int
	axes                 int // of a position
	// guessed says that the rows are taken for one sequence only because there
	// is a position for each.
	guessed bool
}

// setHeads reads the heads from the shapes of q, k and v.
func (l *layout) setHeads(q, k, v []int, heads int) error {
	last := len(q) - 1
	switch {
	case len(q) != 2 && len(q) != 3:
		return fmt.Errorf("q has shape %v, must be [B*S, H*D] or [B, S, H*D]", q)
	case heads <= 0 || q[last]%heads != 0:
		return fmt.Errorf("heads is %d, must be positive and divide the width of q, %d", heads, q[last])
	case len(k) != len(q) || !slices.Equal(k[:last], q[:last]):
		return fmt.Errorf("k has shape %v, must match that of q, %v, on all but the last axis", k, q)
	case !slices.Equal(v, k):
		return fmt.Errorf("v has shape %v, must match that of k, %v", v, k)
	}
	l.heads, l.dim = heads, q[last]/heads
	if l.keyHeads = k[last] / l.dim; k[last]%l.dim != 0 || heads%l.keyHeads != 0 {
		return fmt.Errorf("k has width %d, must be the head width %d times a divisor of the %d heads", k[last], l.dim, heads)
	}
	return nil
}

// setTokens reads the sequences from the shapes of q and of the positions.
func (l *layout) setTokens(q, positions []int) error {
	list := positions // the shape of one axis's positions
	switch {
	case l.axes == 1:
	case len(positions) == 1 && len(q) == 2 && positions[0] == q[0]:
		// It would fit a batch of A sequences, but more likely lacks the axes.
		return fmt.Errorf("positions has one entry for each row of q, must have one on each of the A = %d axes of the rotation; "+
			"for a batch of %[1]d, pass an [A, S] node or a [B, S, H*D] q", l.axes)
	case len(positions) == 1 && positions[0]%l.axes == 0:
		list = []int{positions[0] / l.axes}
	case len(positions) > 1 && positions[0] == l.axes:
		list = positions[1:]
	default:
		return fmt.Errorf("positions has shape %v, must be [A, S] or [A, B, S] for the A = %d axes of the rotation", positions, l.axes)
	}
	if len(q) == 3 {
		l.batch, l.tokens = q[0], q[1]
	} else {
		l.tokens = 1
		if len(list) > 0 {
			l.tokens = list[len(list)-1]
		}
		l.batch, l.guessed = q[0]/l.tokens, len(list) == 1 && l.tokens == q[0]
	}
	if len(q) == 2 && q[0]%l.tokens != 0 || !l.perToken(list) {
		rule := "[S] or [B, S]"
		if l.axes > 1 {
			rule = "[A, S] or [A, B, S]"
		}
		return fmt.Errorf("positions has shape %v, must be %s, where q of shape %v is [B*S, H*D] or [B, S, H*D]", positions, rule, q)
	}
	return nil
}

// perToken reports whether a shape is [S] or [B, S], perhaps flattened.
func (l *layout) perToken(shape []int) bool {
	switch len(shape) {
	case 0:
		return l.tokens == 1
	case 1:
		return shape[0] == l.tokens || shape[0] == l.batch*l.tokens
	case 2:
		return (shape[0] == 1 || shape[0] == l.batch) && shape[1] == l.tokens
	}
	return false
}

// ofSequence returns the entries for sequence b of a list that is [S] or [B, S].
func (l *layout) ofSequence(list []float64, b int) []float64 {
	return list[b*l.tokens%len(list):][:l.tokens]
}

// group returns the number of heads of q that share a head of k and v.
func (l *layout) group() int { return l.heads / l.keyHeads }

// size returns the number of elements of an input with that many heads.
func (l *layout) size(heads int) int { return l.batch * l.tokens * heads * l.dim }

// A view finds the heads in storage that holds [B, S, H, D] in some order.
type view[T dense.Float] struct {
	data                                 []T
	tokens, dim                          int
	batchStride, tokenStride, headStride int
}

// viewOf returns a view of data that is laid out as the inputs are.
func viewOf[T dense.Float](l *layout, data []T, heads int) view[T] {
	width := heads * l.dim
	return view[T]{data, l.tokens, l.dim, l.tokens * width, width, l.dim}
}

// head returns head h of sequence b, with a row for each token.
func (v *view[T]) head(b, h int) gemm.Matrix[T] {
	return gemm.Strided(v.data[b*v.batchStride+h*v.headStride:], v.tokens, v.dim, v.tokenStride)
}

// token returns n heads of one token from head h on, with a row for each head.
func (v *view[T]) token(b, token, h, n int) gemm.Matrix[T] {
	return gemm.Strided(v.data[b*v.batchStride+h*v.headStride+token*v.tokenStride:], n, v.dim, v.headStride)
}
