package hfconfig_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

func TestEncodingAndFormattingDoNotMatter(t *testing.T) {
	const plain = "{\n \"model_type\": \"llama\",\n \"hidden_size\": 4096,\n \"num_attention_heads\": 32,\n \"rope_theta\": 500000\n}\n"
	with := func(keys string) string { return strings.Replace(plain, "\n}", ", "+keys+"}", 1) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)

	for name, config := range map[string]string{
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + plain,
		"UTF-16":          utf16,
		"floats":          strings.NewReplacer("4096", "4096.0", "32", "3.2e1", "500000", "5E+5").Replace(plain),
		"nulls":           with(`"head_dim": null, "rope_scaling": null, "rope_parameters": null, "layer_types": null`),
		"unknown keys":    with(`"vision_config": {"rope_theta": "x"}, "ROPE_THETA": 1, "": 3, "big": 1e999`),
		"Python's floats": with(`"time_step_limit": [-Infinity, Infinity], "loss":NaN`),
		"in a string":     with(`"a": "\\", "b": "\" NaN Infinity", "c": NaN`),
		"Latin-1":         with("\"_name_or_path\": \"caf\xe9\""),
		"largest file":    plain + strings.Repeat(" ", hfconfig.MaxFileSize-len(plain)),
	} {
		t.Run(name, func(t *testing.T) { head(128, base(5e5)).check(t, parse(t, config, "")) })
	}
}

