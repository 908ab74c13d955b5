package hfconfig_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

// A recording is what the layers of a model passed to their attention function in
// transformers. testdata/record.py makes them, and explains the fields.
type recording struct {
	modelType string

	Config json.RawMessage
	Groups []struct {
		Layers []int
		Score  float64
		observed
	}
}

type observed struct {
	Heads         [4]int
	Before, After int
	Cap           float64
	Sinks, Shares bool
}

// The index of the token whose mask is recorded, and the position of the token whose score is recorded.
const place, last = 39_999, 1999

func recordings(t *testing.T, path string) []recording {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var all []recording
	for line := range bytes.Lines(text) {
		var r recording
		require.NoError(t, json.Unmarshal(line, &r))
		var keys map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(r.Config, &keys))
		require.NoError(t, json.Unmarshal(keys["model_type"], &r.modelType))
		if keys["hidden_size"] == nil && keys["text_config"] == nil {
			// Only a nested config may omit its sizes, so nest this one.
			r.Config = slices.Concat([]byte(`{"text_config":`), r.Config, []byte("}"))
		}
		all = append(all, r)
	}
	require.NotEmpty(t, all)
	return all
}

// TestRecordings checks testdata/classes.jsonl, and any other files that ROPE_LAYER_FILES lists.
func TestRecordings(t *testing.T) {
	for _, path := range append([]string{"testdata/classes.jsonl"}, filepath.SplitList(os.Getenv("ROPE_LAYER_FILES"))...) {
		all, refused := recordings(t, path), 0
		for _, r := range all {
			if r.differsOnPurpose() {
				continue
			}
			if err := r.check(t); err != nil {
				refused++
				t.Logf("refused %.400s: %v", r.Config, err)
			}
		}
		t.Logf("%s: %d of %d refused", path, refused, len(all))
		assert.LessOrEqual(t, 5*refused, len(all), path)
	}
}

// differsOnPurpose reports whether the file has keys that transformers ignores
// and this package reads, as docs/porting.md describes.
func (r recording) differsOnPurpose() bool {
	has := func(text string) bool { return bytes.Contains(r.Config, []byte(text)) }
	switch r.modelType {
	case "minimax_m2":
		return has(`"rotary_dim"`)
	case "llava":
		return has(`"mm_hidden_size"`)
	case "qwen3_asr":
		return has(`"thinker_config"`)
	}
	perType := []string{"deepseek_v4", "gemma3_text", "gemma3n_text", "modernbert", "modernbert-decoder", "olmo3", "step3p5"}
	return slices.Contains(perType, r.modelType) && has(`"truncate"`)
}

// check compares Layers with the recording. If Layers refuses the file, it compares the rotation
// and the scale from Parse instead. It returns the error if the file is refused.
func (r recording) check(t *testing.T) error {
	layers, err := hfconfig.Layers(r.Config)
	if err != nil {
		return r.checkParse(t)
	}
	count := 0
	for _, g := range r.Groups {
		count += len(g.Layers)
		for n, i := range g.Layers {
			if i >= len(layers) || !assert.Equal(t, g.observed, observe(layers[i]), "layer %d of %s", i, r.Config) {
				break
			}
			if l := layers[i]; l.Heads != 0 && (n == 0 || !alike(l, layers[g.Layers[0]])) {
				position := last
				if l.QueryScale.Offset != 0 {
					position = 1 // Llama 4's query scale uses the token's index, not its position
				}
				got := score(t, l.HeadDim, l.Rotation) * l.Scale * l.QueryScale.At(position)
				assert.InDelta(t, g.Score, got, tolerance(l.HeadDim, l.Scale), "layer %d of %s", i, r.Config)
			}
		}
	}
	assert.Equal(t, count, len(layers), "%s", r.Config)
	return nil
}

func alike(a, b hfconfig.Layer) bool { return len(b.Options) > 0 && &a.Options[0] == &b.Options[0] }

func (r recording) checkParse(t *testing.T) error {
	types := []string{""}
	_, err := hfconfig.Parse(r.Config, "")
	if differ := new(hfconfig.LayerTypeError); errors.As(err, &differ) {
		types = differ.Choices
	}
	for _, layerType := range types {
		rotary, err := hfconfig.Parse(r.Config, layerType)
		if layerType != "" && errors.Is(err, hfconfig.ErrNoRotation) {
			continue
		} else if err != nil {
			return err
		}
		width := rotary.QueryOffset + rotary.HeadDim
		scale := rotary.SoftmaxMultiplier / math.Sqrt(float64(width))
		got := score(t, width, append(rotary.Options, rope.WithRotaryOffset(rotary.QueryOffset))) * scale * rotary.QueryScale.At(last)
		matches := false
		for _, g := range r.Groups {
			matches = matches || g.Heads[2] == width && math.Abs(g.Score-got) < tolerance(width, scale)
		}
		assert.True(t, matches, "no layer of %s has the score %v of %q: %v", r.Config, got, layerType, r.Groups)
	}
	return nil
}

// tolerance allows for angles in float32, and for a score rounded to four places.
func tolerance(width int, scale float64) float64 {
	return 1e-4 + 2e-4*scale*math.Sqrt(float64(width))
}

func observe(l hfconfig.Layer) observed {
	if l.Heads == 0 {
		return observed{}
	}
	o := observed{Heads: [4]int{l.Heads, l.KeyHeads, l.HeadDim, l.ValueDim}, Before: -1, Cap: l.SoftCap, Sinks: l.Sinks, Shares: l.SharesKeys}
	if l.Window != 0 && l.Window <= place {
		o.Before = l.Window - 1
	}
	if l.Chunk != 0 {
		o.Before = place % l.Chunk
	}
	if !l.Causal {
		o.After = o.Before
	}
	return o
}

// score returns the product of the recorded query, once rotated, with the probe.
func score(t *testing.T, width int, rotation []rope.Option) float64 {
	q := make([]float64, width)
	for i := range q {
		q[i] = float64((i*37+11)%129-64) / 64
	}
	if rotation != nil {
		rotator, err := rope.NewRotator[float64](width, rotation...)
		require.NoError(t, err)
		positions := []int{last, last - 700, last - 1400}[:describe(t, width, rotation...).Axes]
		require.NoError(t, rotator.Forward(q, q, []int{1, width}, positions))
	}
	sum := 0.0
	for i, x := range q {
		sum += x * math.Cos(float64(i))
	}
	return sum
}

// Every type that Layers accepts must have a recording from transformers, unless it has remote code.
func TestEveryTypeIsRecorded(t *testing.T) {
	recorded := make(map[string]bool)
	for _, r := range recordings(t, "testdata/classes.jsonl") {
		if _, err := hfconfig.Layers(r.Config); err == nil {
			recorded[r.modelType] = true
		}
	}
	for _, name := range hfconfig.NeedRecording() {
		assert.True(t, slices.ContainsFunc([]string{"", "_text", "_text_model"}, func(suffix string) bool { return recorded[name+suffix] }), name)
	}
}
