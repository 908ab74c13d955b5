package introspect

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// This file has the rows of the ops that this module computes.

// claimFloats gives the node a kind if its result and all its operands are floats
// of one dtype. Otherwise it stays Delegated.
func (n *node) claimFloats(d *Description, kind Kind) {
	if dense.IsFloat(d.Dtype) && !slices.ContainsFunc(n.dtypes, func(dtype tensor.Dtype) bool { return dtype != d.Dtype }) {
		d.Kind = kind
	}
}

// require returns an error unless the shapes fit the op. Gorgonia accepts some
// nodes that it cannot compute.
func (n *node) require(fit bool) error {
	if fit {
		return nil
	}
	return fmt.Errorf("cannot give shape %v from operands of shapes %v", []int(n.Shape()), n.shapes)
}

// axis returns the field of that name, which must be an axis of the first operand.
func (n *node) axis(name string) (int, error) {
	axis := n.fields.int(name)
	if axis < 0 || axis >= len(n.shapes[0]) {
		return 0, fmt.Errorf("has axis %d, must have one of shape %v, counted from 0", axis, n.shapes[0])
	}
	return axis, nil
}

// sameSizes reports whether every operand has as many elements as the result.
func (n *node) sameSizes() bool {
	return !slices.ContainsFunc(n.shapes, func(shape []int) bool { return dense.Len(shape) != n.DataSize() })
}

// The functions, by the way Gorgonia prints them.
var (
	unaryFunctions = map[string]vecmath.Unary{
		"abs": vecmath.OpAbs, "sign": vecmath.OpSign, "ceil": vecmath.OpCeil, "floor": vecmath.OpFloor,
		"sin": vecmath.OpSin, "cos": vecmath.OpCos, "exp": vecmath.OpExp, "ln": vecmath.OpLog, "log2": vecmath.OpLog2,
		"neg": vecmath.OpNeg, "square": vecmath.OpSquare, "sqrt": vecmath.OpSqrt, "inv": vecmath.OpInverse,
		"invSqrt": vecmath.OpInverseSqrt, "cube": vecmath.OpCube, "tanh": vecmath.OpTanh, "sigmoid": vecmath.OpSigmoid,
		"log1p": vecmath.OpLog1p, "expm1": vecmath.OpExpm1, "softplus": vecmath.OpSoftplus,
	}
	binaryFunctions = map[string]vecmath.Binary{
		"+": vecmath.OpAdd, "-": vecmath.OpSub, "⊙": vecmath.OpMul, "÷": vecmath.OpDiv, "^": vecmath.OpPow,
		"<": vecmath.OpLess, ">": vecmath.OpGreater, "<=": vecmath.OpLessEqual, ">=": vecmath.OpGreaterEqual,
		"==": vecmath.OpEqual, "!=": vecmath.OpNotEqual,
	}
)

// function looks up the first word of the op's printed form.
func function[F any](n *node, functions map[string]F) F {
	name, _, _ := strings.Cut(n.Op().String(), " ")
	f, ok := functions[name]
	if !ok {
		n.fields.err = errVersion("it has an unknown function, " + name)
	}
	return f
}

func describeUnary(n *node, d *Description) error {
	n.claimFloats(d, Unary)
	d.Unary = function(n, unaryFunctions)
	return n.require(n.sameSizes())
}

func describeBinary(n *node, d *Description) error {
	return n.binary(d, function(n, binaryFunctions))
}

func describeMinBetween(n *node, d *Description) error { return n.binary(d, vecmath.OpMin) }
func describeMaxBetween(n *node, d *Description) error { return n.binary(d, vecmath.OpMax) }

func (n *node) binary(d *Description, f vecmath.Binary) error {
	n.claimFloats(d, Binary)
	d.Binary = f
	if d.Kind == Delegated && (len(d.Shape) > 0 || f == vecmath.OpMin || f == vecmath.OpMax) {
		d.Do = withTensors(d)
	}
	a, b := dense.Len(n.shapes[0]), dense.Len(n.shapes[1])
	return n.require(max(a, b) == dense.Len(d.Shape) && (a == b || min(a, b) == 1))
}

