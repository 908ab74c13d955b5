package main

import (
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/examples/train/internal/layers"
)

// A network is a graph for B sequences of S tokens, and the inputs that change
// from run to run.
type network struct {
	graph     *gorgonia.ExprGraph
	tokens    *gorgonia.Node // [B*S]
	positions *gorgonia.Node // [S]
	weights   gorgonia.Nodes
	machine   gorgonia.VM
}

func newNetwork(b, s int) *network {
	n := &network{graph: gorgonia.NewGraph()}
	n.tokens, n.positions = n.input("tokens", b*s), n.input("positions", s)
	return n
}

// input adds a vector. Its name must be unique, like a weight's, since Gorgonia
// merges inputs that look alike.
func (n *network) input(name string, size int) *gorgonia.Node {
	zeros := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(size))
	return gorgonia.NodeFromAny(n.graph, zeros, gorgonia.WithName(name))
}

// weight adds a node that shares the storage of value.
func (n *network) weight(name string, value *tensor.Dense) *gorgonia.Node {
	w := gorgonia.NodeFromAny(n.graph, value, gorgonia.WithName(name))
	n.weights = append(n.weights, w)
	return w
}

// run computes every node, for sequences that begin at the given position. The
// graph must be complete by the first call.
func (n *network) run(tokens []token, start int) error {
	if n.machine == nil {
		n.machine = gorgonia.NewTapeMachine(n.graph, gorgonia.WithEngine(layers.Engine{}))
	}
	fill(n.tokens, tokens)
	positions := values(n.positions)
	for i := range positions {
		positions[i] = float32(start + i)
	}
	n.machine.Reset() // or else only the first run computes anything
	return n.machine.RunAll()
}

// values returns the storage of a node that holds a tensor.
func values(node *gorgonia.Node) []float32 { return node.Value().(*tensor.Dense).Float32s() }

// fill writes tokens over the start of an input. A float32 holds them exactly.
func fill(input *gorgonia.Node, tokens []token) {
	data := values(input)
	for i, t := range tokens {
		data[i] = float32(t)
	}
}
