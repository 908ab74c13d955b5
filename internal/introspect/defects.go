package introspect

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// CheckDefects returns an error, which names a node, if Gorgonia has built a wrong
// graph out of ops that are right by themselves. The nodes must come from [Needed].
func (g Graph) CheckDefects() error {
	for _, n := range g.Nodes {
		for _, check := range defects {
			if err := check(g, n); err != nil {
				return Blame(n, err)
			}
		}
		if err := g.checkMergedSliceUses(n); err != nil { // it names the node itself
			return err
		}
	}
	return checkSlices(g.Nodes)
}

// defects has a check for each way in which Gorgonia builds a wrong graph.
var defects = []func(Graph, *gorgonia.Node) error{
	Graph.checkMergedNodes,
	Graph.checkLogOfSoftmax,
	Graph.checkLogSumExp,
	Graph.checkNorm,
	Graph.checkGradientFormula,
	Graph.checkAt,
	Graph.checkConcatGradient,
	Graph.checkSecondGrad,
}

func (g Graph) is(n *gorgonia.Node, kind Kind) bool {
	return g.Descriptions[n] != nil && g.Descriptions[n].Kind == kind
}

func (g Graph) isUnary(n *gorgonia.Node, f vecmath.Unary) bool {
	return g.is(n, Unary) && g.Descriptions[n].Unary == f
}

func (g Graph) isBinary(n *gorgonia.Node, f vecmath.Binary) bool {
	return g.is(n, Binary) && g.Descriptions[n].Binary == f
}

// hasGradient reports whether the graph computes the gradient of n.
func (g Graph) hasGradient(n *gorgonia.Node) bool { return g.Descriptions[n.Deriv()] != nil }

// passesGradient reports whether the graph computes a gradient through n.
func (g Graph) passesGradient(n *gorgonia.Node) bool {
	return g.hasGradient(n) && slices.ContainsFunc(Operands(n), g.hasGradient)
}

// operand returns operand i of n, or nil if there is none.
func operand(n *gorgonia.Node, i int) *gorgonia.Node {
	if n == nil || i >= len(Operands(n)) {
		return nil
	}
	return Operands(n)[i]
}

// checkMergedNodes looks for nodes that were built twice and cannot be meant as one.
// Gorgonia tells inputs apart by type, shape and name alone, and counts random nodes
// as inputs.
func (g Graph) checkMergedNodes(n *gorgonia.Node) error {
	switch {
	case g.Descriptions[n].Random && (builtTwice(n) || sharesHash(n)): // renaming them keeps them apart, but not their readers
		return errors.New("random nodes of one dtype and shape merge: give each its own shape and Reshape it, or Slice one larger node")
	case g.is(n, Variable) && *nodeName.of(n) == "" && builtTwice(n):
		return fmt.Errorf("inputs of shape %v that have no name have merged: give each its own gorgonia.WithName", g.Descriptions[n].Shape)
	case g.is(n, Dropout) && builtTwice(n):
		return errors.New("two calls of gorgonia.Dropout on one node have merged, and share a mask: use nn.Dropout")
	}
	return nil
}

// checkNorm looks for Pow(Sum(Pow(x, p)), 1/p) with an odd p, where x may be negative.
func (g Graph) checkNorm(n *gorgonia.Node) error {
	sum := operand(n, 0)
	powers := operand(sum, 0)
	if !g.isBinary(n, vecmath.OpPow) || !g.is(sum, Sum) || !g.isBinary(powers, vecmath.OpPow) {
		return nil
	}
	x, p, inverse := operand(powers, 0), g.constant(operand(powers, 1)), g.constant(operand(n, 1))
	neverNegative := []vecmath.Unary{vecmath.OpAbs, vecmath.OpSquare, vecmath.OpSqrt, vecmath.OpExp, vecmath.OpSigmoid, vecmath.OpSoftplus}
	if math.Abs(math.Mod(p, 2)) == 1 && math.Abs(p*inverse-1) < 1e-6 && (!g.is(x, Unary) || !slices.Contains(neverNegative, g.Descriptions[x].Unary)) {
		return fmt.Errorf("gorgonia.Norm takes no absolute value when p is %v: use Norm(Abs(x), axis, p)", p)
	}
	return nil
}

