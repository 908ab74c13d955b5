package hfconfig

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
)

// A Layer is the self-attention of one layer of a model. Given the q, k and v that
// the layer's projections and norms deliver, it is
//
//	attention.Causal(q, k, v, positions, l.Heads, l.Options...)
//
// or attention.Full if it is not Causal, once the port has seen to the last group
// of fields. What has weights of its own, such as a gate on the result, is the port's.
type Layer struct {
	// Type is the layer's entry in layer_types, as stated or as its class implies.
	Type string

	// Heads is 0 for a layer without self-attention: a recurrence, a convolution,
	// or cross-attention to an image. All fields but Type are then zero. HeadDim
	// is the whole width of a head of q and k, and ValueDim that of v.
	Heads, KeyHeads, HeadDim, ValueDim int

	Causal bool

	// Options hold the rotation or its absence, the scale, the window and the cap.
	// Appending to them makes a copy.
	Options []attention.Option

	// These say what Options hold, for a port that prints them or has its own kernel.

	Rotation []rope.Option // for whole heads; nil for none
	Scale    float64       // on the scores
	Window   int           // as for attention.WithWindow; 0 for none
	SoftCap  float64       // 0 for none

	// A port supplies or applies these. Most models have none of them.

	// Sinks says that the layer's weights include sinks, for attention.WithSinks.
	Sinks bool
	// Chunk, unless 0, confines a token to its own run of so many tokens. Give
	// attention.WithSegments the id n/Chunk for the n-th token of a sequence.
	Chunk int
	// QueryScale multiplies each token's q.
	QueryScale QueryScale
	// ValueScale multiplies v. It is 1 in most models.
	ValueScale float64
	// Clip, unless 0, limits q, k and v to the range from -Clip to Clip.
	Clip float64
	// SharesKeys says that k and v are those of the last layer of this Type
	// that has its own.
	SharesKeys bool
	// Spans says that the tokens of an image, or of a prefix that the caller
	// marks, also see those after them in their span. Such input needs
	// attention.Full and a mask for attention.WithBias. Plain text is causal.
	Spans bool
}

// Layers returns the self-attention of each layer of the text model that
// configJSON describes. Layers that are alike share their slices.
//
// It has the errors of [Parse]. A model whose attention does something that a
// [Layer] cannot convey is an error too, which says what; Parse may still give
// its rotation.
func Layers(configJSON []byte) ([]Layer, error) {
	c, err := newConfig(configJSON, nil)
	if err != nil {
		return nil, fmt.Errorf("hfconfig: %w", err)
	}
	layers := c.attentionLayers()
	if c.doc.err != nil {
		return nil, fmt.Errorf("hfconfig: %w", c.doc.err)
	}
	return layers, nil
}

func (c *config) attentionLayers() []Layer {
	if why := cmp.Or(c.wrapper.beyond, c.beyond); why != "" {
		c.doc.fail(fmt.Errorf("%s is %s, whose attention Layers cannot convey: %s", c.modelType.key, c.modelType, why))
	}
	c.require(c.layersRequire, "for Layers to convey this model's attention")
	switch count := c.get("num_hidden_layers"); {
	case c.layers == nil:
		c.get("layer_types").must("give each layer's type, since the types have parameters of their own")
	case !count.present() && !c.get("layer_types").present():
		count.count()
	case c.window == everyLayer && c.pattern == nil && c.windowOf(layer{}).present() && c.listsTypes() && slices.Contains(c.types, fullAttention):
		c.get("layer_types").must("have no full_attention beside sliding_window, which this model_type applies to every layer")
	}

	layers, variants := make([]Layer, len(c.layers)), make(map[string]Layer)
	for i, l := range c.layers {
		if c.doc.err != nil {
			return nil
		}
		a, known := variants[l.variant]
		if !known {
			a = c.readLayer(l)
			variants[l.variant] = a
		}
		layers[i] = a
	}
	if c.sharesKeys {
		c.shareKeys(layers)
	}
	return layers
}

func (c *config) readLayer(l layer) Layer {
	a := Layer{Type: l.kind}
	if l.kind != fullAttention && l.kind != slidingAttention && !slices.Contains(c.otherTypes, l.kind) {
		c.doc.fail(fmt.Errorf("a layer has the type %.60q, whose attention Layers cannot convey for this %s", l.kind, c.modelType.key))
	}
	if !attends(l.kind) {
		return a
	}
	c.readHeads(&a, l)
	c.readMask(&a, l)

	multiplier := c.scoreMultiplier(a.HeadDim)
	a.Options, a.QueryScale = []attention.Option{attention.WithoutRoPE()}, c.unrotatedQueryScale()
	if r := c.rotationOf(l); r != nil {
		a.Rotation = slices.Clip(append(r.Options, rope.WithRotaryOffset(r.QueryOffset)))
		a.Options[0], a.QueryScale, multiplier = attention.WithRoPE(a.Rotation...), r.QueryScale, r.SoftmaxMultiplier
		if c.normsLast != nil && c.normsLast(c) && (r.description.AttentionFactor != 1 || r.description.LengthDependent && isLongRoPE(r)) {
			c.doc.fail(fmt.Errorf("%s has an attention factor, which Layers cannot convey: this model normalizes q and k after the rotation", c.shared.name()))
		}
	}
	a.Scale = multiplier / math.Sqrt(float64(a.HeadDim))
	a.Options = append(a.Options, attention.WithScale(a.Scale))
	if a.Window != 0 {
		a.Options = append(a.Options, attention.WithWindow(a.Window))
	}
	if v := c.nullable("attn_logit_softcapping"); c.capped && v.present() {
		a.SoftCap = v.factor()
		a.Options = append(a.Options, attention.WithSoftCap(a.SoftCap))
	}
	a.Options = slices.Clip(a.Options)

	a.Sinks = c.sinks == everyLayer || c.sinks == slidingLayers && l.kind == slidingAttention
	a.ValueScale = c.nullable(c.valueScaleKey).orNumber(1).factor()
	a.Clip = c.get(c.clipKey).optional()
	return a
}

