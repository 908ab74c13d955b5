package main

import (
	"math/rand/v2"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/examples/train/internal/layers"
)

const (
	learningRate = 3e-3
	// validationWindows bounds the time that validation takes on a long text.
	validationWindows = 512
)

// A scorer measures how well the model predicts a batch of windows of a text.
type scorer struct {
	*network
	batch         int
	targets, loss *gorgonia.Node
}

func newScorer(m *model, batch int) *scorer {
	n := newNetwork(batch, seqLen)
	targets := n.input("targets", batch*seqLen)
	return &scorer{n, batch, targets, layers.CrossEntropy(m.logits(n, nil), targets)}
}

// score returns the mean loss, in nats per character, on windows of text that
// begin where start says.
func (s *scorer) score(text []token, start func(window int) int) (float64, error) {
	var tokens, next []token
	for i := range s.batch {
		window := text[start(i):][:seqLen+1]
		tokens, next = append(tokens, window[:seqLen]...), append(next, window[1:]...)
	}
	fill(s.targets, next)
	if err := s.run(tokens, 0); err != nil {
		return 0, err
	}
	return float64(s.loss.Value().Data().(float32)), nil
}

// A trainer is a scorer whose graph also computes the gradients of the loss.
type trainer struct {
	*scorer
	adam *layers.Adam
}

func newTrainer(m *model, batch int) (*trainer, error) {
	s := newScorer(m, batch)
	grads, err := gorgonia.Grad(s.loss, s.weights...)
	if err != nil {
		return nil, err
	}
	return &trainer{s, layers.NewAdam(s.weights, grads, learningRate)}, nil
}

// step learns from random windows of text, and returns the loss they had.
func (t *trainer) step(text []token, random *rand.Rand) (float64, error) {
	loss, err := t.score(text, func(int) int { return random.IntN(len(text) - seqLen) })
	if err != nil {
		return 0, err
	}
	return loss, t.adam.Step()
}

// validate returns the mean loss on windows spread evenly over text.
func validate(m *model, text []token, batch int) (float64, error) {
	s := newScorer(m, batch)
	batches := (min(len(text)/seqLen, validationWindows) + batch - 1) / batch
	stride := float64(len(text)-seqLen) / float64(batches*batch)
	var sum float64
	for i := range batches {
		loss, err := s.score(text, func(window int) int { return int(float64(i*batch+window) * stride) })
		if err != nil {
			return 0, err
		}
		sum += loss
	}
	return sum / float64(batches), nil
}
