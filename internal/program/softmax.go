package program

import (
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/loop"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Package loop has instructions for a softmax of the last axis. On any other axis, the
// softmax is built from reductions and elementwise ops, whose kernels then run along the
// axes that follow it.

func (c *compiler) softmax(d *introspect.Description, x operand) operand {
	if d.Inner == 1 {
		return c.emit(loop.Op{Kind: loop.Softmax, Outer: d.Outer, Count: d.Count, Log: d.Log}, x.view.Len(), x)
	}
	shifted := c.binary(vecmath.OpSub, x, c.reduceAndRepeat(vecmath.OpMax, d, x))
	exp := c.unary(vecmath.OpExp, shifted)
	total := c.reduceAndRepeat(vecmath.OpAdd, d, exp)
	if d.Log {
		return c.binary(vecmath.OpSub, shifted, c.unary(vecmath.OpLog, total))
	}
	return c.binary(vecmath.OpDiv, exp, total)
}

func (c *compiler) softmaxGrad(d *introspect.Description, y, dy operand) operand {
	switch {
	case d.Inner == 1:
		return c.emit(loop.Op{Kind: loop.SoftmaxGrad, Outer: d.Outer, Count: d.Count, Log: d.Log}, y.view.Len(), y, dy)
	case d.Log:
		total := c.reduceAndRepeat(vecmath.OpAdd, d, dy)
		return c.binary(vecmath.OpSub, dy, c.binary(vecmath.OpMul, c.unary(vecmath.OpExp, y), total))
	}
	mean := c.reduceAndRepeat(vecmath.OpAdd, d, c.binary(vecmath.OpMul, y, dy))
	return c.binary(vecmath.OpMul, y, c.binary(vecmath.OpSub, dy, mean))
}

// reduceAndRepeat reduces x along the axis of a softmax, and repeats the result along it.
func (c *compiler) reduceAndRepeat(f vecmath.Binary, d *introspect.Description, x operand) operand {
	return c.repeat(c.reduceMiddle(f, x, d.Outer, d.Count, d.Inner), d.Outer, d.Count, d.Inner)
}
