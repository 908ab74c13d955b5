package hfconfig

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/gorgonia-rope/rope"
)

// A LayerTypeError is returned by [Parse] for a layer type that the model does not have, or for
// the layer type "" if the model's types differ in their rotation.
type LayerTypeError struct {
	LayerType string   // the argument of Parse
	Choices   []string // the model's layer types
}

func (e *LayerTypeError) Error() string {
	if e.LayerType == "" {
		return fmt.Sprintf("layerType is missing, must be one of the layer_types %.60q, which rotate differently", e.Choices)
	}
	return fmt.Sprintf("layerType is %.60q, must be one of the layer_types %.60q", e.LayerType, e.Choices)
}

// A rotation is a layer's Rotary, with a description of its options. Options are functions and
// cannot be compared, but descriptions can.
type rotation struct {
	Rotary
	description rope.Description
}

func (r *rotation) equal(s *rotation) bool {
	if r == nil || s == nil || r == s {
		return r == s
	}
	a, b := *r, *s
	a.Options, b.Options = nil, nil
	return reflect.DeepEqual(a, b)
}

// readRotations reads the rotation of every layer, so that a fault anywhere in the file is reported
// whichever layer type the caller asks for.
func (c *config) readRotations() {
	c.rotations = make(map[string]*rotation)
	if !c.listsTypes() && c.perTypeParams.fields != nil {
		// The parameters say which layer types exist, but nothing says which layer has which.
		absent := func(t string) bool { return !c.perTypeParams.has(t) }
		c.layers, c.layerTypes = nil, slices.DeleteFunc([]string{fullAttention, slidingAttention}, absent)
	}
	for _, l := range c.layers {
		c.rotationOf(l)
	}
}

// whyUnrotated returns the key that turns RoPE off for all layers of a type, or "" if none does.
func (c *config) whyUnrotated(layerType string) string {
	switch entry := c.parametersKey(layerType); {
	case !hasSelfAttention(layerType):
		return c.file.prefix + "layer_types"
	case layerType == fullAttention && c.fullUnrotated != nil && c.fullUnrotated(c):
		return c.modelType.key
	case c.perTypeParams.has(entry) && !c.perTypeParams.get(entry).present():
		return c.perTypeParams.prefix + entry
	}
	return ""
}

// rotationOf returns a layer's rotation, or nil if it has no RoPE. Equal layers are read only once.
func (c *config) rotationOf(l layer) *rotation {
	r, known := c.rotations[l.signature]
	if !known && c.doc.err == nil {
		if l.noRoPEKey == "" && c.whyUnrotated(l.layerType) == "" {
			r = c.readRotation(l)
		}
		c.rotations[l.signature] = r
	}
	return r
}

// rotary returns the result of Parse for a layer type. For "", it returns the rotation that all
// of the model's attention layers share.
func (c *config) rotary(layerType string) (Rotary, error) {
	types := []string{layerType}
	if layerType == "" {
		// Layers without attention, and layers whose RoPE is turned off individually, do not
		// count as having a different rotation. Rotary.UnrotatedLayers lists them.
		types = slices.DeleteFunc(slices.Clone(c.layerTypes), func(t string) bool {
			return !hasSelfAttention(t) || c.representativeLayer(t).noRoPEKey != ""
		})
		if len(types) == 0 {
			first := max(0, slices.IndexFunc(c.layerTypes, hasSelfAttention))
			types = c.layerTypes[first : first+1]
		}
	} else if !slices.Contains(c.acceptedTypes(), layerType) {
		return Rotary{}, &LayerTypeError{layerType, c.layerTypes}
	}

	first := c.representativeLayer(types[0])
	r := c.rotationOf(first)
	for _, t := range types {
		sample := c.rotationOf(c.representativeLayer(t))
		switch {
		case c.doc.err != nil:
			return Rotary{}, c.doc.err
		case !sample.equal(r):
			return Rotary{}, &LayerTypeError{Choices: c.layerTypes}
		}
		if err := c.checkSameRotation(t, sample); err != nil {
			return Rotary{}, err
		}
	}
	if r == nil {
		key := cmp.Or(c.whyUnrotated(first.layerType), first.noRoPEKey)
		return Rotary{}, fmt.Errorf("according to %s, %.60q layers have %w", key, first.layerType, ErrNoRotation)
	}

	result := r.Rotary
	result.UnrotatedQueryScale = c.unrotatedQueryScale()
	for i, l := range c.layers {
		if c.rotationOf(l) == nil {
			result.UnrotatedLayers = append(result.UnrotatedLayers, i)
		}
	}
	return result, c.doc.err
}

