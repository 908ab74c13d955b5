package nn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// A solverState is what AdamW remembers between calls.
type solverState struct {
	// params has every weight that has had a gradient, in the order of their first
	// ones. Norms are summed in this order, so it is saved with the state.
	params []*param
	// accumulated is the sum of the weights given to Accumulate since the last update.
	accumulated float64

	byAddress map[uintptr]*param
	byName    map[string]*param
	byNode    map[*gorgonia.Node]*param

	restoredState
}

// A param is the solver's state for one weight. Its byte slices hold row-major
// floats of the weight's dtype.
type param struct {
	name           string
	dtype          tensor.Dtype
	shape          []int
	order          int // the index in solverState.params, or unordered
	steps          int
	mean, variance []byte // moving averages of the gradient and of its square
	sum            []byte // weighted sum of the gradients since the last update; empty if none

	// A restored param lacks these until it is bound to a tensor.
	value      gorgonia.Value
	weight     []byte // the elements of value
	noDecay    bool
	rateFactor float64

	// These are set only during a call.
	nodes   []*gorgonia.Node // those that gave a gradient, with nil for a ValueGrad that is no node
	inPlace []byte           // a gradient that Step uses without adding it to sum
}

// unordered is the order of a param that has had no gradient yet.
const unordered = math.MaxInt

func newSolverState() solverState {
	return solverState{byAddress: map[uintptr]*param{}, byName: map[string]*param{}, byNode: map[*gorgonia.Node]*param{}}
}

// paramOf returns the state of the weight v, with its current elements. The weight's
// node may be nil. name is a function because Node.Name can allocate, and only a new
// weight needs it. The caller puts the weight's name before an error.
func (a *AdamW) paramOf(v gorgonia.Value, name func() string, node *gorgonia.Node) (*param, error) {
	raw, err := bytesOfValue(v)
	if err != nil {
		return nil, err
	}
	p := a.state.byAddress[v.Uintptr()]
	if p == nil {
		if p, err = a.bind(v, name(), node, len(raw)); err != nil {
			return nil, err
		}
	} else if err := p.fits(v); err != nil {
		return nil, err
	} else if !slices.Equal(stridesOf(v), stridesOf(p.value)) {
		return nil, fmt.Errorf("is another view of weight %q, must be the same tensor or share no memory with it", p.name)
	}
	p.value, p.weight = v, raw
	return p, nil
}

// bind finds the state for a tensor that the solver has not seen. If gorgonia.Let has
// put the tensor in a known node, it takes over that node's state. Otherwise it gets
// the restored state of its name, or a new state.
func (a *AdamW) bind(v gorgonia.Value, name string, node *gorgonia.Node, size int) (*param, error) {
	st := &a.state
	p := cmp.Or(st.byNode[node], st.byName[name])
	switch {
	case dense.IsHalf(v.Dtype()):
		return nil, fmt.Errorf("has dtype %v, which cannot be trained: call Weights.Widen before building the graph", v.Dtype())
	case !dense.IsFloat(v.Dtype()):
		return nil, fmt.Errorf("has dtype %v, must be float32 or float64", v.Dtype())
	case node != nil && !node.IsVar():
		return nil, errors.New("is computed or constant, must be an input")
	case p == nil:
		p = &param{name: name, dtype: v.Dtype(), shape: slices.Clone(v.Shape()), order: unordered}
		p.mean, p.variance = make([]byte, size), make([]byte, size)
	case p.value != nil && st.byNode[node] == nil:
		return nil, errors.New("holds another tensor than an earlier weight of that name: share the tensor, or use a solver for each model")
	}
	if err := p.fits(v); err != nil {
		return nil, err
	}

	p.noDecay, p.rateFactor = a.noDecay != nil && a.noDecay(p.name, slices.Clone(p.shape)), 1
	if a.rateFactor != nil {
		p.rateFactor = a.rateFactor(p.name, slices.Clone(p.shape))
	}
	if !isRate(p.rateFactor) {
		return nil, fmt.Errorf("has the rate factor %v, must have one that is finite and not negative", p.rateFactor)
	}

	if p.value != nil {
		delete(st.byAddress, p.value.Uintptr())
	}
	st.byAddress[v.Uintptr()] = p
	if name != "" {
		st.byName[name] = p
	}
	if node != nil {
		st.byNode[node] = p
	}
	if t := st.checkpoint[name]; t != nil && t.Uintptr() != v.Uintptr() {
		st.modelIsCopy = true
	}
	return p, nil
}

func (p *param) fits(v gorgonia.Value) error {
	if v.Dtype() != p.dtype || !v.Shape().Eq(p.shape) {
		return fmt.Errorf("is %v of shape %s, but the solver's state for it is %v of shape %v",
			v.Dtype(), dense.Format(v.Shape()), p.dtype, p.shape)
	}
	return nil
}

// checkOverlaps refuses tensors, in the model or seen earlier, that share some
// elements but start at different addresses. It sees only row-major tensors: other
// views can interleave without sharing any element, as the columns of a matrix do.
func (st *solverState) checkOverlaps(model []gorgonia.ValueGrad) error {
	type span struct {
		name string
		raw  []byte
	}
	var spans []span
	for _, p := range st.byAddress {
		spans = append(spans, span{describeWeight(p.name, p.order), p.weight})
	}
	for i, item := range model {
		if raw, err := bytesOfValue(item.Value()); err == nil {
			spans = append(spans, span{describeWeight(nameOfWeight(item), i), raw})
		}
	}
	slices.SortFunc(spans, func(a, b span) int {
		return cmp.Or(cmp.Compare(elem.Address(a.raw), elem.Address(b.raw)), cmp.Compare(len(a.raw), len(b.raw)))
	})
	for i := 1; i < len(spans); i++ {
		if a, b := spans[i-1], spans[i]; elem.Address(a.raw) != elem.Address(b.raw) && elem.Overlap(a.raw, b.raw) {
			return fmt.Errorf("weight %s overlaps weight %s, must be the same tensor or share no memory with it", b.name, a.name)
		}
	}
	return nil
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

// describeWeight names a weight in an error, by its index if it has no name.
func describeWeight(name string, index int) string {
	if name == "" {
		return fmt.Sprint(index)
	}
	return fmt.Sprintf("%q", name)
}
