package hfconfig_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

// In each file, hidden_size / num_attention_heads is 128. The exception is a class with a default
// head_dim: there the quotient is 96, to show that the default wins.
func TestClassDefaults(t *testing.T) {
	const (
		wide   = `"hidden_size": 1024`
		narrow = `"hidden_size": 768`
	)
	ministral := rope.YaRN{Factor: 16, OriginalLength: 16384, MScale: 1, MScaleAllDim: 1}
	classes := []struct {
		types, keys, layerType string
		want                   selection
	}{
		{"llama mistral ministral qwen2 qwen2_moe qwen3_moe olmo olmo2 olmoe falcon falcon_h1 starcoder2 phi3 phi4_multimodal " +
			"granite granitemoe granitemoeshared arcee dots1 eurobert hunyuan_v1_dense hunyuan_v1_moe", wide, "", head(128)},
		{"apertus", wide, "", head(128, base(12e6), scaling(rope.Llama3{Factor: 8, LowFreqFactor: 1, HighFreqFactor: 4, OriginalLength: 8192}))},
		{"bitnet flex_olmo olmo3", wide, "", head(128, base(5e5))},
		{"cohere ernie4_5_moe", wide, "", head(128, adjacent, base(5e5))},
		{"cohere2", wide, sliding, head(128, adjacent)},
		{"deepseek_v2 deepseek_v3 glm4_moe_lite", wide, "", head(64, adjacent)},
		{"ernie4_5 llama4", narrow, "", head(128, adjacent, base(5e5))},
		{"ernie4_5_vl_moe", wide, "", head(128, adjacent, base(5e5), mrope(rope.Alternating, 22, 22, 20))},
		{"gemma gemma2 vaultgemma", narrow, "", head(256)},
		{"gemma3 gemma3n", narrow, full, head(256, base(1e6))},
		{"gemma3 gemma3n gemma4", narrow, sliding, head(256)},
		{"gemma4", narrow, full, head(512, base(1e6), scaling(rope.Proportional{Fraction: 0.25, Factor: 1}))},
		{"glm glm4", narrow, "", head(128, adjacent, rotated(64))},
		{"glm4v", "", "", head(64, adjacent, mrope(rope.Sectioned, 8, 12, 12))},
		{"glm4v_moe", wide, "", head(128, rotated(64), mrope(rope.Sectioned, 8, 12, 12))},
		{"gpt_neox stablelm", wide, "", head(128, rotated(32))},
		{"gpt_oss", narrow, "", head(64, base(1.5e5), scaling(rope.YaRN{Factor: 32, OriginalLength: 4096, NoTruncate: true}))},
		{"gptj codegen", `"n_embd": 512, "n_head": 8`, "", head(64, adjacent, rotated(64))},
		{"helium", narrow, "", head(128, adjacent, base(1e5))},
		{"minimax_m2", narrow, "", head(128, base(5e6))},
		{"ministral3", narrow, "", head(128, base(1e6), scaling(ministral))},
		{"mixtral phimoe", wide, "", head(128, base(1e6))},
		{"modernbert", wide, full, head(128, base(1.6e5))},
		{"modernbert", wide, sliding, head(128)},
		{"nanochat", wide, "", head(128, rope.WithClockwise())},
		{"phi glm4_moe persimmon nemotron", wide, "", head(128, rotated(64))},
		{"qwen2_vl qwen2_5_vl", wide, "", head(128, base(1e6), mrope(rope.Sectioned, 16, 24, 24))},
		{"qwen3 seed_oss", narrow, "", head(128)},
		{"qwen3_5 qwen3_5_moe", narrow, "", head(256, rotated(64), mrope(rope.Interleaved, 11, 11, 10))},
		{"qwen3_next", narrow, "", head(256, rotated(64))},
		{"qwen3_vl", narrow, "", head(128, base(5e5), mrope(rope.Interleaved, 24, 20, 20))},
		{"qwen3_vl_moe", wide, "", head(128, base(5e5), mrope(rope.Interleaved, 24, 20, 20))},
		{"smollm3", wide, "", head(128, base(2e6))},
		{"solar_open", narrow, "", head(128, base(1e6))},
	}
	for _, class := range classes {
		for _, modelType := range strings.Fields(class.types) {
			t.Run(modelType+"/"+class.layerType, func(t *testing.T) {
				r := parse(t, file(modelType, class.keys), class.layerType)
				class.want.check(t, r)
				assert.Equal(t, modelType, r.ModelType)
			})
		}
	}
}

// GLM's files omit partial_rotary_factor (ml-explore/mlx-lm, pull 1698).
func TestGLMRotatesHalfOfEachHead(t *testing.T) {
	r := parse(t, `{"model_type": "glm", "head_dim": 128, "rope_theta": 10000.0}`, "")
	assert.Equal(t, 128, r.HeadDim)
	assert.Equal(t, 64, describe(t, r.HeadDim, r.Options...).RotaryDim)
}

