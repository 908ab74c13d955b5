package hfconfig_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

func TestNesting(t *testing.T) {
	checkRules(t, []rule{
		{"text_config is read alone", `{"model_type": "llava", "rope_theta": 7, "head_dim": 8, "text_config": ` + file("llama", "") + `}`, "", head(64)},
		{"outer type", `{"model_type": "glm", "text_config": {"head_dim": 8}}`, "", head(8, adjacent, rotated(4))},
		{"suffix", file("gemma3_text", ""), sliding, head(256)},
		{"null text_config", file("llama", `"text_config": null`), "", head(64)},
		{"sizes left to the class", `{"model_type": "llava", "text_config": {"model_type": "llama"}}`, "", head(128)},
		{"llm_config", `{"model_type": "internvl_chat", "llm_config": ` + file("qwen2", "") + `}`, "", head(64)},
		{"language_config", `{"model_type": "deepseek_vl_v2", "language_config": {"head_dim": 8, "use_mla": false}}`, "", head(8)},
		{"thinker_config", `{"model_type": "qwen2_5_omni", "thinker_config": {"text_config": {}}}`, "", head(128, base(1e6), mrope(rope.Sectioned, 16, 24, 24))},
		{"the wrapper's defaults", `{"model_type": "voxtral", "text_config": {"model_type": "llama"}}`, "", head(128, base(1e8))},
		{"flat llava", file("llava", ""), "", head(64)},
		{"architecture for type", `{"architectures": ["MiniCPM3ForCausalLM"]}`, "", head(32)},
		{"one size left to the class", `{"text_config": {"model_type": "llama", "hidden_size": 2048}}`, "", head(64)},
	})
}

func TestParameterObject(t *testing.T) {
	const parameters = `"rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 500}`
	byTwo := scaling(rope.Linear{Factor: 2})
	checkRules(t, []rule{
		{"rope_parameters", file("llama", parameters), "", head(64, base(500), byTwo)},
		{"null rope_scaling", file("llama", `"rope_scaling": null, `+parameters), "", head(64, base(500), byTwo)},
		{"empty rope_scaling", file("llama", `"rope_scaling": {}, `+parameters), "", head(64, base(500), byTwo)},
		{"rope_scaling beside the same base", file("llama", `"rope_theta": 500, "rope_parameters": {"rope_type": "default", "rope_theta": 500},
			"rope_scaling": {"type": "linear", "factor": 2}`), "", head(64, base(500), byTwo)},
		{"a factor of 1 needs no type", scaled(`"factor": 1`), "", head(64)},
		{"empty parameters replace the defaults", file("gpt_oss", `"rope_parameters": {}`), "", head(64, base(1.5e5))},
		{"null rope_type", scaled(`"type": "linear", "rope_type": null, "factor": 2`), "", head(64, byTwo)},
		{"unknown keys", scaled(`"type": "linear", "factor": 2, "finetuned": true, "beta_fast": "x"`), "", head(64, byTwo)},
	})
}