// badFiles lists invalid files, each with the start of its error message.
var badFiles = []struct{ message, config string }{
	{"file is not JSON: line 1", ``},
	{"file is not JSON: line 3", "{\n\"model_type\": \"llama\",\n}"},
	{"file is [1], must be a JSON object", `[1]`},
	{"file is null, must be a JSON object", `null`},
	{"model_type is missing", `{}`},
	{"model_type is 3", `{"model_type": 3}`},
	{`text_config is "llama"`, file("llava", `"text_config": "llama"`)},
	{`text_config.model_type is "novel"`, file("llama", `"text_config": {"model_type": "novel"}`)},
	{"hidden_size is missing", `{"model_type": "llama", "num_attention_heads": 8}`},
	{"n_head is missing", `{"model_type": "gptj", "n_embd": 512}`},
	{"num_attention_heads is 0", file("llama", `"num_attention_heads": 0`)},
	{"hidden_size is 512.5", file("llama", `"hidden_size": 512.5`)},
	{"head_dim is 7", file("llama", `"head_dim": 7`)},
	{"head_dim is -64", file("llama", `"head_dim": -64`)},
	{"head_dim is 65538", file("llama", `"head_dim": 65538`)},
	{"head_dim is 1e300", file("llama", `"head_dim": 1e300`)},
	{"head_dim (hidden_size / num_attention_heads) is 125000000", file("llama", `"hidden_size": 1e9`)},
	{"qk_nope_head_dim is 65536", file("deepseek_v3", `"qk_nope_head_dim": 65536`)},
	{"rotary_dim is 128", `{"model_type": "gptj", "n_embd": 512, "n_head": 8, "rotary_dim": 128}`},
	{"rotary_dim is 7", `{"model_type": "gptj", "n_embd": 512, "n_head": 8, "rotary_dim": 7}`},
	{"partial_rotary_factor is 1.5", file("phi", `"partial_rotary_factor": 1.5`)},
	{"partial_rotary_factor is 0,", file("phi", `"partial_rotary_factor": 0`)},
	{"partial_rotary_factor is 0.01", file("phi", `"partial_rotary_factor": 0.01`)},
	{"rotary_pct is 0.3", file("gpt_neox", `"rotary_pct": 0.3`)},
	{"rope_theta is 0", file("llama", `"rope_theta": 0`)},
	{`rope_theta is "10000"`, file("llama", `"rope_theta": "10000"`)},
	{`rope_theta is "Infinity"`, file("llama", `"rope_theta": Infinity`)},
	{"rope_theta is 1e999", file("llama", `"rope_theta": 1e999`)},
	{`rope_interleave is "no"`, file("deepseek_v3", `"rope_interleave": "no"`)},

	{`rope_scaling is "linear"`, file("llama", `"rope_scaling": "linear"`)},
	{`rope_scaling.type is "xdrope"`, scaled(`"type": "xdrope"`)},
	{`rope_scaling.type is "su"`, scaled(`"type": "su"`)},
	{"rope_scaling.factor is missing", scaled(`"type": "linear"`)},
	{"rope_scaling.factor is missing", scaled(`"type": "dynamic"`)},
	{"rope_scaling.factor is missing", scaled(`"type": "yarn"`)},
	{"rope_scaling.factor is -2", scaled(`"type": "linear", "factor": -2`)},
	{"rope_scaling.alpha is -1", scaled(`"type": "dynamic", "alpha": -1`)},
	{"rope_scaling.attention_factor is 0", scaled(`"type": "yarn", "factor": 2, "attention_factor": 0`)},
	{"rope_scaling.beta_fast is 0.5", scaled(`"type": "yarn", "factor": 2, "beta_fast": 0.5`)},
	{"rope_scaling.original_max_position_embeddings is 0", scaled(`"type": "yarn", "factor": 2, "original_max_position_embeddings": 0`)},
	{"rope_scaling.low_freq_factor is missing", scaled(`"type": "llama3", "factor": 8, "high_freq_factor": 4`)},
	{"rope_scaling.high_freq_factor is 1", scaled(`"type": "llama3", "factor": 8, "low_freq_factor": 4, "high_freq_factor": 1`)},
	{"rope_scaling.short_factor is missing", scaled(`"type": "longrope"`)},
	{"rope_scaling.short_factor is [1, 2]", scaled(`"type": "longrope", "short_factor": [1, 2]`)},
	{"rope_scaling.short_factor[1] is 0", scaled(`"type": "longrope", "short_factor": [1, 0]`)},
	{"rope_scaling.short_mscale is missing", file("phimoe", `"head_dim": 2, "rope_scaling": {"type": "longrope", "short_factor": [1], "long_factor": [1]}`)},
	{"rope_scaling.mscale_all_dim is 1e300", file("deepseek_v3", `"rope_scaling": {"type": "yarn", "factor": 9, "mscale_all_dim": 1e300}`)},
	{"rope_scaling.mrope_section is [32]", file("qwen2_vl", `"rope_scaling": {"mrope_section": [32]}`)},
	{"rope_scaling.mrope_section is [1, 2, 3]", file("qwen2_vl", `"rope_scaling": {"mrope_section": [1, 2, 3]}`)},
	{"rope_parameters.mrope_section is missing", file("qwen2_vl", "")},
	{"the pairing, rope_theta and the scaling", scaled(`"type": "linear", "factor": 1e-320`)},

	// Files that contradict themselves, or that two programs read differently.
	{"rope_scaling.factor is 2, must come with a rope_type", scaled(`"factor": 2`)},
	{`rope_scaling.rope_type is "linear" and rope_scaling.type is "yarn"`, scaled(`"type": "yarn", "rope_type": "linear", "factor": 2`)},
	{"rope_scaling.rope_theta is 700 and rope_theta is 500", file("llama", `"rope_theta": 500, "rope_scaling": {"rope_theta": 700}`)},
	{"rope_parameters.rope_theta is 1e6 by default and rope_theta is 500", file("ministral3", `"rope_theta": 500`)},
	{"rope_parameters.rope_theta is 500, must be the same in rope_scaling",
		file("llama", `"rope_parameters": {"rope_theta": 500}, "rope_scaling": {"type": "linear", "factor": 4}`)},
	{"rope_parameters.mrope_section is [2, 15, 15], must be the same in rope_scaling",
		file("glm4v", `"rope_parameters": {"mrope_section": [2, 15, 15]}, "rope_scaling": {"type": "linear", "factor": 4}`)},
	{`rope_parameters.rope_type is "dynamic" and rope_scaling.type is "linear"`,
		file("llama", `"rope_parameters": {"rope_type": "dynamic", "factor": 4}, "rope_scaling": {"type": "linear", "factor": 4}`)},
	{"rope_scaling is empty and rope_parameters is missing", file("gpt_oss", `"rope_scaling": null`)},
	{"rope_scaling.original_max_position_embeddings is 512 and original_max_position_embeddings is 256",
		file("llama", `"original_max_position_embeddings": 256, "rope_scaling": {"type": "yarn", "factor": 2, "original_max_position_embeddings": 512}`)},
	{"rope_parameters.partial_rotary_factor is 0.25 and partial_rotary_factor is 0.75",
		file("phi", `"partial_rotary_factor": 0.75, "rope_parameters": {"partial_rotary_factor": 0.25}`)},
	{"rotary_emb_base is 700 and rope_theta is 500", file("gpt_neox", `"rope_theta": 500, "rotary_emb_base": 700`)},
	{"rotary_pct is 1 and partial_rotary_factor is 0.5", file("gpt_neox", `"rotary_pct": 1, "partial_rotary_factor": 0.5`)},
	{"rotary_dim is 64 and partial_rotary_factor is 0.25", file("minimax_m2", `"rotary_dim": 64, "partial_rotary_factor": 0.25`)},
	{"rope_theta is 700, which transformers 4", file("olmo3", `"rope_theta": 700`)},
	{"global_rope_theta is 160000 by default, which transformers 4", file("modernbert", `"local_rope_theta": null`)},
	{"attn_config.rope_theta is 5e5, which transformers 5 ignores and other code reads; to use it, state it in rope_parameters.rope_theta too",
		file("dbrx", `"attn_config": {"rope_theta": 5e5}`)},
	{`rope_scaling.type is "linear", which transformers 5 ignores`, file("gemma3", `"rope_scaling": {"type": "linear", "factor": 8}`)},
	{`rope_scaling.type is "yarn", which transformers 5 ignores`, file("olmo3", `"rope_scaling": {"type": "yarn", "factor": 8}`)},
	{`rope_scaling.type is "linear", which transformers 5 ignores`, file("modernbert", `"rope_scaling": {"type": "linear", "factor": 8}`)},
	{"text_config.rope_theta is 700 and rope_theta is 500", `{"model_type": "qwen2_vl", "rope_theta": 500, "text_config": {"rope_theta": 700}}`},
	{`rope_scaling.type is "yarn" and text_config.rope_parameters.rope_type is missing`,
		`{"model_type": "qwen2_5_vl", "rope_scaling": {"type": "yarn", "factor": 4}, "text_config": {}}`},
	{"head_dim (hidden_size / num_attention_heads) is 64 and head_dim is 32", file("stablelm", `"head_dim": 32`)},
	{"rope_scaling.alpha is 1000", scaled(`"type": "dynamic", "alpha": 1000`)},
	{"rope_traditional is false", file("glm4", `"rope_traditional": false`)},
	{"rope_ratio is 16", file("chatglm", `"rope_ratio": 16`)},
	{"text_config is {} and llm_config is", `{"text_config": {}, "llm_config": {"head_dim": 2}}`},
	{`text_config.model_type is "llama" and model_type is "gemma3n"`, `{"model_type": "gemma3n", "text_config": {"model_type": "llama"}}`},

	// Models that are not supported, or whose code is not known.
	{`model_type is "hunyuan_vl", which is not supported`, file("hunyuan_vl", "")},
	{`model_type is "bert", which does not rotate in transformers, but position_embedding_type`, file("bert", `"position_embedding_type": "rotary"`)},
	{`model_type is "mpt", which does not rotate in transformers, but attn_config.rope`, file("mpt", `"attn_config": {"rope": true}`)},
	{"rotary_value is true", file("roformer", `"rotary_value": true`)},
	{"position_encoding_2d is true", file("chatglm", `"position_encoding_2d": true`)},
	{"rope_theta is 500, which is not supported", file("internlm", `"rope_theta": 500`)},
	{"architecture.mixer is {", file("mixformer-sequential", `"architecture": {"mixer": {"rotary_dim": 8}}`)},
	{"text_config.rope_3d is true", `{"model_type": "novel", "text_config": ` + file("llama", `"rope_3d": true`) + `}`},
	{"use_3d_rope is true", `{"model_type": "novel", "use_3d_rope": true, "text_config": ` + file("llama", "") + `}`},
	{"rope_scaling.mrope_section is [32] and", `{"model_type": "novel", "rope_scaling": {"mrope_section": [32]}, "text_config": ` + file("llama", "") + `}`},
	{"rope_theta is 500, which is not supported", file("baichuan", `"max_position_embeddings": 8, "rope_theta": 500`)},
	{"dim is 4096", `{"model_type": "mistral", "dim": 4096, "head_dim": 128}`},
	{"text_config is missing", file("mistral3", "")},
	{"text_config.rope_scaling.mrope_section is [32]", `{"model_type": "novel", "text_config": ` + scaled(`"mrope_section": [32]`) + `}`},

	{"layer_types[0] is 1", file("llama", `"layer_types": [1]`)},
	{`layer_types is ["a",`, file("llama", `"layer_types": ["a", "b", "c", "d", "e", "f", "g", "h", "i"]`)},
	{"rope_parameters.sliding_attention is missing", file("llama", bothTypes+`, "rope_parameters": {"full_attention": {}}`)},
	{"rope_parameters.full_attention is 3", file("gemma3", `"rope_parameters": {"full_attention": 3}`)},
	{"rope_scaling must hold one object for each", file("gemma4", `"rope_scaling": {"type": "linear", "factor": 2}`)},
	{`per_layer_config has the key "last"`, file("gemma4", `"per_layer_config": {"last": {}}`)},
	{"per_layer_config, or a list for each layer, makes layer 11", file("gemma4", `"per_layer_config": {"5": {"head_dim": 512}}`)},
	{"no_rope_layers is [1]", file("smollm3", `"num_hidden_layers": 2, "no_rope_layers": [1]`)},
	{"no_rope_layers[0] is 2", file("smollm3", `"no_rope_layers": [2]`)},
	{"no_rope_layer_interval is 0", file("smollm3", `"no_rope_layer_interval": 0`)},
	{"layer_types is [", file("llama", bothTypes+`, "num_hidden_layers": 3`)},
	{"per_layer_config.0.head_dim is 8", file("llama", `"per_layer_config": {"0": {"head_dim": 8}}`)},
	{"num_hidden_layers is 1e9", file("cohere2", `"num_hidden_layers": 1e9`)},
}

