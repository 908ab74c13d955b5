package rope

import (
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// Positions are either fixed when the graph is built, as a slice, or held by a
// node. The node may have any integer or float dtype, may be a scalar when the
// sequence has one token, and may change between runs.
type Positions interface{ *gorgonia.Node | []int }

// Apply returns a node that holds x rotated by the positions. It has the shape
// and dtype of x, float32 or float64, and is differentiable with respect to x on
// both the TapeMachine and the LispMachine.
//
// A slice or a constant node is copied and checked at once. The value of any
// other node is checked on each run, and the machine reports the error.
func Apply[P Positions](x *gorgonia.Node, positions P, opts ...Option) (*gorgonia.Node, error) {
	r, s, width, err := newRotation(x, opts)
	if err != nil {
		return nil, err
	}
	if r.plan, err = newTunedPlan(s, width); err != nil {
		return nil, err
	}

	at, err := graph.NewInput(positions)
	if err == nil {
		err = dense.CheckNumeric(at.Dtype)
	}
	if err == nil && at.Fixed != nil {
		err = checkPositions(at.Fixed)
	}
	if err != nil {
		return nil, blame("positions", err)
	}
	r.angleShape = at.Shape
	if r.layout, err = r.plan.fitShape(r.x.Shape, "positions", at.Shape, r.plan.tuning.axes.count); err != nil {
		return nil, err
	}
	return r.node(at)
}

func checkPositions(t *tensor.Dense) error {
	positions, err := dense.NumbersOf(t)
	if err == nil {
		_, err = positions.Largest()
	}
	return err
}

// A rotation is what a node and its gradient nodes have in common. Their inputs
// are x or its gradient, and then the angles: positions, or cos and sin.
type rotation struct {
	x             graph.Input
	angleShape    []int
	plan          *plan
	layout        layout
	learnedTables bool // whether cos and sin need gradients
	reuseOutput   bool
}

func newRotation(x *gorgonia.Node, opts []Option) (r *rotation, s *settings, width int, err error) {
	in, err := graph.NewInput(x)
	if err != nil {
		return nil, nil, 0, blame("x", err)
	}
	if err := checkFloat(in.Dtype); err != nil {
		return nil, nil, 0, err
	}
	if s, width, err = settingsForShape(in.Shape, opts); err != nil {
		return nil, nil, 0, err
	}
	return &rotation{x: in, reuseOutput: s.reuseOutput}, s, width, nil
}

// node adds the forward node to the inputs' graph. Nothing is added before, so
// that a call which fails leaves the graph as it was.
func (r *rotation) node(angles ...graph.Input) (*gorgonia.Node, error) {
	operands := append([]graph.Input{r.x}, angles...)
	g, err := graph.Of(operands...)
	if err != nil {
		return nil, fmt.Errorf("rope: %w", err)
	}
	inputs := graph.Nodes(g, operands...)
	if r.x.Dtype == tensor.Float64 {
		return newRotateOp[float64](r, forward, inputs)
	}
	return newRotateOp[float32](r, forward, inputs)
}

// A rotateOp is the op of one node. It changes only when it reuses its output.
type rotateOp[T dense.Float] struct {
	graph.Op
	*rotation
	dir    direction
	output graph.Output[T]
}

var (
	_ gorgonia.SDOp = (*rotateOp[float32])(nil)
	_ gorgonia.ADOp = (*rotateOp[float32])(nil)
)

func newRotateOp[T dense.Float](r *rotation, dir direction, inputs gorgonia.Nodes) (*gorgonia.Node, error) {
	name := "RoPE"
	if dir == backward {
		name = "RoPEᵀ"
	}
	op := &rotateOp[T]{graph.NewOp(name, len(inputs), dense.Dtype[T](), r.x.Shape), r, dir, graph.Output[T]{Reuse: r.reuseOutput}}
	return gorgonia.ApplyOp(op, inputs...)
}

// Do implements gorgonia.Op.
func (op *rotateOp[T]) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	if err := op.CheckArity(values); err != nil {
		return nil, blame("op", err)
	}
	x, err := graph.Floats[T](values[0], op.Shape())
	if err != nil {
		return nil, blame("x", err)
	}
	y := op.output.Storage(len(x), x)
	if err := op.rotate(y, x, values[1:], op.dir); err != nil {
		return nil, err
	}
	return dense.New(op.Shape(), y), nil
}

func (op *rotateOp[T]) rotate(dst, src []T, angles []gorgonia.Value, dir direction) error {
	if op.plan.tuning == nil {
		return op.rotateByTables(dst, src, angles[0], angles[1], dir)
	}
	positions, err := graph.Numbers(angles[0], op.angleShape)
	if err != nil {
		return blame("positions", err)
	}
	return engineOf[T]().rotate(dst, src, op.plan, op.layout, positions, dir)
}
