package paired

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
	"github.com/gorgonia-rope/rope/nn"
)

// layerStep adds an op of package nn, on x as a matrix.
func layerStep(g *Graph, x *Value) *Value {
	if x.rank() != 2 {
		x = g.reshape(x, g.factors(2, x.size())...)
	}
	const eps = 0.125
	rows, width, r := x.shape()[0], x.shape()[1], x.Reference
	layer := func(name string, y *reference.Tensor, node func() (*gorgonia.Node, error), others ...*Value) *Value {
		return g.apply(op{name: name, node: node, reference: y}, append([]*Value{x}, others...)...)
	}
	switch g.Random.IntN(11) {
	case 0:
		return g.unary("nn.GELU", nn.GELU, x, r.GELU(), false)
	case 1:
		up := g.like(rows, width)
		y := reference.Mul(reference.Mul(r, r.Sigmoid()), up.Reference)
		return layer("nn.SwiGLU", y, func() (*gorgonia.Node, error) { return nn.SwiGLU(x.Node, up.Node) }, up)
	case 2:
		out := g.width(x, width)
		w, bias := g.matrices(out, width), g.like(out)
		y := reference.Add(reference.MatMul(r, w.Reference.Transpose(1, 0)), bias.Reference.Reshape(1, out))
		return layer("nn.Linear", y, func() (*gorgonia.Node, error) { return nn.Linear(x.Node, w.Node, nn.WithBias(bias.Node)) }, w, bias)
	case 3:
		gain := g.like(width)
		y := r.RMSNorm(gain.Reference, eps)
		return layer("nn.RMSNorm", y, func() (*gorgonia.Node, error) { return nn.RMSNorm(x.Node, gain.Node, eps) }, gain)
	case 4:
		gain, bias := g.like(width), g.like(width)
		y := reference.Add(reference.Sub(r, r.Mean(1)).RMSNorm(gain.Reference, eps), bias.Reference.Reshape(1, width))
		return layer("nn.LayerNorm", y, func() (*gorgonia.Node, error) { return nn.LayerNorm(x.Node, gain.Node, bias.Node, eps) }, gain, bias)
	case 5:
		ids := g.indices(1+g.Random.IntN(rows+1), rows)
		return layer("nn.Embed", r.Take(0, ids), func() (*gorgonia.Node, error) { return nn.Embed(x.Node, ids) })
	case 6:
		labels := g.indices(rows, width)
		return layer("nn.CrossEntropy", r.CrossEntropy(labels), func() (*gorgonia.Node, error) { return nn.CrossEntropy(x.Node, labels) })
	case 7:
		return g.unary("nn.SoftMax", nn.SoftMax, x, r.SoftMax(1), false)
	case 8:
		return g.unary("nn.LogSoftMax", nn.LogSoftMax, x, r.LogSoftMax(1), false)
	case 9:
		axis, other := g.Random.IntN(2), g.like(rows, width)
		y := reference.Concat(axis, r, other.Reference)
		return layer("nn.Concat", y, func() (*gorgonia.Node, error) { return nn.Concat(axis, x.Node, other.Node) }, other)
	default:
		w := g.like(g.width(x, width), width)
		w = g.binary(product, w, g.constant(0.5/float64(width))) // keeps the logits moderate
		labels := g.indices(rows, w.shape()[0])
		y := reference.MatMul(r, w.Reference.Transpose(1, 0)).CrossEntropy(labels)
		return layer("nn.LinearCrossEntropy", y, func() (*gorgonia.Node, error) { return nn.LinearCrossEntropy(x.Node, w.Node, labels) }, w)
	}
}

// rotationStep adds rope.Apply or attention, on x as [B, S, D].
func rotationStep(g *Graph, x *Value) *Value {
	if x.size()%2 != 0 {
		return nil
	}
	if x.rank() != 3 || x.shape()[2]%2 != 0 {
		shape := g.factors(3, x.size()/2)
		x = g.reshape(x, shape[0], shape[1], 2*shape[2])
	}
	length, width := x.shape()[1], x.shape()[2]
	positions := g.Random.Perm(length + 20)[:length]
	slices.Sort(positions)
	if length > 40 || width > 256 || g.oneIn(2) {
		return g.unary("rope.Apply", func(x *gorgonia.Node) (*gorgonia.Node, error) { return rope.Apply(x, positions) }, x, x.Reference.Rotate(positions), false)
	}
	k, v := g.binary(product, g.like(x.shape()...), g.constant(0.125)), g.like(x.shape()...)
	return g.apply(op{
		name:      "attention.Causal",
		node:      func() (*gorgonia.Node, error) { return attention.Causal(x.Node, k.Node, v.Node, positions, 1) },
		reference: reference.CausalAttention(x.Reference, k.Reference, v.Reference, positions),
	}, x, k, v)
}
