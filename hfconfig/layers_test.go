package hfconfig_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/hfconfig"
	"github.com/gorgonia-rope/rope/machine"
)

func layersOf(t *testing.T, config string) []hfconfig.Layer {
	t.Helper()
	layers, err := hfconfig.Layers([]byte(config))
	require.NoError(t, err, config)
	return layers
}

// build adds a layer's attention to g, on fixed inputs with the given number of tokens.
func build(t *testing.T, g *gorgonia.ExprGraph, l hfconfig.Layer, tokens int) *gorgonia.Node {
	rng := rand.New(rand.NewPCG(1, 2))
	input := func(name string, width int) *gorgonia.Node {
		data := make([]float32, tokens*width)
		for i := range data {
			data[i] = float32(rng.NormFloat64())
		}
		return gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(1, tokens, width), tensor.WithBacking(data)), gorgonia.WithName(name))
	}
	positions := make([]int, tokens)
	if l.Rotation != nil {
		positions = make([]int, describe(t, l.HeadDim, l.Rotation...).Axes*tokens)
	}
	for i := range positions {
		positions[i] = i
	}
	attend := attention.Full[[]int]
	if l.Causal {
		attend = attention.Causal
	}
	y, err := attend(input("q", l.Heads*l.HeadDim), input("k", l.KeyHeads*l.HeadDim), input("v", l.KeyHeads*l.ValueDim), positions, l.Heads, l.Options...)
	require.NoError(t, err)
	return y
}

// TestRecordings checks a Layer's fields, but users pass its Options. So the two must agree.
func TestOptionsMatchTheFields(t *testing.T) {
	run := func(l hfconfig.Layer) gorgonia.Value {
		g := gorgonia.NewGraph()
		y := build(t, g, l, 6)
		m, err := machine.New(g)
		require.NoError(t, err)
		require.NoError(t, m.RunAll())
		return y.Value()
	}
	const keys = bothTypes + `, "num_key_value_heads": 2, "sliding_window": 3, "attn_logit_softcapping": 0.5`
	for _, modelType := range []string{"cohere2", "deepseek_v3", "gemma2", "granite", "modernbert", "qwen3_vl"} {
		for _, l := range layersOf(t, file(modelType, keys)) {
			plain := l
			plain.Options = []attention.Option{attention.WithoutRoPE(), attention.WithScale(l.Scale)}
			if l.Rotation != nil {
				plain.Options[0] = attention.WithRoPE(l.Rotation...)
			}
			if l.Window != 0 {
				plain.Options = append(plain.Options, attention.WithWindow(l.Window))
			}
			if l.SoftCap != 0 {
				plain.Options = append(plain.Options, attention.WithSoftCap(l.SoftCap))
			}
			assert.Equal(t, run(plain).Data(), run(l).Data(), modelType)
			assert.Len(t, l.Options, cap(l.Options), "two appends must not share storage")
		}
	}
}

// The recordings do not cover these fields.
func TestFieldsThatTheCallerApplies(t *testing.T) {
	first := func(config string) hfconfig.Layer { return layersOf(t, config)[0] }
	plain := first(file("llama", `"clip_qkv": 8, "attention_value_scale": 0.5`))
	assert.Equal(t, []float64{1, 0}, []float64{plain.ValueScale, plain.Clip})
	assert.Equal(t, 0.707, first(file("mimo_v2_flash", "")).ValueScale)
	assert.Equal(t, 8.0, first(file("olmo", `"clip_qkv": 8`)).Clip)
	assert.Equal(t, 8.0, first(file("dbrx", `"attn_config": {"clip_qkv": 8}`)).Clip)

	for config, want := range map[string]bool{
		file("gemma3_text", ""):                                                             false,
		`{"model_type": "gemma3", "text_config": {}}`:                                       true,
		file("gemma4", `"use_bidirectional_attention": "vision"`):                           true,
		`{"model_type": "paligemma", "text_config": {"use_bidirectional_attention": true}}`: true,
	} {
		assert.Equal(t, want, first(config).Spans, config)
	}

	assert.False(t, layersOf(t, file("gemma4", `"use_bidirectional_attention": "vision"`))[5].Spans, "full layers stay causal")

	llama4 := layersOf(t, file("llama4", ""))
	assert.Equal(t, []int{8192, 0}, []int{llama4[0].Chunk, llama4[3].Chunk})
	assert.Equal(t, 1.0, llama4[0].QueryScale.At(8191))
	assert.InDelta(t, 1+0.1*math.Ln2, llama4[3].QueryScale.At(8191), 1e-15)

	assert.Equal(t, hfconfig.Layer{Type: "cross_attention"}, layersOf(t, file("mllama_text_model", ""))[3])
}

