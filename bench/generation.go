package main

import (
	"log"
	"math/rand/v2"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

// These are also in peers/decode.py, with the model's sizes.
const promptLength, replyLength = 128, 32

// generation times a model of SmolLM2-135M's shape: a token after a prompt, and
// the prompt.
func generation() {
	m := &llama{layers: 30, heads: 9, keyHeads: 3, headDim: 64, hidden: 1536, vocab: 49152, weights: nn.Weights{}}
	caches := newCaches(m.layers, promptLength+replyLength)
	prefill, decode := predictor(m, promptLength, caches), predictor(m, 1, caches)
	calls := map[string]func(){
		"prompt": func() {
			truncate(caches, 0)
			prefill()
		},
		"decode": func() {
			if caches[0].Len() == promptLength+replyLength {
				truncate(caches, promptLength)
			}
			decode()
		},
	}
	cases, tokens := chosen(caseList, "decode", "prompt"), map[string]float64{"decode": 1, "prompt": promptLength}
	var weights [][]float32
	for _, w := range m.weights {
		weights = append(weights, w.Float32s())
	}

	rates, reading := map[string]results{}, []float64{}
	for _, name := range cases {
		if calls[name] == nil {
			log.Fatalf("case is %q, must be decode or prompt", name)
		}
		rates[name] = results{}
	}
	sample := func() {
		reading = append(reading, 1/readingSeconds(weights))
		for _, name := range cases {
			rates[name].add("rope", tokens[name]/seconds(*duration, calls[name]))
		}
	}
	prefill()
	modes := []string{"transformers", "transformers-compile"}
	for range *rounds {
		sample()
		for i, who := range chosen(peerList, append(modes, "llama.cpp")...) {
			if i > 0 {
				sample()
			}
			for name, s := range peerSeconds(who, cases, *duration) {
				rates[name].add(who, tokens[name]/s)
			}
		}
	}

	header("tokens/s", "rope", "transformers", "compiled", "speed-up", "llama.cpp", "speed-up", "reading the weights")
	for _, name := range cases {
		r, limit := rates[name], "-"
		if name == "decode" {
			limit = cell(reading)
		}
		row(name, cell(r["rope"]), cell(r[modes[0]]), cell(r[modes[1]]), quotient(r["rope"], r[r.highest(modes)]),
			cell(r["llama.cpp"]), quotient(r["rope"], r["llama.cpp"]), limit)
	}
}

// predictor returns a call that reads length more tokens, and computes the
// logits after the last. The embedding is the head too.
func predictor(m *llama, length int, caches []*attention.Cache) func() {
	g, tokens, positions := gorgonia.NewGraph(), make([]int, length), make([]int, length)
	x := m.features(input(g, "tokens", tokens, 1, length), input(g, "positions", positions, length), caches)
	must(nn.Linear(must(nn.Embed(x, []int{length - 1})), m.table(g, "embedding")))
	vm, random := must(machine.New(g)), rand.New(rand.NewPCG(1, 0))
	return func() {
		for i := range tokens {
			tokens[i], positions[i] = random.IntN(m.vocab), caches[0].Len()+i
		}
		check(vm.RunAll())
	}
}
