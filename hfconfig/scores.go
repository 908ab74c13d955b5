package hfconfig

import (
	"math"

	"github.com/gorgonia-rope/rope"
)

// A scale returns the factor that a class puts on the usual 1/√width of the scores.
type scale func(c *config, width float64) float64

// unscaled is for a class that does not scale its scores at all.
func unscaled(_ *config, width float64) float64 { return math.Sqrt(width) }

// halfWidth is for a class that scales them as if its heads were half as wide.
func halfWidth(*config, float64) float64 { return math.Sqrt2 }

// byScalar is for a class that takes query_pre_attn_scalar for the width.
func byScalar(c *config, width float64) float64 {
	return math.Sqrt(width / c.get("query_pre_attn_scalar").orNumber(width).factor())
}

// byMultiplier is for a class that takes attention_multiplier for the whole scale.
func byMultiplier(c *config, width float64) float64 {
	if v := c.get("attention_multiplier"); v.present() {
		return v.factor() * math.Sqrt(width)
	}
	return 1
}

// times is for a class that multiplies its queries or its keys by a constant.
func times(key string) scale {
	return func(c *config, _ float64) float64 { return c.get(key).orNumber(1).factor() }
}

func (c *config) scoreMultiplier(width int) float64 {
	if c.scale == nil {
		return 1
	}
	return c.scale(c, float64(width))
}

// latentMultiplier returns DeepSeek's correction, which it makes under any scaling.
func (p parameters) latentMultiplier() float64 {
	if !p.config.latent || p.name == "default" {
		return 1
	}
	v := p.get("mscale_all_dim")
	if v.optional() == 0 {
		return 1
	}
	multiplier := rope.YaRN{Factor: p.stretch(), MScaleAllDim: v.optional()}.SoftmaxMultiplier()
	if multiplier > 1e30 {
		v.must("give a softmax multiplier of at most 1e30")
	}
	return multiplier
}

// queryScale returns the factor on the queries of a layer that rotates.
func (p parameters) queryScale() QueryScale {
	c := p.config
	if length := c.pastLength("use_logn_attn"); length != 0 {
		// This is the logarithm of position+1 to the base of length.
		return QueryScale{Beta: 1 / math.Log(float64(length)), Length: length, Offset: 1, Smooth: true}
	}
	if !c.scalesQueries {
		return QueryScale{}
	}
	if beta := p.get("llama_4_scaling_beta").optional(); beta != 0 {
		return QueryScale{Beta: beta, Length: p.originalLength()}
	}
	return QueryScale{}
}

// unrotatedQueryScale returns Llama 4's factor on the queries of the other layers.
func (c *config) unrotatedQueryScale() QueryScale {
	// The first files have a 4 for true.
	if on := c.nullable("attn_temperature_tuning"); !c.tunesTemperature || on.is("false") || !on.is("true") && on.optional() == 0 {
		return QueryScale{}
	}
	return QueryScale{Beta: c.get("attn_scale").optional(), Length: c.get("floor_scale").count(), Offset: 1}
}
