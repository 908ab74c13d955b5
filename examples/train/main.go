// Command train teaches a small Llama-style model to predict the next character
// of a text, and prints a sample of what it then writes:
//
//	go run ./examples/train [-steps 300] [-text FILE] [-seed 1]
//
// Read model.go for the transformer and its RoPE attention, train.go for a
// training step, and generate.go for the KV cache.
//
// The ops around attention, in internal/layers, are private to this example and
// build only inside this module. In your own model use Gorgonia's: Mul, ByIndices
// and elementwise ops do the same, more slowly, once docs/gorgonia.md is heeded.
package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/fastblas"
)

// promptLen is how many characters of the validation text begin the sample.
const promptLen = 32

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "train:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	gorgonia.Use(fastblas.Implementation{})

	s, err := parseFlags(args)
	if err != nil {
		return err
	}
	text, err := readCorpus(s.text)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d training and %d validation characters, vocabulary %d; %s kernels\n",
		len(text.train), len(text.validation), len(text.chars), rope.Kernel())

	random := rand.New(rand.NewPCG(uint64(s.seed), 0))
	m := newModel(len(text.chars), s.rope, random)
	elapsed, err := train(m, text.train, s, random)
	if err != nil {
		return err
	}
	loss, err := validate(m, text.validation, s.batch)
	if err != nil {
		return err
	}
	sample, err := generate(m, text.validation[:promptLen], s.sample, random)
	if err != nil {
		return err
	}

	speed := float64(s.steps) * float64(s.batch*seqLen) / elapsed.Seconds()
	_, err = fmt.Fprintf(out, "\n%s\n\nvalidation loss %.2f, %.0f tokens/s\n", text.decode(sample), loss, speed)
	return err
}

// train runs the training steps, and returns the time that they took together.
func train(m *model, text []token, s settings, random *rand.Rand) (elapsed time.Duration, err error) {
	t, err := newTrainer(m, s.batch)
	if err != nil {
		return 0, err
	}
	p, err := newProgress(s.steps, s.csv)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, p.close()) }()

	start := time.Now()
	for step := range s.steps {
		loss, err := t.step(text, random)
		if err != nil {
			return 0, err
		}
		if err := p.record(step+1, loss); err != nil {
			return 0, err
		}
	}
	return time.Since(start), nil
}
