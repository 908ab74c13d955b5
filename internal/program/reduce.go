package program

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/loop"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// reduce returns the Sum or the Max of x. It reduces each run of neighbouring axes
// at once, from the last run to the first.
func (c *compiler) reduce(d *introspect.Description, x operand) operand {
	f := vecmath.OpAdd
	if d.Kind == introspect.Max {
		f = vecmath.OpMax
	}
	shape := slices.Clone(x.shape)
	for end := len(shape); end > 0; {
		first := end
		for first > 0 && (shape[first-1] == 1 || slices.Contains(d.Axes, first-1)) {
			first--
		}
		outer, length, inner := dense.SplitShape(shape, first, end)
		x = c.reduceMiddle(f, x, outer, length, inner)
		shape, end = slices.Delete(shape, first, end), first-1
	}
	return x
}

// reduceMiddle takes x as [outer, length, inner], and combines the middle axis with f.
func (c *compiler) reduceMiddle(f vecmath.Binary, x operand, outer, length, inner int) operand {
	if length == 1 {
		return x
	}
	op := loop.Op{Kind: loop.Reduce, Binary: f, Outer: outer, Count: length, Inner: inner}
	if !dense.IsFloat(c.dtype) {
		return c.addStep(&step{in: []operand{x}, run: integerReduction(op).run}, op.Outer*op.Inner)
	}
	if op.Inner > 1 && !op.Accumulates() {
		x = c.contiguous(x)
	}
	return c.emit(op, op.Outer*op.Inner, x)
}

// An integerReduction is a Reduce of integers. It leaves the work to package tensor,
// which reduces the middle of three axes correctly, but not every axis of a tensor with
// more.
type integerReduction loop.Op

func (r integerReduction) run(p *Program, st *step) error {
	x := st.in[0]
	if err := x.check(); err != nil {
		return err
	}
	reduce := (*tensor.Dense).Sum
	if r.Binary == vecmath.OpMax {
		reduce = (*tensor.Dense).Max
	}
	result, err := reduce(dense.Over(x.dtype, []int{r.Outer, r.Count, r.Inner}, x.data.Bytes()), 1)
	if err == nil {
		copy(p.storage(st.out[0]), result.Raw)
	}
	return err
}
