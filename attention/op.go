package attention

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// A base is what the ops have in common. It changes only if it reuses its output.
type base[T dense.Float] struct {
	graph.Op
	*layer[T]
	result graph.Output[T]
}

func (l *layer[T]) newBase(name string, arity int, shape []int) base[T] {
	return base[T]{graph.NewOp(name, arity, dense.Dtype[T](), shape), l, graph.Output[T]{Reuse: l.reuseOutput}}
}

// output returns storage, of any content, for the result of a run.
func (o *base[T]) output(inputs ...[]T) []T {
	return o.result.Storage(tensor.Shape(o.Shape()).TotalSize(), inputs...)
}

// An op is attention without a cache. It keeps nothing for the backward pass,
// which needs only the inputs: later nodes may overwrite the result, and clones
// of a graph share the op.
type op[T dense.Float] struct{ base[T] }

// Do implements gorgonia.Op.
func (o *op[T]) Do(values ...gorgonia.Value) (_ gorgonia.Value, err error) {
	defer prefix(&err)
	if err := o.CheckArity(values); err != nil {
		return nil, err
	}
	j := newJob(o.layer)
	defer j.release()
	r, err := j.load(values)
	if err != nil {
		return nil, err
	}
	return dense.New(o.Shape(), j.forward(o.output(r.q, r.k, r.v))), nil
}

// DiffWRT implements gorgonia.SDOp.
func (o *op[T]) DiffWRT(inputs int) []bool { return differentiable(inputs) }

func differentiable(inputs int) []bool {
	wrt := make([]bool, inputs)
	copy(wrt, []bool{inputQ: true, inputK: true, inputV: true})
	return wrt
}

// SymDiff implements gorgonia.SDOp.
func (o *op[T]) SymDiff(inputs gorgonia.Nodes, _, grad *gorgonia.Node) (_ gorgonia.Nodes, err error) {
	defer prefix(&err)
	gradient := &gradientOp[T]{o.newBase("AttentionGrad", o.Arity()+1, []int{o.packedSize()})}
	packed, err := gorgonia.ApplyOp(gradient, append(slices.Clone(inputs), grad)...)
	if err != nil {
		return nil, err
	}
	grads, err := graph.Split[T](packed, o.shapes[:inputPositions]...)
	return append(grads, make(gorgonia.Nodes, o.Arity()-inputPositions)...), err
}

// DoDiff implements gorgonia.ADOp.
func (o *op[T]) DoDiff(_ gorgonia.ExecutionContext, inputs gorgonia.Nodes, output *gorgonia.Node) (err error) {
	defer prefix(&err)
	values := graph.Values(inputs)
	if err := o.CheckArity(values); err != nil {
		return err
	}
	grad, err := graph.Grad[T](output)
	if err != nil {
		return fmt.Errorf("result %w", err)
	}
	j := newJob(o.layer)
	defer j.release()
	r, err := j.load(values)
	if err != nil {
		return err
	}
	packed := pool.Resize(&j.packed, o.packedSize())
	if err := j.backward(packed, grad, r.positions); err != nil {
		return err
	}
	for i, data := range o.unpack(packed) {
		if graph.IsConstant(inputs[i]) {
			continue
		}
		if err := graph.AddGrad(inputs[i], data); err != nil {
			return inputError(i, err)
		}
	}
	return nil
}

// A gradientOp takes the inputs of an op and the gradient of its result, and
// returns the gradients of q, k and v end to end.
type gradientOp[T dense.Float] struct{ base[T] }

// Do implements gorgonia.Op.
func (o *gradientOp[T]) Do(values ...gorgonia.Value) (_ gorgonia.Value, err error) {
	defer prefix(&err)
	if err := o.CheckArity(values); err != nil {
		return nil, err
	}
	grad, err := graph.Floats[T](values[len(values)-1], o.shapes[inputQ])
	if err != nil {
		return nil, fmt.Errorf("gradient %w", err)
	}
	j := newJob(o.layer)
	defer j.release()
	r, err := j.load(values)
	if err != nil {
		return nil, err
	}
	packed := o.output(r.q, r.k, r.v, grad)
	if err := j.backward(packed, grad, r.positions); err != nil {
		return nil, err
	}
	return dense.New(o.Shape(), packed), nil
}
