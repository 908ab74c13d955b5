package nn

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A solverState is all that AdamW has learned.
type solverState struct {
	slots     []*solverSlot
	byStorage map[uintptr]*solverSlot
	runs      int // whose gradients wait in the sums
}

// A solverSlot is the state of one weight. Its lists are row-major floats of
// the weight's dtype.
type solverSlot struct {
	name           string
	dtype          tensor.Dtype
	shape          []int
	steps          int
	mean, variance []byte // of the gradients
	sum            []byte // of the gradients since the last update; empty if none

	// A restored slot has none of these until its weight is in a step.
	value  gorgonia.Value
	node   *gorgonia.Node
	weight []byte
	exempt bool
	listed bool // in the current step
}

// slotOf returns the slot of a weight, with its current elements. Errors
// continue the weight's name.
func (st *solverState) slotOf(item gorgonia.ValueGrad, exempt func(string, tensor.Shape) bool) (*solverSlot, error) {
	v := item.Value()
	if v == nil {
		return nil, errors.New("has no value, must be an input that holds a tensor")
	}
	raw, err := bytesOfValue(v)
	if err != nil {
		return nil, err
	}
	s := st.byStorage[v.Uintptr()]
	if s == nil {
		if s, err = st.admit(item, len(raw)); err != nil {
			return nil, err
		}
		s.exempt = exempt != nil && exempt(s.name, slices.Clone(s.shape))
	} else if err := s.fits(v); err != nil {
		return nil, err
	} else if !slices.Equal(stridesOf(v), stridesOf(s.value)) {
		return nil, fmt.Errorf("is another view of weight %q, must be the same tensor or apart from it", s.name)
	}
	s.value, s.weight = v, raw
	return s, nil
}

// admit finds the slot of a tensor that has not been seen: a restored one of its
// name, that of its node if Let has given that another tensor, or a new one.
func (st *solverState) admit(item gorgonia.ValueGrad, size int) (*solverSlot, error) {
	v, name := item.Value(), nameOfWeight(item)
	node, _ := item.(*gorgonia.Node)
	switch {
	case v.Dtype() != tensor.Float32 && v.Dtype() != tensor.Float64:
		return nil, fmt.Errorf("has dtype %v, must be float32 or float64", v.Dtype())
	case node != nil && !node.IsVar():
		return nil, errors.New("is computed or constant, must be an input")
	}

	var s *solverSlot
	for _, known := range st.slots {
		switch {
		case node != nil && known.node == node, name != "" && known.name == name && known.value == nil:
			s = known
		case name != "" && known.name == name:
			return nil, errors.New("holds another tensor than an earlier weight of that name: share the tensor, or use a solver for each model")
		case known.value != nil && overlapsPlainly(v, known.value):
			return nil, fmt.Errorf("overlaps weight %q, must be the same tensor or apart from it", known.name)
		}
	}
	if s == nil {
		s = &solverSlot{name: name, dtype: v.Dtype(), shape: slices.Clone(v.Shape())}
		s.mean, s.variance = make([]byte, size), make([]byte, size)
		st.slots = append(st.slots, s)
	} else if err := s.fits(v); err != nil {
		return nil, err
	}

	if st.byStorage == nil {
		st.byStorage = map[uintptr]*solverSlot{}
	}
	if s.value != nil {
		delete(st.byStorage, s.value.Uintptr())
	}
	st.byStorage[v.Uintptr()], s.node = s, node
	return s, nil
}

func (s *solverSlot) fits(v gorgonia.Value) error {
	if v.Dtype() != s.dtype || !v.Shape().Eq(s.shape) {
		return fmt.Errorf("is %v of shape %s, but the solver's state for it is %v of shape %v",
			v.Dtype(), dense.Format(v.Shape()), s.dtype, s.shape)
	}
	return nil
}

// checkRestored refuses a restored state that no weight has claimed, since all
// would start afresh.
func (st *solverState) checkRestored() error {
	claimed := func(s *solverSlot) bool { return s.value != nil && (s.steps > 0 || len(s.sum) > 0) }
	if first := st.slots[0]; first.value == nil && !slices.ContainsFunc(st.slots, claimed) {
		return fmt.Errorf("no weight has a name of the restored state, such as %q: name the nodes as they were saved", first.name)
	}
	return nil
}

func (st *solverState) dropSums() {
	st.runs = 0
	for _, s := range st.slots {
		s.sum = s.sum[:0]
	}
}

// clone returns a copy that has met no weights.
func (st *solverState) clone() solverState {
	c := solverState{runs: st.runs}
	for _, s := range st.slots {
		c.slots = append(c.slots, &solverSlot{
			name: s.name, dtype: s.dtype, shape: s.shape, steps: s.steps,
			mean: slices.Clone(s.mean), variance: slices.Clone(s.variance), sum: slices.Clone(s.sum),
		})
	}
	return c
}

// unnamedInput is what Gorgonia calls every input that has no name.
var unnamedInput = gorgonia.NewScalar(gorgonia.NewGraph(), tensor.Float32).Name()

// nameOfWeight returns the name that the user gave to a weight, or "".
func nameOfWeight(item gorgonia.ValueGrad) string {
	if named, ok := item.(gorgonia.Namer); ok && named.Name() != unnamedInput {
		return named.Name()
	}
	return ""
}

// stridesOf returns nil for a value whose elements lie in row-major order.
func stridesOf(v gorgonia.Value) []int {
	if t, ok := v.(*tensor.Dense); ok {
		if raw, _ := bytesOfValue(t); dense.Address(raw) != dense.Address(t.Raw) {
			return t.Strides()
		}
	}
	return nil
}

// overlapsPlainly reports whether two row-major tensors share elements. Other
// views can interleave without sharing any, as the columns of a matrix do.
func overlapsPlainly(a, b gorgonia.Value) bool {
	x, _ := bytesOfValue(a)
	y, _ := bytesOfValue(b)
	return dense.Overlap(x, y)
}
