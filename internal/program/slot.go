package program

import (
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/strided"
)

// A slot holds one array during a run: an input, a constant or a result.
type slot struct {
	node  *gorgonia.Node // the node that it was made for
	dtype tensor.Dtype
	len   int           // in elements
	empty dense.Numbers // an empty list of the dtype, so that a run need not reflect on it
	// declared is the shape of the node, if its value comes from the user or from an op's Do.
	declared []int

	data dense.Numbers // row-major
	// value is the original value from the user or from an op's Do. It is kept only if data
	// and the node's shape may not describe it fully, as for a masked tensor.
	value gorgonia.Value
	// mismatch says how value differs from its node, if data cannot be used.
	mismatch error

	constant bool // data is set when the program is compiled
	planned  bool // data lies in a buffer, which plan.go places
	buffer   *buffer
	region   region // of the buffer; only the scratch region ends with the run
	lastUse  int    // the index of the last step that needs it
}

// size returns the size of the array in bytes.
func (s *slot) size() int { return s.len * int(s.dtype.Size()) }

// kept reports whether the array outlasts the run.
func (s *slot) kept() bool { return s.region != scratchRegion }

// forget drops the slot's references to its array.
func (s *slot) forget() { s.data, s.value, s.mismatch = dense.Numbers{}, nil, nil }

// check returns an error unless data has the dtype and shape of the slot's node.
func (s *slot) check() error {
	switch {
	case s.mismatch != nil:
		return introspect.Blame(s.node, s.mismatch)
	case !s.data.Is(s.dtype):
		return introspect.Blame(s.node, fmt.Errorf("holds a value of dtype %s, must match its node's dtype %v", s.data.TypeName(), s.dtype))
	}
	return nil
}

// An operand is the value of a node as its readers see it: a view of a slot.
type operand struct {
	*slot
	view  strided.View
	shape []int // of the node; empty for a scalar
}

// whole returns all of s as an operand without a shape.
func whole(s *slot) operand { return operand{slot: s, view: strided.Whole(s.len)} }

func (o *operand) isWhole() bool { return o.view.IsWhole(o.len) }

// withView returns another view of the same slot.
func (o operand) withView(v strided.View) operand { return operand{slot: o.slot, view: v} }

// numbers returns the elements of a contiguous operand. Only an operand that is a
// whole slot may have another dtype than its node, as positions may.
func (o *operand) numbers() (dense.Numbers, error) {
	if o.mismatch == nil && o.isWhole() {
		return o.data, nil
	}
	return o.checkedNumbers()
}

// checkedNumbers returns the elements of a contiguous operand that has its node's dtype.
func (o *operand) checkedNumbers() (dense.Numbers, error) {
	if err := o.check(); err != nil {
		return dense.Numbers{}, err
	}
	return o.data.Slice(o.view.Offset, o.view.Offset+o.view.Len()), nil
}

// forDtype returns for32 if dtype is float32, and otherwise for64.
func forDtype[F any](dtype tensor.Dtype, for32, for64 F) F {
	if dtype == tensor.Float32 {
		return for32
	}
	return for64
}