func TestUnknownModelType(t *testing.T) {
	config := file("novel", `"rope_theta": 5e5`)
	_, err := hfconfig.Parse([]byte(config), "")
	require.ErrorContains(t, err, `model_type is "novel"`)
	require.ErrorContains(t, err, "ParseWithPairing")
	require.ErrorIs(t, err, hfconfig.ErrUnknownModel)

	for _, r := range []rule{
		{"plain", config, "", head(64, adjacent, base(5e5))},
		{"no type at all", `{"head_dim": 8, "rope_theta": 100}`, "", head(8, adjacent, base(100))},
		{"fraction", file("novel", `"rope_theta": 1e4, "partial_rotary_factor": 0.5`), "", head(64, adjacent, rotated(32))},
		{"rotary_dim", file("novel", `"rope_theta": 1e4, "rotary_dim": 16`), "", head(64, adjacent, rotated(16))},
		{"latent", file("novel", `"rope_theta": 1e4, "qk_rope_head_dim": 32, "qk_nope_head_dim": 96`), "", head(32, adjacent)},
		{"latent, as transformers saves it", file("novel", `"rope_theta": 1e4, "qk_rope_head_dim": 32, "qk_nope_head_dim": 96,
			"qk_head_dim": 128, "head_dim": 32`), "", head(32, adjacent)},
		{"harmless keys", file("novel", `"rope_theta": 1e4, "moe_layer_freq": 1, "use_peft": true, "max_window_layers": 2,
			"vision_config": {"rope_theta": 5}, "label2id": {"rope": 0}, "ffn": [{"width": 3}]`), "", head(64, adjacent)},
		{"no type", `{"head_dim": 64, "rope_theta": 1e4}`, "", head(64, adjacent)},
		{"per-type parameters", file("novel", `"rope_parameters": {"sliding_attention": {"rope_theta": 50}}`), sliding, head(64, adjacent, base(50))},
		{"known type, permuted weights", file("mixtral", ""), "", head(64, adjacent, base(1e6))},
	} {
		t.Run(r.name, func(t *testing.T) {
			got, err := hfconfig.ParseWithPairing([]byte(r.config), r.layerType, rope.Adjacent)
			require.NoError(t, err)
			r.want.check(t, got)
		})
	}
}

func TestUnknownModelTypeHasNoDefaults(t *testing.T) {
	for want, config := range map[string]string{
		"rope_theta is missing":              file("novel", ""),
		"hidden_size is missing":             `{"model_type": "novel", "text_config": {"rope_theta": 1e4}}`,
		"max_position_embeddings is missing": file("novel", `"rope_theta": 1e4, "rope_scaling": {"type": "dynamic", "factor": 2}`),
		"rotary_pct is 0.5":                  file("novel", `"rope_theta": 1e4, "rotary_pct": 0.5`),
		"mrope_section is [8, 12, 12]":       file("novel", `"rope_parameters": {"rope_theta": 1e4, "mrope_section": [8, 12, 12]}`),
		"partial_rotary_factor is 0.5":       file("novel", `"rope_theta": 1e4, "qk_rope_head_dim": 64, "qk_nope_head_dim": 64, "partial_rotary_factor": 0.5`),
		"alibi is true":                      file("novel", `"rope_theta": 1e4, "alibi": true`),
		"swa_rope_theta is 10":               file("novel", `"rope_theta": 1e4, "swa_rope_theta": 10`),
		"linear_rope_scaling is 4":           file("novel", `"rope_theta": 1e4, "linear_rope_scaling": 4`),
		"attention.rotary_dim is 8":          file("novel", `"rope_theta": 1e4, "attention": {"rotary_dim": 8}`),
		"blocks[1].rope is false":            file("novel", `"rope_theta": 1e4, "blocks": [{}, {"rope": false}]`),
		"is_neox_style is false":             file("novel", `"rope_theta": 1e4, "is_neox_style": false`),
		"d_head is 32":                       file("novel", `"rope_theta": 1e4, "d_head": 32`),
		"qk_head_dim is 32":                  file("novel", `"rope_theta": 1e4, "qk_head_dim": 32`),
		"use_pe is false":                    file("novel", `"rope_theta": 1e4, "use_pe": false`),
		"use_rope is false":                  file("novel", `"rope_theta": 1e4, "use_rope": false`),
		"cross_attention_layers is [3]":      file("novel", `"rope_theta": 1e4, "cross_attention_layers": [3]`),
		"hybrid_override_pattern is":         file("novel", `"rope_theta": 1e4, "hybrid_override_pattern": "M*"`),
		"query_pre_attn_scalar is 9":         file("novel", `"rope_theta": 1e4, "query_pre_attn_scalar": 9`),
		"attention_head_dim is 32":           file("novel", `"rope_theta": 1e4, "attention_head_dim": 32`),
		"position_embedding_type is":         file("novel", `"rope_theta": 1e4, "position_embedding_type": "nope"`),
		"rope_interleave is true":            file("novel", `"rope_theta": 1e4, "rope_interleave": true`),
		"rope_scaling.mscale is 2":           file("novel", `"rope_theta": 1e4, "rope_scaling": {"type": "linear", "factor": 2, "mscale": 2}`),
		"layer_types is":                     file("novel", `"rope_theta": 1e4, `+bothTypes),
		"per_layer_config is":                file("novel", `"rope_theta": 1e4, "per_layer_config": {"0": {"head_dim": 8}}`),
		`model_type is "gpt2"`:               file("gpt2", `"rope_theta": 1e4`),
	} {
		_, err := hfconfig.ParseWithPairing([]byte(config), "", rope.Halves)
		assert.ErrorContains(t, err, want, config)
	}
	_, err := hfconfig.ParseWithPairing([]byte(file("llama", "")), "", rope.Pairing(9))
	assert.ErrorContains(t, err, "pairing")
}
