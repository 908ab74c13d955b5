package hfconfig

import (
	"cmp"
	"fmt"
	"math"

	"github.com/gorgonia-rope/rope"
)

// parameters is the parameter object of one layer type.
type parameters struct {
	config    *config
	over      object // the object given for the whole model, which wins
	under     object // the layer type's own
	perLayer  bool   // whether the model has an object for each layer type
	name      string // of the scaling, under its current name
	nameValue value  // where the file gives that name
}

func (c *config) parametersOf(layerType string, k kind) parameters {
	p := parameters{config: c, over: c.shared, name: "default"}
	if k.unscaled {
		p.over = c.shared.empty()
	}
	p.under = p.over.empty()
	p.perLayer = c.model.kinds != nil || c.mapping.fields != nil
	if c.mapping.fields != nil {
		own := c.mapping.get(layerType)
		if !own.present() && (c.model.kinds == nil || c.model.mappingOnly) {
			own.must("be an object, or null for no rotation")
		}
		p.under = own.object()
	}
	if c.model.unknown {
		refuseClassKeys(p.over)
		refuseClassKeys(p.under)
	}

	p.nameValue = p.over.get("rope_type").or(p.over.get("type")).or(p.under.get("rope_type")).or(p.under.get("type"))
	if p.nameValue.present() {
		p.name = p.nameValue.text()
	}
	if current, ok := c.model.aliases[p.name]; ok {
		p.name = current
	}
	if p.name == "mrope" {
		p.name = "default"
	}
	return p
}

func (p parameters) get(key string) value {
	if len(p.over.fields) == 0 {
		return p.under.get(key)
	}
	return p.over.get(key).or(p.under.get(key))
}

// fraction returns partial_rotary_factor as the file gives it.
func (p parameters) fraction() value {
	return p.get("partial_rotary_factor").or(p.config.get(p.config.model.keys.fraction))
}

func (p parameters) maxLength() value {
	return p.config.get("max_position_embeddings").orNumber(p.config.model.size.maxLength)
}

// originalLength returns the length of the context before it was extended.
func (p parameters) originalLength() int {
	const key = "original_max_position_embeddings"
	v := p.get(key)
	if !p.perLayer {
		v = p.config.get(key).orNumber(p.config.model.original).or(v)
	}
	return v.or(p.maxLength()).integer(2, math.MaxInt32)
}

// stretch returns the factor, or else the ratio of the two context lengths.
func (p parameters) stretch() float64 {
	if factor := p.get("factor"); factor.present() {
		return factor.positive()
	}
	return float64(p.maxLength().count()) / float64(p.originalLength())
}

// scaling returns the scaling of so many pairs, or nil for none.
func (p parameters) scaling(pairs int) rope.Scaling {
	switch p.name {
	case "default":
		return nil
	case "linear":
		return rope.Linear{Factor: p.get("factor").positive()}
	case "dynamic":
		return p.dynamic()
	case "yarn":
		return p.yarn()
	case "llama3":
		return p.llama3()
	case "longrope":
		return p.longRoPE(pairs)
	case "proportional":
		return rope.Proportional{
			Fraction: p.fraction().orNumber(cmp.Or(p.config.model.fraction, 1)).share(),
			Factor:   p.get("factor").orNumber(1).positive(),
		}
	}
	p.nameValue.must("be default, linear, dynamic, yarn, llama3, longrope or proportional")
	return nil
}

func (p parameters) dynamic() rope.DynamicNTK {
	factor, alpha := p.get("factor"), p.get("alpha").optional()
	if alpha != 0 {
		factor = factor.orNumber(1)
	}
	return rope.DynamicNTK{Factor: factor.positive(), MaxLength: p.maxLength().count(), Alpha: alpha}
}

func (p parameters) yarn() rope.YaRN {
	if !p.over.has("factor") && !p.under.has("factor") {
		p.get("factor").must("be a number above 0, or null for the ratio of the two context lengths")
	}
	y := rope.YaRN{
		Factor:          p.stretch(),
		OriginalLength:  p.originalLength(),
		BetaFast:        p.get("beta_fast").optional(),
		BetaSlow:        p.get("beta_slow").optional(),
		AttentionFactor: p.attentionFactor(),
		MScale:          p.get("mscale").optional(),
		MScaleAllDim:    p.get("mscale_all_dim").optional(),
		NoTruncate:      !p.get("truncate").flag(true),
	}
	if fast, slow := cmp.Or(y.BetaFast, 32), cmp.Or(y.BetaSlow, 1); fast < slow {
		p.get("beta_fast").must(fmt.Sprintf("be at least beta_slow, %g", slow))
	}
	return y
}

func (p parameters) llama3() rope.Llama3 {
	l := rope.Llama3{
		Factor:         p.get("factor").positive(),
		LowFreqFactor:  p.get("low_freq_factor").positive(),
		HighFreqFactor: p.get("high_freq_factor").positive(),
		OriginalLength: p.originalLength(),
	}
	if l.HighFreqFactor < l.LowFreqFactor {
		p.get("high_freq_factor").must(fmt.Sprintf("be at least low_freq_factor, %g", l.LowFreqFactor))
	}
	return l
}

func (p parameters) longRoPE(pairs int) rope.LongRoPE {
	perPair := func(v value) []float64 {
		factors := list(v, value.positive)
		if len(factors) != pairs {
			v.must(fmt.Sprintf("be a list of %d numbers, one for each pair", pairs))
		}
		return factors
	}
	l := rope.LongRoPE{
		Short:                perPair(p.get("short_factor")),
		Long:                 perPair(p.get("long_factor")),
		OriginalLength:       p.originalLength(),
		Factor:               p.stretch(),
		ShortAttentionFactor: p.attentionFactor(),
		LongAttentionFactor:  p.attentionFactor(),
	}
	if p.config.model.regimeScales {
		l.ShortAttentionFactor = p.get("short_mscale").positive()
		l.LongAttentionFactor = p.get("long_mscale").positive()
	}
	return l
}

// attentionFactor returns 0, which selects the scaling's own, if none is given.
func (p parameters) attentionFactor() float64 {
	if v := p.get("attention_factor"); v.present() {
		return v.positive()
	}
	return 0
}

// softmaxMultiplier returns DeepSeek's correction, which it makes under any scaling.
func (p parameters) softmaxMultiplier() float64 {
	v := p.get("mscale_all_dim")
	if p.name == "default" || v.optional() == 0 {
		return 1
	}
	multiplier := rope.YaRN{Factor: p.stretch(), MScaleAllDim: v.optional()}.SoftmaxMultiplier()
	if math.IsInf(multiplier, 0) {
		v.must("give a finite softmax multiplier")
	}
	return multiplier
}