func describeSize(n *node, d *Description) error {
	n.claimFloats(d, Size)
	if d.Count = 1; len(n.shapes[0]) == 0 {
		return nil
	}
	axis, err := n.axis("axis")
	d.Count = n.shapes[0][axis]
	return err
}

func describeReshape(n *node, d *Description) error {
	if dense.Plain(d.Dtype) {
		d.Kind = Reshape
	}
	return n.require(n.sameSizes())
}

func describeTranspose(n *node, d *Description) error {
	n.claimFloats(d, Transpose)
	d.Axes = n.fields.ints("pattern")
	sorted := slices.Sorted(slices.Values(d.Axes))
	fit := len(d.Axes) == len(d.Shape) && len(d.Axes) == len(n.shapes[0])
	for i, axis := range d.Axes {
		fit = fit && sorted[i] == i && 0 <= axis && axis < len(d.Axes) && d.Shape[i] == n.shapes[0][axis]
	}
	return n.require(fit)
}

func describeSlice(n *node, d *Description) (err error) {
	if d.Cut, err = n.cut(d.Shape); err == nil && n.sameSizes() {
		return describeReshape(n, d)
	}
	n.claimFloats(d, Slice)
	return err
}

func describeSliceGrad(n *node, d *Description) (err error) {
	n.claimFloats(d, SliceGrad)
	if d.Cut, err = n.cut(n.shapes[1]); err != nil {
		return err
	}
	return n.require(dense.Len(d.Shape) == dense.Len(n.shapes[0]))
}

// cut returns the entries that a slice takes from the first operand, which must
// be as many as the shape of the part has.
func (n *node) cut(part []int) (Cut, error) {
	axis, err := n.axis("along")
	if err != nil {
		return Cut{}, err
	}
	outer, length, inner := dense.SplitShape(n.shapes[0], axis, axis+1)
	c := Cut{Axis: axis, End: length, Step: 1}
	op, ok := n.Op().(slicer)
	if !ok {
		return Cut{}, errVersion("it holds the bounds of a slice in another way")
	}
	if s := op.IsSlice(); s != nil {
		c = Cut{axis, s.Start(), min(s.End(), length), max(s.Step(), 1)} // S(i) has a step of 0
		if c.Start < 0 || c.Start >= c.End || s.Step() < 0 {
			return Cut{}, fmt.Errorf("has the range %d:%d:%d, which must ascend and not be empty", s.Start(), s.End(), s.Step())
		}
	}
	if entries := (c.End - c.Start + c.Step - 1) / c.Step; outer*entries*inner != dense.Len(part) {
		return Cut{}, errors.New("miscounts its entries: make the range a multiple of the step, or use ByIndices")
	}
	return c, nil
}

func describeRepeat(n *node, d *Description) error {
	n.claimFloats(d, Repeat)
	x := n.shapes[0]
	split := min(max(n.fields.int("along")+1, 0), len(x))
	d.Outer, d.Count, d.Inner = dense.Len(x[:split]), dense.Len(d.Shape)/dense.Len(x), dense.Len(x[split:])
	return n.require(d.Outer*d.Count*d.Inner == dense.Len(d.Shape))
}

func describeConcat(n *node, d *Description) error {
	n.claimFloats(d, Concat)
	axis, err := n.axis("axis") // Gorgonia takes -1 for the first axis
	if err != nil {
		return err
	}
	d.Outer = dense.Len(n.shapes[0][:axis])
	total := 0
	for _, shape := range n.shapes {
		total += dense.Len(shape)
	}
	return n.require(total == dense.Len(d.Shape))
}

func describeReduction(kind Kind) func(*node, *Description) error {
	return func(n *node, d *Description) error {
		if dense.CheckIndex(d.Dtype) == nil {
			d.Kind = kind
		}
		x := n.shapes[0]
		d.Axes = slices.Sorted(slices.Values(n.fields.ints("along")))
		reduced := 1
		for i, axis := range d.Axes {
			if axis < 0 || axis >= len(x) || i > 0 && axis == d.Axes[i-1] {
				return fmt.Errorf("has axes %v, must have distinct axes of shape %v", d.Axes, x)
			}
			reduced *= x[axis]
		}
		return n.require(dense.Len(d.Shape)*reduced == dense.Len(x))
	}
}

