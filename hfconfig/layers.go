package hfconfig

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
)

// A Layer describes the self-attention of one layer of a model. Given the q, k and v that
// come out of the layer's projections and norms, the attention is
//
//	attention.Causal(q, k, v, positions, l.Heads, l.Options...)
//
// or attention.Full if l.Causal is false. The caller applies the fields from Sinks to Spans,
// and builds anything that has its own weights, such as a gate on the result.
type Layer struct {
	// Type is the layer's entry in layer_types. If the file has no such list, it is the entry
	// that the model's class would give it.
	Type string

	// Heads is the number of query heads, and KeyHeads the number of key/value heads. HeadDim
	// is the whole width of a head of q and k, and ValueDim is that of a head of v.
	//
	// Heads is 0 for a layer without self-attention, such as a recurrent or convolutional layer,
	// or cross-attention to an image. All fields except Type are then zero.
	Heads, KeyHeads, HeadDim, ValueDim int

	// Causal says whether to call attention.Causal or attention.Full.
	Causal bool

	// Options set the rotation (or turn it off), the scale, the window and the soft cap. It is
	// safe to append to the slice, which then is copied.
	Options []attention.Option

	// The next four fields repeat what Options contain, for a caller that prints them or has
	// its own attention kernel.

	Rotation []rope.Option // applies to whole heads; nil if the layer has no RoPE
	Scale    float64       // multiplies the scores
	Window   int           // as for attention.WithWindow; 0 for none
	SoftCap  float64       // 0 for none

	// Options do not cover the remaining fields, so the caller must apply them. Most models
	// need none of them.

	// Sinks says that the layer's weights include attention sinks. Pass them to attention.WithSinks.
	Sinks bool
	// Chunk, if it is not 0, cuts the sequence into chunks of that many tokens, and a token
	// attends only within its chunk. Use attention.WithSegments, with the id n/Chunk for token n.
	Chunk int
	// QueryScale multiplies each token's q.
	QueryScale QueryScale
	// ValueScale multiplies v. It is 1 in most models.
	ValueScale float64
	// Clip, if it is not 0, clamps the elements of q, k and v to the range from -Clip to Clip.
	Clip float64
	// SharesKeys says that the layer computes no k and v. It uses those of the last layer of the
	// same Type that does.
	SharesKeys bool
	// Spans says that attention is bidirectional within an image, or within a prefix that the
	// caller marks. For such input, use attention.Full and pass the mask to attention.WithBias.
	// Plain text is causal, and needs nothing special.
	Spans bool
}

// Layers returns the self-attention of each layer of the text model that configJSON describes.
// Layers with the same settings share their slices.
//
// Layers returns the same errors as [Parse]. It also returns an error, which gives the reason,
// if the model's attention does something that a [Layer] cannot describe. Parse may still
// return the rotation of such a model.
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

// attentionLayers does the work of Layers, and leaves any error in c.doc.
func (c *config) attentionLayers() []Layer {
	if why := cmp.Or(c.wrapper.whyNoLayers, c.whyNoLayers); why != "" {
		c.doc.fail(fmt.Errorf("%s is %s, whose attention Layers cannot describe: %s", c.modelType.key, c.modelType, why))
	}
	c.require(c.layersRequires, "Layers supports")
	switch count := c.get("num_hidden_layers"); {
	case c.layers == nil:
		c.get("layer_types").must("give each layer's type, since the types have parameters of their own")
	case !count.present() && !c.get("layer_types").present():
		count.count() // records that it is missing
	case c.window == everyLayer && c.pattern == nil && c.windowOf(layer{}).present() &&
		c.listsTypes() && slices.Contains(c.layerTypes, fullAttention):
		c.get("layer_types").refuse("it has full_attention, but this model_type applies sliding_window to every layer")
	}

	layers, bySignature := make([]Layer, len(c.layers)), make(map[string]Layer)
	for i, l := range c.layers {
		if c.doc.err != nil {
			return nil
		}
		a, known := bySignature[l.signature]
		if !known {
			a = c.readLayer(l)
			bySignature[l.signature] = a
		}
		layers[i] = a
	}
	if c.sharesKeys {
		c.shareKeys(layers)
	}
	return layers
}

func (c *config) readLayer(l layer) Layer {
	a := Layer{Type: l.layerType}
	if l.layerType != fullAttention && l.layerType != slidingAttention && !slices.Contains(c.extraTypes, l.layerType) {
		c.doc.fail(fmt.Errorf("a layer has the type %.60q, whose attention Layers cannot describe for this %s", l.layerType, c.modelType.key))
	}
	if !hasSelfAttention(l.layerType) {
		return a
	}
	c.readHeads(&a, l)
	c.readMask(&a, l)

	multiplier := c.scoreMultiplier(a.HeadDim)
	a.Options, a.QueryScale = []attention.Option{attention.WithoutRoPE()}, c.unrotatedQueryScale()
	if r := c.rotationOf(l); r != nil {
		a.Rotation = slices.Clip(append(r.Options, rope.WithRotaryOffset(r.QueryOffset)))
		a.Options[0], a.QueryScale, multiplier = attention.WithRoPE(a.Rotation...), r.QueryScale, r.SoftmaxMultiplier
		if c.normAfterRoPE != nil && c.normAfterRoPE(c) && r.hasAttentionFactor() {
			c.doc.fail(fmt.Errorf("%s has an attention factor, which Layers cannot describe: "+
				"this model normalizes q and k after the rotation", c.sharedParams.name()))
		}
	}
	a.Scale = multiplier / math.Sqrt(float64(a.HeadDim))
	a.Options = append(a.Options, attention.WithScale(a.Scale))
	if a.Window != 0 {
		a.Options = append(a.Options, attention.WithWindow(a.Window))
	}
	if v := c.nullable("attn_logit_softcapping"); c.readsSoftCap && v.present() {
		a.SoftCap = v.scaleFactor()
		a.Options = append(a.Options, attention.WithSoftCap(a.SoftCap))
	}
	a.Options = slices.Clip(a.Options)

	a.Sinks = c.sinks.has(l.layerType)
	a.ValueScale = c.nullable(c.valueScaleKey).orNumber(1).scaleFactor()
	a.Clip = c.get(c.clipKey).nonNegative()
	return a
}

// hasAttentionFactor reports whether the rotation may also scale q and k, at any sequence length.
func (r *rotation) hasAttentionFactor() bool {
	_, twoFactors := r.description.Scaling.(rope.LongRoPE)
	return twoFactors || r.description.AttentionFactor != 1
}
