package main

import (
	"log"
	"os"
	"slices"
	"strconv"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graphtest"
)

// A graphText is one graph of a file in the format that peers/graphs.py describes.
type graphText struct {
	name  string
	lines []graphLine
}

// A graphLine is "name = op args...".
type graphLine struct {
	name, op string
	args     []string
}

func readGraphs(path string) (graphs []graphText) {
	for i, line := range strings.Split(string(must(os.ReadFile(path))), "\n") {
		line, _, _ = strings.Cut(line, "#")
		switch words := strings.Fields(line); {
		case len(words) == 0:
		case len(words) == 2 && words[0] == "graph":
			graphs = append(graphs, graphText{name: words[1]})
		case len(words) > 3 && words[1] == "=" && graphs != nil:
			last := &graphs[len(graphs)-1]
			last.lines = append(last.lines, graphLine{words[0], words[2], words[3:]})
		default:
			log.Fatalf("%s:%d: line is %q, must be `graph NAME`, or `NAME = OP ARG...` after one", path, i+1, line)
		}
	}
	return graphs
}

var unaryOps = map[string]func(*gorgonia.Node) (*gorgonia.Node, error){
	"abs": gorgonia.Abs, "neg": gorgonia.Neg, "square": gorgonia.Square, "sqrt": gorgonia.Sqrt,
	"exp": gorgonia.Exp, "log": gorgonia.Log, "tanh": gorgonia.Tanh, "sin": gorgonia.Sin,
	"relu": gorgonia.Rectify, "sigmoid": gorgonia.Sigmoid, "softplus": gorgonia.Softplus,
}

var binaryOps = map[string]func(a, b *gorgonia.Node) (*gorgonia.Node, error){
	"add": gorgonia.Add, "sub": gorgonia.Sub, "prod": gorgonia.HadamardProd, "div": gorgonia.HadamardDiv, "pow": gorgonia.Pow,
	"gt": func(a, b *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.Gt(a, b, true) },
}

var reductions = map[string]func(x *gorgonia.Node, axes ...int) (*gorgonia.Node, error){
	"sum": gorgonia.Sum, "mean": gorgonia.Mean, "max": gorgonia.Max,
}

// A graphBuilder turns lines into nodes, with Gorgonia's own ops and rope.Apply.
type graphBuilder struct {
	*graphtest.Builder
	nodes   map[string]*gorgonia.Node
	weights gorgonia.Nodes
}

// build returns the loss of a new graph, and the weights whose gradients it computes.
func (t graphText) build(dtype tensor.Dtype) (loss *gorgonia.Node, weights gorgonia.Nodes) {
	b := graphBuilder{Builder: graphtest.New(dtype, 0), nodes: map[string]*gorgonia.Node{}}
	for i, line := range t.lines {
		loss = b.node(i, line.op, line.args)
		b.nodes[line.name] = loss
	}
	must(gorgonia.Grad(loss, b.weights...))
	return loss, b.weights
}

// node returns the result of a line. The seed is the line's index in its graph.
func (b *graphBuilder) node(seed int, op string, args []string) *gorgonia.Node {
	switch op {
	case "input", "weight", "positive":
		scale := float32(must(strconv.ParseFloat(args[0], 64)))
		n := b.input(integers(args[1:]), func(i int) float32 {
			if op == "positive" {
				return scale*uniform(seed, i)/2 + 1
			}
			return scale * uniform(seed, i)
		})
		if op != "input" {
			b.weights = append(b.weights, n)
		}
		return n
	case "causal":
		length := integers(args)[0]
		return b.input([]int{1, length, length}, func(i int) float32 {
			if i%length > i/length {
				return -1e9
			}
			return 0
		})
	case "concat":
		var parts gorgonia.Nodes
		for _, name := range args[1:] {
			parts = append(parts, b.operand(name))
		}
		return must(gorgonia.Concat(integers(args[:1])[0], parts...))
	}
	return b.apply(seed, op, b.operand(args[0]), args[1:])
}

// apply returns the result of an op whose first argument is x.
func (b *graphBuilder) apply(seed int, op string, x *gorgonia.Node, args []string) *gorgonia.Node {
	switch {
	case unaryOps[op] != nil:
		return must(unaryOps[op](x))
	case binaryOps[op] != nil:
		return must(binaryOps[op](broadcast(x, b.operand(args[0]))))
	case reductions[op] != nil && len(args) == 0:
		return must(reductions[op](x))
	case reductions[op] != nil:
		axis := integers(args)[0]
		return withAxis(must(reductions[op](x, axis)), x, axis, 1)
	}
	switch op {
	case "mul":
		if x.Dims() > 2 {
			return must(gorgonia.BatchedMatMul(x, b.operand(args[0])))
		}
		return must(gorgonia.Mul(x, b.operand(args[0])))
	case "softmax":
		return must(gorgonia.SoftMax(x))
	case "logsoftmax":
		return must(gorgonia.LogSoftMax(x))
	case "reshape":
		return must(gorgonia.Reshape(x, integers(args)))
	case "transpose":
		return must(gorgonia.Transpose(x, integers(args)...))
	case "slice":
		numbers := integers(args)
		axis, start, end := numbers[0], numbers[1], numbers[2]
		cuts := append(make([]tensor.Slice, axis), gorgonia.S(start, end))
		return withAxis(must(gorgonia.Slice(x, cuts...)), x, axis, end-start)
	case "rope":
		return must(rope.Apply(x, consecutive(0, x.Shape()[x.Dims()-2])))
	case "dot":
		factors := b.input(x.Shape().Clone(), func(i int) float32 { return uniform(seed, i) })
		return must(gorgonia.Sum(must(gorgonia.HadamardProd(x, factors))))
	}
	log.Fatalf("op is %q, must be one that peers/graphs.py has", op)
	return nil
}

// operand returns the node of a name, or a constant for a number.
func (b *graphBuilder) operand(word string) *gorgonia.Node {
	if n := b.nodes[word]; n != nil {
		return n
	}
	return b.Constant(must(strconv.ParseFloat(word, 64)))
}

func (b *graphBuilder) input(shape []int, element func(i int) float32) *gorgonia.Node {
	values := make([]float64, dense.Len(shape))
	for i := range values {
		values[i] = float64(element(i))
	}
	return b.Input(values, shape...)
}

// broadcast repeats each operand along its axes of size 1, to the other's size.
func broadcast(a, b *gorgonia.Node) (*gorgonia.Node, *gorgonia.Node) {
	a, b, err := gorgonia.Broadcast(a, b, gorgonia.NewBroadcastPattern(graphtest.BroadcastAxes(a.Shape(), b.Shape())))
	check(err)
	return a, b
}

// withAxis reshapes y to the shape of x, with the given size on one axis. It is needed
// because Gorgonia drops that axis if its size is 1.
func withAxis(y, x *gorgonia.Node, axis, size int) *gorgonia.Node {
	shape := x.Shape().Clone()
	shape[axis] = size
	if slices.Equal(y.Shape(), shape) {
		return y
	}
	return must(gorgonia.Reshape(y, shape))
}

// uniform returns element i of the numbers in -1..1 that peers/graphs.py makes from a seed.
func uniform(seed, i int) float32 {
	h := uint32(i+seed<<24) * 0x9E3779B1
	h = (h ^ h>>15) * 0x85EBCA6B
	return float32((h^h>>13)>>8)/(1<<23) - 1
}

func integers(words []string) (numbers []int) {
	for _, word := range words {
		numbers = append(numbers, must(strconv.Atoi(word)))
	}
	return numbers
}
