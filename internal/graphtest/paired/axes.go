package paired

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

func (g *Graph) reshape(x *Value, shape ...int) *Value {
	if slices.Equal(x.shape(), shape) {
		return x
	}
	return g.apply(op{
		name: "Reshape", settings: fmt.Sprint(shape), exact: true,
		node:      func() (*gorgonia.Node, error) { return gorgonia.Reshape(x.Node, slices.Clone(shape)) },
		reference: x.Reference.Reshape(shape...),
	}, x)
}

// factors returns a random shape of the given rank and size.
func (g *Graph) factors(rank, size int) []int {
	shape := slices.Repeat([]int{1}, rank)
	for prime := 2; size > 1; prime++ {
		for ; size%prime == 0; size /= prime {
			shape[g.Random.IntN(rank)] *= prime
		}
	}
	return shape
}

func reshapeStep(g *Graph, x *Value) *Value {
	shape := g.factors(1+g.Random.IntN(5), x.size())
	if slices.Equal(shape, x.shape()) {
		return nil
	}
	return g.reshape(x, shape...)
}

func (g *Graph) transpose(x *Value, axes ...int) *Value {
	return g.apply(op{
		name: "Transpose", settings: fmt.Sprint(axes), exact: true,
		node:      func() (*gorgonia.Node, error) { return gorgonia.Transpose(x.Node, slices.Clone(axes)...) },
		reference: x.Reference.Transpose(axes...),
	}, x)
}

func transposeStep(g *Graph, x *Value) *Value {
	axes := g.Random.Perm(x.rank())
	if slices.IsSorted(axes) {
		return nil
	}
	return g.transpose(x, axes...)
}

// A sliceKey is what Gorgonia tells slices apart by: it sees bounds modulo 256.
type sliceKey struct {
	x                *gorgonia.Node
	axis, start, end int
}

// distinct reports whether Gorgonia can tell a slice from the earlier ones of x.
func (g *Graph) distinct(x *gorgonia.Node, axis, start, end int) bool {
	key, bounds := sliceKey{x, axis, start % 256, end % 256}, [2]int{start, end}
	if earlier, ok := g.slices[key]; ok && earlier != bounds {
		return false
	}
	g.slices[key] = bounds
	return true
}

func sliceStep(g *Graph, x *Value) *Value {
	if x.rank() == 0 {
		return nil
	}
	axis, step := g.Random.IntN(x.rank()), choose(g, 1, 1, 2, 3)
	length := x.shape()[axis]
	if length < 2*step {
		step = 1
	}
	// Gorgonia miscounts a range that is not a multiple of the step.
	count := max(1+g.Random.IntN(length/step), 1+g.Random.IntN(length/step))
	if g.oneIn(6) || count == 1 {
		count, step = 1, 1
	}
	start := g.Random.IntN(length - count*step + 1)
	end := start + count*step
	if !g.distinct(x.Node, axis, start, end) {
		return nil
	}
	name := "Slice"
	if step > 1 {
		name = "stepped Slice"
	} else if count == 1 {
		name = "Slice of one entry"
	}
	return g.apply(op{
		name: name, settings: fmt.Sprintf("axis %d, %d:%d:%d", axis, start, end, step), exact: true,
		node: func() (*gorgonia.Node, error) {
			return gorgonia.Slice(x.Node, append(make([]tensor.Slice, axis), gorgonia.S(start, end, step))...)
		},
		reference: x.Reference.Slice(axis, start, end, step),
	}, x)
}

func concatStep(g *Graph, x *Value) *Value {
	if x.rank() == 0 || x.size() > g.elements {
		return nil
	}
	axis, parts := g.Random.IntN(x.rank()), []*Value{x}
	for range 1 + g.Random.IntN(2) {
		length := choose(g, x.shape()[axis], g.length(x.shape()[axis]+1))
		parts = slices.Insert(parts, g.Random.IntN(len(parts)+1), g.like(reference.WithLength(x.shape(), axis, length)...))
	}
	var tensors []*reference.Tensor
	start := 0
	for _, part := range parts {
		// Each part's gradient is a slice of a node that does not exist yet.
		if !g.distinct(nil, axis, start, start+part.shape()[axis]) {
			return nil
		}
		tensors, start = append(tensors, part.Reference), start+part.shape()[axis]
	}
	return g.apply(op{
		name: "Concat", settings: fmt.Sprint("axis ", axis), exact: true,
		node:      func() (*gorgonia.Node, error) { return gorgonia.Concat(axis, Nodes(parts)...) },
		reference: reference.Concat(axis, tensors...),
	}, parts...)
}

