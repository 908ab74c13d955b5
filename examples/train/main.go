// Command train teaches a small Llama to predict the next character of a text,
// and prints a sample of what it then writes:
//
//	go run ./examples/train [-steps 300] [-text FILE] [-seed 1] [-save DIR]
//	go run ./examples/train -load DIR -steps 100 -save DIR
//	go run ./examples/train -load DIR -steps 0 -prompt "The rays"
//
// It imports only public packages, so you can copy this folder as the start of
// your own model. This file has the training loop. model.go has the transformer,
// generate.go the KV cache, run.go the order of the work, and folder.go the saving.
//
// A text may have up to 512 MiB. The model and a batch may need up to 3 GiB together.
package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

const (
	learningRate      = 3e-3
	validationWindows = 512 // the most that validate reads, so that a long text does not slow it
)

// train takes s.steps steps, each on a batch of random windows of text. It calls
// afterStep with each step's loss, and stops early if ctx is cancelled.
func (tr *trainer) train(ctx context.Context, text []token, s settings, out io.Writer, afterStep func(loss float64) error) error {
	g := newLossGraph(tr.model, s.batch)
	weights := tr.weights.Nodes(g.graph)
	if _, err := gorgonia.Grad(g.loss, weights...); err != nil {
		return err
	}
	var opts []machine.Option
	if s.bfloat16 {
		opts = append(opts, machine.WithBFloat16())
	}
	vm, err := machine.New(g.graph, opts...) // after Grad, so that it computes the gradients too
	if err != nil {
		return err
	}
	defer vm.Close()
	if s.bfloat16 && !vm.BFloat16() {
		fmt.Fprintln(out, "this CPU has no fast bfloat16 products, so training runs in float32")
	}

	starts, gradients := make([]int, s.batch), gorgonia.NodesToValueGrads(weights)
	for range s.steps {
		// A batch depends only on the seed and the step, so a resumed run gets the same one.
		random := rand.New(rand.NewPCG(uint64(s.seed), uint64(tr.Steps)+1))
		for i := range starts {
			starts[i] = random.IntN(len(text) - tr.seqLen)
		}
		loss, err := g.run(vm, text, starts)
		if err != nil {
			return err
		}
		if err := tr.solver.Step(gradients); err != nil {
			return err
		}
		tr.Steps++
		if err := afterStep(loss); err != nil {
			return err
		} else if ctx.Err() != nil {
			return errInterrupted
		}
	}
	return nil
}

// A lossGraph is the model with its loss, for a batch of windows of a text.
type lossGraph struct {
	*network
	labels []int // [B, S]: the character after each token
	loss   *gorgonia.Node
}

func newLossGraph(m *model, batch int) *lossGraph {
	g := &lossGraph{network: m.build(batch, m.seqLen, nil), labels: make([]int, batch*m.seqLen)}
	g.loss = gorgonia.Must(nn.LinearCrossEntropy(g.features, g.head, input(g.graph, "labels", g.labels, batch, m.seqLen)))
	return g
}

// run returns the mean loss, in nats per character, on the windows of text
// that begin at starts. There may be fewer of them than the batch has room for.
func (g *lossGraph) run(vm *machine.Machine, text []token, starts []int) (float64, error) {
	seqLen := len(g.positions)
	for i := range g.labels {
		g.labels[i] = -1 // ignored
	}
	for row, start := range starts {
		for i := range seqLen {
			g.tokens[row*seqLen+i], g.labels[row*seqLen+i] = int(text[start+i]), int(text[start+i+1])
		}
	}
	if err := vm.RunAll(); err != nil {
		return 0, err
	}
	return float64(g.loss.Value().Data().(float32)), nil
}

// validate cuts text into consecutive windows, and returns the mean loss on all
// of them, or on validationWindows of them at even intervals.
func validate(m *model, text []token, batch int) (float64, error) {
	windows := (len(text) - 1) / m.seqLen
	starts := make([]int, min(windows, validationWindows))
	for i := range starts {
		starts[i] = i * windows / len(starts) * m.seqLen
	}

	batch = min(batch, len(starts))
	g := newLossGraph(m, batch)
	vm, err := machine.New(g.graph)
	if err != nil {
		return 0, err
	}
	defer vm.Close()
	var sum float64
	for some := range slices.Chunk(starts, batch) {
		loss, err := g.run(vm, text, some)
		if err != nil {
			return 0, err
		}
		sum += loss * float64(len(some))
	}
	return sum / float64(len(starts)), nil
}