func TestBase(t *testing.T) {
	checkRules(t, []rule{
		{"top level before the class", file("mixtral", `"rope_theta": 500`), "", head(64, base(500))},
		{"null", file("mixtral", `"rope_theta": null`), "", head(64, base(1e6))},
		{"given twice", file("llama", `"rope_theta": 500, "rope_scaling": {"rope_theta": 5e2}`), "", head(64, base(500))},
		{"internlm", file("internlm", `"rotary": {"base": 700, "type": "origin"}`), "", head(64, base(700))},
		{"internlm is dynamic by default", file("internlm", ""), "", head(64, scaling(rope.DynamicNTK{Factor: 1, MaxLength: 2048}))},
		{"internlm, dynamic", file("internlm", `"max_position_embeddings": 32, "rotary": {"base": 700, "type": "dynamic"}`), "",
			head(64, base(700), scaling(rope.DynamicNTK{Factor: 1, MaxLength: 32}))},
		{"internlm, with a factor", file("internlm", `"max_position_embeddings": 32, "rotary": {"type": "dynamic", "scaling_factor": 2}`), "",
			head(64, scaling(rope.DynamicNTK{Factor: 2, MaxLength: 32}))},
		{"kimi_vl", `{"model_type": "kimi_vl", "text_config": {"rope_theta": 8e5}}`, "", head(64, adjacent, base(8e5))},
		{"dbrx, as its error advises", file("dbrx", `"attn_config": {"rope_theta": 5e5}, "rope_parameters": {"rope_theta": 5e5}`), "", head(64, base(5e5))},
		{"both levels agree", `{"model_type": "qwen2_vl", "rope_theta": 700, "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]},
			"text_config": {"rope_parameters": {"rope_type": "default", "rope_theta": 700, "mrope_section": [16, 24, 24]}}}`, "",
			head(128, base(700), mrope(rope.Sectioned, 16, 24, 24))},
		{"vision keys of an unknown wrapper", `{"model_type": "novel", "vision_rope_theta": 5, "text_config": ` + file("llama", "") + `}`, "", head(64)},
		{"chatglm", file("chatglm", `"kv_channels": 16, "rope_ratio": 50`), "", head(16, adjacent, rotated(8), base(5e5))},
		{"gpt_neox object", file("gpt_neox", `"rope_parameters": {"rope_theta": 700}`), "", head(64, base(700), rotated(16))},
		{"gpt_neox key", file("gpt_neox", `"rotary_emb_base": 500`), "", head(64, base(500), rotated(16))},
	})
}

func TestWidths(t *testing.T) {
	checkRules(t, []rule{
		{"head_dim first", file("gemma", `"head_dim": 32`), "", head(32)},
		{"null head_dim", file("gemma", `"head_dim": null`), "", head(256)},
		{"quotient rounds down", file("llama", `"hidden_size": 519`), "", head(64)},
		{"widest head", file("llama", `"head_dim": 65536`), "", head(65536)},
		{"latent ignores head_dim", file("deepseek_v3", `"head_dim": 192, "qk_rope_head_dim": 32`), "", head(32, adjacent)},

		{"fraction", file("phi", `"head_dim": 80, "partial_rotary_factor": 0.4`), "", head(80, rotated(32))},
		{"fraction rounds down in float64", file("phi", `"head_dim": 100, "partial_rotary_factor": 0.29`), "", head(100, rotated(28))},
		{"odd head, even part", file("phi", `"head_dim": 9`), "", head(9, rotated(4))},
		{"gpt_neox key", file("gpt_neox", `"rotary_pct": 1`), "", head(64)},
		{"a null fraction is none", file("phi", `"partial_rotary_factor": null`), "", head(64)},
		{"phi3 reads the fraction", file("phi3", `"partial_rotary_factor": 0.75`), "", head(64, rotated(48))},
		{"llama ignores the fraction", file("llama", `"partial_rotary_factor": 0.5`), "", head(64)},
		{"llama reads the fraction under a scaling", scaled(`"type": "linear", "factor": 2, "partial_rotary_factor": 0.5`), "", head(64, rotated(32), scaling(rope.Linear{Factor: 2}))},

		{"gptj reads only its own keys", `{"model_type": "gptj", "n_embd": 256, "n_head": 4, "rotary_dim": 32, "head_dim": 8,
			"rope_theta": 500, "partial_rotary_factor": 0.25, "rope_scaling": {"type": "linear", "factor": 2}}`, "", head(64, adjacent, rotated(32))},
		{"others ignore rotary_dim", file("phi", `"rotary_dim": 8`), "", head(64, rotated(32))},
		{"minimax_m2 reads rotary_dim", file("minimax_m2", `"rotary_dim": 64`), "", head(128, base(5e6), rotated(64))},
	})
}

