package machine

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/graph"
)

// isMisdeclared reports whether n is a stepped slice of another size than its node.
func isMisdeclared(n *gorgonia.Node) bool {
	c, ok := graph.CutOf(n)
	if !ok || c.Step <= 1 {
		return false
	}
	from, entries := graph.Operands(n)[0], (c.End-c.Start+c.Step-1)/c.Step
	return from.DataSize()/from.Shape()[c.Axis]*entries != max(1, n.DataSize())
}

// hasMergedGradients reports whether an operand of a gorgonia.Concat lacks its own
// slice of the result's gradient.
func hasMergedGradients(n *gorgonia.Node, inGraph map[*gorgonia.Node]bool) bool {
	_, op := graph.Stock(n)
	axis, made := int(op.FieldByName("axis").Int()), map[[2]int]bool{}
	for _, reader := range graph.Readers(n.Deriv()) {
		if c, ok := graph.CutOf(reader); ok && c.Axis == axis {
			made[[2]int{c.Start, c.End}] = true
		}
	}
	start := 0
	for _, operand := range graph.Operands(n) {
		end := start + operand.Shape()[axis]
		if inGraph[operand.Deriv()] && !made[[2]int{start, end}] {
			return true
		}
		start = end
	}
	return false
}
