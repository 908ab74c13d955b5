package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/attention"
)

// temperature, being below 1, favours the likelier characters.
const temperature = 0.8

// A predictor runs the model on one sequence, a fixed number of tokens at a time.
type predictor struct {
	*network
	logits *gorgonia.Node // [S, vocab]
}

func newPredictor(m *model, s int, caches []*attention.Cache) *predictor {
	n := newNetwork(1, s)
	return &predictor{n, m.logits(n, caches)}
}

// predict returns the logits of the character that follows tokens, the first of
// which is at position start. The next call overwrites them.
func (p *predictor) predict(tokens []token, start int) ([]float32, error) {
	if err := p.run(tokens, start); err != nil {
		return nil, err
	}
	vocab := p.logits.Shape()[1]
	return values(p.logits)[(len(tokens)-1)*vocab:][:vocab], nil
}

// newCaches returns an empty KV cache for each layer.
func newCaches() (caches []*attention.Cache, err error) {
	caches = make([]*attention.Cache, depth)
	for i := range caches {
		if caches[i], err = attention.NewCache(seqLen); err != nil {
			return nil, err
		}
	}
	return caches, nil
}

// generate returns prompt followed by count new tokens. One graph fills the
// caches from the prompt. Another, on the same caches, then takes a single
// token and its position, so no earlier token is computed again.
func generate(m *model, prompt []token, count int, random *rand.Rand) ([]token, error) {
	caches, err := newCaches()
	if err != nil {
		return nil, err
	}
	prefill, decode := newPredictor(m, len(prompt), caches), newPredictor(m, 1, caches)

	text, p := slices.Clone(prompt), prefill
	for range count {
		cached := caches[0].Len()
		logits, err := p.predict(text[cached:], cached)
		if err != nil {
			return nil, err
		}
		text, p = append(text, draw(logits, random)), decode
	}
	return text, nil
}

// draw samples from softmax(logits/temperature), by the Gumbel-max trick.
func draw(logits []float32, random *rand.Rand) token {
	choice, best := 0, math.Inf(-1)
	for i, logit := range logits {
		if score := float64(logit)/temperature - math.Log(random.ExpFloat64()); score > best {
			choice, best = i, score
		}
	}
	return token(choice)
}
