// Package paired builds each seeded random graph in two forms: from Gorgonia's nodes, and
// from the tensors of package reference, which give the values that the nodes must have.
package paired

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// A Value is a node and its reference, which have the same shape.
type Value struct {
	Node      *gorgonia.Node
	Reference *reference.Tensor
	Name      string // in the graph's listing
	Op        string // the name of the op that made it; empty for an input

	exact   bool // the node holds the same numbers as the reference, with no rounding
	dropped bool // it depends on a dropout, so it changes from run to run
	read    bool // it is an operand of another value
	trained bool // it is an input whose gradient is wanted
}

func (v *Value) shape() []int { return v.Reference.Shape }
func (v *Value) rank() int    { return len(v.Reference.Shape) }
func (v *Value) size() int    { return len(v.Reference.Data) }

// A Graph is a loss, and its gradients for some of the inputs.
type Graph struct {
	*graphtest.Builder
	Values  []*Value // all, in the order in which they were made
	Trained []*Value // the inputs that have a gradient
	Kept    []*Value // those to give to machine.Keep
	Loss    *Value

	tape     reference.Tape
	elements int      // about how many a large value has
	results  []*Value // what the next step picks its operands from
	dropouts []dropout
	listing  strings.Builder

	// Gorgonia merges some different ops on one operand, so these note the earlier ones.
	softmaxed, droppedFrom map[*gorgonia.Node]bool
	slices                 map[sliceKey][2]int
}

// A dropout is a result y, and the factors by which the reference multiplies to get it.
type dropout struct {
	y       *Value
	factors []float64
	p       float64
}

// New returns a graph with the given number of random steps. Its largest values have
// about the given number of elements. The same seed with fewer steps gives the start of
// the same graph.
//
// Gorgonia cannot build or differentiate all valid graphs, and the error then says why.
func New(dtype tensor.Dtype, seed uint64, steps, elements int) (g *Graph, err error) {
	g = &Graph{
		Builder: graphtest.New(dtype, seed), elements: elements,
		softmaxed: map[*gorgonia.Node]bool{}, droppedFrom: map[*gorgonia.Node]bool{}, slices: map[sliceKey][2]int{},
	}
	defer func() {
		if r := recover(); r != nil {
			refusal, ok := r.(buildError)
			if !ok {
				panic(fmt.Sprintf("%v, after\n%v", r, g))
			}
			err = refusal.error
		}
	}()
	g.results = []*Value{g.input(g.randomShape()...)}
	for len(g.results) <= steps {
		// Later results are likelier operands, which makes chains. Earlier ones make fan-out.
		x := g.results[len(g.results)-1]
		if g.oneIn(3) {
			x = choose(g, g.results...)
		}
		if y := choose(g, allSteps...)(g, x); y != nil {
			g.results = append(g.results, g.moderate(y))
		}
	}
	g.addLoss()
	return g, g.differentiate()
}

// A buildError is Gorgonia's refusal of a node.
type buildError struct{ error }

// addLoss sums most of the results that nothing reads, each element with a weight of
// its own, and picks the values to keep.
func (g *Graph) addLoss() {
	for _, v := range g.results {
		if v.read || len(g.results) > 3 && v != g.results[len(g.results)-1] && g.oneIn(8) {
			continue
		}
		term := g.sum(g.binary(product, v, g.input(v.shape()...)))
		if g.Loss != nil {
			term = g.binary(add, g.Loss, term)
		}
		g.Loss = term
	}
	for _, v := range g.Values {
		if g.oneIn(8) {
			g.Kept = append(g.Kept, v)
		}
	}
}

// differentiate asks for the gradients of the trained inputs that the loss depends on.
func (g *Graph) differentiate() (err error) {
	g.tape.Run(g.Loss.Reference, 0)
	for _, v := range g.Values {
		if v.trained && v.Reference.Grad != nil {
			g.Trained = append(g.Trained, v)
		}
	}
	fmt.Fprintf(&g.listing, "Grad(%s, %s)\nKeep(%s)\n", g.Loss.Name, names(g.Trained), names(g.Kept))
	if len(g.Trained) > 0 {
		_, err = gorgonia.Grad(g.Loss.Node, Nodes(g.Trained)...)
	}
	return err
}

// Nodes returns the node of each value.
func Nodes(values []*Value) (nodes gorgonia.Nodes) {
	for _, v := range values {
		nodes = append(nodes, v.Node)
	}
	return nodes
}

func names(values []*Value) string {
	var list []string
	for _, v := range values {
		list = append(list, v.Name)
	}
	return strings.Join(list, ", ")
}

// String lists the calls that made the graph.
func (g *Graph) String() string { return g.listing.String() }

// HasDropout reports whether the results change from run to run.
func (g *Graph) HasDropout() bool { return len(g.dropouts) > 0 }

// RunReference is reference.Tape.Run, with the dropout masks of the graph's latest run.
func (g *Graph) RunReference(noise float64) {
	for _, d := range g.dropouts {
		for i, y := range graphtest.Floats(d.y.Node.Value()) {
			d.factors[i] = indicator(y != 0) / (1 - d.p)
		}
	}
	g.tape.Run(g.Loss.Reference, noise)
}

