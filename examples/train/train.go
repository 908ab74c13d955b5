package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"time"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

const (
	learningRate = 3e-3
	// validationWindows bounds the time that validation takes on a long text.
	validationWindows = 512
)

// A learner is a model and all that its training needs to go on bit for bit.
type learner struct {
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

func newLearner() (*learner, error) {
	solver, err := nn.NewAdamW(learningRate, nn.WithWeightDecay(0))
	return &learner{solver: solver}, err
}

// study reads the text, and makes a model for it unless one is loaded.
func (l *learner) study(s settings) (corpus, error) {
	f, err := readText(s.text)
	switch {
	case err != nil && !s.given["text"] && s.text != "":
		return corpus{}, fmt.Errorf("the text that %s was trained on is not there, pass -text FILE: %w", s.load, err)
	case err != nil:
		return corpus{}, err
	case sameFile(s.csv, f.path):
		return corpus{}, fmt.Errorf("-csv is %s, must not be the text, which it would overwrite", s.csv)
	case !s.given["text"] && l.TextSHA256 != "" && l.TextSHA256 != f.digest():
		return corpus{}, fmt.Errorf("%s has changed since %s was saved: pass -text FILE to go on with another text", f.path, s.load)
	}
	l.history = history{l.Steps, s.batch, s.seed, s.bfloat16, s.text, f.digest()}

	if l.model != nil {
		return f.split(l.vocabulary, s.seqLen)
	}
	v := f.vocabulary()
	text, err := f.split(v, s.seqLen)
	if err = errors.Join(err, s.check(len(v), s.batch)); err == nil {
		l.model = newModel(s.architecture, v, rand.New(rand.NewPCG(uint64(s.seed), 0)))
	}
	return text, err
}

// A scorer measures how well the model predicts a batch of windows of a text.
type scorer struct {
	*network
	labels []int // [B, S]: the character after each token
	loss   *gorgonia.Node
}

func newScorer(m *model, batch int) *scorer {
	s := &scorer{network: m.build(batch, m.seqLen, nil), labels: make([]int, batch*m.seqLen)}
	s.loss = gorgonia.Must(nn.LinearCrossEntropy(s.features, s.head, input(s.graph, "labels", s.labels, batch, m.seqLen)))
	return s
}

// score returns the mean loss, in nats per character, on the windows of text
// that begin at starts. There may be fewer of them than the batch has room for.
func (s *scorer) score(vm *machine.Machine, text []token, starts []int) (float64, error) {
	seqLen := len(s.positions)
	for i := range s.labels {
		s.labels[i] = -1 // ignored
	}
	for row, start := range starts {
		for i := range seqLen {
			s.tokens[row*seqLen+i], s.labels[row*seqLen+i] = int(text[start+i]), int(text[start+i+1])
		}
	}
	if err := vm.RunAll(); err != nil {
		return 0, err
	}
	return float64(s.loss.Value().Data().(float32)), nil
}

// train takes steps on random windows of text until there are enough or ctx is
// done, and returns the tokens learned in a second.
func (l *learner) train(ctx context.Context, text []token, s settings, out io.Writer) (speed float64, err error) {
	scorer := newScorer(l.model, s.batch)
	weights := l.weights.Nodes(scorer.graph)
	if _, err := gorgonia.Grad(scorer.loss, weights...); err != nil {
		return 0, err
	}
	var opts []machine.Option
	if s.bfloat16 {
		opts = append(opts, machine.WithBFloat16())
	}
	vm, err := machine.New(scorer.graph, opts...)
	if err != nil {
		return 0, err
	}
	defer vm.Close()
	if s.bfloat16 && !vm.BFloat16() {
		fmt.Fprintln(out, "this CPU has no bfloat16 products, so training runs in float32")
	}

	p, err := newProgress(s.steps, s.csv, s.load != "")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, p.close()) }()

	starts, valueGrads, begun := make([]int, s.batch), gorgonia.NodesToValueGrads(weights), time.Now()
	for range s.steps {
		// A batch depends on the seed and the step alone, so a resumed run draws the same.
		random := rand.New(rand.NewPCG(uint64(s.seed), uint64(l.Steps)+1))
		for i := range starts {
			starts[i] = random.IntN(len(text) - l.seqLen)
		}
		loss, err := scorer.score(vm, text, starts)
		if err != nil {
			return 0, err
		}
		if err := l.solver.Step(valueGrads); err != nil {
			return 0, err
		}
		l.Steps++
		if err := p.record(l.Steps, loss); err != nil {
			return 0, err
		}
		if ctx.Err() != nil {
			return 0, errInterrupted
		}
	}
	return float64(s.steps) * float64(s.batch*l.seqLen) / time.Since(begun).Seconds(), nil
}

// validate cuts text into consecutive windows, and returns the mean loss on all
// of them, or on validationWindows that are spread evenly.
func validate(m *model, text []token, batch int) (float64, error) {
	windows := (len(text) - 1) / m.seqLen
	starts := make([]int, min(windows, validationWindows))
	for i := range starts {
		starts[i] = i * windows / len(starts) * m.seqLen
	}

	batch = min(batch, len(starts))
	scorer := newScorer(m, batch)
	vm, err := machine.New(scorer.graph)
	if err != nil {
		return 0, err
	}
	defer vm.Close()
	var sum float64
	for some := range slices.Chunk(starts, batch) {
		loss, err := scorer.score(vm, text, some)
		if err != nil {
			return 0, err
		}
		sum += loss * float64(len(some))
	}
	return sum / float64(len(starts)), nil
}
