package main

import (
	"fmt"
	"math"
	"math/rand/v2"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/nn"
)

const normEpsilon = 1e-5

// An architecture has the sizes of a model, and whether it uses RoPE.
type architecture struct {
	layers, heads, keyHeads, headDim int
	hidden                           int // width inside the MLP
	seqLen                           int // S: how many characters the model sees at once
	rope                             bool
}

// A model is a Llama, with the names that transformers gives to its weights.
// The graphs for training, validation and generation all share these weights.
type model struct {
	architecture
	vocabulary vocabulary
	weights    nn.Weights
}

// newModel returns random weights with the variances of PyTorch's defaults.
func newModel(a architecture, v vocabulary, random *rand.Rand) *model {
	m := &model{a, v, nn.Weights{}}
	width, keyWidth := a.heads*a.headDim, a.keyHeads*a.headDim

	add := func(name string, mean, deviation float64, shape ...int) {
		w := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...))
		for i := range w.Float32s() {
			w.Float32s()[i] = float32(mean + deviation*random.NormFloat64())
		}
		m.weights[name+".weight"] = w
	}
	gain := func(name string) { add(name, 1, 0, width) }
	matrix := func(name string, out, in int) { add(name, 0, 1/math.Sqrt(float64(3*in)), out, in) }

	add("model.embed_tokens", 0, 1, len(v), width)
	for i := range a.layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		gain(layer + "input_layernorm")
		matrix(layer+"self_attn.q_proj", width, width)
		matrix(layer+"self_attn.k_proj", keyWidth, width)
		matrix(layer+"self_attn.v_proj", keyWidth, width)
		matrix(layer+"self_attn.o_proj", width, width)
		gain(layer + "post_attention_layernorm")
		matrix(layer+"mlp.gate_proj", a.hidden, width)
		matrix(layer+"mlp.up_proj", a.hidden, width)
		matrix(layer+"mlp.down_proj", width, a.hidden)
	}
	gain("model.norm")
	matrix("lm_head", len(v), width)
	return m
}

// A network is the model in a graph for B sequences of S tokens.
type network struct {
	graph             *gorgonia.ExprGraph
	tokens, positions []int          // [B, S] and [S]: what the next run reads
	features          *gorgonia.Node // [B, S, width]
	head              *gorgonia.Node // [vocab, width]: turns features into logits
}

// build makes a network. To generate, pass a KV cache for each layer.
func (m *model) build(b, s int, caches []*attention.Cache) *network {
	g, must := gorgonia.NewGraph(), gorgonia.Must
	weight := func(name string) *gorgonia.Node { return must(m.weights.Node(g, name+".weight")) }
	linear := func(x *gorgonia.Node, name string) *gorgonia.Node { return must(nn.Linear(x, weight(name))) }
	norm := func(x *gorgonia.Node, name string) *gorgonia.Node {
		return must(nn.RMSNorm(x, weight(name), normEpsilon))
	}

	n := &network{graph: g, tokens: make([]int, b*s), positions: make([]int, s), head: weight("lm_head")}
	n.startAt(0)
	positions := input(g, "positions", n.positions, s)
	rotation := attention.WithRoPE(rope.WithPairing(rope.Halves))
	if !m.rope {
		rotation = attention.WithoutRoPE()
	}

	x := must(nn.Embed(weight("model.embed_tokens"), input(g, "tokens", n.tokens, b, s))) // [B, S, width]
	for i := range m.layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		// With a sliding window, a sample can be longer than the training sequences.
		opts := []attention.Option{rotation, attention.WithWindow(m.seqLen)}
		if caches != nil {
			opts = append(opts, attention.WithCache(caches[i]))
		}

		h := norm(x, layer+"input_layernorm")
		q := linear(h, layer+"self_attn.q_proj")
		k, v := linear(h, layer+"self_attn.k_proj"), linear(h, layer+"self_attn.v_proj") // [B, S, keyWidth]
		h = must(attention.Causal(q, k, v, positions, m.heads, opts...))                 // rotates q and k
		x = must(gorgonia.Add(x, linear(h, layer+"self_attn.o_proj")))

		h = norm(x, layer+"post_attention_layernorm")
		h = must(nn.SwiGLU(linear(h, layer+"mlp.gate_proj"), linear(h, layer+"mlp.up_proj"))) // [B, S, hidden]
		x = must(gorgonia.Add(x, linear(h, layer+"mlp.down_proj")))
	}
	n.features = norm(x, "model.norm")
	return n
}

// startAt sets the position of each sequence's first token.
func (n *network) startAt(position int) {
	for i := range n.positions {
		n.positions[i] = position + i
	}
}

// input adds a node that reads data on every run. Its name must be unique,
// since Gorgonia merges inputs that look alike.
func input(g *gorgonia.ExprGraph, name string, data []int, shape ...int) *gorgonia.Node {
	return gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data)), gorgonia.WithName(name))
}
