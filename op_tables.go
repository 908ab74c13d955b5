package rope

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// ApplyTables is [Apply] with the caller's own cosines and sines, as in ONNX's
// RotaryEmbedding once the rows are gathered. The tables have the dtype of x and
// the shape [S,R/2] or [B,S,R/2]. They are used as given, and need not lie on the
// unit circle. Options that choose the angles are an error.
//
// The result is differentiable with respect to all three inputs. Tables that
// are not trained should both be constants, which saves computing their gradient.
func ApplyTables(x, cos, sin *gorgonia.Node, opts ...Option) (*gorgonia.Node, error) {
	r, s, width, err := newRotation(x, opts)
	if err != nil {
		return nil, err
	}
	if s.base.given || s.frequencies.given || s.scaling.given || s.length.given || s.clockwise || s.axes != nil {
		return nil, errors.New("rope: a base, frequencies, scaling, length, direction or axes conflict with ApplyTables, the tables must supply the angles")
	}
	if r.plan, err = newPlan(s, width); err != nil {
		return nil, err
	}

	cosines, err := r.tableInput("cos", cos)
	if err != nil {
		return nil, err
	}
	sines, err := r.tableInput("sin", sin)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(cosines.Shape, sines.Shape) {
		return nil, fmt.Errorf("rope: sin has shape %v, must have the shape of cos, %v", sines.Shape, cosines.Shape)
	}
	r.angleShape, r.learnedTables = cosines.Shape, cosines.Fixed == nil || sines.Fixed == nil
	if r.layout, err = r.plan.fitShape(r.x.Shape, "cos, before its last axis,", r.angleShape[:len(r.angleShape)-1], 1); err != nil {
		return nil, err
	}
	return r.node(cosines, sines)
}

func (r *rotation) tableInput(name string, table *gorgonia.Node) (graph.Input, error) {
	in, err := graph.NewInput(table)
	switch {
	case err != nil:
	case in.Dtype != r.x.Dtype:
		err = fmt.Errorf("has dtype %v, must have the dtype of x, %v", in.Dtype, r.x.Dtype)
	case len(in.Shape) == 0 || in.Shape[len(in.Shape)-1] != r.plan.pairs:
		err = fmt.Errorf("has shape %v, must end in %d, half the rotary width (see WithRotaryDim)", in.Shape, r.plan.pairs)
	}
	return in, blame(name, err)
}

func (op *rotateOp[T]) rotateByTables(dst, src []T, cosValue, sinValue gorgonia.Value, dir direction) error {
	cos, err := graph.Floats[T](cosValue, op.angleShape)
	if err != nil {
		return blame("cos", err)
	}
	sin, err := graph.Floats[T](sinValue, op.angleShape)
	if err != nil {
		return blame("sin", err)
	}
	engineOf[T]().rotateBy(dst, src, cos, sin, &op.plan.head, op.layout, dir)
	return nil
}

// tableGrads returns the gradients of cos and sin, end to end.
func (op *rotateOp[T]) tableGrads(xValue gorgonia.Value, dy []T) ([]T, error) {
	x, err := graph.Floats[T](xValue, op.Shape())
	if err != nil {
		return nil, blame("x", err)
	}
	if op.dir == backward {
		x, dy = dy, x // ⟨Rᵀx, dy⟩ = ⟨R·dy, x⟩
	}
	n := op.layout.rows() * op.plan.pairs
	grads := make([]T, 2*n)
	e := engineOf[T]()
	w := e.workspaces.Get()
	w.sweep.correlate(&e.kernels, dy, x, grads[:n], grads[n:], &op.plan.head, op.layout)
	e.workspaces.Put(w)
	return grads, nil
}

func (op *rotateOp[T]) addTableGrads(inputs gorgonia.Nodes, dy []T) error {
	grads, err := op.tableGrads(inputs[0].Value(), dy)
	if err != nil {
		return err
	}
	n := len(grads) / 2
	return errors.Join(blame("cos", graph.AddGrad(inputs[1], grads[:n])), blame("sin", graph.AddGrad(inputs[2], grads[n:])))
}

func (op *rotateOp[T]) tableGradNodes(x, dy *gorgonia.Node) (dcos, dsin *gorgonia.Node, err error) {
	size := 2 * op.layout.rows() * op.plan.pairs
	packed, err := gorgonia.ApplyOp(&tableGradOp[T]{graph.NewOp("RoPETablesGrad", 2, dense.Dtype[T](), []int{size}), op}, x, dy)
	if err != nil {
		return nil, nil, err
	}
	parts, err := graph.Split[T](packed, op.angleShape, op.angleShape)
	if err != nil {
		return nil, nil, err
	}
	return parts[0], parts[1], nil
}

// A tableGradOp gives both tables' gradients in one pass over x and dy.
type tableGradOp[T dense.Float] struct {
	graph.Op
	of *rotateOp[T]
}

// Do implements gorgonia.Op.
func (op *tableGradOp[T]) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	if err := op.CheckArity(values); err != nil {
		return nil, blame("op", err)
	}
	dy, err := graph.Floats[T](values[1], op.of.Shape())
	if err != nil {
		return nil, blame("gradient", err)
	}
	grads, err := op.of.tableGrads(values[0], dy)
	if err != nil {
		return nil, err
	}
	return dense.New(op.Shape(), grads), nil
}
