// Package sample builds whole graphs for tests that need a varied graph, but not its
// expected values. Unlike those of package paired, they are not yet differentiated.
package sample

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/nn"
)

type node = *gorgonia.Node

var must = gorgonia.Must

// Random adds the given number of steps, each of which applies Gorgonia's own ops or
// this module's to earlier results. It returns the results, which are matrices of one
// shape, and a scalar that depends on all of them and on every input.
func Random(b *graphtest.Builder, steps int) (results gorgonia.Nodes, loss *gorgonia.Node) {
	rows, width := 2+b.Random.IntN(4), 4*(1+b.Random.IntN(3))
	positions := b.Random.Perm(20)[:rows]
	slices.Sort(positions)
	results = gorgonia.Nodes{b.Normal(1, rows, width), b.Normal(1, rows, width)}
	pick := func() node { return results[max(b.Random.IntN(len(results)), b.Random.IntN(len(results)))] }
	ops := []func(x node) (node, error){
		gorgonia.Sin, gorgonia.Tanh, gorgonia.Neg, gorgonia.Rectify, gorgonia.Sigmoid,
		func(x node) (node, error) { return gorgonia.Add(x, pick()) },
		func(x node) (node, error) { return gorgonia.Add(x, x) },
		func(x node) (node, error) { return gorgonia.Sub(x, b.Normal(1, rows, width)) },
		func(x node) (node, error) { return gorgonia.Sub(b.Normal(1), x) },
		func(x node) (node, error) { return gorgonia.HadamardProd(x, must(gorgonia.Cos(pick()))) },
		func(x node) (node, error) {
			return gorgonia.HadamardProd(x, must(gorgonia.Sin(must(gorgonia.Mean(pick())))))
		},
		func(x node) (node, error) { return gorgonia.Mul(x, b.Normal(0.3, width, width)) },
		func(x node) (node, error) {
			return gorgonia.Mul(x, must(gorgonia.Transpose(b.Normal(0.3, width, width))))
		},
		func(x node) (node, error) { return gorgonia.BroadcastAdd(x, b.Normal(1, 1, width), nil, []byte{0}) },
		func(x node) (node, error) { return gorgonia.SoftMax(must(gorgonia.Tanh(x))) },
		func(x node) (node, error) {
			left, right := gorgonia.S(0, 2), gorgonia.S(2, width)
			return gorgonia.Concat(1, must(gorgonia.Slice(x, nil, right)), must(gorgonia.Slice(pick(), nil, left)))
		},
		func(x node) (node, error) {
			sum := must(gorgonia.Add(must(gorgonia.Reshape(x, tensor.Shape{width, rows})), b.Normal(1, width, rows)))
			return gorgonia.Reshape(sum, tensor.Shape{rows, width})
		},
		func(x node) (node, error) {
			heads := must(gorgonia.Reshape(x, tensor.Shape{rows, 2, width / 2}))
			return gorgonia.Reshape(must(rope.Apply(heads, positions, rope.WithSeqAxis(0))), tensor.Shape{rows, width})
		},
		func(x node) (node, error) { return rope.Apply(x, positions, rope.WithPairing(rope.Halves)) },
		func(x node) (node, error) {
			return rope.ApplyTables(x, b.Normal(0.7, rows, width/2), b.Normal(0.7, rows, width/2))
		},
		func(x node) (node, error) { return attention.Causal(x, pick(), pick(), positions, 2) },
		nn.GELU,
		func(x node) (node, error) { return nn.SwiGLU(x, pick()) },
		func(x node) (node, error) {
			return nn.Linear(x, b.Normal(0.3, width, width), nn.WithBias(b.Normal(1, width)))
		},
		func(x node) (node, error) { return nn.RMSNorm(x, b.Normal(1, width), 0.1) },
		func(x node) (node, error) { return nn.LayerNorm(x, b.Normal(1, width), b.Normal(1, width), 0.1) },
		func(x node) (node, error) { return nn.Embed(x, b.Random.Perm(rows)) },
		func(x node) (node, error) {
			parts, err := nn.Split(must(nn.Linear(x, b.Normal(0.3, 3*width, width))), width, width, width)
			if err != nil {
				return nil, err
			}
			return attention.Causal(parts[0], parts[1], parts[2], positions, 2)
		},
		func(x node) (node, error) {
			return gorgonia.Sub(x, must(nn.LinearCrossEntropy(pick(), b.Normal(0.3, rows, width), b.Random.Perm(rows))))
		},
	}
	for range steps {
		results = append(results, must(ops[b.Random.IntN(len(ops))](pick())))
	}

	// Only results that nothing reads feed the loss, so that lifetimes vary.
	for _, n := range results {
		if b.Graph.To(n.ID()).Len() > 0 {
			continue
		}
		term := must(gorgonia.Sum(must(gorgonia.HadamardProd(n, b.Normal(1, rows, width)))))
		if loss != nil {
			term = must(gorgonia.Add(loss, term))
		}
		loss = term
	}
	return results, loss
}