// shape returns the numbers of heads and key heads, the width of a head, and the window.
func shape(l hfconfig.Layer) [4]int { return [4]int{l.Heads, l.KeyHeads, l.HeadDim, l.Window} }

func TestLayersOfModelsWithRemoteCode(t *testing.T) {
	const grouped = `"num_hidden_layers": 2, "num_key_value_heads": 2, "sliding_window": 9, "rope_theta": 1e4`
	for config, want := range map[string][4]int{
		file("internlm2", grouped): {8, 2, 64, 0},
		file("mimo", grouped):      {8, 2, 64, 0},
		file("phi3_v", grouped):    {8, 2, 64, 9},
		file("chatglm", `"num_layers": 2, "kv_channels": 16, "multi_query_attention": true, "multi_query_group_num": 2`):                          {8, 2, 16, 0},
		`{"model_type": "RefinedWeb", "hidden_size": 512, "n_head": 8, "n_head_kv": 2, "n_layer": 2}`:                                             {8, 2, 64, 0},
		`{"model_type": "RefinedWebModel", "hidden_size": 512, "n_head": 8, "multi_query": true, "n_layer": 2}`:                                   {8, 1, 64, 0},
		`{"model_type": "phi-msft", "n_embd": 512, "n_head": 8, "n_head_kv": null, "n_layer": 2}`:                                                 {8, 8, 64, 0},
		file("nemotron-nas", `"num_hidden_layers": 2, "block_configs": [{"attention": {"no_op": true}}, {"attention": {"n_heads_in_group": 2}}]`): {8, 4, 64, 0},
	} {
		layers := layersOf(t, config)
		require.Len(t, layers, 2, config)
		assert.Equal(t, want, shape(layers[1]), config)
	}
}

// refusedLayers lists files that Parse accepts and Layers refuses, keyed by a part of the error message.
var refusedLayers = map[string]string{
	"an indexer picks":                file("deepseek_v32", ""),
	"normalizes q and k, with":        file("hunyuan_v1_dense", ""),
	"has an attention factor":         file("nanochat", `"rope_scaling": {"type": "yarn", "factor": 4}`),
	"keys of another model":           `{"model_type": "gemma4_assistant", "text_config": {"num_hidden_layers": 1}}`,
	`the type "linear_attention"`:     file("llama", `"layer_types": ["full_attention", "linear_attention"]`),
	"it has full_attention":           file("mistral", bothTypes),
	"use_sliding_window is not true":  file("qwen3", bothTypes+`, "num_key_value_heads": 8`),
	"sliding_window is 0":             file("mistral", `"sliding_window": 0`),
	"half of local_attention is 4":    file("modernbert", `"local_attention": 8, "sliding_window": 5, "global_rope_theta": 1e4`),
	"num_key_value_heads is 3":        file("llama", `"num_key_value_heads": 3`),
	"attn_logit_softcapping is 1e300": file("gemma2", `"attn_logit_softcapping": 1e300`),
	"use_bidirectional_attention is":  file("gemma2", `"use_bidirectional_attention": true`),
	"is_decoder is true":              file("roformer", `"is_decoder": true`),
	"num_kv_shared_layers is 1":       file("gemma3n", bothTypes+`, "num_kv_shared_layers": 1, "rope_theta": 1e4`),
	"num_hidden_layers is missing":    file("internlm2", ""),
	"sparse_config is {}":             file("minicpm", `"sparse_config": {}`),
}

func TestLayersExplainsItsRefusals(t *testing.T) {
	for want, config := range refusedLayers {
		parse(t, config, "")
		layers, err := hfconfig.Layers([]byte(config))
		assert.ErrorContains(t, err, want)
		assert.Nil(t, layers)
	}
	_, err := hfconfig.Layers([]byte(file("novel", "")))
	assert.ErrorIs(t, err, hfconfig.ErrUnknownModel)
}
