package introspect

import (
	"math"
	"slices"

	"gorgonia.org/gorgonia"
)

// Needed returns the nodes and all that they depend on, in the order of [Sorted],
// without the gradients that nobody asked for and without what only those need.
//
// gorgonia.Grad builds a gradient for every operand of an op, such as a frozen
// weight or the data. It puts each in a group, and links only those that lead to
// a requested one to their nodes, through Node.Deriv.
func Needed(nodes, keep gorgonia.Nodes) gorgonia.Nodes {
	sorted := Sorted(nodes)
	needed, hasReader := map[*gorgonia.Node]bool{}, map[*gorgonia.Node]bool{}
	for _, n := range keep {
		needed[n] = true
	}
	firstGradient := firstGradientID(sorted)
	for _, n := range slices.Backward(sorted) { // each after its readers
		needed[n] = needed[n] || n.Op() == nil || n.Deriv() != nil || len(n.DerivOf()) > 0 ||
			mayBeUsers(n, firstGradient, hasReader[n])
		for _, operand := range Operands(n) {
			hasReader[operand] = true
			needed[operand] = needed[operand] || needed[n]
		}
	}
	return slices.DeleteFunc(sorted, func(n *gorgonia.Node) bool { return !needed[n] })
}

// mayBeUsers reports whether the user may have built n and expect its value. A
// node can be both the user's and a part of a gradient, since equal nodes merge.
func mayBeUsers(n *gorgonia.Node, firstGradient int64, hasReader bool) bool {
	if n.ID() < firstGradient || !hasReader && !inGradientGroup(n) {
		return true
	}
	// Only scalars and nodes without a reader have values after a run.
	return (n.IsScalar() || !hasReader) && len(Operands(n)) > 0 && builtTwice(n)
}

// firstGradientID returns the ID of the first gradient that Grad computed. The
// user built nearly all older nodes.
func firstGradientID(nodes gorgonia.Nodes) int64 {
	first := int64(math.MaxInt64)
	for _, n := range nodes {
		if inGradientGroup(n) && len(Operands(n)) > 0 {
			first = min(first, n.ID())
		}
	}
	return first
}

func inGradientGroup(n *gorgonia.Node) bool {
	group := *nodeGroup.of(n)
	return group == "gradients" || group == "undifferentiated nodes"
}
