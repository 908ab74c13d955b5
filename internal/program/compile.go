package program

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
)

// A compiler adds the steps of one node after another to a program.
type compiler struct {
	*Program
	valueOf map[*gorgonia.Node]operand
	stepOf  map[*graph.Step]*step
	maskOf  map[*gorgonia.Node]*dropoutMask
	copies  map[*slot][]contiguousCopy

	// The node that is being compiled, and its dtype.
	node  *gorgonia.Node
	dtype tensor.Dtype
}

func (p *Program) compile(g introspect.Graph) error {
	c := compiler{
		Program: p,
		valueOf: map[*gorgonia.Node]operand{},
		stepOf:  map[*graph.Step]*step{},
		maskOf:  map[*gorgonia.Node]*dropoutMask{},
		copies:  map[*slot][]contiguousCopy{},
	}
	kept, gradientOf := keptNodes(g, p.options.Keep)
	for _, n := range g.Nodes {
		d := g.Descriptions[n]
		if err := c.add(n, d); err != nil {
			return introspect.Blame(n, err)
		}
		var out *output
		if computed := d.Kind != introspect.Variable && d.Kind != introspect.Constant && d.Kind != introspect.Read; computed && kept[n] {
			out = c.addOutput(n)
		} else if computed {
			p.unbound = append(p.unbound, n)
		}
		c.addGradients(gradientOf[n], c.valueOf[n], out)
	}
	for i, n := range p.options.Keep {
		if _, ok := c.valueOf[n]; !ok {
			return fmt.Errorf("kept node %d is nil, a Read or outside the graph, must be a node of the graph that has a value", i)
		}
	}
	return nil
}

// keptNodes returns the nodes that have values after a run, and for the node of
// each gradient the inputs that it is the gradient of.
func keptNodes(g introspect.Graph, keep gorgonia.Nodes) (kept map[*gorgonia.Node]bool, gradientOf map[*gorgonia.Node]gorgonia.Nodes) {
	kept, gradientOf = map[*gorgonia.Node]bool{}, map[*gorgonia.Node]gorgonia.Nodes{}
	for _, n := range g.Nodes {
		kept[n] = true // unless a later node reads it
		for _, operand := range introspect.Operands(n) {
			kept[operand] = false
		}
	}
	for _, n := range g.Nodes {
		d := g.Descriptions[n]
		if d.Kind == introspect.Read {
			kept[introspect.Operands(n)[0]] = true
		}
		if (d.Kind == introspect.Variable || d.Random) && n.Deriv() != nil {
			kept[n.Deriv()], gradientOf[n.Deriv()] = true, append(gradientOf[n.Deriv()], n)
		}
		kept[n] = kept[n] || len(d.Shape) == 0 || d.Random
	}
	for _, n := range keep {
		kept[n] = true
	}
	return kept, gradientOf
}

// add compiles one node, whose operands have been compiled.
func (c *compiler) add(n *gorgonia.Node, d *introspect.Description) error {
	c.node, c.dtype = n, d.Dtype
	var in []operand
	for _, source := range introspect.Operands(n) {
		in = append(in, c.valueOf[source])
	}
	kernel, err := graph.StepOf(n)
	if err != nil {
		return err
	}

	var result operand
	switch {
	case d.Kind == introspect.Read:
		c.reads = append(c.reads, read{introspect.Operands(n)[0], d.Into})
		return nil
	case d.Kind == introspect.Variable, d.Kind == introspect.Constant:
		result, err = c.addInput(d)
	case kernel != nil:
		result = c.addKernel(kernel, d, in)
	case d.Kind == introspect.Custom, d.Kind == introspect.Delegated:
		result = c.addDelegated(d, in)
	default:
		result, err = c.lower(d, in)
	}
	result.shape = d.Shape
	c.valueOf[n] = result
	return err
}

// addInput adds a slot that each run loads from its node. A constant scalar is
// read now instead, so that arithmetic on it can be done now too.
func (c *compiler) addInput(d *introspect.Description) (operand, error) {
	if d.Kind == introspect.Constant && !c.options.WatchNaN && len(d.Shape) == 0 && dense.IsFloat(d.Dtype) && c.node.Value().Dtype() == d.Dtype {
		data, err := graph.Elements(c.node.Value(), nil)
		return c.constant(slices.Clone(data.Bytes())), err
	}
	s := c.newSlot(dense.Len(d.Shape))
	s.declared, c.inputs = d.Shape, append(c.inputs, s)
	return whole(s), nil
}

// newSlot adds a slot of n elements for the current node.
func (c *compiler) newSlot(n int) *slot {
	s := &slot{node: c.node, dtype: c.dtype, len: n, empty: dense.NumbersOver(c.dtype, nil)}
	c.slots = append(c.slots, s)
	return s
}

// constant returns an operand of the current dtype that always holds raw.
func (c *compiler) constant(raw []byte) operand {
	data := dense.NumbersOver(c.dtype, raw)
	return whole(&slot{node: c.node, dtype: c.dtype, len: data.Len(), data: data, constant: true})
}

// addStep adds a step for the current node, with one planned result of n elements.
func (c *compiler) addStep(st *step, n int) operand {
	s := c.newSlot(n)
	s.planned, st.node, st.out = true, c.node, []*slot{s}
	c.steps = append(c.steps, st)
	return whole(s)
}
