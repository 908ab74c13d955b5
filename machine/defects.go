package machine

import (
	"fmt"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/graph"
)

// wrongGradients are the stock ops whose gradients are wrong, by the name of the
// op's type and a part of its printed form.
var wrongGradients = []struct{ kind, printed, name, instead string }{
	{"dropoutOp", "", "Dropout", "nn.Dropout"},
	{"elemUnaryOp", "invSqrt", "InverseSqrt", "nn.RMSNorm, nn.LayerNorm or Inverse(Sqrt(x))"},
	{"elemUnaryOp", "log2", "Log2", "Log, divided by ln 2"},
	{"linAlgBinOp", "⊗", "OuterProd", "Mul of a column and a row"},
	{"avgPoolOp", "", "AveragePool1D or 2D", "Mean, or Conv2d with a constant filter"},
}

// refuseDefects returns an error for the first node that Gorgonia gets wrong.
func refuseDefects(nodes gorgonia.Nodes) error {
	inGraph := make(map[*gorgonia.Node]bool, len(nodes))
	for _, n := range nodes {
		inGraph[n] = true
	}
	for _, n := range nodes {
		if isMisdeclared(n) {
			return fmt.Errorf("node %s: gorgonia.Slice miscounts its entries: make the range a multiple of the step, or use ByIndices", n.Name())
		}
		kind, fields := graph.Stock(n)
		if kind == "sparsemaxOp" && fields.FieldByName("axis").Int() == 0 {
			return fmt.Errorf("node %s: gorgonia.Sparsemax scrambles its result on axis 0: Transpose the operand, and give no axis", n.Name())
		}
		if isLogSumExp(n) {
			return fmt.Errorf("node %s: gorgonia.LogSumExp adds the maximum inside the logarithm: use Add(Log(Sum(Exp(Sub(x, m)))), m) with m = Max(x) instead", n.Name())
		}
		// A subgraph may leave the gradients out.
		if !inGraph[n.Deriv()] {
			continue
		}
		if kind == "ctcLossOp" && fields.FieldByName("reduction").Uint() == uint64(gorgonia.ReductionMean) && passesGradient(n, inGraph) {
			return fmt.Errorf("node %s: gorgonia.CTCLoss has a wrong gradient with ReductionMean: use ReductionSum instead", n.Name())
		}
		if kind == "concatOp" && hasMergedGradients(n, inGraph) {
			return fmt.Errorf("node %s: gorgonia.Concat gives one gradient to parts whose bounds are equal modulo %d: Reshape the parts so that the axis is shorter, as from [n,256] to [n,2,128]", n.Name(), graph.SlicePeriod)
		}
		for _, op := range wrongGradients {
			if kind == op.kind && strings.Contains(n.Op().String(), op.printed) && passesGradient(n, inGraph) {
				return fmt.Errorf("node %s: gorgonia.%s has a wrong gradient: use %s instead", n.Name(), op.name, op.instead)
			}
		}
		if isLate(n) {
			return fmt.Errorf("node %s: a second gorgonia.Grad has dropped its share of the gradient: call Grad once for a graph, on the sum of the costs, and write a derivative in a cost as a forward expression", n.Name())
		}
	}
	return graph.CheckSlices(nodes)
}

// isLogSumExp reports whether n is Log(Sum(Exp(x - m)) + m) with m = Max(x), which
// is what gorgonia.LogSumExp builds.
func isLogSumExp(n *gorgonia.Node) bool {
	var path gorgonia.Nodes
	for _, printed := range []string{"ln", "+", "Σ", "exp", "-"} {
		if kind, _ := graph.Stock(n); kind == "" || !strings.HasPrefix(n.Op().String(), printed) {
			return false
		}
		path, n = append(path, n), graph.Operands(n)[0]
	}
	m := graph.Operands(path[1])[1]
	kind, _ := graph.Stock(m)
	return kind == "maxOp" && graph.Operands(path[4])[1] == m
}

// passesGradient reports whether the graph computes a gradient for an operand of n.
func passesGradient(n *gorgonia.Node, inGraph map[*gorgonia.Node]bool) bool {
	for _, operand := range graph.Operands(n) {
		if inGraph[operand.Deriv()] {
			return true
		}
	}
	return false
}

// isLate reports whether n got its gradient after all its operands had theirs.
// Grad passes over a node that has one, so n's gradient has then gone nowhere.
func isLate(n *gorgonia.Node) bool {
	op, ok := n.Op().(gorgonia.SDOp)
	if !ok {
		return false
	}
	operands, late := graph.Operands(n), false
	for i, differentiable := range op.DiffWRT(len(operands)) {
		if !differentiable || i >= len(operands) || operands[i].Deriv() == nil {
			continue
		}
		// An older node is the right gradient where Gorgonia cancels two negations,
		// and where a user's op stops the gradient with a constant.
		d := operands[i].Deriv()
		if d.ID() >= n.Deriv().ID() || graph.Operands(n.Deriv()).Contains(d) || len(graph.Operands(d)) == 0 {
			return false
		}
		late = true
	}
	return late
}