func TestErrorsNameTheKey(t *testing.T) {
	for _, bad := range badFiles {
		_, err := hfconfig.Parse([]byte(bad.config), "")
		assert.ErrorContains(t, err, "hfconfig: "+bad.message, bad.config)
	}
}

func TestLargeInputGivesAShortError(t *testing.T) {
	for want, config := range map[string]string{
		"over 16 MiB":         strings.Repeat(" ", hfconfig.MaxFileSize+1),
		"at most 65536 items": file("smollm3", `"no_rope_layers": [1`+strings.Repeat(",1", 65536)+`]`),
		"exceeded max depth":  strings.Repeat("[", 1<<20),
		"unknown model type":  file(strings.Repeat("x", 1<<20), ""),
	} {
		_, err := hfconfig.Parse([]byte(config), "")
		require.ErrorContains(t, err, want)
		assert.Less(t, len(err.Error()), 300)
	}
}

// FuzzParse checks that a file gives an error or a rotation that works.
func FuzzParse(f *testing.F) {
	for _, bad := range badFiles {
		f.Add([]byte(bad.config), "")
	}
	for _, modelType := range hfconfig.ModelTypes() {
		f.Add([]byte(file(modelType, deepSeekYaRN)), "")
		f.Add([]byte(file(modelType, bothTypes+", "+perType)), full)
	}
	f.Fuzz(func(t *testing.T, config []byte, layerType string) {
		checkRotary(t)(hfconfig.Parse(config, layerType))
		checkRotary(t)(hfconfig.ParseWithPairing(config, layerType, rope.Halves))
	})
}

