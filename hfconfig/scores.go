package hfconfig

import (
	"math"

	"github.com/gorgonia-rope/rope"
)

// A scaleRule returns the factor by which a class multiplies the usual scale of the scores,
// 1/√width, where width is that of a head.
type scaleRule func(c *config, width float64) float64

// noScale is for a class that does not scale its scores at all.
func noScale(_ *config, width float64) float64 { return math.Sqrt(width) }

// halfWidth is for a class that scales its scores as if its heads were half as wide.
func halfWidth(*config, float64) float64 { return math.Sqrt2 }

// byPreAttnScalar is for a class whose scale is 1/√query_pre_attn_scalar.
func byPreAttnScalar(c *config, width float64) float64 {
	return math.Sqrt(width / c.get("query_pre_attn_scalar").orNumber(width).scaleFactor())
}

// byAttentionMultiplier is for a class whose scale is attention_multiplier itself.
func byAttentionMultiplier(c *config, width float64) float64 {
	if v := c.get("attention_multiplier"); v.present() {
		return v.scaleFactor() * math.Sqrt(width)
	}
	return 1
}

// multipliedBy is for a class that multiplies its queries or its keys by the value of a key.
func multipliedBy(key string) scaleRule {
	return func(c *config, _ float64) float64 { return c.get(key).orNumber(1).scaleFactor() }
}

func (c *config) scoreMultiplier(width int) float64 {
	if c.scale == nil {
		return 1
	}
	return c.scale(c, float64(width))
}

// latentMultiplier returns the factor by which DeepSeek multiplies the scale of the scores. It
// comes from YaRN, but DeepSeek applies it under any scaling.
func (p parameters) latentMultiplier() float64 {
	if !p.config.latent || p.scalingName == "default" {
		return 1
	}
	v := p.get("mscale_all_dim")
	if v.nonNegative() == 0 {
		return 1
	}
	multiplier := rope.YaRN{Factor: p.extensionFactor(), MScaleAllDim: v.nonNegative()}.SoftmaxMultiplier()
	if multiplier > 1e30 {
		v.must("give a softmax multiplier of at most 1e30")
	}
	return multiplier
}

// queryScale returns the factor on the queries of a layer that has RoPE.
func (p parameters) queryScale() QueryScale {
	c := p.config
	if length := c.qwen1Threshold("use_logn_attn"); length != 0 {
		// This is the logarithm of position+1 to the base of length.
		return QueryScale{Beta: 1 / math.Log(float64(length)), Length: length, Offset: 1, Smooth: true}
	}
	if !c.scalesQueries {
		return QueryScale{}
	}
	if beta := p.get("llama_4_scaling_beta").nonNegative(); beta != 0 {
		return QueryScale{Beta: beta, Length: p.originalLength()}
	}
	return QueryScale{}
}

// unrotatedQueryScale returns the factor that Llama 4 puts on the queries of layers without RoPE.
func (c *config) unrotatedQueryScale() QueryScale {
	// The first Llama 4 files have the number 4 in place of true.
	on := c.nullable("attn_temperature_tuning")
	if !c.tunesTemperature || on.is("false") || !on.is("true") && on.nonNegative() == 0 {
		return QueryScale{}
	}
	return QueryScale{Beta: c.get("attn_scale").nonNegative(), Length: c.get("floor_scale").count(), Offset: 1}
}
