package main

import (
	"maps"
	"slices"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

type (
	unary  func(k *lanes.Builder, x lanes.Vec) lanes.Vec
	binary func(k *lanes.Builder, a, b lanes.Vec) lanes.Vec
)

// unaries has a formula for each constant of type vecmath.Unary.
var unaries = map[string]unary{
	"OpAbs":         (*lanes.Builder).Abs,
	"OpSign":        sign,
	"OpCeil":        (*lanes.Builder).Ceil,
	"OpFloor":       (*lanes.Builder).Floor,
	"OpSin":         sin,
	"OpCos":         cos,
	"OpExp":         exp,
	"OpLog":         ln,
	"OpLog2":        log2,
	"OpNeg":         (*lanes.Builder).Neg,
	"OpSquare":      square,
	"OpSqrt":        (*lanes.Builder).Sqrt,
	"OpInverse":     inverse,
	"OpInverseSqrt": func(k *lanes.Builder, x lanes.Vec) lanes.Vec { return inverse(k, k.Sqrt(x)) },
	"OpCube":        cube,
	"OpTanh":        tanh,
	"OpSigmoid":     sigmoid,
	"OpLog1p":       log1p,
	"OpExpm1":       expm1,
	"OpSoftplus":    softplus,
}

// binaries has a formula for each constant of type vecmath.Binary, except for
// OpPow, which has a kernel of its own.
var binaries = map[string]binary{
	"OpAdd":          (*lanes.Builder).Add,
	"OpSub":          (*lanes.Builder).Sub,
	"OpMul":          (*lanes.Builder).Mul,
	"OpDiv":          (*lanes.Builder).Div,
	"OpLess":         comparison(lanes.Less, 1, 0),
	"OpGreater":      swapped(comparison(lanes.Less, 1, 0)),
	"OpLessEqual":    comparison(lanes.LessEqual, 1, 0),
	"OpGreaterEqual": swapped(comparison(lanes.LessEqual, 1, 0)),
	"OpEqual":        comparison(lanes.Equal, 1, 0),
	"OpNotEqual":     comparison(lanes.Equal, 0, 1),
	"OpMin":          minimum,
	"OpMax":          func(k *lanes.Builder, a, b lanes.Vec) lanes.Vec { return k.Neg(minimum(k, k.Neg(a), k.Neg(b))) },
}

func functionKernels() []lanes.Kernel {
	const binarySignature = "(dst, a, b []T)"
	list := []lanes.Kernel{kernel("binary[OpPow]", binarySignature, powKernel)}
	for _, name := range slices.Sorted(maps.Keys(unaries)) {
		list = append(list, kernel("unary["+name+"]", "(dst, src []T) int", func(k *lanes.Builder) {
			mapping(unaries[name])(k)
			k.ReturnLeft()
		}))
	}
	for _, name := range slices.Sorted(maps.Keys(binaries)) {
		list = append(list, kernel("binary["+name+"]", binarySignature, combining(binaries[name])))
	}
	return list
}

// mapping returns the body of a kernel that sets dst[i] to f(src[i]).
func mapping(f unary) func(*lanes.Builder) {
	return func(k *lanes.Builder) {
		dst, src := k.Slice("dst"), k.Slice("src")
		k.Elements(func() { k.Store(dst, f(k, k.Load(src))) }, dst, src)
	}
}

// combining returns the body of a kernel that sets dst[i] to f(a[i], b[i]). One of a
// and b may have a single element.
func combining(f binary) func(*lanes.Builder) {
	return func(k *lanes.Builder) {
		dst, a, b := k.Slice("dst"), k.Slice("a"), k.Slice("b")
		k.When(k.Len(b), 1, func() { combineWithScalar(k, dst, a, k.Splat(b), f) })
		combineWithSlice(k, dst, a, b, f)
	}
}

// combineWithSlice emits the loops for a b that is as long as dst.
func combineWithSlice(k *lanes.Builder, dst, a, b lanes.Slice, f binary) {
	k.When(k.Len(a), 1, func() { combineWithScalar(k, dst, b, k.Splat(a), swapped(f)) })
	k.Elements(func() { k.Store(dst, f(k, k.Load(a), k.Load(b))) }, dst, a, b)
}

// combineWithScalar sets dst[i] to f(src[i], scalar), and returns from the kernel.
func combineWithScalar(k *lanes.Builder, dst, src lanes.Slice, scalar lanes.Vec, f binary) {
	k.Elements(func() { k.Store(dst, f(k, k.Load(src), scalar)) }, dst, src)
	k.Exit()
}

func swapped(f binary) binary {
	return func(k *lanes.Builder, a, b lanes.Vec) lanes.Vec { return f(k, b, a) }
}

func comparison(condition func(a, b lanes.Vec) lanes.Condition, ifTrue, ifFalse float64) binary {
	return func(k *lanes.Builder, a, b lanes.Vec) lanes.Vec {
		return k.Select(condition(a, b), k.Const(ifTrue), k.Const(ifFalse))
	}
}

// minimum equals Go's min. Where the two orders give different results, merging
// their bits yields the NaN or the -0.
func minimum(k *lanes.Builder, a, b lanes.Vec) lanes.Vec { return k.Or(k.Min(a, b), k.Min(b, a)) }

func sign(k *lanes.Builder, x lanes.Vec) lanes.Vec {
	magnitude := k.Abs(x)
	return k.Select(lanes.Less(k.Const(0), magnitude), k.Or(k.SignBit(x), k.Const(1)), magnitude)
}

func square(k *lanes.Builder, x lanes.Vec) lanes.Vec  { return k.Mul(x, x) }
func cube(k *lanes.Builder, x lanes.Vec) lanes.Vec    { return k.Mul(k.Mul(x, x), x) }
func inverse(k *lanes.Builder, x lanes.Vec) lanes.Vec { return k.Div(k.Const(1), x) }
