package hfconfig_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/hfconfig"
)

// Build the attention of each layer of a small Gemma 2, whose layers alternate between a sliding
// window and full attention.
func Example() {
	config := []byte(`{"model_type": "gemma2", "num_hidden_layers": 2, "num_attention_heads": 4,
		"num_key_value_heads": 2, "head_dim": 8, "query_pre_attn_scalar": 16, "sliding_window": 3}`)
	layers, err := hfconfig.Layers(config)
	if err != nil {
		log.Fatal(err)
	}
	g, positions := gorgonia.NewGraph(), []int{0, 1, 2, 3, 4}
	for i, l := range layers {
		// In a real model, these inputs would be the layer's projections of five tokens.
		input := func(name string, width int) *gorgonia.Node {
			return gorgonia.NewMatrix(g, gorgonia.Float32, gorgonia.WithShape(5, width), gorgonia.WithName(fmt.Sprint(name, i)))
		}
		q, k, v := input("q", l.Heads*l.HeadDim), input("k", l.KeyHeads*l.HeadDim), input("v", l.KeyHeads*l.ValueDim)
		y, err := attention.Causal(q, k, v, positions, l.Heads, l.Options...)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%v: scale %.2f, window %d, cap %g\n", y.Shape(), l.Scale, l.Window, l.SoftCap)
	}
	// Output:
	// (5, 32): scale 0.25, window 3, cap 50
	// (5, 32): scale 0.25, window 0, cap 50
}

// Layers also says what the caller must supply, such as the attention sinks of gpt-oss.
func ExampleLayers() {
	layers, err := hfconfig.Layers([]byte(`{"model_type": "gpt_oss", "num_hidden_layers": 2}`))
	if err != nil {
		log.Fatal(err)
	}
	for _, l := range layers {
		fmt.Printf("%s: %d heads of %d, window %d, sinks %t\n", l.Type, l.Heads, l.HeadDim, l.Window, l.Sinks)
	}
	// Output:
	// sliding_attention: 64 heads of 64, window 128, sinks true
	// full_attention: 64 heads of 64, window 0, sinks true
}

func ExampleParse() {
	config := []byte(`{"model_type": "glm", "head_dim": 4}`)
	r, err := hfconfig.Parse(config, "")
	if err != nil {
		log.Fatal(err)
	}
	rotator, err := rope.NewRotator[float32](r.HeadDim, r.Options...)
	if err != nil {
		log.Fatal(err)
	}

	// The file does not say so, but GLM rotates half of a head, in adjacent pairs.
	q := []float32{1, 0, 1, 0}
	if err := rotator.Forward(q, q, []int{1, 1, 1, r.HeadDim}, []int{1}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n", q)
	// Output: [0.540 0.841 1.000 0.000]
}
