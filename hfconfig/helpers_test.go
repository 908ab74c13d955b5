package hfconfig_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

const (
	full    = "full_attention"
	sliding = "sliding_attention"
	chunked = "chunked_attention"
	linear  = "linear_attention"
)

// file returns a config with heads of 64 channels, unless the model type's
// defaults or the extra keys say otherwise.
func file(modelType, keys string) string {
	if keys != "" {
		keys = ", " + keys
	}
	return `{"model_type": "` + modelType + `", "hidden_size": 512, "num_attention_heads": 8` + keys + `}`
}

// scaled returns a Llama config with the given keys in rope_scaling.
func scaled(keys string) string { return file("llama", `"rope_scaling": {`+keys+`}`) }

func parse(t *testing.T, config, layerType string) hfconfig.Rotary {
	t.Helper()
	r, err := hfconfig.Parse([]byte(config), layerType)
	require.NoError(t, err)
	return r
}

func describe(t *testing.T, headDim int, opts ...rope.Option) rope.Description {
	t.Helper()
	d, err := rope.Describe(headDim, opts...)
	require.NoError(t, err)
	return d
}

// A selection is the rotation that a test expects. It has the pairing Halves and a base of
// 10000, unless the options say otherwise.
type selection struct {
	headDim int
	opts    []rope.Option
}

func head(width int, opts ...rope.Option) selection {
	return selection{width, append([]rope.Option{rope.WithPairing(rope.Halves)}, opts...)}
}

func (s selection) check(t *testing.T, got hfconfig.Rotary) {
	t.Helper()
	require.Equal(t, describe(t, s.headDim, s.opts...), describe(t, got.HeadDim, got.Options...))
}

// Short names for the tables.
var (
	adjacent = rope.WithPairing(rope.Adjacent)
	base     = rope.WithBase
	rotated  = rope.WithRotaryDim
	scaling  = rope.WithScaling
	mrope    = rope.WithMRoPE
)

// A rule is a test case: a config, and the rotation that it should give for one layer type.
type rule struct {
	name, config, layerType string
	want                    selection
}

func checkRules(t *testing.T, rules []rule) {
	t.Helper()
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) { r.want.check(t, parse(t, r.config, r.layerType)) })
	}
}
