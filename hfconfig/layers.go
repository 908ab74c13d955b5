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
	c.require(c.layersRequire, "Layers conveys")
	switch count := c.get("num_hidden_layers"); {
	case c.layers == nil:
		c.get("layer_types").must("give each layer's type, since the types have parameters of their own")
	case !count.present() && !c.get("layer_types").present():
		count.count()
	case c.window == everyLayer && c.pattern == nil && c.windowOf(layer{}).present() && c.listsTypes() && slices.Contains(c.types, fullAttention):
		c.get("layer_types").refuse("it has full_attention, but the class of this model_type gives sliding_window to every layer")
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
		if c.normsLast != nil && c.normsLast(c) && r.lengthens() {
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

	a.Sinks = c.sinks.has(l.kind)
	a.ValueScale = c.nullable(c.valueScaleKey).orNumber(1).factor()
	a.Clip = c.get(c.clipKey).optional()
	return a
}

// lengthens reports whether the rotation may have an attention factor.
func (r *rotation) lengthens() bool {
	_, twoFactors := r.description.Scaling.(rope.LongRoPE)
	return twoFactors || r.description.AttentionFactor != 1
}
