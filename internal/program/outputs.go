package program

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
)

// An output is a computed node that has a value after a run.
type output struct {
	node   *gorgonia.Node
	slot   *slot
	shape  []int
	header gorgonia.Value // what the last run bound to the node
}

// addOutput keeps the value of n. The user may write to it, so it gets a slot that
// is no other node's value.
func (c *compiler) addOutput(n *gorgonia.Node) *output {
	x := c.valueOf[n]
	if isOwn := x.planned || x.node == n && !x.constant; !isOwn || x.kept() || !x.isWhole() {
		x = c.copyOf(x)
	}
	x.region = ownRegion
	c.outputs = append(c.outputs, &output{node: n, slot: x.slot, shape: x.shape})
	return c.outputs[len(c.outputs)-1]
}

// bindOutputs binds the results of a run to their nodes. It unbinds the other computed
// nodes, where another machine may have left a value.
func (p *Program) bindOutputs(at *progress) error {
	p.unbindIntermediates()
	for _, out := range p.outputs {
		bound := introspect.Binding(out.node)
		*bound = out.value(*bound)
	}
	for _, g := range p.gradients {
		at.node = g.input
		g.attach()
	}
	for _, r := range p.reads {
		at.node = r.from
		if err := r.copyValue(p.inputs); err != nil {
			return err
		}
	}
	return nil
}

func (p *Program) unbindIntermediates() {
	for _, n := range p.unbound {
		*introspect.Binding(n) = nil
	}
}

// value returns the value to bind to the output's node, which now holds bound. It reuses
// the tensor header of the last run, unless the user or another machine has replaced or
// changed it.
func (out *output) value(bound gorgonia.Value) gorgonia.Value {
	s := out.slot
	if s.data.Bytes() == nil || s.value != nil && (s.node == out.node || s.check() != nil) {
		return s.value
	}
	if bound != out.header || !isHeaderOf(bound, out.shape, s.data.Bytes()) {
		out.header = graph.Over(s.dtype, out.shape, s.data.Bytes())
	}
	return out.header
}

// isHeaderOf reports whether v is a row-major value of the given shape whose storage is
// raw.
func isHeaderOf(v gorgonia.Value, shape []int, raw []byte) bool {
	if t, ok := v.(*tensor.Dense); ok {
		return elem.Address(t.Raw) == elem.Address(raw) && slices.Equal(t.Shape(), shape) && !t.IsMaterializable()
	}
	return v != nil && v.Uintptr() == elem.Address(raw)
}

// A read is a gorgonia.Read.
type read struct {
	from *gorgonia.Node
	into *gorgonia.Value
}

// copyValue copies the node's value into the value that the user's variable holds, as the
// TapeMachine does. It allocates a new value if the old one does not fit, or has since
// become the value of an input.
func (r read) copyValue(inputs []*slot) (err error) {
	v, old := r.from.Value(), *r.into
	if isOpaque(v) {
		*r.into, err = gorgonia.CloneValue(v)
		return err
	}
	data, err := graph.ElementsOfAnyShape(v)
	if err != nil {
		return err
	}
	if raw := storageLike(old, v); raw != nil && !slices.ContainsFunc(inputs, func(s *slot) bool { return isStoredIn(s.node.Value(), raw) }) {
		copy(raw, data.Bytes())
	} else {
		*r.into = valueLike(v, slices.Clone(data.Bytes()))
	}
	return nil
}

// storageLike returns the memory of v if that is row-major, with the dtype and the
// shape of model. Otherwise it returns nil.
func storageLike(v, model gorgonia.Value) []byte {
	if v == nil || v.Dtype() != model.Dtype() || !slices.Equal(v.Shape(), model.Shape()) {
		return nil
	}
	data, err := graph.ElementsOfAnyShape(v)
	if t, isDense := v.(*tensor.Dense); err != nil || isDense && !elem.Overlap(data.Bytes(), t.Raw) {
		return nil
	}
	return data.Bytes()
}

// isStoredIn reports whether v shares memory with raw.
func isStoredIn(v gorgonia.Value, raw []byte) bool {
	switch v := v.(type) {
	case *tensor.Dense:
		return elem.Overlap(v.Raw, raw)
	case gorgonia.Scalar:
		return v.Uintptr()-elem.Address(raw) < uintptr(len(raw))
	}
	return false
}
