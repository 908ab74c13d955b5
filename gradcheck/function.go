package gradcheck

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/program"
)

// A function is the scalar whose gradient is checked: a weighted sum of y. It has a
// private copy of the nodes that y depends on.
type function struct {
	y, dy             *gorgonia.Node
	forward, backward *program.Program
	inputs            []*input

	weights, base   []float64 // base is y at the unperturbed inputs
	norm            float64   // the scale of rounding errors; see measureRounding
	largestGradient float64
	size            int // elements in all nodes
	hasFloat32      bool

	restore func() // undoes what runs change in the ops, which the copy shares with the user's graph
}

// An input is an input node whose gradient is checked.
type input struct {
	name               string
	shape              []int
	node, gradientNode *gorgonia.Node
	values             dense.Numbers

	at, gradient []float64 // the unperturbed values, and the gradient there
	magnitude    float64   // the root mean square of at, or 1 if that is 0
	typical      float64   // the root mean square of gradient
}

func newFunction(y *gorgonia.Node, wrt gorgonia.Nodes, random *rand.Rand) (*function, error) {
	if _, err := graph.Data("y", y); err != nil {
		return nil, err
	}
	if err := introspect.CheckVersion(); err != nil {
		return nil, err
	}
	nodes := introspect.Sorted(gorgonia.Nodes{y})
	f := &function{restore: introspect.SaveState(nodes)}
	g, copies := gorgonia.NewGraph(), map[*gorgonia.Node]*gorgonia.Node{}
	for _, n := range nodes {
		if err := f.copyNode(g, n, copies); err != nil {
			return nil, introspect.Blame(n, err)
		}
	}
	for i, n := range wrt {
		if _, err := graph.Data(fmt.Sprintf("wrt[%d]", i), n); err != nil {
			return nil, err
		}
		switch {
		case n.Op() != nil:
			return nil, fmt.Errorf("node %s has an op, must be an input", n.Name())
		case copies[n] == nil:
			return nil, fmt.Errorf("y does not depend on input %s", n.Name())
		case slices.Index(wrt, n) == i:
			x, err := newInput(n.Name(), copies[n])
			if err != nil {
				return nil, fmt.Errorf("input %s %w", n.Name(), err)
			}
			f.inputs = append(f.inputs, x)
		}
	}

	f.y, f.weights = copies[y], []float64{1}
	if size := y.DataSize(); size > 1 {
		f.weights = make([]float64, size)
		for i := range f.weights {
			f.weights[i] = float64(float32(signedUnit(random)))
		}
	}
	dy := dense.Float64s(slices.Clone(f.weights)).As(y.Dtype())
	f.dy = gorgonia.NewUniqueNode(gorgonia.In(g), gorgonia.WithType(y.Type()), gorgonia.WithShape(y.Shape()...), gorgonia.WithName("dy"))
	*introspect.Binding(f.dy) = graph.Over(y.Dtype(), y.Shape(), dy.Bytes())
	return f, nil
}

// signedUnit returns a number of random sign whose magnitude is from 0.5 to 1. As a
// weight it leaves no element out, and makes it unlikely that two faults cancel.
func signedUnit(random *rand.Rand) float64 {
	u := random.Float64() - 0.5
	return u + math.Copysign(0.5, u)
}

// copyNode adds n to g. Constants and random nodes become inputs.
func (f *function) copyNode(g *gorgonia.ExprGraph, n *gorgonia.Node, copies map[*gorgonia.Node]*gorgonia.Node) error {
	d, err := introspect.Describe(n)
	if err != nil {
		return err
	}
	f.size, f.hasFloat32 = f.size+max(1, n.DataSize()), f.hasFloat32 || d.Dtype == tensor.Float32
	opts := []gorgonia.NodeConsOpt{gorgonia.In(g), gorgonia.WithType(n.Type()), gorgonia.WithShape(d.Shape...)}

	value := n.Value()
	switch {
	case d.Random && value == nil:
		if value, err = d.Do(); err != nil {
			return err
		}
	case d.Random, d.Kind == introspect.Constant, d.Kind == introspect.Variable:
		if value == nil {
			return program.ErrNoValue
		}
	default:
		var operands gorgonia.Nodes
		for _, operand := range introspect.Operands(n) {
			operands = append(operands, copies[operand])
		}
		copies[n] = gorgonia.NewUniqueNode(append(opts, gorgonia.WithOp(n.Op()), gorgonia.WithChildren(operands))...)
		gorgonia.WithName(n.Name())(copies[n])
		return nil
	}
	// Gorgonia merges inputs that have the same name, so number them.
	copies[n] = gorgonia.NewUniqueNode(append(opts, gorgonia.WithName(fmt.Sprintf("%s (%d)", n.Name(), len(copies))))...)
	*introspect.Binding(copies[n]) = value
	return nil
}

