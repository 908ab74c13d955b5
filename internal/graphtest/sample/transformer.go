package sample

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/nn"
)

// Transformer adds a language model with heads of 32 channels, and returns its
// loss on a batch of random tokens. A layer has 13·width² weights.
func Transformer(b *graphtest.Builder, layers, batch, length, width int) *gorgonia.Node {
	const vocabulary = 100
	tokens, positions := make([]int, batch*length+1), make([]int, length)
	for i := range tokens {
		tokens[i], positions[i%length] = b.Random.IntN(vocabulary), i%length
	}
	linear := func(x node, out int) node {
		in := x.Shape()[1]
		return must(nn.Linear(x, b.Normal(1/math.Sqrt(float64(in)), out, in)))
	}
	norm := func(x node) node { return must(nn.RMSNorm(x, b.Normal(1, width), 1e-5)) }

	table := b.Normal(0.1, vocabulary, width)
	x := must(nn.Embed(table, tokens[:batch*length]))
	for range layers {
		h := norm(x)
		h = must(attention.Causal(linear(h, width), linear(h, width), linear(h, width), positions, width/32))
		x = must(gorgonia.Add(x, linear(h, width)))
		h = norm(x)
		x = must(gorgonia.Add(x, linear(must(nn.SwiGLU(linear(h, 3*width), linear(h, 3*width))), width)))
	}
	return must(nn.LinearCrossEntropy(norm(x), table, tokens[1:]))
}
