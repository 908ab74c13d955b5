package attention_test

import (
	"fmt"
	"log"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/machine"
)

func matrix(g *gorgonia.ExprGraph, name string, rows, cols int, init gorgonia.InitWFn) *gorgonia.Node {
	return gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithName(name), gorgonia.WithShape(rows, cols), gorgonia.WithInit(init))
}

// vector returns an input of n ints, and its elements, which may change between runs.
func vector(g *gorgonia.ExprGraph, name string, n int) (*gorgonia.Node, []int) {
	value := tensor.New(tensor.Of(tensor.Int), tensor.WithShape(n))
	return gorgonia.NodeFromAny(g, value, gorgonia.WithName(name)), value.Ints()
}

func elements(n *gorgonia.Node) []float32 { return n.Value().(*tensor.Dense).Float32s() }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func newMachine(g *gorgonia.ExprGraph, keep ...*gorgonia.Node) *machine.Machine {
	vm, err := machine.New(g, machine.Keep(keep...))
	check(err)
	return vm
}

// Causal attention over one sequence of three tokens, with one head of two channels.
func Example() {
	g := gorgonia.NewGraph()
	input := func(name string, data ...float32) *gorgonia.Node {
		value := tensor.New(tensor.WithShape(3, 2), tensor.WithBacking(data)) // [S, H*D]
		return gorgonia.NodeFromAny(g, value, gorgonia.WithName(name))
	}
	q := input("q", 1, 0, 1, 0, 1, 0)
	k := input("k", 1, 0, 1, 0, 1, 0)
	v := input("v", 10, 0, 0, 10, 0, 0)

	const heads = 1
	y, err := attention.Causal(q, k, v, []int{0, 1, 2}, heads)
	if err != nil {
		log.Fatal(err)
	}
	vm, err := machine.New(g)
	if err != nil {
		log.Fatal(err)
	}
	if err := vm.RunAll(); err != nil {
		log.Fatal(err)
	}
	// The first token sees only itself. All keys are equal before the rotation, so it
	// is RoPE that makes the others give more weight to nearer tokens.
	fmt.Printf("%.1f\n", y.Value().Data())
	// Output: [10.0 0.0 4.2 5.8 1.8 3.5]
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
	check(err)
	grads, err := gorgonia.Grad(gorgonia.Must(gorgonia.Mean(y)), wq, wk, wv)
	check(err)
	check(newMachine(g, grads...).RunAll())
	fmt.Println(y.Shape(), grads[0].Value().Shape(), grads[1].Value().Shape())
	// Output: (8, 128) (128, 128) (128, 32)
}

// Two documents and a padding token in one sequence. With q and k zero, each
// token gets the mean of the values that it sees.
func ExampleWithSegments() {
	g := gorgonia.NewGraph()
	zero, v := matrix(g, "zero", 5, 2, gorgonia.Zeroes()), matrix(g, "v", 5, 2, gorgonia.RangedFrom(0))

	y, err := attention.Full(zero, zero, v, []int{0, 1, 0, 1, 0}, 1, attention.WithSegments([]int{0, 0, 1, 1, -1}))
	check(err)
	check(newMachine(g).RunAll())
	fmt.Println(y.Value().Data())
	// Output: [1 2 1 2 5 6 5 6 0 0]
}

// One graph prefills the prompt, and another decodes a token at a time. With q and k
// zero, each token gets the mean of the values so far.
func ExampleCache() {
	cache, err := attention.NewCache(100)
	check(err)

	prefill := gorgonia.NewGraph()
	zero, v := matrix(prefill, "zero", 3, 2, gorgonia.Zeroes()), matrix(prefill, "v", 3, 2, gorgonia.Ones())
	gorgonia.Must(attention.Causal(zero, zero, v, []int{0, 1, 2}, 1, attention.WithBatch(1), attention.WithCache(cache)))
	check(newMachine(prefill).RunAll())

	decode := gorgonia.NewGraph()
	zero = matrix(decode, "zero", 1, 2, gorgonia.Zeroes())
	position := gorgonia.NewScalar(decode, tensor.Int, gorgonia.WithName("position"))
	y := gorgonia.Must(attention.Causal(zero, zero, zero, position, 1, attention.WithCache(cache)))
	vm := newMachine(decode)
	for range 3 {
		check(gorgonia.Let(position, cache.Len()))
		check(vm.RunAll())
		fmt.Printf("%d tokens: %.2f\n", cache.Len(), y.Value().Data())
	}
	// Output:
	// 4 tokens: [0.75 0.75]
	// 5 tokens: [0.60 0.60]
	// 6 tokens: [0.50 0.50]
}

