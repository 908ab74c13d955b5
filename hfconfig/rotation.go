package hfconfig

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/gorgonia-rope/rope"
)

// A rotation holds what may differ between layer types. Unlike options, two of
// them can be compared.
type rotation struct {
	headDim, rotaryDim int
	queryOffset        int
	base               float64
	scaling            rope.Scaling // nil: none
	sections           [3]int       // mrope_section, where the class has M-RoPE
	softmaxMultiplier  float64
	queryScale         QueryScale
}

// rotary assembles the result for a layer type.
func (c *config) rotary(layerType string) (Rotary, error) {
	r, err := c.rotationOf(layerType)
	if err != nil {
		return Rotary{}, err
	}
	opts := []rope.Option{rope.WithPairing(c.pairing), rope.WithBase(r.base), rope.WithRotaryDim(r.rotaryDim)}
	if r.scaling != nil {
		opts = append(opts, rope.WithScaling(r.scaling))
	}
	if m := c.model.mrope; m != nil {
		opts = append(opts, rope.WithMRoPE(m.layout, r.sections[0], r.sections[1], r.sections[2]))
	}
	if c.model.clockwise {
		opts = append(opts, rope.WithClockwise())
	}
	// Values that are each in range can still overflow together.
	if _, err := rope.Describe(r.headDim, opts...); err != nil {
		return Rotary{}, fmt.Errorf("the pairing, rope_theta and the scaling's factors give no usable rotation: %w", err)
	}
	return Rotary{
		ModelType:         c.modelType,
		HeadDim:           r.headDim,
		Options:           slices.Clip(opts),
		QueryOffset:       r.queryOffset,
		SoftmaxMultiplier: r.softmaxMultiplier,
		QueryScale:        r.queryScale,
		UnrotatedLayers:   c.unrotatedLayers(),
	}, nil
}

// readRotation reads the settings of a layer type that rotates.
func (c *config) readRotation(layerType string) rotation {
	m := c.model
	k, special := m.kinds[layerType]
	if !special {
		k = kind{baseKey: m.keys.base, base: m.base}
	}
	p := c.parametersOf(layerType, k)

	r := rotation{softmaxMultiplier: 1}
	base := p.get("rope_theta").or(c.get(k.baseKey)).orNumber(k.base)
	r.base = base.number("be a number above 1", func(x float64) bool { return x > 1 })
	headDim := c.headDim(layerType, k)
	r.headDim = headDim.integer(2, maxHeadDim)
	r.rotaryDim = p.rotaryDim(headDim)
	r.scaling = p.scaling(r.rotaryDim / 2)
	if m.mrope != nil {
		r.sections = m.mrope.read(p.get("mrope_section"), r.rotaryDim/2)
	}
	if m.latent != nil {
		r.queryOffset = c.get("qk_nope_head_dim").orNumber(m.latent.plain).integer(0, maxHeadDim-r.headDim)
		r.softmaxMultiplier = p.softmaxMultiplier()
		if m.unknown && r.rotaryDim != r.headDim {
			// Some classes mean a part of the whole query head by it, others of the slice.
			p.fraction().must("be 1 beside qk_rope_head_dim, for an unknown model_type")
		}
	}
	if beta := p.get("llama_4_scaling_beta"); m.queryScale && beta.optional() != 0 {
		r.queryScale = QueryScale{Beta: beta.optional(), Length: p.originalLength()}
	}
	return r
}

// headDim returns the width of a head as a value, so that a message about it
// names the keys it came from.
func (c *config) headDim(layerType string, k kind) value {
	m := c.model
	if m.latent != nil {
		return c.get("qk_rope_head_dim").orNumber(m.latent.rotated)
	}
	usual := c.get(m.keys.headDim).orNumber(m.headDim)
	if !usual.present() {
		hidden := c.get(m.keys.hidden).orNumber(m.size.hidden)
		heads := c.get(m.keys.heads).orNumber(m.size.heads)
		usual.key = fmt.Sprintf("head_dim (%s / %s)", hidden.key, heads.key)
		usual.raw = strconv.AppendInt(nil, int64(hidden.count()/heads.count()), 10)
	}
	if perLayer := c.get("per_layer_config"); m.perLayerWidths && perLayer.present() {
		return c.perLayerHeadDim(layerType, perLayer.object(), usual)
	}
	return c.get(k.headDimKey).orNumber(k.headDim).or(usual)
}

// rotaryDim returns the number of channels that form pairs.
func (p parameters) rotaryDim(headDim value) int {
	m := p.config.model
	width := headDim.count()
	source, rotated := headDim, width
	fraction := p.fraction()
	channels := p.config.get(m.keys.rotaryDim).orNumber(m.rotaryDim)
	switch {
	case p.name == "proportional": // it spends the fraction on frequencies instead
	case channels.present() && !fraction.present():
		source, rotated = channels, channels.integer(2, width)
	case p.name != "default" || m.fraction != 0:
		fraction = fraction.orNumber(cmp.Or(m.fraction, 1))
		if rotated = int(math.Floor(float64(width) * fraction.share())); rotated != width {
			source = fraction
		}
	}
	if rotated == 0 || rotated%2 != 0 {
		source.must(fmt.Sprintf("give a positive, even number of channels to rotate, not %d", rotated))
	}
	return rotated
}

// read returns the sections into which the pairs are divided.
func (m *mrope) read(v value, pairs int) [3]int {
	sections := m.sections[:]
	if v.present() {
		sections = list(v, func(n value) int { return n.integer(0, maxHeadDim) })
	}
	if len(sections) != 3 || sections[0]+sections[1]+sections[2] != pairs {
		v.must(fmt.Sprintf("be three counts that add up to the %d pairs", pairs))
		return [3]int{}
	}
	return [3]int(sections)
}
