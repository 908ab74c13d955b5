package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
)

// torchModes are the arguments of train.py for eager and compiled PyTorch.
func torchModes() [2][]string {
	threads := strconv.Itoa(runtime.GOMAXPROCS(0))
	return [2][]string{{"--threads", threads}, {"--threads", threads, "--compile"}}
}

func attentionBlock() {
	type line struct {
		MS float64 `json:"forward_backward_ms"`
	}
	shapes := []shape{{16, 128, 4, 32}, {4, 512, 8, 64}, {16, 37, 4, 32}, {1, 2048, 4, 64}, {8, 256, 4, 24}, {2, 512, 4, 128}, {1, 512, 1, 64}}
	args := []string{"attention", "--shape"}
	for _, s := range shapes {
		args = append(args, s.String())
	}
	ours, theirs := make([][]float64, len(shapes)), make([][2][]float64, len(shapes))
	for range *rounds {
		for mode, flags := range torchModes() {
			for i, l := range peer[line]("train.py", slices.Concat(args, flags)...) {
				theirs[i][mode] = append(theirs[i][mode], l.MS)
				ours[i] = append(ours[i], attentionMilliseconds(shapes[i]))
			}
		}
	}
	header("B,S,H,D", "rope, ms", "PyTorch, ms", "compiled, ms", "speed-up")
	for i, s := range shapes {
		us, eager, compiled := median(ours[i]), median(theirs[i][0]), median(theirs[i][1])
		row(s.String(), digits(us), digits(eager), digits(compiled), ratio(min(eager, compiled)/us))
	}
}

func attentionMilliseconds(s shape) float64 {
	g := gorgonia.NewGraph()
	input := func(name string) *gorgonia.Node {
		value := tensor.New(tensor.WithShape(s[0], s[1], s[2]*s[3]), tensor.WithBacking(normal(s.size())))
		return gorgonia.NodeFromAny(g, value, gorgonia.WithName(name))
	}
	q, k, v := input("q"), input("k"), input("v")
	y := must(attention.Causal(q, k, v, consecutive(0, s[1]), s[2], attention.WithRoPE(rope.WithPairing(rope.Halves))))
	must(gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{input("dy")}, gorgonia.Nodes{q, k, v}))
	vm := gorgonia.NewTapeMachine(g)
	defer vm.Close()
	return nanoseconds(300*time.Millisecond, func() {
		vm.Reset()
		check(vm.RunAll())
	}) / 1e6
}

func training() {
	type line struct {
		Rate float64 `json:"tokens_per_s"`
	}
	const steps = "100"
	text := filepath.Join(string(bytes.TrimSpace(output("go", "env", "GOROOT"))), "src", "testdata", "Isaac.Newton-Opticks.txt")
	var (
		ours   []float64
		theirs [2][]float64
	)
	for range *rounds {
		for mode, flags := range torchModes() {
			theirs[mode] = append(theirs[mode], peer[line]("train.py", append([]string{"model", text, "--steps", steps}, flags...)...)[0].Rate)

			out := output("go", "run", "./examples/train", "-text", text, "-steps", steps)
			var loss, rate float64
			must(fmt.Sscanf(string(out[max(0, bytes.LastIndex(out, []byte("validation loss"))):]), "validation loss %f, %f tokens/s", &loss, &rate))
			ours = append(ours, rate)
		}
	}
	us, eager, compiled := median(ours), median(theirs[0]), median(theirs[1])
	header("examples/train, tokens/s", "PyTorch", "compiled", "speed-up")
	row(digits(us), digits(eager), digits(compiled), ratio(us/max(eager, compiled)))
}
