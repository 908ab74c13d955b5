package hfconfig_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

const (
	bothTypes = `"layer_types": ["sliding_attention", "full_attention"]`
	perType   = `"rope_parameters": {
		"full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 700},
		"sliding_attention": {"rope_type": "default", "rope_theta": 300}}`
	fullIsNull = `"rope_parameters": {"full_attention": null, "sliding_attention": {"rope_theta": 300}}`
)

func TestLayerTypes(t *testing.T) {
	const older = `"rope_theta": 700, "rope_local_base_freq": 300, "global_rope_theta": 900, "local_rope_theta": 200,
		"rope_scaling": {"rope_type": "linear", "factor": 8}`
	const olmo = `"rope_theta": 500000, "rope_scaling": {"rope_type": "linear", "factor": 8}`
	byEight := scaling(rope.Linear{Factor: 8})
	quarter := scaling(rope.Proportional{Fraction: 0.25, Factor: 1})
	resaved := file("gemma4_text", bothTypes+`, "per_layer_config": {"01": {"head_dim": 384, "num_key_value_heads": 2}}`)
	checkRules(t, []rule{
		{"per-type parameters, full", file("gemma3", perType), full, head(256, base(700), byEight)},
		{"per-type parameters, sliding", file("gemma3", perType), sliding, head(256, base(300))},
		{"per-type parameters in any class", file("llama", perType), full, head(64, base(700), byEight)},
		{"per-type parameters beside a null", file("llama", fullIsNull), sliding, head(64, base(300))},
		{"per-type parameters fall back on the top level", file("gemma3", `"rope_local_base_freq": 300, "rope_parameters": {"full_attention": {}}`), sliding, head(256, base(300))},
		{"rope_scaling over per-type parameters", file("gemma3", perType+`, "rope_scaling": {"rope_type": "dynamic", "factor": 2}`), full,
			head(256, base(700), scaling(rope.DynamicNTK{Factor: 2, MaxLength: 131072}))},
		{"a layer's object ignores the top-level original length", file("gemma3", `"original_max_position_embeddings": 256,
			"rope_parameters": {"full_attention": {"rope_type": "yarn", "factor": 2, "truncate": false}}`), full,
			head(256, base(1e6), scaling(rope.YaRN{Factor: 2, OriginalLength: 131072, NoTruncate: true}))},

		{"gemma3 full", file("gemma3", older), full, head(256, base(700), byEight)},
		{"gemma3 sliding", file("gemma3", older), sliding, head(256, base(300))},
		{"olmo3 full", file("olmo3", olmo), full, head(64, base(5e5), byEight)},
		{"olmo3 sliding", file("olmo3", olmo), sliding, head(64, base(5e5))},
		{"modernbert full", file("modernbert", older), full, head(64, base(900), byEight)},
		{"modernbert sliding", file("modernbert", older), sliding, head(64, base(200), byEight)},

		{"gemma4 ignores rope_theta", file("gemma4", `"rope_theta": 700`), sliding, head(256)},
		{"gemma4 global_head_dim", file("gemma4", `"global_head_dim": 128`), full, head(128, base(1e6), quarter)},
		{"gemma4 re-saved, full", resaved, full, head(384, base(1e6), quarter)},
		{"gemma4 re-saved, sliding", resaved, sliding, head(256)},
		{"gemma4 ends on a full layer", file("gemma4", `"num_hidden_layers": 7, "per_layer_config": {"5": {"head_dim": 64}, "6": {"head_dim": 64}}`), full,
			head(64, base(1e6), quarter)},

		{"one set for all types", file("gemma2", bothTypes), "", head(256)},
		{"one set, asked by type", file("gemma2", ""), sliding, head(256)},
		{"types that agree", file("gemma3", `"rope_theta": 1e4`), "", head(256)},
		{"only one type in use", file("gemma3", `"layer_types": ["full_attention"]`), "", head(256, base(1e6))},
		{"llama4 chunked", file("llama4", ""), chunked, head(128, adjacent, base(5e5))},
	})
}