func isLongRoPE(r *rotation) bool {
	_, ok := r.description.Scaling.(rope.LongRoPE)
	return ok
}

func (c *config) readHeads(a *Layer, l layer) {
	heads := l.get(c, "num_attention_heads")
	a.Heads = heads.integer(1, maxHeads)
	width, offset := c.headOf(l)
	a.HeadDim = offset + width.integer(1, maxHeadDim)

	keyHeads := l.own["num_key_value_heads"]
	switch {
	case keyHeads.present():
	case c.keyHeads != nil:
		keyHeads = c.keyHeads(c)
	case !c.latent:
		keyHeads = c.nullable("num_key_value_heads")
	}
	keyHeads = keyHeads.or(heads)
	if a.KeyHeads = keyHeads.count(); a.Heads%a.KeyHeads != 0 {
		keyHeads.must(fmt.Sprintf("divide %s, %d", heads.key, a.Heads))
	}

	a.ValueDim = a.HeadDim
	if c.latent || c.narrowValues {
		v := c.get("v_head_dim")
		if !v.present() {
			v = v.orNumber(float64(c.get("hidden_size").count() / a.Heads))
		}
		a.ValueDim = v.integer(1, maxHeadDim)
	}
}

// windowOf returns the key that holds the model's window, unless it is switched off.
func (c *config) windowOf(l layer) value {
	v, own := l.own["sliding_window"]
	if !own {
		v = c.nullable("sliding_window")
	}
	if on := c.get("use_sliding_window"); c.optionalWindow && !on.flag(false) {
		return value{doc: c.doc, key: fmt.Sprintf("%s (since %s is not true)", v.key, on.key)}
	}
	if c.localAttention {
		whole := c.get("local_attention")
		half := whole.derived("half of "+whole.key, float64(whole.count()/2))
		if v.present() && whole.assumed {
			return v
		}
		return half.and(v)
	}
	return v
}

func (c *config) readMask(a *Layer, l layer) {
	a.Causal = !c.encoder && c.nullable("is_causal").flag(true)
	if v := c.get("is_causal"); c.fixedMask && v.present() && v.flag(true) == c.encoder {
		v.must("be absent, since this model_type heeds it with some kernels and not with others")
	}
	slides := l.kind == slidingAttention || l.kind == hybridSliding
	if v := c.windowOf(l); c.window == everyLayer && v.present() || c.window == slidingLayers && slides {
		a.Window = v.integer(1, math.MaxInt32-1)
	}
	if l.kind == chunkedAttention {
		a.Chunk = c.nullable("attention_chunk_size").count()
	}
	a.Spans = c.wrapper.spans
	if c.bothWays != nil {
		c.bothWays(c, a)
	}
	if !a.Causal && a.Window != 0 {
		a.Window++ // transformers then counts the tokens on either side, and not the token itself
	}
}

// The Gemmas have three readings of use_bidirectional_attention.
const bidirectional = "use_bidirectional_attention"

func gemmaBothWays(c *config, a *Layer) {
	if v := c.get(bidirectional); v.flag(false) && a.Causal && !a.Spans {
		v.must("be false, or is_causal must be: transformers heeds it with some kernels and not with others")
	}
}

func gemma3BothWays(c *config, a *Layer) {
	if c.get(bidirectional).flag(false) {
		c.require(`"is_causal": true`, "beside "+bidirectional+", or the kernels of transformers differ on the window")
		if a.Causal = false; a.Window != 0 {
			a.Window = c.windowOf(layer{}).integer(2, math.MaxInt32) / 2
		}
	}
}

func gemma4BothWays(c *config, a *Layer) {
	switch v := c.nullable(bidirectional); {
	case v.is(`"all"`):
		if a.Causal = false; a.Window != 0 {
			a.Window = a.Window/2 + 1
		}
	case v.is(`"vision"`):
		a.Spans = true
	case v.present():
		v.must(`be "all", "vision" or null`)
	}
}

func falconKeyHeads(c *config) value {
	if !c.get("new_decoder_architecture").flag(false) && c.get("multi_query").flag(false) {
		return c.get("").orNumber(1)
	}
	return c.get("num_kv_heads")
}

func chatGLMKeyHeads(c *config) value {
	if c.get("multi_query_attention").flag(false) {
		return c.get("multi_query_group_num").orNumber(1)
	}
	return c.get("")
}

// ungrouped is for a class with as many key heads as heads, whatever the file says.
func ungrouped(c *config) value { return c.get("") }

// shareKeys marks the last layers, which have no keys and values of their own.
func (c *config) shareKeys(layers []Layer) {
	v := c.get("num_kv_shared_layers")
	if !v.present() {
		return
	}
	first := len(layers) - v.integer(0, len(layers)-1)
	owners := make(map[string]Layer)
	for i := range layers {
		l := &layers[i]
		if i < first {
			owners[l.Type] = *l
			continue
		}
		if owner := owners[l.Type]; owner.KeyHeads != l.KeyHeads || owner.HeadDim != l.HeadDim {
			v.must(fmt.Sprintf("leave a %.60q layer with keys of its own for layer %d to share", l.Type, i))
		}
		l.SharesKeys = true
	}
}
