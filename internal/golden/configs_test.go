package golden

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

// folder returns the folder that an environment variable names, or skips the test.
func folder(t *testing.T, variable string) string {
	dir := os.Getenv(variable)
	if dir == "" {
		t.Skip(variable + " is not set")
	}
	return dir
}

func readFile(t *testing.T, path ...string) []byte {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return text
}

func readLines[Line any](t *testing.T, path ...string) []Line {
	var lines []Line
	for text := range bytes.Lines(readFile(t, path...)) {
		var line Line
		require.NoError(t, json.Unmarshal(text, &line))
		lines = append(lines, line)
	}
	require.NotEmpty(t, lines)
	return lines
}

// A wantRotation is the rotation that a file should give for one layer type.
type wantRotation struct {
	Pairing      string
	Head, Rotary int
	Base         float64
	Scaling      string
	Softmax      float64 // 0 means 1
	Axes         int     // 0 means 1
}

func (want wantRotation) check(t *testing.T, r hfconfig.Rotary) {
	d, err := rope.Describe(r.HeadDim, r.Options...)
	require.NoError(t, err)
	got := wantRotation{d.Pairing.String(), d.HeadDim, d.RotaryDim, d.Base, "none", want.Softmax, d.Axes}
	if d.Scaling != nil {
		got.Scaling = reflect.TypeOf(d.Scaling).Name()
	}
	want.Axes = cmp.Or(want.Axes, 1)
	assert.Equal(t, want, got)
	assert.InDelta(t, cmp.Or(want.Softmax, 1), r.SoftmaxMultiplier, 5e-5)
}

func TestSmallConfigs(t *testing.T) {
	type line struct {
		Name      string
		Config    json.RawMessage
		LayerType string `json:"layer_type"`
		Want      struct {
			wantRotation
			Unrotated []int
			Error     string
		}
	}
	for _, l := range readLines[line](t, folder(t, "ROPE_CONFIGS_DIR"), "small.jsonl") {
		t.Run(l.Name, func(t *testing.T) {
			r, err := hfconfig.Parse(l.Config, l.LayerType)
			if l.Want.Error != "" {
				require.ErrorContains(t, err, l.Want.Error)
				return
			}
			require.NoError(t, err)
			l.Want.check(t, r)
			assert.Equal(t, l.Want.Unrotated, r.UnrotatedLayers)
		})
	}
}

// remoteCode has the expected results for the published files that transformers cannot run. They
// are model-labelled, from reading each model's own code or ports of it.
var remoteCode = map[string]struct {
	wantRotation
	layers, heads, keyHeads int
}{
	"Baichuan2-7B":                    {wantRotation{"halves", 128, 128, 1e4, "none", 1, 1}, 32, 32, 32},
	"DeepSeek-OCR":                    {wantRotation{"halves", 128, 128, 1e4, "none", 1, 1}, 12, 10, 10},
	"InternVL2-2B":                    {wantRotation{"halves", 128, 128, 1e6, "DynamicNTK", 1, 1}, 24, 16, 8},
	"InternVL2-4B":                    {wantRotation{"halves", 96, 96, 1e4, "LongRoPE", 1, 1}, 32, 32, 32},
	"Kimi-K2-Instruct":                {wantRotation{"adjacent", 64, 64, 5e4, "YaRN", 1.8133, 1}, 61, 64, 64},
	"Llama-3_3-Nemotron-Super-49B-v1": {wantRotation{"halves", 128, 128, 5e5, "Llama3", 1, 1}, 80, 64, 8},
	"MiMo-7B-Base":                    {wantRotation{"halves", 128, 128, 64e4, "none", 1, 1}, 36, 32, 8},
	"MiniCPM-V-2_6":                   {wantRotation{"halves", 128, 128, 1e6, "none", 1, 1}, 28, 28, 4},
	"MiniCPM3-4B":                     {wantRotation{"halves", 32, 32, 1e4, "LongRoPE", 1, 1}, 62, 40, 40},
	"MiniMax-M2.5":                    {wantRotation{"halves", 128, 64, 5e6, "none", 1, 1}, 62, 48, 8},
	"Molmo-7B-D-0924":                 {wantRotation{"halves", 128, 128, 1e6, "none", 1, 1}, 28, 28, 4},
	"Qwen-7B-Chat":                    {wantRotation{"halves", 128, 128, 1e4, "steppedNTK", 1, 1}, 32, 32, 32},
	"chatglm2-6b":                     {wantRotation{"adjacent", 128, 64, 1e4, "none", 1, 1}, 28, 32, 2},
	"chatglm3-6b-32k":                 {wantRotation{"adjacent", 128, 64, 5e5, "none", 1, 1}, 28, 32, 2},
	"falcon-40b-RW":                   {wantRotation{"halves", 64, 64, 1e4, "none", 1, 1}, 60, 128, 8},
	"glm-4-9b-chat":                   {wantRotation{"adjacent", 128, 64, 5e6, "none", 1, 1}, 40, 32, 2},
	"ipex-llava":                      {wantRotation{"halves", 256, 256, 1e4, "none", 1, 1}, 1, 16, 16},
	"ipex-phi4":                       {wantRotation{"halves", 128, 96, 1e4, "LongRoPE", 1, 1}, 1, 24, 8},
	"ipex-yuan":                       {wantRotation{"halves", 64, 64, 1e4, "none", 1, 1}, 1, 32, 32},
	"mlc-deepseek":                    {wantRotation{"halves", 128, 128, 1e4, "none", 1, 1}, 28, 16, 16},
	"mlc-internlm":                    {wantRotation{"halves", 128, 128, 1e4, "DynamicNTK", 1, 1}, 32, 32, 32},
	"mlc-internlm2_5_7b":              {wantRotation{"halves", 128, 128, 1e6, "DynamicNTK", 1, 1}, 32, 32, 8},
	"mlc-minicpm_2b":                  {wantRotation{"halves", 64, 64, 1e6, "DynamicNTK", 1, 1}, 40, 36, 36},
	"mlc-orion":                       {wantRotation{"halves", 128, 128, 1e4, "none", 1, 1}, 40, 40, 40},
	"mlc-phi-2":                       {wantRotation{"halves", 80, 32, 1e4, "none", 1, 1}, 32, 32, 32},
	"mlc-phi-3_5-vision":              {wantRotation{"halves", 96, 96, 1e4, "LongRoPE", 1, 1}, 32, 32, 32},
	"stable-code-3b":                  {wantRotation{"halves", 80, 20, 1e6, "none", 1, 1}, 32, 32, 32},
	"tpu-MiniCPM4":                    {wantRotation{"halves", 128, 128, 1e4, "LongRoPE", 1, 1}, 32, 32, 2},
	"tpu-MiniCPMV4":                   {wantRotation{"halves", 128, 128, 1e4, "LongRoPE", 1, 1}, 32, 32, 2},
	"tpu-Qwen3_ASR":                   {wantRotation{"halves", 128, 128, 1e6, "none", 1, 3}, 28, 16, 8},
}

