package hfconfig

import (
	"fmt"
	"math"
)

// headOf returns the width of a layer's heads as a value, so that a message about
// it names the keys it came from. For a latent head that is the rotated slice, and
// offset channels come before it.
func (c *config) headOf(l layer) (width value, offset int) {
	if c.latent {
		width = c.get("qk_rope_head_dim")
		return width, c.get("qk_nope_head_dim").integer(0, maxHeadDim-width.integer(2, maxHeadDim))
	}
	width = l.get(c, "head_dim")
	if c.nullableHead {
		width = c.nullable("head_dim")
	}
	hidden, heads := c.get("hidden_size"), l.get(c, "num_attention_heads")
	if !c.nested {
		// Only a nested config is saved without the sizes that equal its class's.
		hidden, heads = hidden.stated(), heads.stated()
	}
	if checked := c.splitsHidden && hidden.present() && heads.present(); width.present() && !checked {
		return width, 0
	}
	channels := hidden.count()
	if c.doubleInput {
		channels = 2 * min(channels, math.MaxInt32/2)
	}
	quotient := width.derived(fmt.Sprintf("head_dim (%s / %s)", hidden.key, heads.key), float64(channels/heads.count()))
	return quotient.and(width), 0
}

func (c *config) readHeads(a *Layer, l layer) {
	heads := l.get(c, "num_attention_heads")
	a.Heads = heads.integer(1, maxHeads)
	width, offset := c.headOf(l)
	a.HeadDim = offset + width.integer(1, maxHeadDim)

	keyHeads := l.own["num_key_value_heads"]
	switch {
	case keyHeads.present():
	case c.keyHeads != nil:
		keyHeads = c.keyHeads(c)
	case !c.latent:
		keyHeads = c.nullable("num_key_value_heads")
	}
	keyHeads = keyHeads.or(heads)
	if a.KeyHeads = keyHeads.count(); a.Heads%a.KeyHeads != 0 {
		keyHeads.must(fmt.Sprintf("divide %s, %d", heads.key, a.Heads))
	}

	a.ValueDim = a.HeadDim
	if c.latent || c.narrowValues {
		v := c.get("v_head_dim")
		if !v.present() {
			v = v.orNumber(float64(c.get("hidden_size").count() / a.Heads))
		}
		a.ValueDim = v.integer(1, maxHeadDim)
	}
}

func falconKeyHeads(c *config) value {
	if !c.get("new_decoder_architecture").flag(false) && c.get("multi_query").flag(false) {
		return c.get("").orNumber(1)
	}
	return c.get("num_kv_heads")
}

func chatGLMKeyHeads(c *config) value {
	if c.get("multi_query_attention").flag(false) {
		return c.get("multi_query_group_num").orNumber(1)
	}
	return c.get("")
}

// ungrouped is for a class with as many key heads as heads, whatever the file says.
func ungrouped(c *config) value { return c.get("") }

// shareKeys marks the last layers, which have no keys and values of their own.
func (c *config) shareKeys(layers []Layer) {
	v := c.get("num_kv_shared_layers")
	if !v.present() || v.index() > len(layers) { // transformers then shares none
		return
	}
	first := len(layers) - v.index()
	owners := make(map[string]Layer)
	for i := range layers {
		l := &layers[i]
		if i < first {
			owners[l.Type] = *l
			continue
		}
		if owner := owners[l.Type]; owner.KeyHeads != l.KeyHeads || owner.HeadDim != l.HeadDim {
			v.must(fmt.Sprintf("leave a %.60q layer with keys of its own for layer %d to share", l.Type, i))
		}
		l.SharesKeys = true
	}
}
