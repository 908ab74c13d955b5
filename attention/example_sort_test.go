package attention_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/nn"
)

// An encoder-decoder learns to sort four different digits. The encoder has no positions,
// so it sees its digits as a set. The decoder uses cross-attention to find the next one.
func ExampleCross_sorting() {
	const batch, length, digits, width, heads, steps = 16, 4, 10, 32, 2, 300
	const start = digits // the decoder's first input
	rng, g, must := rand.New(rand.NewPCG(1, 2)), gorgonia.NewGraph(), gorgonia.Must

	var weights gorgonia.Nodes
	weight := func(rows int) *gorgonia.Node {
		w := matrix(g, fmt.Sprint("w", len(weights)), rows, width, gorgonia.Zeroes())
		for i := range elements(w) {
			elements(w)[i] = 0.15 * float32(rng.NormFloat64())
		}
		weights = append(weights, w)
		return w
	}
	project := func(x *gorgonia.Node) *gorgonia.Node { return must(nn.Linear(x, weight(width))) }
	add := func(x, y *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Add(x, y)) }

	sourceNode, source := vector(g, "source", batch*length)
	writtenNode, written := vector(g, "written", batch*length)
	targetNode, target := vector(g, "target", batch*length)

	e := must(nn.Embed(weight(digits), sourceNode)) // [B*S, width]
	e = add(e, must(attention.Full[[]int](project(e), project(e), project(e), nil, heads,
		attention.WithBatch(batch), attention.WithoutRoPE())))
	d := must(nn.Embed(weight(digits+1), writtenNode))
	d = add(d, must(attention.Causal(project(d), project(d), project(d), []int{0, 1, 2, 3}, heads)))
	d = add(d, must(attention.Cross(project(d), project(e), project(e), batch, heads)))
	logits := must(nn.Linear(d, weight(digits)))

	_, err := gorgonia.Grad(must(nn.CrossEntropy(logits, targetNode)), weights...)
	check(err)
	vm := newMachine(g, logits)
	solver, err := nn.NewAdamW(0.01, nn.WithClipNorm(1))
	check(err)
	for step := range steps {
		for i := 0; i < len(source); i += length {
			copy(source[i:], rng.Perm(digits)[:length])
			copy(target[i:], slices.Sorted(slices.Values(source[i:i+length])))
			written[i] = start
			copy(written[i+1:i+length], target[i:])
		}
		check(vm.RunAll())
		check(solver.SetRate(0.02 * float64(steps-step) / steps))
		check(solver.Step(gorgonia.NodesToValueGrads(weights)))
	}

	for _, problem := range [][]int{{7, 2, 9, 4}, {3, 1, 0, 8}, {6, 5, 4, 3}} {
		var sorted []int
		copy(source, problem)
		for i := range length {
			copy(written[1:], sorted)
			check(vm.RunAll())
			row := elements(logits)[i*digits:][:digits]
			sorted = append(sorted, slices.Index(row, slices.Max(row)))
		}
		fmt.Println(problem, sorted)
	}
	// Output:
	// [7 2 9 4] [2 4 7 9]
	// [3 1 0 8] [0 1 3 8]
	// [6 5 4 3] [3 4 5 6]
}