// layerTypesOf returns the layer types to pass to Parse for a file: "" if that is accepted, and
// otherwise each of the model's types.
func layerTypesOf(config []byte) []string {
	_, err := hfconfig.Parse(config, "")
	if differ := new(hfconfig.LayerTypeError); errors.As(err, &differ) {
		return differ.Choices
	}
	return []string{""}
}

func eachPublished(t *testing.T, f func(t *testing.T, name string, config []byte)) {
	paths, err := filepath.Glob(filepath.Join(folder(t, "ROPE_CONFIGS_DIR"), "real", "*.json"))
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(paths), 117)
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		t.Run(name, func(t *testing.T) { f(t, name, readFile(t, path)) })
	}
}

func TestPublishedConfigs(t *testing.T) {
	refused := map[string]string{"mlx-llama3": "params.json", "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": "no rotary"}
	onlyParse := []string{"DeepSeek-V3.2", "DeepSeek-V4-Flash", "GLM-5"}
	eachPublished(t, func(t *testing.T, name string, config []byte) {
		layers, err := hfconfig.Layers(config)
		switch {
		case refused[name] != "":
			require.ErrorContains(t, err, refused[name])
			return
		case slices.Contains(onlyParse, name):
			require.ErrorContains(t, err, "cannot describe")
		default:
			require.NoError(t, err)
		}
		for _, layerType := range layerTypesOf(config) {
			r, err := hfconfig.Parse(config, layerType)
			if layerType == "" || !errors.Is(err, hfconfig.ErrNoRotation) {
				require.NoError(t, err)
			}
			if want, ok := remoteCode[name]; ok {
				want.check(t, r)
				assert.Equal(t, []int{want.layers, want.heads, want.keyHeads}, []int{len(layers), layers[0].Heads, layers[0].KeyHeads})
			}
		}
	})
}

// With its model_type changed to an unknown one, a published file must give the same rotation as
// before, or an error.
func TestPublishedConfigsUnderAnUnknownType(t *testing.T) {
	// These omit mrope_section, so only the class tells that there are three axes.
	axesFromClass := []string{"Qwen3-VL-30B-A3B-Instruct", "Qwen3-VL-8B-Instruct"}
	modelType := regexp.MustCompile(`"model_type":\s*"[^"]*"`)
	eachPublished(t, func(t *testing.T, name string, config []byte) {
		renamed := modelType.ReplaceAll(config, []byte(`"model_type": "novel"`))
		for _, layerType := range layerTypesOf(config) {
			want, wantErr := hfconfig.Parse(config, layerType)
			d, _ := rope.Describe(want.HeadDim, want.Options...)
			got, err := hfconfig.ParseWithPairing(renamed, layerType, d.Pairing)
			if err != nil || slices.Contains(axesFromClass, name) {
				continue
			}
			require.NoError(t, wantErr)
			e, err := rope.Describe(got.HeadDim, got.Options...)
			require.NoError(t, err)
			assert.Equal(t, d, e)
			got.ModelType, got.Options, want.Options = want.ModelType, nil, nil
			assert.Equal(t, want, got)
		}
	})
}

