package program

import (
	"math/rand/v2"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/loop"
	"github.com/gorgonia-rope/rope/internal/strided"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

func (c *compiler) unary(f vecmath.Unary, x operand) operand {
	return c.elementwise(loop.Op{Kind: loop.Unary, Unary: f}, x)
}

func (c *compiler) binary(f vecmath.Binary, a, b operand) operand {
	return c.elementwise(loop.Op{Kind: loop.Binary, Binary: f}, a, b)
}

// elementwise returns the result of a Unary or Binary op. An operand may have one
// element. It simplifies three patterns that are common in Gorgonia's gradients: it drops
// products with 1, folds constants, and computes on broadcast operands before they are
// repeated.
func (c *compiler) elementwise(op loop.Op, in ...operand) operand {
	n := max(in[0].view.Len(), in[len(in)-1].view.Len())
	for i, o := range in {
		if o.view.Len() == 1 {
			in[i] = c.repeat(o, 1, n, 1)
		} else if o.view.MinCopyLen() > 1 { // so that all its readers share one transpose
			in[i] = c.contiguous(o)
		}
	}
	if op.Kind == loop.Binary {
		switch {
		case (op.Binary == vecmath.OpMul || op.Binary == vecmath.OpDiv) && isOne(in[1]):
			return in[0]
		case op.Binary == vecmath.OpMul && isOne(in[0]):
			return in[1]
		}
	}
	if distinct, repeats, ok := unrepeat(in); ok {
		return c.elementwise(op, distinct...).withView(repeats)
	}
	if n == 1 && !c.options.WatchNaN && !slices.ContainsFunc(in, func(o operand) bool { return !isScalarConstant(o) }) {
		return c.constant(forDtype(c.dtype, evaluate[float32], evaluate[float64])(op, in))
	}
	return c.emit(op, n, in...)
}

// unrepeat reports whether all the operands are broadcast in the same way. An operand
// that repeats a single element fits any way. If so, it returns the operands as they were
// before the broadcast, and the view that broadcasts their result.
func unrepeat(in []operand) (distinct []operand, repeats strided.View, ok bool) {
	n, most := in[0].view.Len(), 0
	for _, o := range in {
		view, pattern := o.view.Unrepeat()
		switch {
		case view.Len() > 1 && most > 1 && !pattern.Equal(repeats):
			return nil, repeats, false
		case view.Len() > most:
			most, repeats = view.Len(), pattern
		}
		distinct = append(distinct, o.withView(view))
	}
	return distinct, repeats, most < n
}

// scalar returns a constant of the current dtype.
func (c *compiler) scalar(x float64) operand {
	return c.constant(dense.Float64s([]float64{x}).As(c.dtype).Bytes())
}

// isScalarConstant reports whether x is a constant of one element, which may be repeated.
func isScalarConstant(x operand) bool { return x.constant && x.len == 1 }

func isOne(x operand) bool { return isScalarConstant(x) && x.data.Float(0) == 1 }

// evaluate returns the bytes of a Unary or Binary op on constant numbers.
func evaluate[T elem.Float](op loop.Op, in []operand) []byte {
	result, x := make([]T, 1), elem.Cast[T](in[0].data.Bytes())
	if op.Kind == loop.Unary {
		vecmath.Apply(op.Unary, result, x)
	} else {
		vecmath.Combine(op.Binary, result, x, elem.Cast[T](in[1].data.Bytes()))
	}
	return elem.Cast[byte](result)
}

// A dropoutMask is the mask of one gorgonia.Dropout, which its gradient shares.
type dropoutMask struct {
	vecmath.Mask
	node *gorgonia.Node
	p    float64
}

// dropout applies the mask of the Dropout node n to x.
func (c *compiler) dropout(n *gorgonia.Node, p float64, x operand) operand {
	if p == 0 || c.options.Evaluating {
		return x
	}
	if c.maskOf[n] == nil {
		c.maskOf[n] = &dropoutMask{node: n, p: p}
		c.masks = append(c.masks, c.maskOf[n])
	}
	return c.emit(loop.Op{Kind: loop.Dropout, Mask: &c.maskOf[n].Mask}, x.view.Len(), x)
}

// drawMasks gives each Dropout a new mask.
func (p *Program) drawMasks() {
	for _, m := range p.masks {
		seed := rand.Uint64()
		if p.options.Repeatable {
			seed = uint64(m.node.ID())
		}
		m.Mask = vecmath.NewMask(m.p, seed)
	}
}
