package hfconfig

import (
	"fmt"
	"math"
)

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

const someKernels = "for this model_type, transformers heeds it with some kernels and not with others"

func (c *config) readMask(a *Layer, l layer) {
	a.Causal = !c.encoder && c.nullable("is_causal").flag(true)
	if v := c.get("is_causal"); c.fixedMask && v.present() && v.flag(true) == c.encoder {
		v.refuse(someKernels)
	}
	// Where every layer has the window, a file without one has none.
	if v := c.windowOf(l); c.window.has(l.kind) && (v.present() || c.window != everyLayer) {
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
		v.refuse(someKernels)
	}
}

func gemma3BothWays(c *config, a *Layer) {
	if c.get(bidirectional).flag(false) {
		if !a.Causal {
			c.get("is_causal").refuse("beside " + bidirectional + ", the kernels of transformers differ on the window")
		}
		if a.Causal = false; a.Window != 0 {
			a.Window = c.windowOf(layer{}).integer(2, math.MaxInt32) / 2
		}
	}
}

// gemma4BothWays takes the layers in which the tokens of an image see each other.
func gemma4BothWays(images scope) func(*config, *Layer) {
	return func(c *config, a *Layer) {
		switch v := c.nullable(bidirectional); {
		case v.is(`"all"`):
			if a.Causal = false; a.Window != 0 {
				a.Window = a.Window/2 + 1
			}
		case v.is(`"vision"`):
			a.Spans = images.has(a.Type)
		case v.present():
			v.must(`be "all", "vision" or null`)
		}
	}
}