// representativeLayer returns a layer of the given type, preferring one that has RoPE. If the model
// has no layer of that type, it returns what such a layer would be.
func (c *config) representativeLayer(layerType string) layer {
	found := layer{layerType: layerType}
	if !slices.ContainsFunc(c.layers, func(l layer) bool { return l.noRoPEKey == "" }) && len(c.layers) > 0 {
		found.noRoPEKey = c.layers[0].noRoPEKey
	}
	found.signature = found.makeSignature()
	for _, l := range c.layers {
		if l.layerType == layerType {
			if found = l; l.noRoPEKey == "" {
				break
			}
		}
	}
	return found
}

// checkSameRotation returns an error unless every layer of a type that has RoPE has the rotation r.
func (c *config) checkSameRotation(layerType string, r *rotation) error {
	seen := make(map[string]bool)
	for i, l := range c.layers {
		if l.layerType == layerType && l.noRoPEKey == "" && !seen[l.signature] && !c.rotationOf(l).equal(r) {
			return fmt.Errorf("per_layer_config, or a list for each layer, makes layer %d rotate unlike the other %.60q layers; "+
				"use hfconfig.Layers, which gives each layer its own rotation", i, layerType)
		}
		seen[l.signature] = true
	}
	return nil
}

// readRotation turns the parameters of a layer that has RoPE into options.
func (c *config) readRotation(l layer) *rotation {
	p := c.parametersOf(l)
	base := p.base()
	theta := base.number("be a number above 1", func(x float64) bool { return x > 1 })
	if c.readsRopeRatio {
		theta *= c.ropeRatio()
	}
	head, offset := c.headDimOf(l)
	r := Rotary{ModelType: c.name, HeadDim: head.integer(2, maxHeadDim), QueryOffset: offset}
	rotated := p.rotaryDim(head, offset)
	if c.rotatesTail {
		r.HeadDim, r.QueryOffset = rotated, r.HeadDim-rotated
	}
	if c.doc.err != nil {
		return nil
	}

	scaling := p.scaling(rotated / 2)
	opts := []rope.Option{rope.WithPairing(c.pairing), rope.WithRotaryDim(rotated)}
	if c.axes != nil {
		opts = append(opts, c.axes(p, rotated/2))
	}
	if c.reordersFrequencies {
		opts = append(opts, reorderedFrequencies(p, theta, rotated/2))
	} else {
		opts = append(opts, rope.WithBase(theta))
	}
	if scaling != nil {
		opts = append(opts, rope.WithScaling(scaling))
	}
	if c.clockwise {
		opts = append(opts, rope.WithClockwise())
	}
	r.Options = slices.Clip(opts)
	r.SoftmaxMultiplier = c.scoreMultiplier(r.QueryOffset+r.HeadDim) * p.latentMultiplier()
	r.QueryScale = p.queryScale()

	c.checkKept(c.replacedParams.get("rope_theta"), base)
	c.checkKept(c.replacedParams.get("partial_rotary_factor"), p.fraction().orNumber(1))
	p.checkOuter(base)
	p.refuseSuspiciousKeys()
	// Values that are each in range can still overflow together.
	description, err := rope.Describe(r.HeadDim, opts...)
	if err != nil {
		c.doc.fail(fmt.Errorf("the pairing, rope_theta and the scaling's factors give no usable rotation: %w", err))
	}
	return &rotation{r, description}
}

// ropeRatio returns ChatGLM's factor on the base.
func (c *config) ropeRatio() float64 {
	v := c.get("rope_ratio").orNumber(1)
	if v.is("16") {
		v.refuse("the file may be ChatGLM2-32K's, whose code divides the positions by it, whereas later code multiplies the base")
	}
	return v.positive()
}

// rotaryDim returns the number of rotated channels, given the results of headDimOf.
func (p parameters) rotaryDim(head value, offset int) int {
	c, width := p.config, head.count()
	source, rotated := head, width
	fraction, channels := p.fraction(), c.get(c.rotaryDimKey)
	partOf := func(whole int) int { return int(math.Floor(float64(whole) * fraction.orNumber(1).fraction())) }
	switch {
	case p.scalingName == "proportional": // this scaling uses the fraction to zero some frequencies, and pairs all channels
	case c.latent:
		// In some classes the fraction is of the whole query head, and in others of its rotated part.
		if fraction.present() && partOf(width) != width && (c.unknownType || partOf(offset+width) != width) &&
			(c.partial || p.scalingName != "default") {
			fraction.must("select the channels that qk_rope_head_dim gives")
		}
	case channels.present() && !fraction.explicit().present() && !c.ignoresRotaryDim:
		source, rotated = channels, channels.integer(2, width)
	case c.partial || p.scalingName != "default":
		if rotated = partOf(width); rotated != width {
			source = fraction
		}
		if channels.present() && channels.count() != rotated {
			channels.conflicts(fraction.orNumber(1))
		}
	}
	if rotated == 0 || rotated%2 != 0 {
		source.must(fmt.Sprintf("give a positive, even number of channels to rotate, not %d", rotated))
	}
	return rotated
}
