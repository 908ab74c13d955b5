package hfconfig

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/gorgonia-rope/rope"
)

// A LayerTypeError reports a layer type that the model does not have, or a
// missing one where the model's types differ.
type LayerTypeError struct {
	LayerType string   // as given
	Choices   []string // the model's layer types
}

func (e *LayerTypeError) Error() string {
	if e.LayerType == "" {
		return fmt.Sprintf("layerType is missing, must be one of the layer_types %.60q, which rotate differently", e.Choices)
	}
	return fmt.Sprintf("layerType is %.60q, must be one of the layer_types %.60q", e.LayerType, e.Choices)
}

// A rotation is a layer's Rotary, with what its options come to, which unlike
// them can be compared.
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

// readRotations reads the rotation of every layer, so that a fault anywhere in
// the file shows whichever layer type is asked for.
func (c *config) readRotations() {
	c.rotations = make(map[string]*rotation)
	if !c.listsTypes() && c.mapping.fields != nil {
		// Only the mapping tells which types there are.
		c.layers, c.types = nil, slices.DeleteFunc([]string{fullAttention, slidingAttention}, func(t string) bool { return !c.mapping.has(t) })
	}
	for _, l := range c.layers {
		c.rotationOf(l)
	}
}

// whyUnrotated returns the key that keeps a whole type of layer from rotating, or "".
func (c *config) whyUnrotated(layerType string) string {
	switch entry := c.entry(layerType); {
	case !attends(layerType):
		return c.file.prefix + "layer_types"
	case layerType == fullAttention && c.fullUnrotated != nil && c.fullUnrotated(c):
		return c.modelType.key
	case c.mapping.has(entry) && !c.mapping.get(entry).present():
		return c.mapping.prefix + entry
	}
	return ""
}

// rotationOf returns nil for a layer that does not rotate.
func (c *config) rotationOf(l layer) *rotation {
	r, known := c.rotations[l.variant]
	if !known && c.doc.err == nil {
		if l.off == "" && c.whyUnrotated(l.kind) == "" {
			r = c.readRotation(l)
		}
		c.rotations[l.variant] = r
	}
	return r
}

// rotary assembles the result for a layer type, or for "" the one that the
// model's attention layers share.
func (c *config) rotary(layerType string) (Rotary, error) {
	types := []string{layerType}
	if layerType == "" {
		// Layers without attention, and layers switched off one by one, do not make
		// a second kind of attention. Rotary.UnrotatedLayers reports them.
		types = slices.DeleteFunc(slices.Clone(c.types), func(t string) bool { return !attends(t) || c.sample(t).off != "" })
		if len(types) == 0 {
			first := max(0, slices.IndexFunc(c.types, attends))
			types = c.types[first : first+1]
		}
	} else if !slices.Contains(c.acceptedTypes(), layerType) {
		return Rotary{}, &LayerTypeError{layerType, c.types}
	}

	first := c.sample(types[0])
	r := c.rotationOf(first)
	for _, t := range types {
		sample := c.rotationOf(c.sample(t))
		switch {
		case c.doc.err != nil:
			return Rotary{}, c.doc.err
		case !sample.equal(r):
			return Rotary{}, &LayerTypeError{Choices: c.types}
		}
		if err := c.checkAlike(t, sample); err != nil {
			return Rotary{}, err
		}
	}
	if r == nil {
		return Rotary{}, fmt.Errorf("by %s, %.60q layers have %w", cmp.Or(c.whyUnrotated(first.kind), first.off), first.kind, ErrNoRotation)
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

// sample returns a layer of a type, and one that rotates if any does. If the model
// has none, it is what such a layer would be.
func (c *config) sample(layerType string) layer {
	found := layer{kind: layerType}
	if !slices.ContainsFunc(c.layers, func(l layer) bool { return l.off == "" }) && len(c.layers) > 0 {
		found.off = c.layers[0].off
	}
	found.variant = found.describe()
	for _, l := range c.layers {
		if l.kind == layerType {
			if found = l; l.off == "" {
				break
			}
		}
	}
	return found
}

// checkAlike fails unless r is the rotation of all the rotating layers of a type.
func (c *config) checkAlike(layerType string, r *rotation) error {
	seen := make(map[string]bool)
	for i, l := range c.layers {
		if l.kind == layerType && l.off == "" && !seen[l.variant] && !c.rotationOf(l).equal(r) {
			return fmt.Errorf("per_layer_config, or a list for each layer, makes layer %d rotate unlike the other %.60q layers; hfconfig.Layers gives each its own", i, layerType)
		}
		seen[l.variant] = true
	}
	return nil
}

// readRotation reads the settings of a layer that rotates.
func (c *config) readRotation(l layer) *rotation {
	p := c.parametersOf(l)
	base := p.base()
	theta := base.number("be a number above 1", func(x float64) bool { return x > 1 })
	if c.baseRatio {
		theta *= c.ropeRatio()
	}
	head, offset := c.headOf(l)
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
	if c.reordered {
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

	c.checkKept(c.replaced.get("rope_theta"), base)
	c.checkKept(c.replaced.get("partial_rotary_factor"), p.fraction().orNumber(1))
	p.checkOuter(base)
	p.refuseStrangeKeys()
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
		v.refuse("the file may be ChatGLM2-32K's, whose code divides positions by it, where later code multiplies the base")
	}
	return v.positive()
}

// rotaryDim returns the number of channels that form pairs.
func (p parameters) rotaryDim(head value, offset int) int {
	c, width := p.config, head.count()
	source, rotated := head, width
	fraction, channels := p.fraction(), c.get(c.channelsKey)
	share := func(whole int) int { return int(math.Floor(float64(whole) * fraction.orNumber(1).share())) }
	switch {
	case p.name == "proportional": // it spends the fraction on frequencies instead
	case c.latent:
		// Some classes mean a part of the whole query head by it, others of the slice.
		if fraction.present() && share(width) != width && (c.unknown || share(offset+width) != width) && (c.partial || p.name != "default") {
			fraction.must("select the channels that qk_rope_head_dim gives")
		}
	case channels.present() && !fraction.stated().present() && !c.channelsUnread:
		source, rotated = channels, channels.integer(2, width)
	case c.partial || p.name != "default":
		if rotated = share(width); rotated != width {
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
