package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

// A temperature below 1 favours the likelier characters.
const temperature = 0.8

// A predictor runs the model on one sequence, a fixed number of tokens at a time.
type predictor struct {
	*network
	logits *gorgonia.Node // [1, vocab]
	vm     *machine.Machine
}

func newPredictor(m *model, s int, caches []*attention.Cache) (*predictor, error) {
	n := m.build(1, s, caches)
	last := gorgonia.Must(nn.Embed(n.features, []int{s - 1})) // [1, width]
	logits := gorgonia.Must(nn.Linear(last, n.head))
	vm, err := machine.New(n.graph)
	return &predictor{n, logits, vm}, err
}

// predict runs the model on len(p.tokens) tokens of text, from start on. It returns
// the logits of the character after them, which the next call overwrites.
func (p *predictor) predict(text []token, start int) ([]float32, error) {
	for i := range p.tokens {
		p.tokens[i] = int(text[start+i])
	}
	p.startAt(start)
	if err := p.vm.RunAll(); err != nil {
		return nil, err
	}
	return p.logits.Value().(*tensor.Dense).Float32s(), nil
}

// newCaches returns an empty KV cache for each layer.
func newCaches(m *model) (caches []*attention.Cache, err error) {
	caches = make([]*attention.Cache, m.layers)
	for i := range caches {
		if caches[i], err = attention.NewCache(m.seqLen); err != nil {
			return nil, err
		}
	}
	return caches, nil
}

// generate returns prompt followed by count new tokens. One graph fills the KV
// caches from the prompt, or from its first window. A second graph on the same caches
// then reads one token at a time, so no earlier token is computed again.
func generate(m *model, prompt []token, count int, random *rand.Rand) ([]token, error) {
	caches, err := newCaches(m)
	if err != nil {
		return nil, err
	}
	p, err := newPredictor(m, min(len(prompt), m.seqLen), caches)
	if err != nil {
		return nil, err
	}
	decode, err := newPredictor(m, 1, caches)
	if err != nil {
		return nil, err
	}

	text := slices.Clone(prompt)
	for read := 0; len(text) < len(prompt)+count; p = decode {
		logits, err := p.predict(text, read)
		if err != nil {
			return nil, err
		}
		if read += len(p.tokens); read == len(text) {
			text = append(text, sampleToken(logits, random))
		}
	}
	return text, nil
}

// sampleToken draws from softmax(logits/temperature), by the Gumbel-max trick.
func sampleToken(logits []float32, random *rand.Rand) token {
	choice, best := 0, math.Inf(-1)
	for i, logit := range logits {
		if score := float64(logit)/temperature - math.Log(random.ExpFloat64()); score > best {
			choice, best = i, score
		}
	}
	return token(choice)
}