func checkRotary(t *testing.T) func(hfconfig.Rotary, error) {
	return func(r hfconfig.Rotary, err error) {
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "hfconfig: "), err)
			require.Zero(t, r)
			return
		}
		require.True(t, r.SoftmaxMultiplier > 0 && !math.IsInf(r.SoftmaxMultiplier, 0), r.SoftmaxMultiplier)
		width := r.QueryOffset + r.HeadDim
		require.LessOrEqual(t, width, 65536)
		opts := append(slices.Clone(r.Options), rope.WithRotaryOffset(r.QueryOffset))
		rotator, err := rope.NewRotator[float64](width, opts...)
		require.NoError(t, err)
		x, positions := make([]float64, width), slices.Repeat([]int{5}, describe(t, width, opts...).Axes)
		require.NoError(t, rotator.Forward(x, x, []int{1, width}, positions))
	}
}

// FuzzLayers checks that a file gives an error or layers that attention accepts.
func FuzzLayers(f *testing.F) {
	for _, bad := range badFiles {
		f.Add([]byte(bad.config))
	}
	for config := range maps.Values(refusedLayers) {
		f.Add([]byte(config))
	}
	for _, modelType := range hfconfig.ModelTypes() {
		f.Add([]byte(file(modelType, bothTypes+`, "num_key_value_heads": 2, "sliding_window": 4, "use_sliding_window": true, "rope_theta": 1e4`)))
	}
	f.Fuzz(func(t *testing.T, config []byte) { checkLayers(t, config) })
}

