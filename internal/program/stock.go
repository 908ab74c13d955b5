package program

import (
	"fmt"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// compileStock chooses how to run an op that is Gorgonia's or the user's. It keeps
// reshapes and reductions from tensor.FromScalar, which holds new storage only as
// a uintptr, so that the garbage collector now and then gives it away.
func (st *step) compileStock() {
	op, out := st.node.Op(), st.out[0]
	kind, fields := graph.Stock(st.node)
	floats := out.dtype == tensor.Float32 || out.dtype == tensor.Float64
	// Package tensor takes a tensor of one element for a scalar.
	large := dense.Plain(out.dtype) && st.node.DataSize() > 1
	_, canPreallocate := op.(gorgonia.UsePreallocDoer)
	r, reduces := reductionOf(kind, fields)

	var run func(*Program, *step) error
	switch {
	case kind == "reshapeOp" && dense.Plain(out.dtype):
		run, st.view, st.overwrites = runReshape, true, []int{0}
	case kind == "elemBinOp" && large && floats && strings.ContainsAny(op.String(), "+⊙") && st.in[0].size() == st.in[1].size():
		st.isSum = strings.HasPrefix(op.String(), "+")
		run, st.overwrites = forFloats(out, newZip[float32], newZip[float64])(st.isSum).run, []int{0, 1}
	case kind == "sumOp" && floats && r.isOneRun(st):
		run = forFloats(out, newSum[float32], newSum[float64])(st, r.axes).run
	case kind == "repeatOp" && floats && large:
		run = forFloats(out, newRepeat[float32], newRepeat[float64])(st, int(fields.FieldByName("along").Int())).run
	case kind == "sizeOp" && floats && len(st.in[0].shape) > 0:
		run = size(fields.FieldByName("axis").Int()).run
	case kind == "elemBinOp" && large && strings.ContainsAny(op.String(), "+-⊙÷^"):
		run = runPreallocated
	case kind == "elemUnaryOp" && large && floats:
		run, st.overwrites = runInPlace, []int{0}
	case kind == "softmaxOp" && floats:
		run = softmaxOf(out.shape, fields).run
	case kind == "softmaxDiffOp" && floats:
		run = softmaxOf(out.shape, fields.Field(0).Elem()).runGradient
	case kind == "byIndicesOp" && dense.Plain(out.dtype):
		run = selection(fields.Field(0).Int()).run
	case kind == "byIndicesOpDiffOp" && floats:
		run = selection(fields.Field(0).Elem().Field(0).Int()).runGradient
	case reduces && dense.Plain(out.dtype) && (!large || r.isWrong(len(st.in[0].shape))):
		run = r.run
	case canPreallocate && op.ReturnsPtr() && op.CallsExtern() && dense.Plain(out.dtype) && len(out.shape) > 0:
		run = runCleared // as on the TapeMachine
	default:
		st.run = runDo
		return
	}
	st.planned = !st.view
	st.run = func(p *Program, st *step) error {
		if slices.ContainsFunc(st.in, (*slot).isUnlikeItsNode) {
			return runDo(p, st)
		}
		return run(p, st)
	}
}

func (s *slot) isUnlikeItsNode() bool { return s.misfit != nil || s.data.Kind() != s.dtype.Kind() }

func runReshape(p *Program, st *step) error {
	p.pass(st, st.in[0].data.Bytes())
	return nil
}

func runDo(_ *Program, st *step) error { return st.finish(st.node.Op().Do(st.operands()...)) }

func runPreallocated(p *Program, st *step) error {
	op, out := st.node.Op().(gorgonia.UsePreallocDoer), st.out[0]
	return st.finish(op.UsePreallocDo(forStock(dense.Over(out.dtype, out.shape, p.output(out))), st.operands()...))
}

func runCleared(p *Program, st *step) error {
	clear(p.output(st.out[0]))
	return runPreallocated(p, st)
}

func runInPlace(p *Program, st *step) error {
	p.pass(st, st.in[0].data.Bytes())
	return st.finish(st.node.Op().(gorgonia.UnsafeDoer).UnsafeDo(st.out[0].operand(false)))
}

// operands returns values for an op. Each has a header of its own, since stock
// ops transpose and reshape their operands for a while.
func (st *step) operands() []gorgonia.Value {
	overwritten := -1
	switch kind, _ := graph.Stock(st.node); kind {
	case "":
		overwritten = st.node.Op().OverwritesInput()
	case "yoloOp": // the only stock op that does so in Do
		overwritten = 0
	}
	values := make([]gorgonia.Value, len(st.in))
	for i, s := range st.in {
		// Package tensor works in place on a tensor of one element.
		values[i] = s.operand(i == overwritten || s.data.Len() == 1)
	}
	return values
}

func (s *slot) operand(copied bool) gorgonia.Value {
	raw := s.data.Bytes()
	if copied {
		raw = slices.Clone(raw)
	}
	switch {
	case s.value == nil:
		return forStock(graph.Over(s.dtype, s.shape, raw))
	case isOpaque(s.value):
		return s.value
	}
	return forStock(like(s.value, raw))
}

// forStock gives v the engine that a stock machine would.
func forStock(v gorgonia.Value) gorgonia.Value {
	if t, ok := v.(*tensor.Dense); ok {
		tensor.WithEngine(gorgonia.StandardEngine{})(t)
	}
	return v
}

// finish takes what an op has returned as the result of the step.
func (st *step) finish(v gorgonia.Value, err error) error {
	out := st.out[0]
	if t, isDense := v.(*tensor.Dense); err == nil && (v == nil || isDense && t == nil) {
		err = fmt.Errorf("%v returned no value", st.node.Op())
	}
	if err != nil {
		return err
	}
	if isOpaque(v) {
		out.adopt(v, nil)
		return nil
	}
	elements, err := graph.Elements(v, v.Shape())
	if err != nil {
		return fmt.Errorf("its result %w", err)
	}
	// The plan knows nothing of a view that an op returns.
	raw := elements.Bytes()
	if (!st.planned || !dense.Overlap(raw, out.data.Bytes())) &&
		slices.ContainsFunc(st.in, func(s *slot) bool { return dense.Overlap(raw, s.data.Bytes()) }) {
		raw = slices.Clone(raw)
	}
	out.adopt(like(v, raw), raw)
	return nil
}

// adopt makes a slot hold v, whose storage is raw unless it is opaque.
func (s *slot) adopt(v gorgonia.Value, raw []byte) {
	s.data, s.value = dense.NumbersOver(v.Dtype(), raw), v
	if _, s.misfit = graph.Elements(v, s.shape); s.misfit == nil && raw == nil {
		s.data, _ = graph.Elements(v, s.shape) // a masked tensor
	}
}

// isOpaque reports whether v is more than its shape and its elements' bytes. Such
// a value is passed to stock ops as it is.
func isOpaque(v gorgonia.Value) bool {
	switch v := v.(type) {
	case *tensor.Dense:
		return v.IsMasked() || v.Dtype().Type != nil && !dense.Plain(v.Dtype())
	case gorgonia.Scalar:
		return false
	}
	return true
}

// like returns a value over raw that has the type and shape of v.
func like(v gorgonia.Value, raw []byte) gorgonia.Value {
	if t, ok := v.(*tensor.Dense); ok {
		return dense.Over(t.Dtype(), t.Shape(), raw)
	}
	return graph.Over(v.Dtype(), nil, raw)
}