func TestLayerTypeErrors(t *testing.T) {
	both := []string{full, sliding}
	for _, c := range []struct {
		config, layerType string
		choices           []string
	}{
		{file("gemma3", ""), "", both},
		{file("gemma4", ""), "", both},
		{file("modernbert", ""), "", both},
		{file("olmo3", `"rope_scaling": {"rope_type": "linear", "factor": 2}`), "", both},
		{file("cohere2", ""), "", both},
		{file("llama", perType), "", both},
		{file("llama", fullIsNull), "", both},
		{file("gemma3", ""), "global", both},
		{file("llama", ""), chunked, []string{full}},
	} {
		_, err := hfconfig.Parse([]byte(c.config), c.layerType)
		var got *hfconfig.LayerTypeError
		require.ErrorAs(t, err, &got, c.config)
		assert.Equal(t, hfconfig.LayerTypeError{LayerType: c.layerType, Choices: c.choices}, *got)
		assert.ErrorContains(t, err, "layer_types")
	}
}

func TestParametersOfAnUnlistedLayerType(t *testing.T) {
	config := file("llama", `"rope_parameters": {"chunked_attention": {"rope_type": "linear", "factor": 8}}`)
	_, err := hfconfig.Parse([]byte(config), "")
	require.ErrorContains(t, err, "rope_parameters.chunked_attention")
}

func TestNoRotation(t *testing.T) {
	for _, c := range []struct{ config, layerType, key string }{
		{file("gpt2", ""), "", "model_type"},
		{file("falcon", `"alibi": true`), "", "alibi"},
		{file("xlm-roberta", ""), "", "position_embedding_type"},
		{file("nemotron_h", `"rope_theta": 1e4`), "", "model_type"},
		{`{"model_type": "baichuan", "hidden_size": 5120, "max_position_embeddings": 4096}`, "", "hidden_size"},
		{file("granitemoehybrid", `"layer_types": ["mamba", "attention"], "position_embedding_type": "nope"`), "", "position_embedding_type"},
		{file("olmo_hybrid", `"rope_parameters": {"rope_theta": null}`), full, "rope_parameters.rope_theta"},
		{file("exaone4", ""), full, "model_type"},
		{file("cohere2", ""), full, "model_type"},
		{file("cohere2", `"layer_types": ["full_attention"]`), "", "model_type"},
		{file("gemma3", fullIsNull), full, "rope_parameters.full_attention"},
		{file("llama4", ""), full, "no_rope_layers"},
		{file("llama4", `"no_rope_layers": []`), full, "no_rope_layers"},
		{file("smollm3", `"no_rope_layers": [0, 0]`), "", "no_rope_layers"},
		{file("smollm3", bothTypes+`, "no_rope_layers": [0, 1]`), sliding, "no_rope_layers"},
		{file("qwen3_next", ""), linear, "layer_types"},
		{file("qwen3_5", `"layer_types": ["mamba", "full_attention"]`), "mamba", "layer_types"},
	} {
		r, err := hfconfig.Parse([]byte(c.config), c.layerType)
		assert.ErrorIs(t, err, hfconfig.ErrNoRotation, c.config)
		assert.ErrorContains(t, err, c.key)
		assert.Zero(t, r)
	}
	head(64).check(t, parse(t, file("falcon", `"alibi": false`), ""))
}

func TestUnrotatedLayers(t *testing.T) {
	const eight = `"num_hidden_layers": 8`
	for _, c := range []struct {
		config, layerType string
		want              []int
	}{
		{file("llama", eight), "", nil},
		{file("llama", bothTypes+", "+fullIsNull), sliding, []int{1}},
		{file("smollm3", ""), "", []int{3, 7, 11, 15, 19, 23, 27, 31, 35}},
		{file("smollm3", eight+`, "no_rope_layer_interval": 3`), full, []int{2, 5}},
		{file("smollm3", `"layer_types": ["full_attention", "full_attention"], "no_rope_layers": [0, 1, 0]`), full, []int{0}},
		{file("llama4", eight+`, "no_rope_layers": []`), "", []int{3, 7}},
		{file("llama4", `"no_rope_layers": [true, false, 1.0]`), chunked, []int{1}},
		{file("llama4", `"no_rope_layers": [1, 1]`), "", nil},
		{file("cohere2", eight), sliding, []int{3, 7}},
		{file("cohere2", eight+`, "sliding_window_pattern": 5`), sliding, []int{4}},
		{file("qwen3_next", eight), "", []int{0, 1, 2, 4, 5, 6}},
		{file("qwen3_5", eight+`, "full_attention_interval": 2`), full, []int{0, 2, 4, 6}},
	} {
		assert.Equal(t, c.want, parse(t, c.config, c.layerType).UnrotatedLayers, c.config)
	}
}
