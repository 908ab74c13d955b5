package hfconfig

import (
	"fmt"
	"math"
)

// windowOf returns a layer's sliding window, which is missing if the file turns it off. Pass the
// zero layer for the window of the model as a whole.
func (c *config) windowOf(l layer) value {
	v, own := l.overrides["sliding_window"]
	if !own {
		v = c.nullable("sliding_window")
	}
	if on := c.get("use_sliding_window"); c.optionalWindow && !on.flag(false) {
		return value{doc: c.doc, key: fmt.Sprintf("%s (since %s is not true)", v.key, on.key)}
	}
	if c.localAttention {
		whole := c.get("local_attention")
		half := whole.derived("half of "+whole.key, float64(whole.count()/2))
		if v.present() && whole.isDefault {
			return v
		}
		return half.merge(v)
	}
	return v
}

const dependsOnKernel = "for this model_type, transformers obeys it with some attention kernels and ignores it with others"

// readMask sets Causal, Window, Chunk and Spans.
func (c *config) readMask(a *Layer, l layer) {
	a.Causal = !c.encoder && c.nullable("is_causal").flag(true)
	if v := c.get("is_causal"); c.ignoresIsCausal && v.present() && v.flag(true) == c.encoder {
		v.refuse(dependsOnKernel)
	}
	// A sliding layer must have a window. But if the class applies the window to every layer,
	// a file without one simply has full attention.
	if v := c.windowOf(l); c.window.has(l.layerType) && (v.present() || c.window != everyLayer) {
		a.Window = v.integer(1, math.MaxInt32-1)
	}
	if l.layerType == chunkedAttention {
		a.Chunk = c.nullable("attention_chunk_size").count()
	}
	a.Spans = c.wrapper.spans
	if c.bidirectional != nil {
		c.bidirectional(c, a)
	}
	if !a.Causal && a.Window != 0 {
		a.Window++ // a bidirectional window in transformers is the largest distance, and ours is one more
	}
}

// Gemma 1 and 2, Gemma 3 and Gemma 4 each give this key a different meaning.
const bidirectionalKey = "use_bidirectional_attention"

func gemmaBidirectional(c *config, a *Layer) {
	if v := c.get(bidirectionalKey); v.flag(false) && a.Causal && !a.Spans {
		v.refuse(dependsOnKernel)
	}
}

func gemma3Bidirectional(c *config, a *Layer) {
	if c.get(bidirectionalKey).flag(false) {
		if !a.Causal {
			c.get("is_causal").refuse("together with " + bidirectionalKey + ", the attention kernels of transformers disagree on the window")
		}
		if a.Causal = false; a.Window != 0 {
			a.Window = c.windowOf(layer{}).integer(2, math.MaxInt32) / 2
		}
	}
}

// gemma4Bidirectional returns the rule for Gemma 4. images is the set of layers in which the
// tokens of an image all attend to each other.
func gemma4Bidirectional(images layerSet) func(*config, *Layer) {
	return func(c *config, a *Layer) {
		switch v := c.nullable(bidirectionalKey); {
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
