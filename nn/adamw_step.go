package nn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// These limits keep float32 within its range, with room for a sum of many terms.
const (
	maxFloat32Norm = 1e18 // of a clipped gradient, which is squared
	maxFloat32Term = 1e30 // of a weighted gradient that is added to a sum

	minRunWeight, maxRunWeight = 1e-12, 1e12
)

// accumulate adds the model's gradients, times weight, to the sums. If
// thenUpdate is set, weight is 1, and it also updates the weights.
func (a *AdamW) accumulate(model []gorgonia.ValueGrad, weight float64, thenUpdate bool) error {
	tied, err := a.gather(model)
	if err == nil && thenUpdate {
		err = a.bindRestored()
	}
	if err != nil {
		return err
	}
	defer a.zeroGradients()

	norm, err := a.pass.norm(a.gradients)
	if err != nil {
		return err
	}
	needsSums := !thenUpdate || tied || a.state.accumulated > 0
	tooLarge := min(norm, a.clipNorm) > maxFloat32Norm || needsSums && weight*norm > maxFloat32Term
	if tooLarge && slices.ContainsFunc(a.gradients, func(g paramGradient) bool { return g.dtype == tensor.Float32 }) {
		return fmt.Errorf("the gradients' norm is %.3g, so large that float32 could get a result that %w", norm, ErrNotFinite)
	}
	if weight == 0 {
		return nil
	}

	a.state.accumulated += weight
	for i, g := range a.gradients {
		if g.order == unordered {
			g.order, a.state.params = len(a.state.params), append(a.state.params, g.param)
		}
		if thenUpdate && len(g.nodes) == 1 && len(g.sum) == 0 {
			g.inPlace = g.raw
			continue
		}
		// One gradient at a time, since those of tied nodes have the same sum.
		if cap(g.sum) == 0 {
			g.sum = make([]byte, 0, len(g.raw))
		}
		a.pass.factor = weight
		a.pass.run(addToSum, a.gradients[i:i+1])
		g.sum = g.sum[:len(g.raw)]
	}
	if !thenUpdate {
		return nil
	}
	if needsSums {
		return a.updateFromSums()
	}
	a.update(a.gradients, norm)
	return nil
}

// gather lists the model's gradients in the order of their params, and reports
// whether any weight has several.
func (a *AdamW) gather(model []gorgonia.ValueGrad) (tied bool, err error) {
	if len(model) == 0 {
		return false, errors.New("AdamW has no weights to update")
	}
	allKnown := true
	for i, item := range model {
		if node, isNode := item.(*gorgonia.Node); item == nil || isNode && node == nil {
			return false, fmt.Errorf("weight %d is nil, must be a node", i)
		}
		if item.Value() == nil {
			return false, fmt.Errorf("weight %s has no value, must be an input that holds a tensor", describeWeight(nameOfWeight(item), i))
		}
		if _, err := bytesOfValue(item.Value()); err != nil {
			return false, fmt.Errorf("weight %s %w", describeWeight(nameOfWeight(item), i), err)
		}
		allKnown = allKnown && a.state.byAddress[item.Value().Uintptr()] != nil
	}
	if !allKnown {
		if err := a.state.checkOverlaps(model); err != nil {
			return false, err
		}
	}

	for i, item := range model {
		node, _ := item.(*gorgonia.Node)
		p, err := a.paramOf(item.Value(), func() string { return nameOfWeight(item) }, node)
		if err != nil {
			return false, fmt.Errorf("weight %s %w", describeWeight(nameOfWeight(item), i), err)
		}
		if node != nil && slices.Contains(p.nodes, node) {
			continue
		}
		g := paramGradient{param: p, index: i}
		if g.raw, g.dual, err = p.gradientOf(item); err != nil {
			return false, fmt.Errorf("the gradient of weight %s %w", describeWeight(p.name, i), err)
		}
		a.gradients, p.nodes = append(a.gradients, g), append(p.nodes, node)
		tied = tied || len(p.nodes) > 1
	}
	slices.SortStableFunc(a.gradients, func(x, y paramGradient) int { return cmp.Compare(x.order, y.order) })
	return tied, a.state.checkNames(a.gradients)
}

// gradientOf returns the elements of a weight's gradient, and also their value if the
// machine's next run would add to it. The caller puts "the gradient" before an error.
func (p *param) gradientOf(item gorgonia.ValueGrad) (raw []byte, dual gorgonia.Value, err error) {
	v, err := item.Grad()
	if err != nil || v == nil {
		return nil, nil, errors.New("is missing: call gorgonia.Grad and run the graph first, " +
			"and if machines share their gradients, pass the nodes of the one that ran last")
	}
	if raw, err = bytesOfValue(v); err != nil {
		return nil, nil, err
	}
	// Only the size is checked, because Reshape leaves a LispMachine's gradients in the wrong shape.
	if v.Dtype() != p.dtype || len(raw) != len(p.mean) {
		return nil, nil, fmt.Errorf("is %v of shape %v, must be %v of shape %v", v.Dtype(), v.Shape(), p.dtype, p.shape)
	}
	// The value of a gradient node must not be zeroed. Each run overwrites it, and
	// it may be a constant, or the gradient of another weight too.
	if node, ok := item.(*gorgonia.Node); ok && node.Deriv() != nil && node.Deriv().Value() == v {
		return raw, nil, nil
	}
	return raw, v, nil
}

// zeroGradients clears the gradients that the machine's next run would add to.
func (a *AdamW) zeroGradients() {
	for _, g := range a.gradients {
		if g.dual != nil {
			clear(g.raw)
			graph.Store(g.dual, g.raw)
		}
	}
}

// dropGradients ends a call, so that the solver does not keep a machine's memory alive.
func (a *AdamW) dropGradients() {
	for _, g := range a.gradients {
		clear(g.nodes)
		g.nodes, g.inPlace = g.nodes[:0], nil
	}
	clear(a.gradients)
	clear(a.totals)
	a.gradients, a.totals = a.gradients[:0], a.totals[:0]
}

// updateFromSums updates every weight that has had a gradient since the last update.
// Sums that are not finite, as from a damaged file, are dropped so that training can go on.
func (a *AdamW) updateFromSums() error {
	for i, p := range a.state.params {
		if p.inPlace != nil {
			a.totals = append(a.totals, paramGradient{param: p, raw: p.inPlace, index: i})
		} else if len(p.sum) > 0 {
			a.totals = append(a.totals, paramGradient{param: p, raw: p.sum, index: i})
			p.sum = p.sum[:0]
			p.weight, _ = bytesOfValue(p.value) // the copy of a strided tensor may be out of date
		}
	}
	norm, err := a.pass.norm(a.totals)
	if err == nil {
		a.update(a.totals, norm)
	}
	a.state.accumulated = 0
	return err
}

// update takes one step from the sums of the gradients, which have the given norm.
func (a *AdamW) update(sums []paramGradient, norm float64) {
	a.norm = norm / a.state.accumulated
	a.pass.step = vecmath.AdamStep{
		Rate: a.rate, Beta1: a.beta1, Beta2: a.beta2, Epsilon: a.epsilon, Decay: a.decay,
		GradScale: min(1, a.clipNorm/(a.norm+1e-6)) / a.state.accumulated,
	}
	for _, g := range sums {
		g.steps++
	}
	a.pass.run(updateWeight, sums)
	for _, g := range sums {
		graph.Store(g.value, g.weight)
	}
	a.state.accumulated, a.state.checkpoint = 0, nil
}
