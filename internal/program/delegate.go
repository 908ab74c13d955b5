package program

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
)

// A delegatedCall runs an op by the op's own code, which is Gorgonia's or a user's.
//
// A user's op may keep an operand, to use it for the gradient. That is safe on the
// TapeMachine, which never reuses memory, but we do reuse it. So an op that only has Do
// gets copies of such operands. An op with UsePreallocDo is meant to run without
// allocating, so the plan keeps its operands and its result alive instead.
type delegatedCall struct{ introspect.Call }

func (c *compiler) addDelegated(d *introspect.Description, in []operand) operand {
	call := &delegatedCall{d.Call}
	isUserOp, preallocates := d.Kind == introspect.Custom, call.DoInto != nil
	result := c.addStep(&step{in: c.allContiguous(in...), run: call.run, isUserOp: isUserOp, retains: isUserOp && preallocates}, dense.Len(d.Shape))
	result.planned, result.declared = preallocates, d.Shape
	return result
}

func (call *delegatedCall) run(p *Program, st *step) error {
	out := st.out[0]
	operands, err := call.operands(st)
	if err != nil {
		return err
	}
	if call.DoInto != nil {
		raw := p.storage(out)
		clear(raw)
		if result, err := call.DoInto(withEngine(dense.Over(out.dtype, out.declared, raw)), operands...); err == nil {
			return takeResult(st, result)
		}
		// The TapeMachine tries Do next, and some ops count on that.
		if operands, err = call.operands(st); err != nil {
			return err
		}
	}
	result, err := call.Do(operands...)
	if err != nil {
		return err
	}
	return takeResult(st, result)
}

// operands returns the values for the op. Each is a new tensor header, since the op may
// change it.
func (call *delegatedCall) operands(st *step) ([]gorgonia.Value, error) {
	values := make([]gorgonia.Value, len(st.in))
	for i, o := range st.in {
		// Pass the original value if there is one, even if its dtype or shape differs from the node's.
		asGiven := o.value != nil && o.node == introspect.Operands(st.node)[i]
		if asGiven && isOpaque(o.value) {
			values[i] = o.value
			continue
		}
		data := o.data
		if !asGiven {
			var err error
			if data, err = o.checkedNumbers(); err != nil {
				return nil, err
			}
		}
		raw := data.Bytes()
		if i == call.Overwrites || data.Len() == 1 || o.constant || o.planned && st.isUserOp && !st.retains {
			raw = slices.Clone(raw)
		}
		if asGiven {
			values[i] = withEngine(valueLike(o.value, raw))
		} else {
			values[i] = withEngine(graph.Over(o.dtype, o.shape, raw))
		}
	}
	return values, nil
}

// withEngine gives v the engine that Gorgonia's machines would.
func withEngine(v gorgonia.Value) gorgonia.Value {
	if t, ok := v.(*tensor.Dense); ok {
		tensor.WithEngine(gorgonia.StandardEngine{})(t)
	}
	return v
}

// takeResult stores the value that an op returned as the result of its step.
func takeResult(st *step, v gorgonia.Value) error {
	out := st.out[0]
	if t, isDense := v.(*tensor.Dense); v == nil || isDense && t == nil {
		return fmt.Errorf("%v returned no value", st.node.Op())
	}
	if isOpaque(v) {
		out.adopt(v, nil)
		return nil
	}
	data, err := graph.ElementsOfAnyShape(v)
	if err != nil {
		return fmt.Errorf("its result %w", err)
	}
	// The op may return a view of an operand, whose memory the plan will reuse.
	raw := data.Bytes()
	if slices.ContainsFunc(st.in, func(o operand) bool { return elem.Overlap(raw, o.data.Bytes()) }) {
		raw = slices.Clone(raw)
	}
	out.adopt(valueLike(v, raw), raw)
	return nil
}

// adopt makes a slot hold v, whose memory is raw unless v is opaque.
func (s *slot) adopt(v gorgonia.Value, raw []byte) {
	s.data, s.value = dense.NumbersOver(v.Dtype(), raw), v
	if _, s.mismatch = graph.Elements(v, s.declared); s.mismatch == nil && raw == nil {
		s.data, _ = graph.Elements(v, s.declared) // a masked tensor
	}
}

// isOpaque reports whether v is more than a shape and the bytes of its elements, as
// a sparse or a masked tensor is. A delegated op gets such a value as it is.
func isOpaque(v gorgonia.Value) bool {
	switch v := v.(type) {
	case *tensor.Dense:
		return v.IsMasked() || v.Dtype().Type != nil && !dense.Plain(v.Dtype())
	case gorgonia.Scalar:
		return false
	}
	return true
}

// valueLike returns a value over raw that has the type and shape of v.
func valueLike(v gorgonia.Value, raw []byte) gorgonia.Value {
	if t, ok := v.(*tensor.Dense); ok {
		return dense.Over(t.Dtype(), t.Shape(), raw)
	}
	return graph.Over(v.Dtype(), nil, raw)
}
