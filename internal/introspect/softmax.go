package introspect

import (
	"errors"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// gorgonia.Log of a SoftMax makes no node. It turns the SoftMax itself into a
// LogSoftMax and returns that, so every other reader gets logarithms too. The node
// is then the same as one from LogSoftMax, and only its readers can give it away.

func (g Graph) isLogSoftmax(n *gorgonia.Node) bool { return g.is(n, Softmax) && g.Descriptions[n].Log }

// checkLogOfSoftmax looks for a reader of a LogSoftMax that was meant to get probabilities.
func (g Graph) checkLogOfSoftmax(n *gorgonia.Node) error {
	a, b := operand(n, 0), operand(n, 1)
	switch {
	case g.isBinary(n, vecmath.OpPow) && g.isLogSoftmax(a) && g.passesGradient(n):
		return errors.New("the gradient of gorgonia.Pow turns a SoftMax that it reads into a LogSoftMax, and the graph cannot show which was meant: " +
			"use Square or Cube, or Exp(Mul(LogSoftMax(x), p))")
	case g.is(n, Read) && g.isLogSoftmax(a) && wasReadAsSoftmax(n),
		g.is(n, SoftmaxGrad) && n.Hashcode() != nodeHash(n.Op(), n.Type(), n.Shape(), Operands(n)),    // Log came after Grad
		g.is(n, Binary) && g.isLogSoftmax(a) && a == b && !inGradientGroup(n),                         // s · Log(s)
		g.isUnary(n, vecmath.OpLog1p) && g.isUnary(a, vecmath.OpNeg) && g.isLogSoftmax(operand(a, 0)), // Log(1 - s) in BinaryXent
		g.isBinary(n, vecmath.OpMul) && g.hasLogOfProduct(a, b):
		return errors.New("gorgonia.Log has turned a SoftMax that this node reads into a LogSoftMax: " +
			"write l = LogSoftMax(x), and Exp(l) for the probabilities (or Square(l), if l·l is meant)")
	}
	return nil
}

// wasReadAsSoftmax goes by the name of a Read, which prints its operand as it was then.
func wasReadAsSoftmax(read *gorgonia.Node) bool {
	return strings.Contains(read.Name(), strings.Replace(operand(read, 0).Op().String(), "true", "false", 1))
}

// hasLogOfProduct reports whether the graph has the sum that gorgonia.Log makes of
// the product of a and b, if either is a SoftMax.
func (g Graph) hasLogOfProduct(a, b *gorgonia.Node) bool {
	isLogOf := func(term, factor *gorgonia.Node) bool {
		return g.isLogSoftmax(factor) && term == factor || g.isUnary(term, vecmath.OpLog) && operand(term, 0) == factor
	}
	return slices.ContainsFunc(gorgonia.Nodes{a, b}, func(factor *gorgonia.Node) bool {
		return g.isLogSoftmax(factor) && slices.ContainsFunc(Readers(factor), func(sum *gorgonia.Node) bool {
			return g.isBinary(sum, vecmath.OpAdd) && isLogOf(operand(sum, 0), a) && isLogOf(operand(sum, 1), b)
		})
	})
}
