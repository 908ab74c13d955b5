package paired

import (
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// A step adds a random op on x, and whatever else the op needs. It returns nil if
// it does not apply to x.
type step func(g *Graph, x *Value) *Value

// allSteps lists the steps to choose from. Repeating a step makes it likelier.
var allSteps = []step{
	smoothStep, smoothStep, smoothStep, smoothStep, roundingStep, kinkStep, dropoutStep,
	arithmeticStep, arithmeticStep, arithmeticStep, arithmeticStep, arithmeticStep, powerStep, comparisonStep, extremeStep,
	reshapeStep, reshapeStep, transposeStep, transposeStep, sliceStep, sliceStep, concatStep, byIndicesStep,
	reductionStep, reductionStep, softmaxStep, softmaxStep, mulStep, mulStep, batchedStep, batchedStep,
	layerStep, layerStep, rotationStep,
}

type (
	unaryFunc  = func(x *gorgonia.Node) (*gorgonia.Node, error)
	binaryFunc = func(a, b *gorgonia.Node) (*gorgonia.Node, error)
)

// A smooth function has a derivative, which slope gives from x and y = f(x).
type smooth struct {
	name     string
	node     unaryFunc
	f        func(x float64) float64
	slope    func(x, y float64) float64
	positive bool // its operand must be positive
}

var square = smooth{"Square", gorgonia.Square, func(x float64) float64 { return x * x }, func(x, _ float64) float64 { return 2 * x }, false}

var tanh = smooth{"Tanh", gorgonia.Tanh, math.Tanh, func(_, y float64) float64 { return 1 - y*y }, false}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

var smoothFunctions = []smooth{
	square, tanh,
	{"Neg", gorgonia.Neg, func(x float64) float64 { return -x }, func(_, _ float64) float64 { return -1 }, false},
	{"Cube", gorgonia.Cube, func(x float64) float64 { return x * x * x }, func(x, _ float64) float64 { return 3 * x * x }, false},
	{"Sin", gorgonia.Sin, math.Sin, func(x, _ float64) float64 { return math.Cos(x) }, false},
	{"Cos", gorgonia.Cos, math.Cos, func(x, _ float64) float64 { return -math.Sin(x) }, false},
	{"Exp", gorgonia.Exp, math.Exp, func(_, y float64) float64 { return y }, false},
	{"Expm1", gorgonia.Expm1, math.Expm1, func(x, _ float64) float64 { return math.Exp(x) }, false},
	{"Sigmoid", gorgonia.Sigmoid, sigmoid, func(_, y float64) float64 { return y * (1 - y) }, false},
	{"Softplus", gorgonia.Softplus, func(x float64) float64 { return math.Log1p(math.Exp(x)) }, func(x, _ float64) float64 { return sigmoid(x) }, false},
	{"Log", gorgonia.Log, math.Log, func(x, _ float64) float64 { return 1 / x }, true},
	{"Log2", gorgonia.Log2, math.Log2, func(x, _ float64) float64 { return 1 / (x * math.Ln2) }, true},
	{"Log1p", gorgonia.Log1p, math.Log1p, func(x, _ float64) float64 { return 1 / (1 + x) }, true},
	{"Sqrt", gorgonia.Sqrt, math.Sqrt, func(_, y float64) float64 { return 0.5 / y }, true},
	{"Inverse", gorgonia.Inverse, func(x float64) float64 { return 1 / x }, func(_, y float64) float64 { return -y * y }, true},
	{"InverseSqrt", gorgonia.InverseSqrt, func(x float64) float64 { return 1 / math.Sqrt(x) }, func(x, y float64) float64 { return -0.5 * y / x }, true},
}

func (g *Graph) unary(name string, f unaryFunc, x *Value, y *reference.Tensor, exact bool) *Value {
	return g.apply(op{name: name, node: func() (*gorgonia.Node, error) { return f(x.Node) }, reference: y, exact: exact}, x)
}

func (g *Graph) smooth(f smooth, x *Value) *Value {
	return g.unary(f.name, f.node, x, x.Reference.Map(f.f, f.slope), f.name == "Neg")
}

func smoothStep(g *Graph, x *Value) *Value {
	f := choose(g, smoothFunctions...)
	if f.name == "Log2" || f.name == "InverseSqrt" { // the machine refuses their gradients, which are wrong
		frozen := g.input(x.shape()...)
		frozen.trained = false
		return g.binary(product, x, g.smooth(f, g.positive(frozen)))
	}
	if f.positive {
		x = g.positive(x)
	}
	return g.smooth(f, x)
}

// positive returns a function of x that is at least a half. The result is a sum,
// because Gorgonia's Log rewrites an operand that is a softmax or a product with one.
func (g *Graph) positive(x *Value) *Value {
	if x.dropped || slices.Min(x.Reference.Data) < 0 {
		x = g.smooth(square, x)
	}
	return g.binary(add, x, g.constant(0.5))
}

func sign(x float64) float64 { return indicator(x > 0) - indicator(x < 0) }

// constantOf returns f of each element of x, with no gradient.
func constantOf(x *Value, f func(float64) float64) *reference.Tensor {
	return reference.Constant(x.Reference, x.Reference, func(x, _ float64) float64 { return f(x) })
}

func roundingStep(g *Graph, x *Value) *Value {
	if !g.apart(x, &Value{Reference: constantOf(x, math.Round), exact: true}) {
		return nil
	}
	var y *Value
	switch g.Random.IntN(3) {
	case 0:
		y = g.unary("Sign", gorgonia.Sign, x, constantOf(x, sign), true)
	case 1:
		y = g.unary("Ceil", gorgonia.Ceil, x, constantOf(x, math.Ceil), true)
	default:
		y = g.unary("Floor", gorgonia.Floor, x, constantOf(x, math.Floor), true)
	}
	return g.withGradient(y, x)
}

// withGradient takes a y that has no gradient. It usually returns y times x, which has
// one, and sometimes y itself.
func (g *Graph) withGradient(y, x *Value) *Value {
	if y.exact = true; g.oneIn(4) || !slices.Equal(x.shape(), y.shape()) {
		return y
	}
	return g.binary(product, y, x)
}

// kinkStep adds a function that is linear on each side of 0.
func kinkStep(g *Graph, x *Value) *Value {
	if !g.apart(x, g.constant(0)) {
		return nil
	}
	if g.oneIn(2) {
		return g.unary("Abs", gorgonia.Abs, x, reference.Mul(x.Reference, constantOf(x, sign)), true)
	}
	passes := constantOf(x, func(x float64) float64 { return indicator(x >= 0) })
	return g.unary("Rectify", gorgonia.Rectify, x, reference.Mul(x.Reference, passes), true)
}

// dropoutStep drops from positive numbers, so that the zeros of the result show the mask.
func dropoutStep(g *Graph, x *Value) *Value {
	if x.rank() == 0 || g.oneIn(2) {
		return nil
	}
	if x = g.positive(x); g.droppedFrom[x.Node] {
		return nil
	}
	g.droppedFrom[x.Node] = true
	p := choose(g, 0, 0.125, 0.5)
	factors := slices.Repeat([]float64{1 / (1 - p)}, x.size())
	y := g.apply(op{
		name: "Dropout", settings: fmt.Sprint(p),
		node:      func() (*gorgonia.Node, error) { return gorgonia.Dropout(x.Node, p) },
		reference: reference.Mul(x.Reference, g.tape.Input(factors, x.shape()...)),
	}, x)
	y.dropped = true
	g.Kept, g.dropouts = append(g.Kept, y), append(g.dropouts, dropout{y, factors, p})
	return y
}

// A binary function works on each pair of elements.
type binary struct {
	name      string
	node      binaryFunc
	reference func(a, b *reference.Tensor) *reference.Tensor
}

var (
	add        = binary{"Add", gorgonia.Add, reference.Add}
	difference = binary{"Sub", gorgonia.Sub, reference.Sub}
	product    = binary{"HadamardProd", gorgonia.HadamardProd, reference.Mul}
	quotient   = binary{"HadamardDiv", gorgonia.HadamardDiv, reference.Div}
	power      = binary{"Pow", gorgonia.Pow, reference.Pow}
)

// binary applies f, after gorgonia.Broadcast if the shapes differ and neither is a scalar.
func (g *Graph) binary(f binary, a, b *Value) *Value {
	// The machine refuses this, because s · Log(s) of a SoftMax s gives the same graph.
	if a.Node == b.Node && (a.Op == "LogSoftMax" || b.Op == "LogSoftMax") {
		b = g.smooth(square, b)
	}
	left, right := graphtest.BroadcastAxes(a.shape(), b.shape())
	o := op{name: f.name, reference: f.reference(a.Reference, b.Reference), node: func() (*gorgonia.Node, error) {
		a, b, err := gorgonia.Broadcast(a.Node, b.Node, gorgonia.NewBroadcastPattern(left, right))
		if err != nil {
			return nil, err
		}
		return f.node(a, b)
	}}
	if left != nil || right != nil {
		o.name, o.settings = "Broadcast"+f.name, fmt.Sprintf("%d, %d", left, right)
	}
	return g.apply(o, a, b)
}

// operands returns x and something that broadcasts with it, in either order.
func (g *Graph) operands(x *Value) (a, b *Value) {
	switch g.Random.IntN(6) {
	case 0:
		b = g.constant(choose(g, -1.5, 0.5, 2, 0.3))
	case 1:
		b = g.like()
	case 2, 3:
		shape := slices.Clone(x.shape())
		for axis := range min(len(shape), 4) { // Gorgonia broadcasts on four axes at most
			if shape[axis] == 1 && x.size() <= g.elements {
				shape[axis] = g.length(3)
			} else if g.oneIn(2) {
				shape[axis] = 1
			}
		}
		b = g.like(shape...)
	default:
		b = g.like(x.shape()...)
	}
	if g.oneIn(2) {
		return b, x
	}
	return x, b
}

func arithmeticStep(g *Graph, x *Value) *Value {
	a, b := g.operands(x)
	if g.oneIn(4) {
		if b.Node.Graph() != nil { // no constant is near 0
			b = g.positive(b)
		}
		return g.binary(quotient, a, b)
	}
	return g.binary(choose(g, add, difference, product), a, b)
}

func powerStep(g *Graph, x *Value) *Value {
	switch g.Random.IntN(3) {
	case 0: // A whole exponent allows a negative base.
		return g.binary(power, g.binary(add, x, g.constant(0.25)), g.constant(choose(g, 2.0, 3, 4)))
	case 1:
		return g.binary(power, g.positive(x), g.constant(choose(g, 0.5, -0.5, -1, -2, 1.7)))
	}
	base, exponent := g.operands(x)
	if base.Node.Graph() == nil {
		return g.binary(power, g.constant(1.5), exponent)
	}
	return g.binary(power, g.positive(base), exponent)
}

var comparisons = []struct {
	name  string
	node  func(a, b *gorgonia.Node, sameType bool) (*gorgonia.Node, error)
	holds func(a, b float64) bool
}{
	{"Lt", gorgonia.Lt, func(a, b float64) bool { return a < b }},
	{"Gt", gorgonia.Gt, func(a, b float64) bool { return a > b }},
	{"Lte", gorgonia.Lte, func(a, b float64) bool { return a <= b }},
	{"Gte", gorgonia.Gte, func(a, b float64) bool { return a >= b }},
	{"Eq", gorgonia.Eq, func(a, b float64) bool { return a == b }},
	{"Ne", gorgonia.Ne, func(a, b float64) bool { return a != b }},
}

func mask(a, b *reference.Tensor, holds func(a, b float64) bool) *reference.Tensor {
	return reference.Constant(a, b, func(a, b float64) float64 { return indicator(holds(a, b)) })
}

func comparisonStep(g *Graph, x *Value) *Value {
	a, b := g.operands(x)
	if !g.apart(a, b) {
		return nil
	}
	c := choose(g, comparisons...)
	return g.withGradient(g.binary(binary{
		c.name,
		func(a, b *gorgonia.Node) (*gorgonia.Node, error) { return c.node(a, b, true) },
		func(a, b *reference.Tensor) *reference.Tensor { return mask(a, b, c.holds) },
	}, a, b), x)
}

// extremeStep adds the smaller or the larger of two elements. Of equal ones, the first gets the gradient.
func extremeStep(g *Graph, x *Value) *Value {
	other := g.like(x.shape()...)
	if x.rank() == 0 || !g.apart(x, other) {
		return nil
	}
	name, node, first := "MinBetween", gorgonia.MinBetween, func(a, b float64) bool { return a <= b }
	if g.oneIn(2) {
		name, node, first = "MaxBetween", gorgonia.MaxBetween, func(a, b float64) bool { return a >= b }
	}
	return g.binary(binary{name, node, func(a, b *reference.Tensor) *reference.Tensor {
		second := func(a, b float64) bool { return !first(a, b) }
		return reference.Add(reference.Mul(a, mask(a, b, first)), reference.Mul(b, mask(a, b, second)))
	}}, x, other)
}
