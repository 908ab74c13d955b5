package introspect

import (
	"cmp"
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
// added to g, because gorgonia.Grad will erase most of the evidence. So that a graph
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
		if whole.Shape()[c.Axis] > slicePeriod && hasRepeatedSlices(whole, c.Axis) {
			return fmt.Errorf("gorgonia.Slice has merged parts of %s whose bounds are equal modulo %d: "+
				"use nn.Split or gorgonia.ByIndices, or if one part is meant, slice it once", whole.Name(), slicePeriod)
		}
	}
	return nil
}

// hasRepeatedSlices reports whether slices of an axis seem to have merged. The graph
// shows only that a slice was built again, which may be what the user meant. It
// counts as a merge if the repeats, each moved by some periods, would cover the start
// of the axis without a gap. For an input they must cover the whole axis, because
// every layer of a model may take the start of one table.
func hasRepeatedSlices(whole *gorgonia.Node, axis int) bool {
	var (
		taken, inOrder [slicePeriod]int // entries, by their index modulo the period
		total          int
		seen           = map[Cut]bool{}
		repeated       bool
	)
	length := whole.Shape()[axis]
	for _, reader := range Readers(whole) {
		if c, ok := cutOf(reader); ok && c.Axis == axis && c.Step == 1 && c.End-c.Start < length {
			for i := c.Start; i < c.End; i++ {
				taken[i%slicePeriod]++
				inOrder[total%slicePeriod]++
				total++
			}
			repeated, seen[c] = repeated || seen[c], true
		}
	}
	source := whole
	for isSlice(source) {
		source = operand(source, 0)
	}
	return repeated && taken == inOrder && (total == length || total < length && source.Op() != nil)
}

// checkMergedSliceUses looks for merged slices of n after gorgonia.Grad, which erases
// the record that a slice was built again. What remains is that a part of the axis is
// never read, and that the uses of the slices, some of them moved by whole periods,
// would cover the axis exactly.
func (g describedGraph) checkMergedSliceUses(n *gorgonia.Node) error {
	parts := g.differentiatedReaders(n)
	if len(parts) == 0 || !g.hasGradient(n) || !g.is(parts[0], Slice) {
		return nil
	}
	axis := g[parts[0]].Cut.Axis
	length := g[n].Shape[axis]
	if length <= slicePeriod {
		return nil
	}
	var (
		startingAt = map[int]*gorgonia.Node{}
		congruent  [slicePeriod]*gorgonia.Node // by their start modulo the period
		unplaced   = map[*gorgonia.Node]int{}  // uses
	)
	for _, part := range parts {
		c := g[part].Cut
		if !g.is(part, Slice) || c.Axis != axis || c.Step != 1 {
			return nil
		}
		startingAt[c.Start], congruent[c.Start%slicePeriod], unplaced[part] = part, part, g.uses(part)
	}
	at, moved := 0, false
	for at < length {
		part := cmp.Or(startingAt[at], congruent[at%slicePeriod])
		if unplaced[part] == 0 {
			return nil
		}
		c := g[part].Cut
		unplaced[part]--
		at, moved = at+c.End-c.Start, moved || c.Start != at
	}
	if at != length || !moved {
		return nil
	}
	return fmt.Errorf("one part of it is used several times and another never, as when gorgonia.Slice has merged parts "+
		"whose bounds are equal modulo %d: use nn.Split or gorgonia.ByIndices", slicePeriod)
}

// differentiatedReaders returns the readers of n that the cost depends on.
func (g describedGraph) differentiatedReaders(n *gorgonia.Node) (readers gorgonia.Nodes) {
	seen := map[*gorgonia.Node]bool{}
	for _, reader := range Readers(n) {
		if g[reader] != nil && g.hasGradient(reader) && !seen[reader] {
			readers, seen[reader] = append(readers, reader), true
		}
	}
	return readers
}

// uses counts the uses of n that the cost depends on. It looks past ops of one
// operand, because those merge along with n.
func (g describedGraph) uses(n *gorgonia.Node) (total int) {
	for _, reader := range g.differentiatedReaders(n) {
		switch operands := Operands(reader); {
		case g.is(reader, Custom): // this module's ops looked before Grad
			return 1
		case len(operands) == 1:
			total += g.uses(reader)
		default:
			total += count(operands, n)
		}
	}
	return max(total, 1)
}

// checkConcatGradient looks for an operand of a Concat that lacks its own slice of
// the result's gradient.
func (g describedGraph) checkConcatGradient(n *gorgonia.Node) error {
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