func TestPairingAndAxes(t *testing.T) {
	checkRules(t, []rule{
		{"deepseek_v3 not interleaved", file("deepseek_v3", `"rope_interleave": false`), "", head(64)},
		{"glm4_moe_lite not interleaved", file("glm4_moe_lite", `"rope_interleave": false`), "", head(64)},
		{"deepseek_v2 has no switch", file("deepseek_v2", `"rope_interleave": false`), "", head(64, adjacent)},
		{"mlx-lm's switch", file("llama", `"rope_traditional": true`), "", head(64, adjacent)},
		{"llama has no switch", file("llama", `"rope_interleave": true`), "", head(64)},
		{"type mrope", file("qwen2_vl", `"rope_scaling": {"type": "mrope", "mrope_section": [8, 12.0, 12]}`), "",
			head(64, base(1e6), mrope(rope.Sectioned, 8, 12, 12))},
		{"the class picks the layout", file("qwen3_vl", `"rope_scaling": {"mrope_interleaved": false, "mrope_section": [32, 16, 16]}`), "",
			head(128, base(5e5), mrope(rope.Interleaved, 32, 16, 16))},
		{"with a scaling", file("qwen2_5_vl", `"rope_scaling": {"type": "yarn", "factor": 4, "mrope_section": [8, 12, 12]}`), "",
			head(64, base(1e6), mrope(rope.Sectioned, 8, 12, 12), scaling(rope.YaRN{Factor: 4, OriginalLength: 32768}))},
	})

	// ERNIE's sections stand for height, width and time, in that order.
	r := parse(t, file("ernie4_5_vl_moe", `"head_dim": 14, "rope_parameters": {"mrope_section": [2, 2, 3]}`), "")
	assert.Equal(t, []int{1, 2, 1, 2, 0, 0, 0}, describe(t, r.HeadDim, r.Options...).AxisOfPair)
}

func TestScalings(t *testing.T) {
	const lists = `"short_factor": [1, 2], "long_factor": [3, 4]`
	longRoPE := func(modelType, top, keys string) string {
		return file(modelType, `"head_dim": 4, "rope_theta": 1e4, "max_position_embeddings": 8192, `+top+`"rope_scaling": {`+lists+`, `+keys+`}`)
	}
	long := func(original int, factor, shortScale, longScale float64) selection {
		return head(4, scaling(rope.LongRoPE{
			Short: []float64{1, 2}, Long: []float64{3, 4}, OriginalLength: original,
			Factor: factor, ShortAttentionFactor: shortScale, LongAttentionFactor: longScale,
		}))
	}
	const original = `"original_max_position_embeddings": 512`
	checkRules(t, []rule{
		{"dynamic ignores the original length", file("llama", `"max_position_embeddings": 1000, "rope_scaling": {"type": "dynamic", "factor": 2, `+original+`}`), "",
			head(64, scaling(rope.DynamicNTK{Factor: 2, MaxLength: 1000}))},
		{"dynamic with the class's length", scaled(`"type": "dynamic", "factor": 2`), "", head(64, scaling(rope.DynamicNTK{Factor: 2, MaxLength: 2048}))},
		{"dynamic with alpha", file("hunyuan_v1_dense", `"rope_scaling": {"type": "dynamic", "alpha": 1000.0}`), "",
			head(64, scaling(rope.DynamicNTK{Factor: 1, MaxLength: 2048, Alpha: 1000}))},

		{"llama3 as a step", scaled(`"rope_type": "llama3", "factor": 16, "low_freq_factor": 1, "high_freq_factor": 1, ` + original), "",
			head(64, scaling(rope.Llama3{Factor: 16, LowFreqFactor: 1, HighFreqFactor: 1, OriginalLength: 512}))},

		{"yarn in full", scaled(`"type": "yarn", "factor": 4, "beta_fast": 16, "beta_slow": 2, "attention_factor": 1.5,
			"mscale": 0.7, "mscale_all_dim": 0.9, "truncate": false, ` + original), "",
			head(64, scaling(rope.YaRN{Factor: 4, OriginalLength: 512, BetaFast: 16, BetaSlow: 2, AttentionFactor: 1.5, MScale: 0.7, MScaleAllDim: 0.9, NoTruncate: true}))},
		{"yarn with nulls and zeros", scaled(`"type": "yarn", "factor": null, "beta_fast": 0, "beta_slow": null, "attention_factor": null, "truncate": null, ` + original), "",
			head(64, scaling(rope.YaRN{Factor: 4, OriginalLength: 512}))},
		{"original length falls back", file("llama", `"max_position_embeddings": 999, "rope_scaling": {"type": "yarn", "factor": 2}`), "",
			head(64, scaling(rope.YaRN{Factor: 2, OriginalLength: 999}))},

		{"longrope derives its factor", longRoPE("llama", "", `"type": "longrope", `+original), "", long(512, 16, 0, 0)},
		{"longrope in full", longRoPE("llama", "", `"type": "longrope", "factor": 3, "attention_factor": 1.5, `+original), "", long(512, 3, 1.5, 1.5)},
		{"phi3 su", longRoPE("phi3", original+", ", `"type": "su"`), "", long(512, 16, 0, 0)},
		{"phi3 yarn", longRoPE("phi3", original+", ", `"type": "yarn"`), "", long(512, 16, 0, 0)},
		{"phi3 always has a top-level length", longRoPE("phi3", "", `"type": "longrope", `+original), "", long(4096, 2, 0, 0)},
		{"phimoe", longRoPE("phimoe", "", `"type": "longrope", "short_mscale": 1.1, "long_mscale": 1.2, `+original), "", long(512, 16, 1.1, 1.2)},
		{"only phimoe reads short_mscale", longRoPE("llama", "", `"type": "longrope", "short_mscale": 1.1, "long_mscale": 1.2, `+original), "", long(512, 16, 0, 0)},

		{"proportional keeps the whole head", scaled(`"rope_type": "proportional", "partial_rotary_factor": 0.3, "factor": 2`), "",
			head(64, scaling(rope.Proportional{Fraction: 0.3, Factor: 2}))},
		{"proportional defaults", scaled(`"rope_type": "proportional"`), "", head(64, scaling(rope.Proportional{Fraction: 1, Factor: 1}))},
	})
}