// A recordedQuery is a query before and after transformers rotated it, in a group of equal layers.
type recordedQuery struct {
	Name      string
	Config    json.RawMessage
	LayerType string `json:"layer_type"`
	Layers    []int
	Positions [][]int
	Query     []float64   `json:"x"` // multiplied by 64
	Rotated   [][]float64 `json:"y"` // multiplied by 10000; nil for layers without attention
	Softmax   float64     // the multiplier on the scale of the scores; 0 if it was not recorded
	Error     string
}

// TestRotatedQueriesMatchTransformers also reads any further recordings that ROPE_SWEEP_FILES lists.
func TestRotatedQueriesMatchTransformers(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(folder(t, "ROPE_CONFIGS_DIR"), "sweep", "*.jsonl"))
	require.NoError(t, err)
	require.Len(t, paths, 3)
	tower := regexp.MustCompile(`^(\w+_vision(_model|_encoder)?|mlcd|pixtral)$`)
	// These cases of ROPE_SWEEP_FILES differ from transformers on purpose, as docs/porting.md lists.
	knownDifferences := regexp.MustCompile(`^((gemma3n?_text|olmo3|modernbert.*|step3p5|deepseek_v4)/yarn_mscale|.*/alpha_long|phimoe/longrope_long)$`)
	for _, path := range append(paths, filepath.SplitList(os.Getenv("ROPE_SWEEP_FILES"))...) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			cases, refused := make(map[string]bool), make(map[string]bool)
			for _, l := range readLines[recordedQuery](t, path) {
				// transformers ignores settings in the files of remoteCode.
				// JetMoE's query is not the recorded one, because its projection is not a Linear layer.
				_, own := remoteCode[l.Name]
				if own || knownDifferences.MatchString(l.Name) || strings.HasPrefix(l.Name, "jetmoe") || l.Error != "" || tower.MatchString(l.Name) && len(l.Positions) == 2 {
					continue
				}
				cases[l.Name] = true
				if err := l.check(t); err != nil {
					refused[l.Name] = true
					t.Log(l.Name, err)
				}
			}
			t.Logf("%d of %d refused", len(refused), len(cases))
			assert.LessOrEqual(t, 10*len(refused), len(cases))
		})
	}
}

// check compares our rotation with the recorded one. If Parse refuses the file, it returns that error.
func (l recordedQuery) check(t *testing.T) error {
	r, err := hfconfig.Parse(l.Config, l.LayerType)
	if err != nil && !errors.Is(err, hfconfig.ErrNoRotation) {
		return err
	}
	rotates := err == nil && !slices.Contains(r.UnrotatedLayers, l.Layers[0])
	for _, i := range l.Layers {
		assert.Equal(t, rotates, err == nil && !slices.Contains(r.UnrotatedLayers, i), "%s: layer %d", l.Name, i)
	}
	if l.Rotated == nil {
		assert.False(t, rotates, l.Name)
		return nil
	}

	tokens, width := len(l.Rotated), len(l.Query)
	got, want := slices.Repeat(l.Query, tokens), slices.Concat(l.Rotated...)
	if rotates {
		if !assert.Equal(t, width, r.QueryOffset+r.HeadDim, l.Name) {
			return nil
		}
		rotator, err := rope.NewRotator[float64](width, append(r.Options, rope.WithRotaryOffset(r.QueryOffset))...)
		require.NoError(t, err, l.Name)
		require.NoError(t, rotator.Forward(got, got, []int{1, 1, tokens, width}, slices.Concat(l.Positions...)), l.Name)
	}
	// Some classes scale their queries and others their scores, so compare the product of the two factors.
	gain := l.Softmax / r.SoftmaxMultiplier
	switch {
	case err != nil:
		gain = got[0] / 64 / (want[0] / 1e4)
	case l.Softmax == 0:
		gain = 1
	case r.ModelType == "openai_privacy_filter":
		gain *= math.Pow(float64(width), -0.25) // its keys have this factor too
	}
	worst := 0.0
	for i := range got {
		if rotates {
			got[i] *= r.QueryScale.At(l.Positions[0][i/width])
		}
		worst = max(worst, math.Abs(got[i]/64-gain*want[i]/1e4))
	}
	// transformers computes its angles in float32, so its error grows with the position.
	assert.Less(t, worst, 2e-3+2e-7*float64(slices.Max(l.Positions[0])), fmt.Sprint(l.Name, l.Layers))
	return nil
}