// constant returns the value of a scalar float constant, and otherwise NaN.
func (g Graph) constant(n *gorgonia.Node) float64 {
	if g.is(n, Constant) {
		switch v := n.Value().(type) {
		case *gorgonia.F32:
			return float64(*v)
		case *gorgonia.F64:
			return float64(*v)
		}
	}
	return math.NaN()
}

// checkLogSumExp looks for Log(Sum(Exp(x - m)) + m) with m = Max(x).
func (g Graph) checkLogSumExp(n *gorgonia.Node) error {
	add := operand(n, 0)
	sum, m := operand(add, 0), operand(add, 1)
	exp := operand(sum, 0)
	sub := operand(exp, 0)
	if g.isUnary(n, vecmath.OpLog) && g.isBinary(add, vecmath.OpAdd) && g.is(sum, Sum) && g.is(m, Max) &&
		g.isUnary(exp, vecmath.OpExp) && g.isBinary(sub, vecmath.OpSub) && operand(sub, 1) == m {
		return errors.New("gorgonia.LogSumExp adds the maximum inside the logarithm: use Add(Log(Sum(Exp(Sub(x, m)))), m) with m = Max(x) instead")
	}
	return nil
}

// checkGradientFormula looks for the ops that Gorgonia differentiates by a wrong formula.
func (g Graph) checkGradientFormula(n *gorgonia.Node) error {
	var name, instead string
	switch {
	case !g.passesGradient(n):
		return nil
	case g.isUnary(n, vecmath.OpInverseSqrt):
		name, instead = "InverseSqrt", "nn.RMSNorm, nn.LayerNorm or Inverse(Sqrt(x))"
	case g.isUnary(n, vecmath.OpLog2):
		name, instead = "Log2", "Log, divided by ln 2"
	case g.is(n, Product) && productForm(fieldsOf(n.Op())) == outerProduct:
		name, instead = "OuterProd", "Mul of a column and a row"
	default:
		return nil
	}
	return fmt.Errorf("gorgonia.%s has a wrong gradient: use %s instead", name, instead)
}

// checkAt looks for an At on a path from a differentiated input to the cost. Grad
// takes its result for a constant.
func (g Graph) checkAt(n *gorgonia.Node) error {
	if typeName(n.Op()) == "atOp" && g.leadsToCost(n, map[*gorgonia.Node]bool{}) && slices.ContainsFunc(Sorted(Operands(n)), g.hasGradient) {
		return errors.New("gorgonia.At has no gradient, and Grad has left out its share: use Slice")
	}
	return nil
}

// leadsToCost reports whether a node that has a gradient depends on n.
func (g Graph) leadsToCost(n *gorgonia.Node, seen map[*gorgonia.Node]bool) bool {
	seen[n] = true
	return slices.ContainsFunc(Readers(n), func(reader *gorgonia.Node) bool {
		return g.Descriptions[reader] != nil && !seen[reader] && (g.hasGradient(reader) || g.leadsToCost(reader, seen))
	})
}

// checkSecondGrad looks for a node that got its gradient after all its operands
// had theirs. Grad skips a node that has a gradient, so the new one was dropped.
func (g Graph) checkSecondGrad(n *gorgonia.Node) error {
	op, ok := n.Op().(gorgonia.SDOp)
	if !ok || !g.hasGradient(n) {
		return nil
	}
	operands, dropped := Operands(n), false
	for i, differentiable := range op.DiffWRT(len(operands)) {
		if !differentiable || i >= len(operands) || operands[i].Deriv() == nil {
			continue
		}
		// An older node is the right gradient where Gorgonia cancels two negations,
		// and where a user's op stops the gradient with a constant.
		d := operands[i].Deriv()
		if d.ID() >= n.Deriv().ID() || Operands(n.Deriv()).Contains(d) || len(Operands(d)) == 0 {
			return nil
		}
		dropped = true
	}
	if dropped {
		return errors.New("a second gorgonia.Grad has dropped its share of the gradient: call Grad once for a graph, on the sum of the costs, and write a derivative in a cost as a forward expression")
	}
	return nil
}
