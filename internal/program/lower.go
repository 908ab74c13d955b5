package program

import (
	"fmt"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/loop"
	"github.com/gorgonia-rope/rope/internal/strided"
)

// lower expresses one of Gorgonia's ops as views and as instructions of package
// loop, and returns its result. The comments on introspect.Kind define each op.
func (c *compiler) lower(d *introspect.Description, in []operand) (operand, error) {
	n := dense.Len(d.Shape)
	switch d.Kind {
	case introspect.Unary:
		return c.unary(d.Unary, in[0]), nil
	case introspect.Binary:
		return c.binary(d.Binary, in[0], in[1]), nil
	case introspect.Size:
		return c.repeat(c.scalar(float64(d.Count)), 1, n, 1), nil
	case introspect.Reshape:
		return in[0], nil
	case introspect.Transpose:
		return c.transpose(in[0], in[0].shape, d.Axes...), nil
	case introspect.Slice:
		outer, length, inner := dense.SplitShape(in[0].shape, d.Cut.Axis, d.Cut.Axis+1)
		return c.slice(in[0], outer, length, inner, d.Cut.Start, n/outer/inner, d.Cut.Step), nil
	case introspect.SliceGrad:
		return c.sliceGrad(in[0].shape, d.Cut, in[1]), nil
	case introspect.Repeat:
		return c.repeat(in[0], d.Outer, d.Count, d.Inner), nil
	case introspect.Concat:
		return c.concat(d.Outer, n, in), nil
	case introspect.Sum, introspect.Max:
		return c.reduce(d, in[0]), nil
	case introspect.Softmax:
		return c.softmax(d, in[0]), nil
	case introspect.SoftmaxGrad:
		return c.softmaxGrad(d, in[1], in[2]), nil
	case introspect.Product:
		op := loop.Op{Kind: loop.Product, Outer: d.Outer, M: d.M, N: d.N, K: d.K, BFloat16: c.options.BFloat16}
		return c.emit(op, n, c.matrices(in[0], d.Outer, d.M, d.K, d.TransA), c.matrices(in[1], d.Outer, d.K, d.N, d.TransB)), nil
	case introspect.Gather:
		return c.gather(d, in[0], in[1]), nil
	case introspect.GatherGrad:
		return c.gather(d, in[1], in[2]), nil
	case introspect.Dropout:
		return c.dropout(c.node, d.P, in[0]), nil
	case introspect.DropoutGrad:
		return c.dropout(introspect.Operands(c.node)[1], d.P, in[2]), nil
	}
	return operand{}, fmt.Errorf("its kind %d has no case in lower.go", d.Kind)
}

// emit adds an instruction whose result has n elements.
func (c *compiler) emit(op loop.Op, n int, in ...operand) operand {
	return c.addStep(&step{in: in, instruction: &op, canAdd: op.Kind == loop.Product || op.Kind == loop.Scatter}, n)
}

// concat treats each operand as a matrix with the given number of rows, and puts them
// side by side. The result has n elements.
func (c *compiler) concat(rows, n int, in []operand) operand {
	op, col := loop.Op{Kind: loop.Concat, Outer: rows}, 0
	for _, o := range in {
		cols := o.view.Len() / rows
		into, _ := strided.Whole(n).Slice(rows, n/rows, 1, col, cols, 1)
		op.Into, col = append(op.Into, into), col+cols
	}
	return c.emit(op, n, in...)
}

// sliceGrad returns the gradient of a slice: an array of the given shape that has dy
// where the slice was taken, and zeros elsewhere.
func (c *compiler) sliceGrad(shape []int, cut introspect.Cut, dy operand) operand {
	if dy.view.Len() == dense.Len(shape) { // gorgonia.Slice has a node for each axis, also for a whole one
		return dy
	}
	outer, length, inner := dense.SplitShape(shape, cut.Axis, cut.Axis+1)
	into, _ := strided.Whole(dense.Len(shape)).Slice(outer, length, inner, cut.Start, dy.view.Len()/outer/inner, cut.Step)
	return c.emit(loop.Op{Kind: loop.Scatter, Outer: outer, Into: []strided.View{into}}, dense.Len(shape), dy)
}

// matrices returns x as n matrices of [rows, cols] that a product can read. If
// transposed is set, x holds them as [cols, rows].
func (c *compiler) matrices(x operand, n, rows, cols int, transposed bool) operand {
	return c.changeView(x, func(v strided.View) (_ strided.View, ok bool) {
		if transposed {
			if v, ok = v.Transpose([]int{n, cols, rows}, []int{0, 2, 1}); !ok {
				return v, false
			}
		}
		return v, loop.IsMatrices(v, n, rows, cols)
	})
}
