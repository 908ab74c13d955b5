package program

import (
	"fmt"
	"slices"

	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/loop"
	"github.com/gorgonia-rope/rope/internal/strided"
)

// lower expresses one of Gorgonia's ops as views and as instructions of package
// loop, and returns its result. The comments on introspect.Kind define each op.
func (c *compiler) lower(d *introspect.Description, in []operand) (operand, error) {
	n := elements(d.Shape)
	switch d.Kind {
	case introspect.Unary:
		return c.elementwise(loop.Op{Kind: loop.Unary, Unary: d.Unary}, n, in...), nil
	case introspect.Binary:
		return c.elementwise(loop.Op{Kind: loop.Binary, Binary: d.Binary}, n, in...), nil
	case introspect.Size:
		return c.number(float64(d.Count), n), nil
	case introspect.Reshape:
		return in[0], nil
	case introspect.Transpose:
		return c.transpose(in[0], in[0].shape, d.Axes...), nil
	case introspect.Slice:
		outer, length, inner := around(in[0].shape, d.Cut.Axis, d.Cut.Axis+1)
		return c.slice(in[0], outer, length, inner, d.Cut.Start, n/outer/inner, d.Cut.Step), nil
	case introspect.SliceGrad:
		return c.sliceGrad(in[0].shape, d.Cut, in[1]), nil
	case introspect.Repeat:
		return c.changeView(in[0], func(v strided.View) (strided.View, bool) { return v.Repeat(d.Outer, d.Count, d.Inner) }), nil
	case introspect.Concat:
		return c.concat(d.Outer, in...), nil
	case introspect.Sum, introspect.Max:
		return c.reduce(d, in[0]), nil
	case introspect.Softmax:
		return c.softmax(loop.Softmax, d, in[0]), nil
	case introspect.SoftmaxGrad:
		return c.softmax(loop.SoftmaxGrad, d, in[1], in[2]), nil
	case introspect.Product:
		op := loop.Op{Kind: loop.Product, Outer: d.Outer, M: d.M, N: d.N, K: d.K, BFloat16: c.options.BFloat16}
		return c.emit(op, n, c.matrices(in[0], d.Outer, d.M, d.K, d.TransA), c.matrices(in[1], d.Outer, d.K, d.N, d.TransB)), nil
	case introspect.Gather:
		return c.addStep(&step{in: c.allContiguous(in[0], in[1]), run: gather{d.Outer, d.Count, d.Inner}.forward}, n), nil
	case introspect.GatherGrad:
		return c.addStep(&step{in: c.allContiguous(in[1], in[2]), run: gather{d.Outer, d.Count, d.Inner}.backward}, n), nil
	case introspect.Dropout:
		return c.dropout(c.node, d.P, in[0]), nil
	case introspect.DropoutGrad:
		return c.dropout(introspect.Operands(c.node)[1], d.P, in[2]), nil
	}
	return operand{}, fmt.Errorf("its kind %d has no case in lower.go", d.Kind)
}

// emit adds an instruction whose result has n elements.
func (c *compiler) emit(op loop.Op, n int, in ...operand) operand {
	return c.addStep(&step{in: in, instruction: &op}, n)
}

// around returns a shape as three axes. The middle one merges those from first up to end.
func around(shape []int, first, end int) (outer, length, inner int) {
	return elements(shape[:first]), elements(shape[first:end]), elements(shape[end:])
}

// concat joins the rows of operands that each have the given number of rows.
func (c *compiler) concat(rows int, in ...operand) operand {
	if len(in) == 1 {
		return in[0]
	}
	n := 0
	for _, o := range in {
		n += o.view.Len()
	}
	return c.emit(loop.Op{Kind: loop.Concat, Outer: rows}, n, in...)
}

// pad takes x as rows, and puts zeros to the left and to the right of each.
func (c *compiler) pad(x operand, rows, left, right int) operand {
	in := []operand{x}
	if left > 0 {
		in = slices.Insert(in, 0, c.number(0, rows*left))
	}
	if right > 0 {
		in = append(in, c.number(0, rows*right))
	}
	return c.concat(rows, in...)
}

// sliceGrad puts dy where a slice of an array of the given shape took it from.
func (c *compiler) sliceGrad(shape []int, cut introspect.Cut, dy operand) operand {
	outer, length, inner := around(shape, cut.Axis, cut.Axis+1)
	entries := dy.view.Len() / outer / inner
	// Put zeros after each entry for the ones that the step skipped, but not after the last.
	covered := (entries-1)*cut.Step + 1
	if entries > 1 {
		spaced := c.pad(dy, outer*entries, 0, (cut.Step-1)*inner)
		dy = c.slice(spaced, outer, entries*cut.Step, inner, 0, covered, 1)
	}
	return c.pad(dy, outer, cut.Start*inner, (length-cut.Start-covered)*inner)
}

// softmax adds a Softmax or its gradient. Those work on rows, so it moves any other
// axis to the end and back.
func (c *compiler) softmax(kind loop.Kind, d *introspect.Description, in ...operand) operand {
	for i := range in {
		in[i] = c.transpose(in[i], []int{d.Outer, d.Count, d.Inner}, 0, 2, 1)
	}
	rows := c.emit(loop.Op{Kind: kind, Outer: d.Outer * d.Inner, Count: d.Count, Log: d.Log}, elements(d.Shape), in...)
	return c.transpose(rows, []int{d.Outer, d.Inner, d.Count}, 0, 2, 1)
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
