package main

import (
	"fmt"
	"math"
	"math/rand/v2"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/examples/train/internal/layers"
)

const (
	seqLen  = 128 // S: how many characters the model sees at once
	depth   = 2   // layers
	heads   = 4
	headDim = 32
	width   = heads * headDim
	hidden  = 384 // width inside the MLP
)

// A model is a small Llama. The graphs that train it, validate it and generate
// from it all share its weights.
type model struct {
	vocab    int
	rotation attention.Option
	weights  map[string]*tensor.Dense
}

// newModel draws weights with the variances that are PyTorch's defaults.
func newModel(vocab int, useRoPE bool, random *rand.Rand) *model {
	m := &model{vocab, attention.WithRoPE(rope.WithPairing(rope.Halves)), map[string]*tensor.Dense{}}
	if !useRoPE { // at frequency 0, no position turns a pair
		m.rotation = attention.WithRoPE(rope.WithFrequencies(make([]float64, headDim/2)))
	}

	add := func(name string, mean, deviation float64, shape ...int) {
		w := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...))
		for i := range w.Float32s() {
			w.Float32s()[i] = float32(mean + deviation*random.NormFloat64())
		}
		m.weights[name] = w
	}
	gain := func(name string) { add(name, 1, 0, width) }
	matrix := func(name string, in, out int) { add(name, 0, 1/math.Sqrt(float64(3*in)), in, out) }

	add("embedding", 0, 1, vocab, width)
	for i := range depth {
		layer := fmt.Sprint(i, ".")
		gain(layer + "attention_norm")
		for _, name := range []string{"q", "k", "v", "out"} {
			matrix(layer+name, width, width)
		}
		gain(layer + "mlp_norm")
		matrix(layer+"gate", width, hidden)
		matrix(layer+"up", width, hidden)
		matrix(layer+"down", hidden, width)
	}
	gain("norm")
	matrix("head", width, vocab)
	return m
}

// logits adds the model to the graph of n, and returns its score for each
// character that may follow each token, [B*S, vocab]. To generate, pass a KV
// cache for each layer.
func (m *model) logits(n *network, caches []*attention.Cache) *gorgonia.Node {
	weight := func(name string) *gorgonia.Node { return n.weight(name, m.weights[name]) }
	linear := func(x *gorgonia.Node, name string) *gorgonia.Node { return layers.Linear(x, weight(name)) }

	x := layers.Embed(weight("embedding"), n.tokens) // [B*S, width]
	for i := range depth {
		layer := fmt.Sprint(i, ".")
		// The window lets a sample run on past the length that training saw.
		opts := []attention.Option{m.rotation, attention.WithWindow(seqLen), attention.WithOutputReuse()}
		if caches != nil {
			opts = append(opts, attention.WithCache(caches[i]))
		}

		h := layers.RMSNorm(x, weight(layer+"attention_norm"))
		q, k, v := linear(h, layer+"q"), linear(h, layer+"k"), linear(h, layer+"v")
		h = gorgonia.Must(attention.Causal(q, k, v, n.positions, heads, opts...)) // rotates q and k
		x = gorgonia.Must(gorgonia.Add(linear(h, layer+"out"), x))

		h = layers.RMSNorm(x, weight(layer+"mlp_norm"))
		h = layers.SwiGLU(linear(h, layer+"gate"), linear(h, layer+"up")) // [B*S, hidden]
		x = gorgonia.Must(gorgonia.Add(linear(h, layer+"down"), x))
	}
	return linear(layers.RMSNorm(x, weight("norm")), "head")
}
