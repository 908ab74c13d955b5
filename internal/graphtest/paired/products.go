package paired

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// width returns the length of the new axis of a product that sums over k elements
// of x. It keeps the result, the other operand and the work within bounds.
func (g *Graph) width(x *Value, k int) int {
	return g.length(min(2*g.elements*k/x.size(), 2*g.elements/k, 40*g.elements/x.size()))
}

// swapped returns the axes of a transposition of the last two.
func swapped(rank int) []int {
	axes := []int{0, 1, 2, 3, 4}[:rank]
	axes[rank-2], axes[rank-1] = axes[rank-1], axes[rank-2]
	return axes
}

// matrices returns a value of the shape, which is sometimes a transposed one.
func (g *Graph) matrices(shape ...int) *Value {
	if g.oneIn(3) {
		return g.transpose(g.like(swapLast(shape)...), swapped(len(shape))...)
	}
	return g.like(shape...)
}

func swapLast(shape []int) []int {
	shape = slices.Clone(shape)
	slices.Reverse(shape[len(shape)-2:])
	return shape
}

// mulStep multiplies scalars, vectors and matrices, with x on either side.
func mulStep(g *Graph, x *Value) *Value {
	if x.rank() > 2 {
		x = g.reshape(x, g.factors(2, x.size())...)
	}
	if x.rank() == 0 {
		return g.binary(binary{"Mul by a scalar", gorgonia.Mul, reference.Mul}, x, choose(g, g.results...))
	}
	var a, b *Value
	vector := g.oneIn(4)
	if k := x.shape()[x.rank()-1]; g.oneIn(2) {
		if a = x; vector {
			b = g.like(k)
		} else {
			b = g.matrices(k, g.width(x, k))
		}
	} else if b, k = x, x.shape()[0]; vector {
		a = g.like(k)
	} else {
		a = g.matrices(g.width(x, k), k)
	}
	k := b.shape()[0]
	kinds := []string{1: "vector", 2: "matrix"}
	return g.apply(op{
		name:      fmt.Sprintf("Mul of a %s and a %s", kinds[a.rank()], kinds[b.rank()]),
		node:      func() (*gorgonia.Node, error) { return gorgonia.Mul(a.Node, b.Node) },
		reference: reference.MatMul(a.Reference.Reshape(a.size()/k, k), b.Reference.Reshape(k, b.size()/k)),
	}, a, b)
}

func batchedStep(g *Graph, x *Value) *Value {
	if x.rank() < 3 {
		x = g.reshape(x, g.factors(3+g.Random.IntN(2), x.size())...)
	}
	// A flag says that the operand is stored transposed.
	stored := func(shape []int, transposed bool) []int {
		if transposed {
			return swapLast(shape)
		}
		return shape
	}
	transA, transB, last := g.oneIn(2), g.oneIn(2), x.rank()-1
	a, b := x, x
	if g.oneIn(2) {
		shape := stored(x.shape(), transA)
		k := shape[last]
		b = g.matrices(stored(slices.Concat(shape[:last-1], []int{k, min(g.width(x, k), 3*shape[last-1])}), transB)...)
	} else {
		shape := stored(x.shape(), transB)
		k := shape[last-1]
		a = g.matrices(stored(slices.Concat(shape[:last-1], []int{min(g.width(x, k), 3*shape[last]), k}), transA)...)
	}
	left, right := a.Reference, b.Reference
	if transA {
		left = left.Transpose(swapped(x.rank())...)
	}
	if transB {
		right = right.Transpose(swapped(x.rank())...)
	}
	return g.apply(op{
		name:      fmt.Sprintf("BatchedMatMul[%v, %v]", transA, transB),
		node:      func() (*gorgonia.Node, error) { return gorgonia.BatchedMatMul(a.Node, b.Node, transA, transB) },
		reference: reference.MatMul(left, right),
	}, a, b)
}
