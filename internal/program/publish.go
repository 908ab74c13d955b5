package program

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
)

// publish gives the results of a run to the nodes, and takes away any values
// that other runs have left in the rest.
func (p *Program) publish(at *progress) error {
	for _, s := range p.slots {
		if s.node.Op() == nil {
			continue
		}
		if bound := introspect.Binding(s.node); s.kept {
			*bound = s.result(*bound)
		} else if *bound != nil {
			*bound = nil
		}
	}
	for _, g := range p.gradients {
		at.node = g.of.node
		g.publish(p.inputs)
	}
	for _, r := range p.reads {
		at.node = r.from.node
		if err := r.publish(); err != nil {
			return err
		}
	}
	return nil
}

// result returns the value of a kept slot. The header of the last run serves
// again, unless the user or another machine has replaced or changed it.
func (s *slot) result(bound gorgonia.Value) gorgonia.Value {
	raw := s.data.Bytes()
	if s.value != nil || raw == nil {
		return s.value
	}
	intact := s.buffer != nil && bound != nil && bound == s.header
	if t, ok := bound.(*tensor.Dense); ok && intact {
		intact = dense.Address(t.Raw) == dense.Address(raw) && slices.Equal(t.Shape(), s.shape) && !t.IsMaterializable()
	}
	if !intact {
		s.header = graph.Over(s.dtype, s.shape, raw)
	}
	return s.header
}

// publish copies into the value that the variable holds, as the TapeMachine does.
func (r read) publish() (err error) {
	v := r.from.node.Value()
	if isOpaque(v) {
		*r.into, err = gorgonia.CloneValue(v)
		return err
	}
	*r.into = copyInto(*r.into, v, r.from.data.Bytes())
	return nil
}

// copyInto returns a value that is like form and holds a copy of raw: dst, if
// that will do.
func copyInto(dst, form gorgonia.Value, raw []byte) gorgonia.Value {
	if dst != nil && dst.Dtype() == form.Dtype() && slices.Equal(dst.Shape(), form.Shape()) {
		t, isDense := dst.(*tensor.Dense)
		if old, err := graph.Elements(dst, form.Shape()); err == nil && (!isDense || dense.Overlap(old.Bytes(), t.Raw)) {
			copy(old.Bytes(), raw)
			return dst
		}
	}
	return like(form, slices.Clone(raw))
}

// A gradient is that of an input. Node.Grad returns the value of the gradient's
// node, unless the input's value is paired with a gradient.
type gradient struct {
	of, value *slot
	// private says that the input needs a copy, because solvers write to gradients
	// and the node is an input, a constant or the gradient of another input too.
	private bool
	copy    gorgonia.Value
	paired  bool // by this program
}

func (c *compiler) findGradients() {
	taken := map[*slot]*gradient{}
	for _, s := range c.inputs {
		taken[s] = new(gradient)
	}
	for _, s := range c.slots {
		if kind, _ := graph.Stock(s.node); kind == "randomOp" { // Gorgonia counts it as an input
			s.kept = true
		} else if s.node.Op() != nil {
			continue
		}
		if value := c.slotOf[s.node.Deriv()]; value != nil {
			g := &gradient{of: s, value: value}
			if other := taken[value]; other != nil {
				g.private, other.private = true, true
			}
			value.kept, taken[value], c.gradients = true, g, append(c.gradients, g)
		}
	}
}

func (g *gradient) publish(inputs []*slot) {
	n := g.of.node
	v := n.Value()
	// A pair that a stock machine has left would hide the gradient.
	if paired := *introspect.Binding(n) != v; (paired || g.private) && g.value.misfit == nil {
		if g.copy != nil && slices.ContainsFunc(inputs, g.isFedTo) {
			g.copy = nil
		}
		g.copy, g.paired = copyInto(g.copy, v, g.value.data.Bytes()), g.paired || !paired
		gorgonia.WithGrad(g.copy)(n)
	}
}

// isFedTo reports whether the user has made the copy the value of an input.
func (g *gradient) isFedTo(input *slot) bool { return input.node.Value() == g.copy }

func (p *Program) unpairGradients() {
	for _, g := range p.gradients {
		if g.paired {
			*introspect.Binding(g.of.node), g.paired = g.of.node.Value(), false
		}
	}
}
