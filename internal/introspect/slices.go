package introspect

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// slicePeriod is the modulus of the bounds in the hash of a gorgonia.Slice. If the
// bounds of two slices of a node agree modulo it, both become the first slice.
const slicePeriod = 256

// A slicer is the op of a gorgonia.Slice or of its gradient. Nil bounds take the whole axis.
type slicer interface{ IsSlice() tensor.Slice }

func isSlice(n *gorgonia.Node) bool {
	_, ok := n.Op().(slicer)
	return ok && len(Operands(n)) == 1
}

// WatchSlices returns a function that reports whether the bounds of a slice among the
// nodes have changed since now, as gorgonia.UnsafeLet can do. Their descriptions are
// then out of date. The function allocates nothing.
func WatchSlices(nodes gorgonia.Nodes) (changed func() bool) {
	type watched struct {
		op     slicer
		bounds Cut
	}
	boundsOf := func(op slicer) Cut {
		if s := op.IsSlice(); s != nil {
			return Cut{Start: s.Start(), End: s.End(), Step: s.Step()}
		}
		return Cut{}
	}
	var list []watched
	for _, n := range nodes {
		if op, ok := n.Op().(slicer); ok {
			list = append(list, watched{op, boundsOf(op)})
		}
	}
	return func() bool {
		return slices.ContainsFunc(list, func(w watched) bool { return boundsOf(w.op) != w.bounds })
	}
}

// cutOf reports false unless n is a valid gorgonia.Slice.
func cutOf(n *gorgonia.Node) (Cut, bool) {
	if !isSlice(n) {
		return Cut{}, false
	}
	d, err := Describe(n)
	return d.Cut, err == nil
}

// CheckNewSlices looks for merged slices before a node with the given operands is
// added to g, because gorgonia.Grad may erase most of the evidence. So that a graph
// takes linear time to build, it looks only near the operands, and near the nodes
// that are newer than the last one for which isChecked holds.
func CheckNewSlices(g *gorgonia.ExprGraph, operands gorgonia.Nodes, isChecked func(*gorgonia.Node) bool) error {
	operands = slices.Clone(operands)
	for _, n := range slices.Backward(g.AllNodes()) {
		if isChecked(n) {
			break
		}
		operands = append(append(operands, n), Operands(n)...)
	}
	// The nodes that follow a merged slice, such as a Reshape, merge too, and so are not new.
	const depth = 8
	var near gorgonia.Nodes
	for _, n := range operands {
		for i := 0; i < depth && n != nil && !isChecked(n); i, n = i+1, operand(n, 0) {
			near = append(near, n)
		}
	}
	return checkSlices(near)
}

// checkSlices returns an error if a slice among the nodes stands for several parts
// of its operand.
func checkSlices(nodes gorgonia.Nodes) error {
	type axisOf struct {
		whole *gorgonia.Node
		axis  int
	}
	seen := map[axisOf]bool{}
	for _, n := range nodes {
		c, ok := cutOf(n)
		whole := operand(n, 0)
		if !ok || seen[axisOf{whole, c.Axis}] {
			continue
		}
		seen[axisOf{whole, c.Axis}] = true
		if err := checkRepeatedSlices(whole, c.Axis); err != nil {
			return err
		}
	}
	return nil
}

// checkConcatGradient looks for an operand of a Concat that lacks its own slice of
// the result's gradient.
func (g Graph) checkConcatGradient(n *gorgonia.Node) error {
	if !g.is(n, Concat) || !g.hasGradient(n) {
		return nil
	}
	axis, made := fieldsOf(n.Op()).int("axis"), map[Cut]bool{}
	for _, reader := range Readers(n.Deriv()) {
		if c, ok := cutOf(reader); ok {
			made[c] = true
		}
	}
	start := 0
	for _, part := range Operands(n) {
		end := start + part.Shape()[axis]
		if g.hasGradient(part) && !made[Cut{axis, start, end, 1}] {
			return fmt.Errorf("gorgonia.Concat gives one gradient to parts whose bounds are equal modulo %d: "+
				"Reshape the parts so that the axis is shorter, as from [n,256] to [n,2,128]", slicePeriod)
		}
		start = end
	}
	return nil
}
