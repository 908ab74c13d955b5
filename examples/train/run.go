package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/nn"
)

// promptLen is how many characters of the validation text are the default prompt.
const promptLen = 32

var errInterrupted = errors.New("interrupted")

// A trainer is a model and everything else that is needed to resume its training.
type trainer struct {
	*model
	solver *nn.AdamW
	history
	loadedFile fs.FileInfo // the training file that -load read
}

// A history says how a model was trained. It is saved with the solver's state.
type history struct {
	Steps      int    `json:"steps"`
	Batch      int    `json:"batch"`
	Seed       int64  `json:"seed"`
	BFloat16   bool   `json:"bfloat16"`
	Text       string `json:"text"` // the path as it was given; empty for the default text
	TextSHA256 string `json:"text_sha256"`
}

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
	tr := new(trainer)
	if tr.solver, err = nn.NewAdamW(learningRate, nn.WithWeightDecay(0)); err == nil && s.load != "" {
		err = tr.load(&s)
	}
	if err != nil {
		return err
	}
	if s.steps == 0 && s.prompt != "" {
		sample, err := continuePrompt(tr.model, s)
		if err == nil {
			_, err = fmt.Fprintln(out, sample)
		}
		return err
	}

	text, err := tr.readCorpus(s)
	if err != nil {
		return err
	}
	if s.prompt == "" {
		s.prompt = tr.vocabulary.decode(text.validation[:min(promptLen, len(text.validation))])
	} else if _, err := tr.vocabulary.encodePrompt(s.prompt); err != nil {
		return err // checked here so that it does not fail after the training
	}
	fmt.Fprintf(out, "%d training and %d validation characters, vocabulary %d; %s kernels\n",
		len(text.train), len(text.validation), len(tr.vocabulary), rope.Kernel())

	speed, err := tr.trainAndSave(ctx, text.train, s, out)
	if err != nil {
		return err
	}
	loss, err := validate(tr.model, text.validation, s.batch)
	if err != nil {
		return err
	}
	sample, err := continuePrompt(tr.model, s)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "\n%s\n\nvalidation loss %.2f, %.0f tokens/s\n", sample, loss, speed)
	return err
}

// readCorpus reads the text, and makes a model for it unless one was loaded.
func (tr *trainer) readCorpus(s settings) (corpus, error) {
	f, err := readText(s.text)
	switch {
	case err != nil && !s.given["text"] && s.text != "":
		return corpus{}, fmt.Errorf("the text that %s was trained on is not there, pass -text FILE: %w", s.load, err)
	case err != nil:
		return corpus{}, err
	case sameFile(s.csv, f.path):
		return corpus{}, fmt.Errorf("-csv is %s, must not be the text, which it would overwrite", s.csv)
	case !s.given["text"] && tr.TextSHA256 != "" && tr.TextSHA256 != f.digest():
		return corpus{}, fmt.Errorf("%s has changed since %s was saved: pass -text FILE to continue with another text", f.path, s.load)
	}
	tr.history = history{tr.Steps, s.batch, s.seed, s.bfloat16, s.text, f.digest()}

	if tr.model != nil {
		return f.split(tr.vocabulary, s.seqLen)
	}
	v := f.vocabulary()
	text, err := f.split(v, s.seqLen)
	if err = errors.Join(err, s.check(len(v), s.batch)); err == nil {
		tr.model = newModel(s.architecture, v, rand.New(rand.NewPCG(uint64(s.seed), 0)))
	}
	return text, err
}

// trainAndSave returns the speed of the training in tokens per second. With -save,
// Ctrl-C stops the training after the current step, and a second one ends the process.
func (tr *trainer) trainAndSave(ctx context.Context, text []token, s settings, out io.Writer) (speed float64, err error) {
	if s.steps == 0 {
		return 0, nil
	}
	if s.save != "" {
		lock, err := tr.claimFolder(s.save, s.load)
		if err != nil {
			return 0, err
		}
		defer lock.Close()
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		// A closing terminal may send SIGHUP twice, so a second one must not end the
		// process. Under nohup it stays ignored.
		if !signal.Ignored(syscall.SIGHUP) {
			ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
			defer stop()
		}
	}
	p, err := newProgress(s.steps, s.csv, s.load != "")
	if err != nil {
		return 0, err
	}

	first, begun := tr.Steps, time.Now()
	err = tr.train(ctx, text, s, out, func(loss float64) error { return p.record(tr.Steps, loss) })
	speed = float64(s.steps) * float64(s.batch*tr.seqLen) / time.Since(begun).Seconds()
	if err = errors.Join(err, p.csv.Close()); s.save == "" || tr.Steps == first {
		return speed, err
	}
	// A step that fails changes nothing, so the steps before it are worth saving.
	if failure := tr.save(s.save); failure != nil || err == nil {
		return speed, errors.Join(failure, err)
	}
	return 0, fmt.Errorf("%w; step %d is saved, continue with -load %s", err, tr.Steps, s.save)
}

// continuePrompt returns the prompt followed by what the model generates.
func continuePrompt(m *model, s settings) (string, error) {
	tokens, err := m.vocabulary.encodePrompt(s.prompt)
	if err != nil {
		return "", err
	}
	tokens, err = generate(m, tokens, s.sample, rand.New(rand.NewPCG(uint64(s.seed), math.MaxUint64)))
	return m.vocabulary.decode(tokens), err
}