// An op is the result of one call, in both forms.
type op struct {
	name      string
	settings  string // the arguments that are not operands, for the listing
	node      func() (*gorgonia.Node, error)
	reference *reference.Tensor
	exact     bool // it does not round
}

// apply adds an op to the graph. The result has the shape that Gorgonia gives it,
// which may lack some of the reference's axes of length 1.
func (g *Graph) apply(o op, operands ...*Value) *Value {
	y := &Value{Reference: o.reference, Name: fmt.Sprint("v", len(g.Values)), Op: o.name, exact: o.exact}
	for _, x := range operands {
		x.read = true
		y.exact, y.dropped = y.exact && x.exact, y.dropped || x.dropped
	}
	fmt.Fprintf(&g.listing, "%s = %s(%s)", y.Name, o.name, strings.Trim(names(operands)+", "+o.settings, ", "))
	var err error
	if y.Node, err = o.node(); err != nil {
		panic(buildError{fmt.Errorf("%s: %w", o.name, err)})
	}
	shape := []int(y.Node.Shape())
	if !slices.Equal(withoutOnes(shape), withoutOnes(y.shape())) {
		panic(buildError{fmt.Errorf("%s: shape is %v, must be %v", o.name, shape, y.shape())})
	}
	if !slices.Equal(shape, y.shape()) {
		y.Reference = y.Reference.Reshape(shape...)
	}
	fmt.Fprintln(&g.listing, " //", shape)
	g.Values = append(g.Values, y)
	return y
}

func withoutOnes(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(length int) bool { return length == 1 })
}

// input adds random numbers that float32 holds exactly. Some inputs are frozen, and
// some have only multiples of a half, so that comparisons meet equal elements.
func (g *Graph) input(shape ...int) *Value {
	data, coarse := make([]float64, reference.Size(shape)), g.oneIn(4)
	for i := range data {
		if data[i] = float64(float32(g.Random.NormFloat64())); coarse {
			data[i] = math.Round(2*data[i]) / 2
		}
	}
	n := g.Input(data, shape...)
	v := &Value{Node: n, Reference: g.tape.Input(data, shape...), Name: n.Name(), exact: true, trained: !g.oneIn(4)}
	fmt.Fprintln(&g.listing, v.Name, "= input //", shape)
	g.Values = append(g.Values, v)
	return v
}

// constant returns a scalar constant, rounded to float32.
func (g *Graph) constant(c float64) *Value {
	c = float64(float32(c))
	return &Value{Node: g.Constant(c), Reference: g.tape.Scalar(c), Name: fmt.Sprint(float32(c)), exact: true}
}

// like returns an earlier result that has the shape, or else a new input.
func (g *Graph) like(shape ...int) *Value {
	same := slices.DeleteFunc(slices.Clone(g.results), func(v *Value) bool { return !slices.Equal(v.shape(), shape) })
	if len(same) == 0 || g.oneIn(3) {
		return g.input(shape...)
	}
	return choose(g, same...)
}

// randomShape returns a shape of rank 0 to 5. In a large graph, one axis is often
// much longer than the others, which gives both long rows and short ones.
func (g *Graph) randomShape() []int {
	shape := make([]int, choose(g, 0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5))
	if len(shape) == 0 && g.elements > 1000 {
		return g.randomShape()
	}
	for i, axis := range g.Random.Perm(len(shape)) {
		room := g.elements / reference.Size(slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 0 }))
		shape[axis] = g.length(room)
		if i == len(shape)-1 && g.elements > 1000 {
			shape[axis] = room - g.Random.IntN(room/2+1)
		}
	}
	return shape
}

// length returns a number from 1 to limit. Small numbers and whole vectors are the likeliest.
func (g *Graph) length(limit int) int {
	n := choose(g, 1, 2+g.Random.IntN(4), 2+g.Random.IntN(4), 2+g.Random.IntN(16), 8<<g.Random.IntN(5), 2+g.Random.IntN(300))
	return 1 + (n-1)%max(1, limit)
}

// moderate scales a value down if it is large, so that no later step overflows.
func (g *Graph) moderate(x *Value) *Value {
	if x.dropped { // its size depends on the masks of the run
		return g.smooth(tanh, x)
	}
	largest := max(slices.Max(x.Reference.Data), -slices.Min(x.Reference.Data))
	if largest <= 6 {
		return x
	}
	return g.binary(product, x, g.constant(3/largest))
}

// apart reports whether the elements of a and b compare in the same way whatever the
// rounding errors.
func (g *Graph) apart(a, b *Value) bool {
	if a.dropped || b.dropped {
		return false
	}
	return a.exact && b.exact || slices.Min(reference.Constant(a.Reference, b.Reference, distance).Data) > g.margin()
}

// margin returns a distance that is larger than any rounding error.
func (g *Graph) margin() float64 {
	if g.Dtype == tensor.Float32 {
		return 1e-3
	}
	return 1e-10
}

func distance(a, b float64) float64 { return math.Abs(a - b) }

func indicator(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (g *Graph) oneIn(n int) bool { return g.Random.IntN(n) == 0 }

func choose[T any](g *Graph, options ...T) T { return options[g.Random.IntN(len(options))] }
