package rope

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// Backward returns the gradient of [Forward] with respect to x, given the
// gradient dy of its result. That is the transposed rotation, which is also the
// inverse when the attention factor is 1.
func Backward(dy *tensor.Dense, positions []int, opts ...Option) (*tensor.Dense, error) {
	return rotateTensor(dy, positions, backward, opts)
}

// Backward writes to dst the gradient of [Rotator.Forward] with respect to its
// input, given the gradient src of its result. It has the same rules.
func (r *Rotator[T]) Backward(dst, src []T, shape, positions []int) error {
	return r.rotate(dst, src, shape, dense.Ints(positions), backward)
}

// BackwardAt is [Rotator.Backward] for positions that need not be whole.
func (r *Rotator[T]) BackwardAt(dst, src []T, shape []int, positions []float64) error {
	return r.rotate(dst, src, shape, dense.Float64s(positions), backward)
}

// DiffWRT implements gorgonia.SDOp.
func (op *rotateOp[T]) DiffWRT(inputs int) []bool {
	wrt := make([]bool, inputs)
	for i := range wrt {
		wrt[i] = i == 0 || op.learnedTables
	}
	return wrt
}

// SymDiff implements gorgonia.SDOp, for the TapeMachine.
func (op *rotateOp[T]) SymDiff(inputs gorgonia.Nodes, _, dy *gorgonia.Node) (gorgonia.Nodes, error) {
	grads := make(gorgonia.Nodes, len(inputs))
	dx, err := newRotateOp[T](op.rotation, op.dir.transposed(), slices.Concat(gorgonia.Nodes{dy}, inputs[1:]))
	if err != nil {
		return nil, err
	}
	grads[0] = dx
	if op.learnedTables {
		if grads[1], grads[2], err = op.tableGradNodes(inputs[0], dy); err != nil {
			return nil, err
		}
	}
	return grads, nil
}

// DoDiff implements gorgonia.ADOp, for the LispMachine. It adds to the inputs'
// gradients, since other nodes may read the same inputs.
func (op *rotateOp[T]) DoDiff(_ gorgonia.ExecutionContext, inputs gorgonia.Nodes, output *gorgonia.Node) error {
	values := graph.Values(inputs)
	if err := op.CheckArity(values); err != nil {
		return blame("op", err)
	}
	dy, err := graph.Grad[T](output)
	if err != nil {
		return blame("result", err)
	}
	scratch := &engineOf[T]().scratch
	buffer := scratch.Get()
	defer scratch.Put(buffer)
	dx := pool.Resize(buffer, len(dy))

	if err := op.rotate(dx, dy, values[1:], op.dir.transposed()); err != nil {
		return err
	}
	if err := graph.AddGrad(inputs[0], dx); err != nil {
		return blame("x", err)
	}
	if op.learnedTables {
		return op.addTableGrads(inputs, dy)
	}
	return nil
}
