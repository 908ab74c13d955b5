package program

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/loop"
	"github.com/gorgonia-rope/rope/internal/strided"
)

// A contiguousCopy is a view of a slot that has been copied for its readers to share.
type contiguousCopy struct {
	of     strided.View
	result operand
}

// contiguous returns x, or a copy of it, with the elements side by side.
func (c *compiler) contiguous(x operand) operand {
	if x.view.IsContiguous() {
		return x
	}
	for _, earlier := range c.copies[x.slot] {
		if earlier.of.Equal(x.view) {
			earlier.result.shape = x.shape
			return earlier.result
		}
	}
	result := c.copyOf(x)
	c.copies[x.slot] = append(c.copies[x.slot], contiguousCopy{x.view, result})
	return result
}

func (c *compiler) allContiguous(operands ...operand) []operand {
	for i, o := range operands {
		operands[i] = c.contiguous(o)
	}
	return operands
}

// copyOf adds a step that copies x into a new slot.
func (c *compiler) copyOf(x operand) operand {
	st := &step{in: []operand{x}, run: copyBytes}
	if dense.IsFloat(x.dtype) {
		st.instruction = &loop.Op{Kind: loop.Copy}
	}
	result := c.addStep(st, x.view.Len())
	result.dtype, result.empty, result.shape = x.dtype, dense.NumbersOver(x.dtype, nil), x.shape
	return result
}

// copyBytes copies an operand that is not a float. Such an operand is always a whole
// slot.
func copyBytes(p *Program, st *step) error {
	x := st.in[0]
	copy(p.storage(st.out[0]), x.data.Bytes())
	return x.check()
}

// changeView applies a change to the view of x. If that view cannot express the
// result, it applies the change to a contiguous copy, on which it always succeeds.
func (c *compiler) changeView(x operand, change func(strided.View) (strided.View, bool)) operand {
	v, ok := change(x.view)
	if !ok {
		x = c.contiguous(x)
		v, _ = change(x.view)
	}
	return x.withView(v)
}

// repeat takes x as [outer, inner], and returns it as [outer, times, inner].
func (c *compiler) repeat(x operand, outer, times, inner int) operand {
	return c.changeView(x, func(v strided.View) (strided.View, bool) { return v.Repeat(outer, times, inner) })
}

// transpose takes x as having the given shape, and makes axis order[i] its axis i.
func (c *compiler) transpose(x operand, shape []int, order ...int) operand {
	return c.changeView(x, func(v strided.View) (strided.View, bool) { return v.Transpose(shape, order) })
}

// slice takes x as [outer, length, inner], and keeps n entries of the middle axis.
func (c *compiler) slice(x operand, outer, length, inner, start, n, step int) operand {
	return c.changeView(x, func(v strided.View) (strided.View, bool) { return v.Slice(outer, length, inner, start, n, step) })
}