// Fuzzing rarely hits on a real key, so this test gives each model type real keys with random values.
func TestLayersWithRandomKeys(t *testing.T) {
	keys := strings.Fields(`head_dim num_hidden_layers num_key_value_heads num_attention_heads layer_types per_layer_config
		rope_theta rope_scaling rope_parameters partial_rotary_factor rotary_dim qk_rope_head_dim qk_nope_head_dim v_head_dim
		sliding_window use_sliding_window sliding_window_pattern max_window_layers local_attention is_causal attention_chunk_size
		use_bidirectional_attention no_rope_layers layer_rope_theta num_kv_shared_layers block_types block_configs attn_config
		cross_attention_layers compress_ratios hybrid_layer_pattern num_attention_heads_per_layer num_nextn_predict_layers
		first_k_dense_replace seq_length attention_multiplier query_pre_attn_scalar attn_logit_softcapping text_config`)
	values := []string{
		`null`, `true`, `false`, `0`, `1`, `2`, `3`, `0.5`, `-1`, `64`, `1e4`, `2147483647`, `1e300`, `"all"`, `[]`, `[0, 1]`, `[null]`, `{}`,
		`["sliding_attention", "full_attention"]`, `["mamba", "hybrid"]`, `{"0": {"head_dim": null}}`, `{"full_attention": null}`,
		`{"rope_type": "yarn", "factor": 2}`, `{"sliding_attention": {}, "full_attention": {"rope_type": "proportional"}}`,
	}
	rng, files := rand.New(rand.NewPCG(1, 2)), 15
	if testing.Short() {
		files = 2
	}
	for _, modelType := range hfconfig.ModelTypes() {
		for range files {
			members := []string{`"num_hidden_layers": 2, "num_key_value_heads": 2`}
			for range 1 + rng.IntN(4) {
				members = append(members, fmt.Sprintf("%q: %s", keys[rng.IntN(len(keys))], values[rng.IntN(len(values))]))
			}
			config := []byte(file(modelType, strings.Join(members, ", ")))
			checkLayers(t, config)
			checkRotary(t)(hfconfig.Parse(config, []string{"", full, sliding}[rng.IntN(3)]))
		}
	}
}

func checkLayers(t *testing.T, config []byte) {
	layers, err := hfconfig.Layers(config)
	if err != nil {
		require.True(t, strings.HasPrefix(err.Error(), "hfconfig: "), err)
		require.Nil(t, layers)
		return
	}
	require.NotEmpty(t, layers)
	for _, l := range layers[:min(len(layers), 2)] {
		if l.Heads == 0 {
			require.Equal(t, hfconfig.Layer{Type: l.Type}, l)
		} else if l.Heads <= 1<<14/max(l.HeadDim, l.ValueDim) {
			build(t, gorgonia.NewGraph(), l, 1)
		}
	}
}

// BenchmarkParse shows that the time for each byte stays constant up to MaxFileSize.
func BenchmarkParse(b *testing.B) {
	for _, size := range []int{1 << 10, 1 << 20, hfconfig.MaxFileSize - 1<<10} {
		var keys strings.Builder
		for i := 0; keys.Len() < size; i++ {
			fmt.Fprintf(&keys, `"key%d": NaN, `, i)
		}
		config := []byte(`{"text_config": ` + scaled(keys.String()+`"type": "linear", "factor": 2`) + `}`)
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(int64(len(config)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := hfconfig.Parse(config, ""); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
