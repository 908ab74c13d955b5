package graph

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// A derivative makes the steps that give the gradients of an op's inputs.
type derivative interface {
	steps(forward *Step) ([]*op, error)
}

// operandsOf returns the operands of the gradient step s. They are the forward
// operands followed by dy, except that for a transposed kernel dy replaces the first.
func operandsOf[V any](s *op, operands []V, dy V) []V {
	if s.GradientOf == nil {
		return slices.Concat([]V{dy}, operands[1:])
	}
	return slices.Concat(operands, []V{dy})
}

func (c *call[T]) steps(forward *Step) ([]*op, error) {
	var (
		steps []*op
		rest  []int
	)
	dy := Input{Name: "gradient", Dtype: dense.Dtype[T](), Shape: c.Shape, role: data}
	for i, in := range c.inputs {
		if k, ok := c.kernel.(Transposable[T]); ok && i == 0 && in.hasGradient() {
			t := &call[T]{c.Spec, k.Transposed(), slices.Concat([]Input{dy}, c.inputs[1:])}
			t.Name, t.Shape, t.GradAdds = c.Name+"ᵀ", in.Shape, false
			o := t.op()
			o.Of, o.Adds = []int{0}, c.GradAdds
			steps = append(steps, o)
		} else if in.hasGradient() {
			rest = append(rest, i)
		}
	}
	k, differentiable := c.kernel.(Differentiable[T])
	switch {
	case forward.Undo != nil || len(rest) > 0 && !differentiable:
		return nil, fmt.Errorf("%s: %s has no gradient", c.Package, c.Name)
	case len(rest) > 0:
		steps = append(steps, c.backward(k, forward, dy, rest))
	}
	return steps, nil
}

// backward returns the op that runs Backward for the wanted inputs.
func (c *call[T]) backward(k Differentiable[T], forward *Step, dy Input, wanted []int) *op {
	var (
		results []int
		total   int
	)
	for _, i := range wanted {
		results = append(results, bytesIn(dy.Dtype, c.inputs[i].Shape))
		total += results[len(results)-1]
	}
	shape := c.inputs[wanted[0]].Shape
	if len(wanted) > 1 {
		shape = []int{total / int(dy.Dtype.Size())}
	}
	o := newOp(c.Package, c.Name+"Grad", dy.Dtype, shape, slices.Concat(c.inputs, []Input{dy}))
	o.Results, o.Of, o.GradientOf, o.reuse = results, wanted, forward, c.Reuse
	o.Adds = c.GradAdds && wanted[0] == 0
	if c.GradInPlace && wanted[0] == 0 {
		o.Overwrites = len(c.inputs)
	} else if c.GradOverInput && wanted[0] == 0 {
		o.Overwrites = 0
	}
	o.compute = func(f *Frame) error {
		grads := pool.Resize(elem.Choose[T, [][]T](&f.grads32, &f.grads64), len(c.inputs))
		defer clear(grads)
		for result, i := range wanted {
			grads[i] = elem.Cast[T](f.Out[result])
		}
		in := argsOf[T](f)
		return k.Backward(grads, in.Floats(len(c.inputs)), in)
	}
	return o
}

func (o *op) gradientSteps() ([]*op, error) {
	if o.derivative == nil {
		return nil, o.errSecondOrder()
	}
	return o.derivative.steps(&o.Step)
}

func (o *op) errSecondOrder() error {
	return fmt.Errorf("%s: %s is a gradient, and cannot be differentiated again: write the first derivative as a forward expression", o.pkg, o.name)
}

// guardOf returns an extra input for an op that reads a 16-bit weight, so that asking
// for that weight's gradient gives an error that says what to do.
//
// The op itself cannot refuse, because SymDiff is not told which gradients are wanted.
// But Grad calls SymDiff only on nodes that depend on a wanted input. The guard is a
// constant that depends on the weight alone, and its SymDiff always fails.
func guardOf(pkg string, weight Input) Input {
	weight.role = guard
	o := newOp(pkg, "frozen", tensor.Float32, []int{1}, []Input{weight})
	o.Literal = make([]byte, o.Results[0])
	o.derivative = refusal{fmt.Errorf("%s: weight %q is %v, so it is frozen and has no gradient: leave it out of Grad, "+
		"or convert it to float32 with nn.Weights.Widen, and build the graph again", pkg, weight.node.Name(), weight.Dtype)}
	return Input{Name: "guard", Dtype: o.dtype, Shape: o.shape, role: guard, node: o.add(gorgonia.Nodes{weight.node})}
}

// A refusal is a derivative that always fails.
type refusal struct{ err error }

func (r refusal) steps(*Step) ([]*op, error) { return nil, r.err }

// DiffWRT implements gorgonia.SDOp. It reports true even if the kernel has no
// gradient. Grad then calls SymDiff and fails, instead of silently leaving the op out.
func (o *op) DiffWRT(inputs int) []bool {
	wrt := make([]bool, inputs)
	for i, in := range o.inputs[:min(inputs, len(o.inputs))] {
		wrt[i] = in.hasGradient() || in.role == guard
	}
	return wrt
}

// SymDiff implements gorgonia.SDOp.
func (o *op) SymDiff(operands gorgonia.Nodes, result, dy *gorgonia.Node) (gorgonia.Nodes, error) {
	steps, err := o.gradientSteps()
	if err != nil {
		return nil, err
	}
	// A second Grad skips every node that already has a gradient, so the result would be wrong.
	if o.isGradient && slices.ContainsFunc(introspect.Sorted(operands), func(n *gorgonia.Node) bool { return n.Deriv() != nil }) {
		return nil, o.errSecondOrder()
	}
	grads := make(gorgonia.Nodes, len(operands))
	for i, in := range o.inputs {
		if in.role == guard { // Grad needs some node here, but never computes with it
			grads[i] = introspect.Operands(operands[i])[0]
		}
	}
	for _, s := range steps {
		s.isGradient = true
		all, offset := s.addTo(result.Graph(), operandsOf(s, operands, dy)), 0
		if len(s.Of) == 1 {
			grads[s.Of[0]] = all
			continue
		}
		for index, i := range s.Of {
			in := o.inputs[i]
			part := newOp(o.pkg, fmt.Sprintf("%s[%s]", s.name, in.Name), o.dtype, in.Shape,
				[]Input{{Name: "gradients", Dtype: o.dtype, Shape: s.shape, role: data}})
			part.Part, part.offset = index, offset
			grads[i], offset = part.add(gorgonia.Nodes{all}), offset+s.Results[index]
		}
	}
	return grads, nil
}
