package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// In the sample, YaRN blends from pair 1 to pair 3. So pair 2 is halfway, and its frequency is
// (1 + 1/4)/2 times the usual 0.01.
func TestSampleConfig(t *testing.T) {
	var out strings.Builder
	require.NoError(t, settings{length: 1}.run(&out, "testdata/config.json"))
	assert.Equal(t, `type            heads      width      mask    scale     rotation                      also  layers
full_attention  8 q, 2 kv  8 qk, 8 v  causal  0.353553  halves 0:8, base 10000, YaRN  -     0-3

model type          qwen2
pairing             halves
head width          8
rotary width        8
base                10000
scaling             YaRN Factor=4 OriginalLength=4096
attention factor    1.13863
softmax multiplier  1

pair     frequency    wavelength
   0             1       6.28319
   1           0.1       62.8319
   2       0.00625       1005.31
   3       0.00025       25132.7
`, out.String())
}

// run returns the output or the error, with all white space collapsed to single spaces.
func run(t *testing.T, s settings, config string) string {
	path := filepath.Join(t.TempDir(), "config.json")
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	var out strings.Builder
	if err := s.run(&out, path); err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

func TestOutput(t *testing.T) {
	const (
		cohere  = `{"model_type": "cohere2", "num_attention_heads": 2, "head_dim": 4, "num_hidden_layers": 8}`
		dynamic = `{"model_type": "llama", "head_dim": 4, "max_position_embeddings": 10, "rope_scaling": {"type": "dynamic", "factor": 1}}`
		novel   = `{"model_type": "novel", "head_dim": 4, "rope_theta": 100}`
	)
	usual := settings{length: 1}
	for _, c := range []struct {
		settings     settings
		config, want string
	}{
		{usual, cohere, "layer type full_attention rotation none layer type sliding_attention model type cohere2 pairing adjacent"},
		{usual, cohere, "sliding_attention 2 q, 2 kv 4 qk, 4 v causal 0.5 adjacent 0:4, base 10000 window 4096 0-2,4-6 " +
			"full_attention 2 q, 2 kv 4 qk, 4 v causal 0.5 none - 3,7"},
		{usual, `{"model_type": "qwen3_next", "num_hidden_layers": 4}`, "linear_attention - - - - - - 0-2 full_attention"},
		{usual, `{"model_type": "gpt_oss"}`, "window 128, sinks"},
		{usual, `{"model_type": "llama4"}`, "if unrotated query scale 1 + 0.1 ln(1 + floor((position+1)/8192))"},
		{usual, `{"model_type": "glm_moe_dsa"}`, "an indexer picks the keys that each token sees model type glm_moe_dsa"},
		{usual, `{"model_type": "granitemoehybrid", "head_dim": 4, "layer_types": ["attention"]}`, "none - 0 rotation hfconfig: according to position_embedding_type"},
		{settings{types: true}, "", "llama llama4"},
		{usual, cohere, "unrotated layers [3 7]"},
		{settings{length: 1, layerType: "full_attention"}, cohere, "have no rotary position embedding"},
		{settings{length: 1, layerType: "global"}, cohere, `error: hfconfig: layerType is "global"`},
		{usual, dynamic, "1 0.01 628.319"},
		{settings{length: 20}, dynamic, "1 0.005 1256.64"},
		{settings{length: 20}, dynamic, "at length 20"},
		{settings{length: 0}, dynamic, "error: -length is 0"},
		{usual, novel, "-pairing halves"},
		{settings{length: 1, pairing: "adjacent"}, novel, "pairing adjacent head width 4"},
		{settings{length: 1, pairing: "neox"}, novel, `error: -pairing is "neox"`},
		{usual, `{"model_type": "nanochat", "head_dim": 2}`, "direction clockwise"},
		{usual, `{"model_type": "ministral3"}`, "query scale 1 + 0.1 ln(1 + floor(position/16384))"},
		{usual, `{"model_type": "deepseek_v3"}`, "rotary width 64 query offset 128"},
		{usual, `{"model_type": "gemma4"}`, "64 0 +Inf"},
		{usual, `{"model_type": "qwen3_vl", "head_dim": 6, "rope_theta": 8, "rope_scaling": {"mrope_section": [1, 1, 1]}}`,
			"0 1 6.28319 time 1 0.5 12.5664 height 2 0.25 25.1327 width"},
	} {
		assert.Contains(t, run(t, c.settings, c.config), c.want)
	}
	assert.ErrorIs(t, usual.run(io.Discard, "testdata/absent.json"), os.ErrNotExist)
}

func TestWriteErrorsAreReported(t *testing.T) {
	r, w := io.Pipe()
	require.NoError(t, r.Close())
	assert.ErrorIs(t, settings{length: 1}.run(w, "testdata/config.json"), io.ErrClosedPipe)
	assert.ErrorIs(t, settings{types: true}.run(w, ""), io.ErrClosedPipe)
}
