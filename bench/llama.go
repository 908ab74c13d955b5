package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/nn"
)

// A llama is a model with random weights, written on the public API alone.
type llama struct {
	layers, heads, keyHeads, headDim, hidden, vocab int
	// rank is the rank of the LoRA adapters on q and v. If it is not 0, only they are
	// trained.
	rank    int
	weights nn.Weights
}

// trained returns the nodes of the weights that are trained.
func (m *llama) trained(g *gorgonia.ExprGraph) gorgonia.Nodes {
	return slices.DeleteFunc(m.weights.Nodes(g), func(n *gorgonia.Node) bool {
		return m.rank > 0 && !strings.Contains(n.Name(), "lora")
	})
}

// weight returns a node for a gain or a matrix, whose random values it draws on first
// use.
func (m *llama) weight(g *gorgonia.ExprGraph, name string, shape ...int) *gorgonia.Node {
	if m.weights[name] == nil {
		w := tensor.Ones(tensor.Float32, shape...)
		if data := w.Float32s(); len(shape) == 2 {
			random, bound := rand.New(rand.NewPCG(1, uint64(len(m.weights)))), float32(1/math.Sqrt(float64(shape[1])))
			for i := range data {
				data[i] = bound * (2*random.Float32() - 1)
			}
		}
		m.weights[name] = w
	}
	return must(m.weights.Node(g, name))
}

func (m *llama) table(g *gorgonia.ExprGraph, name string) *gorgonia.Node {
	return m.weight(g, name, m.vocab, m.heads*m.headDim)
}

// features returns the input of the output head, [B, S, width]. The caches may be nil.
func (m *llama) features(tokens, positions *gorgonia.Node, caches []*attention.Cache) *gorgonia.Node {
	g, width, keyWidth := tokens.Graph(), m.heads*m.headDim, m.keyHeads*m.headDim
	linear := func(x *gorgonia.Node, name string, out int) *gorgonia.Node {
		return must(nn.Linear(x, m.weight(g, name, out, x.Shape()[2])))
	}
	adapted := func(x *gorgonia.Node, name string, out int) *gorgonia.Node {
		y := linear(x, name, out)
		if m.rank == 0 {
			return y
		}
		return must(gorgonia.Add(y, linear(linear(x, name+".lora_a", m.rank), name+".lora_b", out)))
	}
	norm := func(x *gorgonia.Node, name string) *gorgonia.Node {
		return must(nn.RMSNorm(x, m.weight(g, name, width), 1e-5))
	}

	x := must(nn.Embed(m.table(g, "embedding"), tokens))
	for i := range m.layers {
		layer := fmt.Sprint(i, ".")
		opts := []attention.Option{attention.WithRoPE(rope.WithPairing(rope.Halves))}
		if caches != nil {
			opts = append(opts, attention.WithCache(caches[i]))
		}
		h := norm(x, layer+"attention_norm")
		q, k, v := adapted(h, layer+"q", width), linear(h, layer+"k", keyWidth), adapted(h, layer+"v", keyWidth)
		h = must(attention.Causal(q, k, v, positions, m.heads, opts...))
		x = must(gorgonia.Add(x, linear(h, layer+"out", width)))

		h = norm(x, layer+"mlp_norm")
		h = must(nn.SwiGLU(linear(h, layer+"gate", m.hidden), linear(h, layer+"up", m.hidden)))
		x = must(gorgonia.Add(x, linear(h, layer+"down", width)))
	}
	return norm(x, "norm")
}

// input adds a node that reads data on every run.
func input[E int | float32](g *gorgonia.ExprGraph, name string, data []E, shape ...int) *gorgonia.Node {
	return gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data)), gorgonia.WithName(name))
}