func describeSoftmax(kind Kind) func(*node, *Description) error {
	return func(n *node, d *Description) error {
		n.claimFloats(d, kind)
		x, axis := n.shapes[0], n.fields.int("axis")
		switch isColumn := axis == -1 && tensor.Shape(x).IsColVec(); {
		case isColumn && Operands(n.Node)[0].IsVector():
			axis = 0
		case isColumn:
			return fmt.Errorf("of shape %v normalizes the column, although its default is the last axis: give the axis, 0 or 1", x)
		case axis < -len(x) || axis >= len(x):
			return fmt.Errorf("has axis %d, must have one of shape %v", axis, x)
		case axis < 0:
			axis += len(x)
		}
		d.Outer, d.Count, d.Inner = dense.SplitShape(x, axis, axis+1)
		d.Log = n.fields.bool("isLog")
		return n.require(n.sameSizes())
	}
}

// The forms of a product, in the order of Gorgonia's constants.
const (
	matrixTimesMatrix = iota
	matrixTimesVector
	dotProduct
	outerProduct
	batchedProduct
)

func productForm(f *opFields) uint64 { return get[byte](f, "āBinaryOperator").Uint() }

func describeProduct(n *node, d *Description) error {
	n.claimFloats(d, Product)
	a, b := n.shapes[0], n.shapes[1]
	d.TransA, d.TransB = n.fields.bool("transA"), n.fields.bool("transB")
	switch productForm(n.fields) {
	case matrixTimesVector:
		b = []int{dense.Len(b), 1}
	case dotProduct:
		a, b = []int{1, dense.Len(a)}, []int{dense.Len(b), 1}
	case outerProduct:
		a, b = []int{dense.Len(a), 1}, []int{1, dense.Len(b)}
	case matrixTimesMatrix, batchedProduct:
	default:
		n.fields.err = errVersion("it has an unknown product, " + n.Op().String())
	}
	if len(a) < 2 || len(b) < 2 {
		return n.require(false)
	}
	var batchesOfB, rowsOfB int
	d.Outer, d.M, d.K = matrices(a, d.TransA)
	batchesOfB, rowsOfB, d.N = matrices(b, d.TransB)
	return n.require(d.Outer == batchesOfB && d.K == rowsOfB && d.Outer*d.M*d.N == dense.Len(d.Shape))
}

// matrices returns a shape as a batch of matrices, each transposed if asked.
func matrices(shape []int, transposed bool) (batches, rows, cols int) {
	batches, rows, cols = dense.SplitShape(shape, len(shape)-2, len(shape)-1)
	if transposed {
		return batches, cols, rows
	}
	return batches, rows, cols
}

func describeGather(n *node, d *Description) error {
	if dense.Plain(d.Dtype) {
		d.Kind = Gather
	}
	return n.gather(d, 1, d.Shape)
}

func describeGatherGrad(n *node, d *Description) error {
	if d.Kind = GatherGrad; !dense.IsFloat(d.Dtype) {
		return fmt.Errorf("has a gradient of dtype %v, must have float32 or float64", d.Dtype)
	}
	return n.gather(d, 2, n.shapes[1])
}

// gather takes the position of the operand with the indices, and the shape of what they pick.
func (n *node) gather(d *Description, indices int, picked []int) error {
	axis, err := n.axis("axis")
	if err != nil {
		return err
	}
	d.Outer, d.Count, d.Inner = dense.SplitShape(n.shapes[0], axis, axis+1)
	return n.require(n.dtypes[indices] == tensor.Int && d.Outer*dense.Len(n.shapes[indices])*d.Inner == dense.Len(picked))
}

func describeDropout(kind Kind) func(*node, *Description) error {
	return func(n *node, d *Description) error {
		d.Kind, d.P = kind, n.fields.float("probability")
		if !dense.IsFloat(d.Dtype) {
			return fmt.Errorf("has dtype %v, must have float32 or float64", d.Dtype)
		}
		if !(0 <= d.P && d.P < 1) {
			return fmt.Errorf("has the probability %v, which must be at least 0 and less than 1", d.P)
		}
		return n.require(n.sameSizes())
	}
}
