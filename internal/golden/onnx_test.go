package golden

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
)

// An onnxCase is one test of ONNX's RotaryEmbedding.
type onnxCase struct {
	Attributes struct {
		Interleaved int
		Heads       int `json:"num_heads"`
		RotaryDim   int `json:"rotary_embedding_dim"`
	}
	Inputs struct {
		Input     array
		Cos       array  `json:"cos_cache"`
		Sin       array  `json:"sin_cache"`
		Positions *array `json:"position_ids"`
	}
	Outputs struct{ Output array }
}

func TestONNX(t *testing.T) {
	eachCase(t, true, 8, func(t *testing.T, c onnxCase) {
		x, cos, sin := c.Inputs.Input, c.gather(c.Inputs.Cos), c.gather(c.Inputs.Sin)
		rng := rand.New(rand.NewPCG(1, 2))
		dy := make([]float32, len(x.Data))
		for i := range dy {
			dy[i] = rng.Float32() - 0.5
		}
		gc := graphCase{
			apply: func(in gorgonia.Nodes) (*gorgonia.Node, error) {
				return rope.ApplyTables(in[0], in[1], in[2], c.options()...)
			},
			inputs:    []array{x, cos, sin},
			y:         c.Outputs.Output.Data,
			dy:        dy,
			grads:     c.gradients(cos, sin, dy),
			tolerance: 1e-6,
		}
		t.Run("float32", func(t *testing.T) { checkGraph[float32](t, gc) })
		t.Run("float64", func(t *testing.T) { checkGraph[float64](t, gc) })
	})
}

func (c onnxCase) options() []rope.Option {
	var opts []rope.Option
	if c.Attributes.Interleaved == 0 {
		opts = append(opts, rope.WithPairing(rope.Halves))
	}
	if c.Attributes.Heads != 0 {
		opts = append(opts, rope.WithHeads(c.Attributes.Heads))
	}
	if c.Attributes.RotaryDim != 0 {
		opts = append(opts, rope.WithRotaryDim(c.Attributes.RotaryDim))
	}
	return opts
}

// gather returns the rows of a table of cosines or sines for the case's positions, as [B,S,pairs].
func (c onnxCase) gather(table array) array {
	positions := c.Inputs.Positions
	if positions == nil {
		return table
	}
	pairs := table.Shape[1]
	rows := array{Shape: []int{positions.Shape[0], positions.Shape[1], pairs}}
	for _, p := range positions.Data {
		rows.Data = append(rows.Data, table.Data[int(p)*pairs:][:pairs]...)
	}
	return rows
}

// gradients returns the gradients of x, cos and sin. ONNX's cases have none, so they are computed
// from the derivative of the operator's formula.
func (c onnxCase) gradients(cos, sin array, dy []float32) [][]float32 {
	x := c.Inputs.Input
	batch, seq, pairs := cos.Shape[0], cos.Shape[1], cos.Shape[2]
	sideBySide := cmp.Or(c.Attributes.Heads, 1)
	width := x.Shape[len(x.Shape)-1] / sideBySide
	heads := len(x.Data) / width

	dx, dcos, dsin := slices.Clone(dy), make([]float32, len(cos.Data)), make([]float32, len(sin.Data))
	for h := range heads {
		token := h/(heads/batch)*seq + h/sideBySide%seq
		for i := range pairs {
			a, b, at := h*width+i, h*width+i+pairs, token*pairs+i
			if c.Attributes.Interleaved != 0 {
				a, b = h*width+2*i, h*width+2*i+1
			}
			dx[a] = dy[a]*cos.Data[at] + dy[b]*sin.Data[at]
			dx[b] = dy[b]*cos.Data[at] - dy[a]*sin.Data[at]
			dcos[at] += dy[a]*x.Data[a] + dy[b]*x.Data[b]
			dsin[at] += dy[b]*x.Data[a] - dy[a]*x.Data[b]
		}
	}
	return [][]float32{dx, dcos, dsin}
}
