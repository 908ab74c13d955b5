// Package introspect holds all that this module knows of Gorgonia's internals:
// its private fields, the names of its op types, and its defects.
//
// [Describe] says what one node computes. It works from the table in table.go, which
// has a row for every op type. The rows of the ops that this module computes are in
// computed.go, and those of the ops that Gorgonia computes in delegated.go. To compute
// one more op here, give its row a function that sets a [Kind], and handle that kind
// in package program. [Graph.CheckDefects] looks for wrong graphs of ops that are right.
package introspect

import (
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A Kind says what a node computes. Below, x, a and b are its operands, and y is
// its result. All are in row-major order.
type Kind uint8

// These kinds are not computed by this module's kernels.
const (
	// Variable is an input, whose value the user sets.
	Variable Kind = iota
	// Constant has a value that never changes.
	Constant
	// Read is gorgonia.Read: it copies x to Into after a run.
	Read
	// Custom is an op from outside Gorgonia: this module's, or a user's.
	Custom
	// Delegated is one of Gorgonia's ops that is run through its [Call].
	Delegated
)

// These kinds are Gorgonia's ops that this module computes. Their operands and
// result have one dtype, which is float32 or float64 unless the kind says otherwise.
const (
	// Unary is y[i] = Unary(x[i]).
	Unary Kind = iota + Delegated + 1
	// Binary is y[i] = Binary(a[i], b[i]). Either operand may have one element.
	Binary
	// Size is the number Count. It does not need the value of its operand.
	Size
	// Reshape has the elements of x. Its dtype is any that is dense.Plain.
	Reshape
	// Transpose has axis Axes[i] of x as its axis i.
	Transpose
	// Slice has the entries Cut of x. It may lack axes of length 1.
	Slice
	// SliceGrad takes x, for its shape alone, and dy. It has the size of x, with dy
	// in the entries Cut and 0 in the rest.
	SliceGrad
	// Repeat takes x as [Outer, Inner] and gives [Outer, Count, Inner]. It does not
	// need the value of its second operand.
	Repeat
	// Concat takes each operand as [Outer, n], where n varies, and joins their rows.
	Concat
	// Sum and Max reduce x along Axes, which ascend. Max is NaN if any entry is.
	// Their dtype is any that is dense.Plain.
	Sum
	Max
	// Softmax takes x as [Outer, Count, Inner], and normalizes the middle axis. If Log
	// is set it gives the logarithms.
	Softmax
	// SoftmaxGrad takes x, y and dy of a Softmax with the same fields, and gives dx.
	SoftmaxGrad
	// Product is Outer matrix products of [M, K] and [K, N]. Operand a is stored as
	// [Outer, M, K], or as [Outer, K, M] if TransA is set, and b likewise.
	Product
	// Gather is gorgonia.ByIndices. It takes x as [Outer, Count, Inner], and indices
	// into the middle axis. The dtype of x is any that is dense.Plain.
	Gather
	// GatherGrad takes x, dy and the indices of a Gather with the same fields, and gives dx.
	GatherGrad
	// Dropout zeroes each element of x with probability P, and divides the rest by 1-P.
	Dropout
	// DropoutGrad takes x, y and dy of a Dropout, and applies the mask of y to dy.
	DropoutGrad
)

// A Cut is the entries of one axis from Start up to End, Step apart. Step is positive.
type Cut struct{ Axis, Start, End, Step int }

// A Description says what a node computes. The comment on each Kind names the
// fields that it uses. They agree with the shapes of the node and its operands.
type Description struct {
	Kind  Kind
	Dtype tensor.Dtype // of the result, which a Read does not have
	Shape []int        // of the result; empty for a scalar

	Unary               vecmath.Unary
	Binary              vecmath.Binary
	Axes                []int
	Cut                 Cut
	Outer, Count, Inner int
	M, N, K             int
	TransA, TransB, Log bool
	P                   float64
	Into                *gorgonia.Value

	// Call is set for Custom and Delegated nodes.
	Call
}

// A Call says how to run an op that this module has no kernel for. Each operand
// needs a tensor header of its own, because Gorgonia's ops transpose and reshape
// their operands while they run.
type Call struct {
	// Do computes the node. Use it in place of the op's own method, because it works
	// around some defects. The result may share storage with an operand.
	Do func(operands ...gorgonia.Value) (gorgonia.Value, error)
	// DoInto, unless it is nil, does the same with a zeroed tensor for the result.
	// The value that it returns is the result, and need not be that tensor.
	DoInto func(result gorgonia.Value, operands ...gorgonia.Value) (gorgonia.Value, error)
	// Overwrites is the operand that the op may write to, or -1. Package tensor
	// also writes to any operand that has one element.
	Overwrites int
	// Random marks a source of random numbers, which Gorgonia counts as an input:
	// it can have a gradient, and its value is expected to outlast a run.
	Random bool
}
