package hfconfig_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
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

// badFiles holds files with the start of the message that each earns.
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

	{"layer_types[0] is 1", file("llama", `"layer_types": [1]`)},
	{`layer_types is ["a",`, file("llama", `"layer_types": ["a", "b", "c", "d", "e", "f", "g", "h", "i"]`)},
	{"rope_parameters.sliding_attention is missing", file("llama", bothTypes+`, "rope_parameters": {"full_attention": {}}`)},
	{"rope_parameters.full_attention is 3", file("gemma3", `"rope_parameters": {"full_attention": 3}`)},
	{"rope_scaling must hold one object for each", file("gemma4", `"rope_scaling": {"type": "linear", "factor": 2}`)},
	{`per_layer_config has the key "last"`, file("gemma4", `"per_layer_config": {"last": {}}`)},
	{"per_layer_config gives", file("gemma4", `"per_layer_config": {"5": {"head_dim": 512}}`)},
	{"no_rope_layers is [1]", file("smollm3", `"num_hidden_layers": 2, "no_rope_layers": [1]`)},
	{"no_rope_layers[0] is 2", file("smollm3", `"no_rope_layers": [2]`)},
	{"no_rope_layer_interval is 0", file("smollm3", `"no_rope_layer_interval": 0`)},
	{"num_hidden_layers is 1e9", file("cohere2", `"num_hidden_layers": 1e9`)},
}

func TestErrorsNameTheKey(t *testing.T) {
	for _, bad := range badFiles {
		_, err := hfconfig.Parse([]byte(bad.config), "")
		assert.ErrorContains(t, err, "hfconfig: "+bad.message)
	}
}

func TestLargeInputIsRefusedInFewWords(t *testing.T) {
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
		f.Add([]byte(file(modelType, bothTypes+", "+mapping)), full)
	}
	f.Fuzz(func(t *testing.T, config []byte, layerType string) {
		check := func(r hfconfig.Rotary, err error) {
			if err != nil {
				require.True(t, strings.HasPrefix(err.Error(), "hfconfig: "), err)
				require.Zero(t, r)
				return
			}
			require.True(t, r.SoftmaxMultiplier >= 1 && !math.IsInf(r.SoftmaxMultiplier, 0), r.SoftmaxMultiplier)
			width := r.QueryOffset + r.HeadDim
			require.LessOrEqual(t, width, 65536)
			opts := append(slices.Clone(r.Options), rope.WithRotaryOffset(r.QueryOffset))
			rotator, err := rope.NewRotator[float64](width, opts...)
			require.NoError(t, err)
			x, positions := make([]float64, width), slices.Repeat([]int{5}, describe(t, width, opts...).Axes)
			require.NoError(t, rotator.Forward(x, x, []int{1, width}, positions))
		}
		check(hfconfig.Parse(config, layerType))
		check(hfconfig.ParseWithPairing(config, layerType, rope.Halves))
	})
}

// BenchmarkParse shows that the cost of a byte holds steady up to the limit.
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