// Two images of 3×4 patches, with a row and a column for each patch. All patches
// look alike here, so the weights show what axial RoPE alone does: they fall off
// with the distance from the query in both directions.
func ExampleFull_imagePatches() {
	const batch, rows, cols, dim = 2, 3, 4, 8
	const patches = rows * cols
	positions := make([]int, 2*patches) // [A, S]: all rows, and then all columns
	for i := range patches {
		positions[i], positions[patches+i] = i/cols, i%cols
	}
	g := gorgonia.NewGraph()
	x := matrix(g, "x", batch*patches, dim, gorgonia.Ones())
	y, err := attention.Full(x, x, x, positions, 1, attention.WithBatch(batch), attention.WithScale(1),
		attention.WithRoPE(rope.WithAxial(rope.SharedFrequencies), rope.WithBase(100)))
	check(err)
	weights, err := attention.Weights(y, 0) // [B, S, S]
	check(err)
	check(newMachine(g).RunAll())

	const query = 1*cols + 1
	for row := range slices.Chunk(elements(weights)[query*patches:][:patches], cols) {
		fmt.Printf("%.2f\n", row)
	}
	// Output:
	// [0.05 0.12 0.05 0.01]
	// [0.12 0.30 0.12 0.02]
	// [0.05 0.12 0.05 0.01]
}

// One graph can prefill a prompt of any length, a chunk at a time. The last chunk ends in
// filler tokens, which Truncate then removes. With q and k zero, each token gets the mean
// of the values so far.
func ExampleCache_Truncate_chunkedPrefill() {
	const chunk, longest = 4, 100
	cache, err := attention.NewCache(longest + chunk) // with room for the filler
	check(err)
	g := gorgonia.NewGraph()
	zero, v := matrix(g, "zero", chunk, 2, gorgonia.Zeroes()), matrix(g, "v", chunk, 1, gorgonia.Zeroes())
	positionsNode, positions := vector(g, "positions", chunk)
	y, err := attention.Causal(zero, zero, v, positionsNode, 1, attention.WithBatch(1), attention.WithCache(cache))
	check(err)
	vm := newMachine(g)

	for _, prompt := range [][]float32{{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, {6, 8}} {
		cache.Reset()
		for tokens := range slices.Chunk(prompt, chunk) {
			copy(elements(v), tokens) // the filler can be anything, since no token sees later ones
			for i := range positions {
				positions[i] = cache.Len() + i
			}
			check(vm.RunAll())
		}
		check(cache.Truncate(len(prompt)))
		fmt.Printf("%d tokens: %.1f\n", cache.Len(), elements(y)[(len(prompt)-1)%chunk])
	}
	// Output:
	// 10 tokens: 5.5
	// 2 tokens: 7.0
}

// Endless generation in a small cache, as in StreamingLLM. The first tokens are kept, and
// when the cache is full, the oldest tokens after them are evicted. Here each token's value
// is its number, and with q and k zero it gets the mean of the values in the cache.
func ExampleCache_Evict_endlessGeneration() {
	const capacity, first, evicted = 8, 2, 3
	cache, err := attention.NewCache(capacity)
	check(err)
	g := gorgonia.NewGraph()
	zero, v := matrix(g, "zero", 1, 2, gorgonia.Zeroes()), matrix(g, "v", 1, 1, gorgonia.Zeroes())
	positionNode, position := vector(g, "position", 1)
	y, err := attention.Causal(zero, zero, v, positionNode, 1, attention.WithCache(cache))
	check(err)
	vm := newMachine(g)

	for token := range 1001 {
		if cache.Len() == capacity {
			check(cache.Evict(first, first+evicted))
		}
		elements(v)[0], position[0] = float32(token), cache.Len()
		check(vm.RunAll())
	}
	fmt.Println(cache.Len(), "tokens, which add up to", elements(y)[0]*float32(cache.Len())) // 0, 1, and 995 to 1000
	// Output: 8 tokens, which add up to 5986
}