const deepSeekYaRN = `"rope_scaling": {"type": "yarn", "factor": 40, "beta_fast": 32, "beta_slow": 1,
	"mscale": 1.0, "mscale_all_dim": 1.0, "original_max_position_embeddings": 4096}`

// DeepSeek applies YaRN's correction to the scores, not to the rotation (onnxruntime/mobius, pull 548).
func TestSoftmaxMultiplier(t *testing.T) {
	for _, modelType := range []string{"deepseek_v2", "deepseek_v3", "glm4_moe_lite"} {
		r := parse(t, file(modelType, deepSeekYaRN), "")
		assert.Equal(t, 1.0, describe(t, r.HeadDim, r.Options...).AttentionFactor)
		assert.InDelta(t, math.Pow(1+0.1*math.Log(40), 2), r.SoftmaxMultiplier, 1e-15)
	}
	for _, config := range []string{
		file("ministral3", deepSeekYaRN),
		file("deepseek_v3", `"rope_scaling": {"type": "yarn", "factor": 40, "mscale": 1}`),
	} {
		assert.Equal(t, 1.0, parse(t, config, "").SoftmaxMultiplier, config)
	}
}

func TestQueryOffsetRotatesTheEndOfTheHead(t *testing.T) {
	assert.Equal(t, 128, parse(t, file("deepseek_v3", ""), "").QueryOffset)
	assert.Equal(t, 192, parse(t, file("glm4_moe_lite", ""), "").QueryOffset)
	assert.Zero(t, parse(t, file("llama", `"qk_nope_head_dim": 128`), "").QueryOffset)

	r := parse(t, file("deepseek_v3", `"qk_nope_head_dim": 3, "qk_rope_head_dim": 4, `+deepSeekYaRN), "")
	rotate := func(x []float64, opts ...rope.Option) {
		rotator, err := rope.NewRotator[float64](len(x), opts...)
		require.NoError(t, err)
		require.NoError(t, rotator.Forward(x, x, []int{1, len(x)}, []int{9}))
	}
	whole, parts := []float64{1, 2, 3, 4, 5, 6, 7}, []float64{1, 2, 3, 4, 5, 6, 7}
	rotate(whole, append(r.Options, rope.WithRotaryOffset(r.QueryOffset))...)
	rotate(parts[3:], r.Options...)
	assert.Equal(t, parts, whole)
	assert.Len(t, r.Options, cap(r.Options), "two appends must not share storage")
}

