package attention_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
)

func matrix(g *gorgonia.ExprGraph, name string, rows, cols int, init gorgonia.InitWFn) *gorgonia.Node {
	return gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithName(name), gorgonia.WithShape(rows, cols), gorgonia.WithInit(init))
}

func run(vm gorgonia.VM) {
	if err := vm.RunAll(); err != nil {
		log.Fatal(err)
	}
	vm.Reset()
}

// A layer with grouped-query attention, and the gradients of its weights.
func ExampleCausal() {
	const batch, tokens, heads, keyHeads, dim = 2, 4, 8, 2, 16
	g := gorgonia.NewGraph()
	x := matrix(g, "x", batch*tokens, heads*dim, gorgonia.Gaussian(0, 1))
	wq := matrix(g, "wq", heads*dim, heads*dim, gorgonia.GlorotN(1))
	wk := matrix(g, "wk", heads*dim, keyHeads*dim, gorgonia.GlorotN(1))
	wv := matrix(g, "wv", heads*dim, keyHeads*dim, gorgonia.GlorotN(1))
	project := func(w *gorgonia.Node) *gorgonia.Node { return gorgonia.Must(gorgonia.Mul(x, w)) }

	y, err := attention.Causal(project(wq), project(wk), project(wv), []int{0, 1, 2, 3}, heads,
		attention.WithRoPE(rope.WithPairing(rope.Halves)))
	if err != nil {
		log.Fatal(err)
	}
	grads, err := gorgonia.Grad(gorgonia.Must(gorgonia.Mean(y)), wq, wk, wv)
	if err != nil {
		log.Fatal(err)
	}
	run(gorgonia.NewTapeMachine(g))
	fmt.Println(y.Shape(), grads[0].Value().Shape(), grads[1].Value().Shape())
	// Output: (8, 128) (128, 128) (128, 32)
}

// Two documents and a padding token in one sequence. With q and k zero, each
// token gets the mean of the values that it sees.
func ExampleWithSegments() {
	g := gorgonia.NewGraph()
	zero, v := matrix(g, "zero", 5, 2, gorgonia.Zeroes()), matrix(g, "v", 5, 2, gorgonia.RangedFrom(0))

	y, err := attention.Full(zero, zero, v, []int{0, 1, 0, 1, 0}, 1, attention.WithSegments([]int{0, 0, 1, 1, -1}))
	if err != nil {
		log.Fatal(err)
	}
	run(gorgonia.NewTapeMachine(g))
	fmt.Println(y.Value().Data())
	// Output: [1 2 1 2 5 6 5 6 0 0]
}

// One graph reads a prompt, and another decodes a token at a time. With q and k
// zero, each token gets the mean of the values so far.
func ExampleCache() {
	cache, err := attention.NewCache(100)
	if err != nil {
		log.Fatal(err)
	}

	prefill := gorgonia.NewGraph()
	zero, v := matrix(prefill, "zero", 3, 2, gorgonia.Zeroes()), matrix(prefill, "v", 3, 2, gorgonia.Ones())
	gorgonia.Must(attention.Causal(zero, zero, v, []int{0, 1, 2}, 1, attention.WithCache(cache)))
	run(gorgonia.NewTapeMachine(prefill))

	decode := gorgonia.NewGraph()
	zero = matrix(decode, "zero", 1, 2, gorgonia.Zeroes())
	position := gorgonia.NewScalar(decode, tensor.Int, gorgonia.WithName("position"))
	y := gorgonia.Must(attention.Causal(zero, zero, zero, position, 1, attention.WithCache(cache)))
	vm := gorgonia.NewTapeMachine(decode)
	for range 3 {
		if err := gorgonia.Let(position, cache.Len()); err != nil {
			log.Fatal(err)
		}
		run(vm)
		fmt.Printf("%d tokens: %.2f\n", cache.Len(), y.Value().Data())
	}
	// Output:
	// 4 tokens: [0.75 0.75]
	// 5 tokens: [0.60 0.60]
	// 6 tokens: [0.50 0.50]
}
