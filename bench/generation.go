package main

import (
	"flag"
	"log"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

var (
	formatList = flag.String("formats", "", "the `formats` of the weights in the job generation, of float32, bfloat16 and float16")
	llamaCpp   = flag.String("llama.cpp", "", "also time the llama.cpp that is installed in this `folder`, which must be built for this CPU")
)

// These are also in peers/decode.py, with the model's sizes.
const promptLength, replyLength = 128, 32

var transformersModes = []string{"transformers", "transformers-compile"}

// A generationCase is a row of the job generation.
type generationCase struct{ name, format string }

// generation times a model of SmolLM2-135M's shape. The case prompt reads a prompt,
// decode adds a token after it, and decode8 does that for a batch of 8. The peers
// run the first two, with their weights in the same format as ours.
func generation() {
	names := chosen(caseList, "decode", "prompt", "decode2", "decode4", "decode8", "decode16", "decode32")
	formats := chosen(formatList, "float32", "bfloat16", "float16")
	peerCases := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name != "decode" && name != "prompt" })
	models, rates := smolLM(formats), map[generationCase]results{}
	for _, format := range formats {
		for _, name := range names {
			rates[generationCase{name, format}] = results{}
		}
	}
	recordPeer := func(who, format string, seconds map[string]float64) {
		for name, s := range seconds {
			batch, length := parseGenerationCase(name)
			rates[generationCase{name, format}].add(who, float64(batch*length)/s)
		}
	}

	for range *rounds {
		for _, name := range names {
			batch, length := parseGenerationCase(name)
			caches := newCaches(models[formats[0]].layers, promptLength+replyLength)
			for _, format := range formats {
				m, r := models[format], rates[generationCase{name, format}]
				r.add("rope", float64(batch*length)/seconds(*duration, m.generationStep(batch, length, caches)))
				if name == "decode" {
					r.add("reading", 1/readingSeconds(m.storage()))
				}
			}
		}
		for _, format := range formats {
			if len(peerCases) == 0 {
				break
			}
			if *llamaCpp != "" {
				args := append([]string{"--format", format, *llamaCpp}, peerCases...)
				recordPeer("llama.cpp", format, peer[map[string]float64]("llama_cpp.py", args...)[0])
			}
			for _, who := range chosen(peerList, transformersModes...) {
				recordPeer(who, format, peerSeconds(who, peerCases, *duration, "--format", format))
			}
		}
	}

	header("tokens/s", "weights", "rope", "against float32", "transformers", "compiled", "speed-up", "llama.cpp", "speed-up", "reading the weights")
	for _, name := range names {
		for _, format := range formats {
			r := rates[generationCase{name, format}]
			row(name, format, cell(r["rope"]), quotient(r["rope"], rates[generationCase{name, "float32"}]["rope"]),
				cell(r[transformersModes[0]]), cell(r[transformersModes[1]]), quotient(r["rope"], r[r.highest(transformersModes)]),
				cell(r["llama.cpp"]), quotient(r["rope"], r["llama.cpp"]), cell(r["reading"]))
		}
	}
}

// parseGenerationCase returns the shape of the tokens that one run reads.
func parseGenerationCase(name string) (batch, length int) {
	switch name {
	case "prompt":
		return 1, promptLength
	case "decode":
		return 1, 1
	}
	number, isDecode := strings.CutPrefix(name, "decode")
	batch, err := strconv.Atoi(number)
	if !isDecode || err != nil || batch < 1 {
		log.Fatalf("case is %q, must be prompt, decode, or decode with a batch size, such as decode8", name)
	}
	return batch, 1
}

// smolLM returns the model with its matrices in each of the formats.
func smolLM(formats []string) map[string]*llama {
	full := llama{layers: 30, heads: 9, keyHeads: 3, headDim: 64, hidden: 1536, vocab: 49152, weights: nn.Weights{}}
	full.predictor(1, 1, newCaches(full.layers, 1)) // draws the weights
	matrices := slices.DeleteFunc(slices.Collect(maps.Keys(full.weights)), func(name string) bool { return full.weights[name].Dims() < 2 })
	models := map[string]*llama{}
	for _, format := range formats {
		m := full
		m.weights = maps.Clone(full.weights)
		switch format {
		case "float32":
		case "bfloat16":
			check(m.weights.Narrow(rope.BFloat16, matrices...))
		case "float16":
			check(m.weights.Narrow(rope.Float16, matrices...))
		default:
			log.Fatalf("format is %q, must be float32, bfloat16 or float16", format)
		}
		models[format] = &m
	}
	return models
}

// storage returns the memory of the weights, whatever their format.
func (m *llama) storage() (data [][]float32) {
	for _, w := range m.weights {
		data = append(data, elem.Cast[float32](w.Raw))
	}
	return data
}

// generationStep returns a call that reads a prompt. If length is 1, it instead decodes
// one token after a prompt. Caches that already hold a prompt keep it.
func (m *llama) generationStep(batch, length int, caches []*attention.Cache) func() {
	start := 0
	if length == 1 {
		if start = promptLength; caches[0].Len() == 0 {
			m.predictor(batch, promptLength, caches)()
		}
	}
	predict := m.predictor(batch, length, caches)
	return func() {
		if caches[0].Len()+length > promptLength+replyLength {
			truncate(caches, start)
		}
		predict()
	}
}

// predictor returns a call that reads length more tokens of each sequence, and computes
// the logits after the last. The output head is tied to the embedding.
func (m *llama) predictor(batch, length int, caches []*attention.Cache) func() {
	g, tokens, positions, last := gorgonia.NewGraph(), make([]int, batch*length), make([]int, length), make([]int, batch)
	for i := range last {
		last[i] = (i+1)*length - 1
	}
	x := m.features(input(g, "tokens", tokens, batch, length), input(g, "positions", positions, length), caches)
	must(nn.Linear(must(nn.Embed(x, last)), m.table(g, "embedding")))
	vm, random := must(machine.New(g, machineOptions()...)), rand.New(rand.NewPCG(1, 0))
	return func() {
		for i := range tokens {
			tokens[i], positions[i%length] = random.IntN(m.vocab), caches[0].Len()+i%length
		}
		check(vm.RunAll())
	}
}