func TestQueryScale(t *testing.T) {
	scale := parse(t, file("ministral3", ""), "").QueryScale
	assert.Equal(t, hfconfig.QueryScale{Beta: 0.1, Length: 16384}, scale)
	for position, want := range map[int]float64{-20000: 1, 0: 1, 16383: 1, 16384: 1 + 0.1*math.Ln2, 4*16384 - 1: 1 + 0.1*math.Log(4)} {
		assert.InDelta(t, want, scale.At(position), 1e-15, "position %d", position)
	}

	const keys = `"rope_parameters": {"llama_4_scaling_beta": 0.5, "original_max_position_embeddings": 100}`
	assert.Equal(t, hfconfig.QueryScale{Beta: 0.5, Length: 100}, parse(t, file("ministral3", keys), "").QueryScale)
	assert.Equal(t, 1.0, parse(t, file("mistral", keys), "").QueryScale.At(1000))
}

func TestLlama4ScalesTheQueriesOfUnrotatedLayers(t *testing.T) {
	r := parse(t, file("llama4", ""), "")
	assert.Zero(t, r.QueryScale)
	for position, want := range map[int]float64{8190: 1, 8191: 1 + 0.1*math.Ln2, math.MaxInt32: 1 + 0.1*math.Log(1<<18+1)} {
		assert.InDelta(t, want, r.UnrotatedQueryScale.At(position), 1e-15, "position %d", position)
	}
	assert.Equal(t, r.UnrotatedQueryScale, parse(t, file("llama4", `"attn_temperature_tuning": 4`), "").UnrotatedQueryScale)
	assert.Zero(t, parse(t, file("llama4", `"attn_temperature_tuning": false`), "").UnrotatedQueryScale)
}

func TestQwen1BeyondItsTrainedLength(t *testing.T) {
	r := parse(t, file("qwen", `"kv_channels": 4, "seq_length": 100, "use_dynamic_ntk": true, "use_logn_attn": true`), "")
	for length, alpha := range map[float64]float64{1: 1, 100: 1, 101: 3, 200: 3, 201: 7, 401: 15} {
		d := describe(t, r.HeadDim, append(r.Options, rope.WithLength(length))...)
		assert.InEpsilon(t, 0.01/alpha, d.Frequencies[1], 1e-14, "length %v", length)
	}
	for position, want := range map[int]float64{0: 1, 99: 1, 999: 1.5} {
		assert.InDelta(t, want, r.QueryScale.At(position), 1e-15, "position %d", position)
	}

	r = parse(t, file("qwen", `"seq_length": 100, "use_dynamic_ntk": false, "use_logn_attn": false`), "")
	head(128).check(t, r)
	assert.Zero(t, r.QueryScale)
}

// Qwen 1's own code keeps the base that it chose for the prompt while it decodes.
// docs/porting.md says to add rope.WithLength for that.
func TestQwen1KeepsThePromptsBaseWithAFixedLength(t *testing.T) {
	const promptLength = 100
	r := parse(t, file("qwen", `"kv_channels": 4, "seq_length": 100`), "")
	secondPairAt150 := func(opts ...rope.Option) float64 {
		rotator, err := rope.NewRotator[float64](r.HeadDim, append(r.Options, opts...)...)
		require.NoError(t, err)
		x := []float64{0, 1, 0, 0}
		require.NoError(t, rotator.Forward(x, x, []int{1, 1, 1, 4}, []int{150}))
		return math.Atan2(x[3], x[1])
	}
	assert.InDelta(t, 1.5, secondPairAt150(rope.WithLength(promptLength)), 1e-14)
	assert.InDelta(t, 1.5/3, secondPairAt150(), 1e-14)
}

func TestScoreScales(t *testing.T) {
	for config, want := range map[string]float64{
		file("granite", `"attention_multiplier": 0.0625`): 0.5,
		file("hyperclovax", ""):                           1,
		file("gemma2", `"query_pre_attn_scalar": 64`):     2,
		file("gemma3n", `"rope_theta": 1e4`):              16,
		file("falcon_h1", `"key_multiplier": 0.25`):       0.25,
		file("llama", `"query_pre_attn_scalar": 4`):       1,
	} {
		assert.Equal(t, want, parse(t, config, "").SoftmaxMultiplier, config)
	}
}