// indices returns n numbers below limit, some of which repeat.
func (g *Graph) indices(n, limit int) []int {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = g.Random.IntN(limit)
	}
	return indices
}

func byIndicesStep(g *Graph, x *Value) *Value {
	if x.rank() == 0 {
		return nil
	}
	axis := g.Random.IntN(x.rank())
	indices := g.indices(1+g.Random.IntN(x.shape()[axis]+1), x.shape()[axis])
	n := gorgonia.NodeFromAny(g.Graph, graphtest.Tensor(indices, len(indices)), gorgonia.WithName(fmt.Sprint("indices", len(g.Values))))
	return g.apply(op{
		name: "ByIndices", settings: fmt.Sprint("axis ", axis), exact: true,
		node:      func() (*gorgonia.Node, error) { return gorgonia.ByIndices(x.Node, n, axis) },
		reference: x.Reference.Take(axis, indices),
	}, x)
}

func allAxes(x *Value) []int {
	axes := make([]int, x.rank())
	for i := range axes {
		axes[i] = i
	}
	return axes
}

func (g *Graph) reduce(name string, f func(*gorgonia.Node, ...int) (*gorgonia.Node, error), x *Value, axes []int, y *reference.Tensor) *Value {
	return g.apply(op{
		name: name, settings: fmt.Sprint(axes), exact: name == "Max", reference: y,
		node: func() (*gorgonia.Node, error) { return f(x.Node, slices.Clone(axes)...) },
	}, x)
}

// sum adds up all the elements.
func (g *Graph) sum(x *Value) *Value {
	if x.rank() == 0 {
		return x
	}
	return g.reduce("Sum", gorgonia.Sum, x, nil, x.Reference.Sum(allAxes(x)...))
}

// reductionStep often applies the result to x again, as a norm does.
func reductionStep(g *Graph, x *Value) *Value {
	if x.rank() == 0 {
		return nil
	}
	axes := g.Random.Perm(x.rank())[:choose(g, 1, 1+g.Random.IntN(x.rank()))]
	slices.Sort(axes)
	var y *Value
	sum := x.Reference.Sum(axes...)
	switch kind := g.Random.IntN(3); {
	case kind == 0:
		y = g.reduce("Sum", gorgonia.Sum, x, axes, sum)
	case kind == 1:
		y = g.reduce("Mean", gorgonia.Mean, x, axes, x.Reference.Mean(axes...))
	case slices.Max(axes) < 4 && g.hasClearMaxima(x, axes): // the gradient broadcasts
		y = g.reduce("Max", gorgonia.Max, x, axes, x.Reference.Max(axes...))
	default:
		return nil
	}
	if slices.Max(axes) < 4 && g.oneIn(2) {
		return g.binary(choose(g, difference, product), x, g.reshape(y, sum.Shape...))
	}
	return y
}

// hasClearMaxima reports whether rounding cannot change which elements are the largest.
func (g *Graph) hasClearMaxima(x *Value, axes []int) bool {
	near := mask(x.Reference, x.Reference.Max(axes...), func(x, largest float64) bool { return largest-x < g.margin() })
	return !x.dropped && (x.exact || slices.Max(near.Sum(axes...).Data) == 1)
}

func softmaxStep(g *Graph, x *Value) *Value {
	// Gorgonia merges the SoftMax and the LogSoftMax of one node.
	if x.rank() == 0 || g.softmaxed[x.Node] {
		return nil
	}
	g.softmaxed[x.Node] = true
	axis := g.Random.IntN(x.rank())
	axes := []int{axis}
	if axis == x.rank()-1 && x.shape()[axis] > 1 && g.oneIn(2) {
		axes = nil
	}
	if g.oneIn(2) {
		return g.reduce("SoftMax", gorgonia.SoftMax, x, axes, x.Reference.SoftMax(axis))
	}
	return g.reduce("LogSoftMax", gorgonia.LogSoftMax, x, axes, x.Reference.LogSoftMax(axis))
}