// newInput gives n a value of its own, which can be perturbed.
func newInput(name string, n *gorgonia.Node) (*input, error) {
	elements, err := graph.Elements(n.Value(), n.Shape())
	if err != nil {
		return nil, err
	}
	if n.Value().Dtype() != n.Dtype() {
		return nil, fmt.Errorf("holds a value of dtype %v, must hold %v", n.Value().Dtype(), n.Dtype())
	}
	raw := slices.Clone(elements.Bytes())
	*introspect.Binding(n) = graph.Over(n.Dtype(), n.Shape(), raw)
	x := &input{name: name, shape: n.Shape(), node: n, values: elements.Over(raw), at: elements.ToFloat64s()}
	x.magnitude = cmp.Or(rootMeanSquare(x.at), 1)
	return x, nil
}

// differentiate computes y and the gradients at the unperturbed inputs.
func (f *function) differentiate() error {
	var wrt gorgonia.Nodes
	for _, x := range f.inputs {
		wrt = append(wrt, x.node)
	}
	grads, err := gorgonia.Nodes{f.dy}, error(nil)
	if f.y.Op() != nil {
		if grads, err = gorgonia.Backpropagate(gorgonia.Nodes{f.y}, grads, wrt); err != nil {
			return err
		}
	}
	if err := f.measureRounding(); err != nil {
		return err
	}
	if f.backward, err = run(append(grads, f.y)); err != nil {
		return err
	}
	for i, x := range f.inputs {
		gradient, err := floatsOf(grads[i], len(x.at))
		if err != nil {
			return fmt.Errorf("the gradient of input %s %w", x.name, err)
		}
		x.gradientNode, x.gradient = grads[i], gradient.ToFloat64s()
		x.typical = rootMeanSquare(x.gradient)
		for _, g := range x.gradient {
			if finite(g) {
				f.largestGradient = max(f.largestGradient, math.Abs(g))
			}
		}
	}

	if f.forward, err = run(gorgonia.Nodes{f.y}); err != nil {
		return err
	}
	y, err := floatsOf(f.y, len(f.weights))
	if err != nil {
		return fmt.Errorf("y %w", err)
	}
	f.base = y.ToFloat64s()
	var norm float64
	for i, v := range f.base {
		if !finite(v) {
			return fmt.Errorf("element %d of y is %v, must be finite", i, v)
		}
		norm = math.Hypot(norm, f.weights[i]*v)
	}
	f.norm = max(f.norm, norm)
	if change, err := f.change(); err != nil || math.Abs(change) <= 8*precisionOf(f).epsilon*f.norm {
		return err
	}
	return errors.New("y changes from run to run, must depend on the inputs alone: make each source of random numbers an input")
}

// measureRounding sets f.norm to the largest norm, over all nodes, of the node's value
// times its gradient. Looking at y alone would underestimate the rounding error where
// large terms cancel.
func (f *function) measureRounding() error {
	var pairs gorgonia.Nodes
	for _, n := range introspect.Sorted(gorgonia.Nodes{f.y}) {
		if n.Op() != nil && n.Deriv() != nil {
			pairs = append(pairs, n, n.Deriv())
		}
	}
	if _, err := run(pairs); err != nil {
		return err
	}
	for pair := range slices.Chunk(pairs, 2) {
		size := max(1, pair[0].DataSize())
		values, err := floatsOf(pair[0], size)
		gradient, gradientErr := floatsOf(pair[1], size)
		if err != nil || gradientErr != nil { // Gorgonia's ops may give another shape or dtype
			continue
		}
		terms := values.ToFloat64s()
		for i := range terms {
			terms[i] *= gradient.Float(i)
		}
		f.norm = max(f.norm, rootMeanSquare(terms)*math.Sqrt(float64(size)))
	}
	return nil
}

// run computes the nodes once, and returns the program, so that it can be run again.
func run(nodes gorgonia.Nodes) (*program.Program, error) {
	p, err := program.New(introspect.Sorted(nodes), program.Options{Keep: nodes, Repeatable: true})
	if err != nil {
		return nil, err
	}
	return p, p.Run()
}

// change runs the graph, and returns how much the perturbation has changed the function.
func (f *function) change() (sum float64, err error) {
	if err := f.forward.Run(); err != nil {
		return 0, err
	}
	y, err := floatsOf(f.y, len(f.weights))
	if err != nil {
		return 0, fmt.Errorf("y %w", err)
	}
	for i, w := range f.weights {
		sum += w * (y.Float(i) - f.base[i])
	}
	return sum, nil
}
