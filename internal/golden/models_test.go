package golden

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// A modelCase is one call of a model's rotation in transformers.
type modelCase struct {
	Config          json.RawMessage
	LayerType       string `json:"layer_type"`
	Shape           []int
	Positions       []int
	PositionsShape  []int `json:"positions_shape"`
	X, Y, DY, DX    []float32
	Frequencies     []float64 `json:"inv_freq"`
	AttentionFactor float64   `json:"attention_factor"`
	Tolerance       float64
}

func TestRotationsMatchTransformers(t *testing.T) {
	eachCase(t, false, 22, func(t *testing.T, c modelCase) {
		r, err := hfconfig.Parse(c.Config, c.LayerType)
		require.NoError(t, err)
		require.Equal(t, c.Shape[3], r.HeadDim)

		length := float64(slices.Max(c.Positions) + 1)
		d, err := rope.Describe(r.HeadDim, append(r.Options, rope.WithLength(length))...)
		require.NoError(t, err)
		require.Len(t, d.Frequencies, len(c.Frequencies))
		for i, want := range c.Frequencies {
			require.InDelta(t, want, d.Frequencies[i], 1e-6*want, "frequency %d", i)
		}
		require.InEpsilon(t, c.AttentionFactor, d.AttentionFactor, 1e-15)

		t.Run("float32", func(t *testing.T) { checkModel[float32](t, c, r) })
		t.Run("float64", func(t *testing.T) { checkModel[float64](t, c, r) })
	})
}

func checkModel[T elem.Float](t *testing.T, c modelCase, r hfconfig.Rotary) {
	x, dy := array{c.Shape, c.X}, array{c.Shape, c.DY}

	t.Run("slice", func(t *testing.T) {
		rotator, err := rope.NewRotator[T](r.HeadDim, r.Options...)
		require.NoError(t, err)
		got := make([]T, len(c.X))
		require.NoError(t, rotator.Forward(got, reference.Convert[T](c.X), c.Shape, c.Positions))
		approx.Absolute(t, c.Y, got, c.Tolerance, "y")
		require.NoError(t, rotator.Backward(got, reference.Convert[T](c.DY), c.Shape, c.Positions))
		approx.Absolute(t, c.DX, got, c.Tolerance, "dx")
	})

	t.Run("tensor", func(t *testing.T) {
		y, err := rope.Forward(tensorOf[T](x), c.Positions, r.Options...)
		require.NoError(t, err)
		approx.Absolute(t, c.Y, y.Data().([]T), c.Tolerance, "y")
		dx, err := rope.Backward(tensorOf[T](dy), c.Positions, r.Options...)
		require.NoError(t, err)
		approx.Absolute(t, c.DX, dx.Data().([]T), c.Tolerance, "dx")
	})

	for name, apply := range map[string]func(gorgonia.Nodes) (*gorgonia.Node, error){
		"fixed positions": func(in gorgonia.Nodes) (*gorgonia.Node, error) {
			return rope.Apply(in[0], c.Positions, r.Options...)
		},
		"positions in a node": func(in gorgonia.Nodes) (*gorgonia.Node, error) {
			positions := tensor.New(tensor.WithShape(c.PositionsShape...), tensor.WithBacking(slices.Clone(c.Positions)))
			return rope.Apply(in[0], gorgonia.NodeFromAny(in[0].Graph(), positions, gorgonia.WithName("positions")), r.Options...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			checkGraph[T](t, graphCase{apply, []array{x}, c.Y, c.DY, [][]float32{c.DX}, c.Tolerance})
		})
	}
}
