// Command train teaches a small Llama to predict the next character of a text,
// and prints a sample of what it then writes:
//
//	go run ./examples/train [-steps 300] [-text FILE] [-seed 1] [-save DIR]
//	go run ./examples/train -load DIR -steps 100 -save DIR
//	go run ./examples/train -load DIR -steps 0 -prompt "The rays"
//
// It imports only public packages, so a copy of this folder is a start for a
// model of your own. Read on in model.go for the transformer, train.go for a
// step, generate.go for the KV cache and folder.go for saving.
//
// A text may have 512 MiB, and the model and a batch may need 3 GiB together.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"

	"github.com/gorgonia-rope/rope"
)

// promptLen is how many characters of the validation text begin the sample,
// unless there is a -prompt.
const promptLen = 32

var errInterrupted = errors.New("interrupted")

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "train:", err)
		if errors.Is(err, errInterrupted) {
			os.Exit(130)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	s, err := parseFlags(args)
	if err != nil {
		return err
	}
	l, err := newLearner()
	if err != nil {
		return err
	}
	if s.load != "" {
		if err := l.load(&s); err != nil {
			return err
		}
	}
	if s.steps == 0 && s.prompt != "" {
		sample, err := write(l.model, s.prompt, s)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(out, sample)
		return err
	}

	text, err := l.study(s)
	if err != nil {
		return err
	}
	if s.prompt == "" {
		s.prompt = l.vocabulary.decode(text.validation[:min(promptLen, len(text.validation))])
	} else if _, err := l.vocabulary.encodePrompt(s.prompt); err != nil {
		return err // now, and not after the training
	}
	fmt.Fprintf(out, "%d training and %d validation characters, vocabulary %d; %s kernels\n",
		len(text.train), len(text.validation), len(l.vocabulary), rope.Kernel())

	speed, err := trainAndSave(ctx, l, text.train, s, out)
	if err != nil {
		return err
	}
	loss, err := validate(l.model, text.validation, s.batch)
	if err != nil {
		return err
	}
	sample, err := write(l.model, s.prompt, s)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "\n%s\n\nvalidation loss %.2f, %.0f tokens/s\n", sample, loss, speed)
	return err
}

// trainAndSave returns the tokens learned in a second. With -save, Ctrl-C ends
// the training after the current step, and a second one ends the process.
func trainAndSave(ctx context.Context, l *learner, text []token, s settings, out io.Writer) (speed float64, err error) {
	if s.steps == 0 {
		return 0, nil
	}
	if s.save == "" {
		return l.train(ctx, text, s, out)
	}
	unlock, err := l.claimFolder(s.save, s.load)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	// A terminal that closes may send SIGHUP twice, so a second one must not end the
	// process. Under nohup it stays ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	// A step that fails changes nothing, so what came before it is worth saving.
	first := l.Steps
	speed, err = l.train(ctx, text, s, out)
	if l.Steps == first {
		return 0, err
	}
	if failure := l.save(s.save); failure != nil {
		return 0, errors.Join(failure, err)
	} else if err != nil {
		return 0, fmt.Errorf("%w; step %d is saved, go on with -load %s", err, l.Steps, s.save)
	}
	return speed, nil
}

// write returns the prompt and what the model writes after it.
func write(m *model, prompt string, s settings) (string, error) {
	tokens, err := m.vocabulary.encodePrompt(prompt)
	if err != nil {
		return "", err
	}
	tokens, err = generate(m, tokens, s.sample, rand.New(rand.NewPCG(uint64(s.seed), math.MaxUint64)))
	return m.vocabulary.decode(tokens), err
}
