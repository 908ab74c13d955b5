package hfconfig

import (
	"fmt"
	"math"
)

// headDimOf returns the width of a layer's heads. It returns a value rather than an int, so that
// an error about the width can name the keys that it came from. For latent attention, the width is
// that of the rotated part, and offset is the number of channels before that part.
func (c *config) headDimOf(l layer) (width value, offset int) {
	if c.latent {
		width = c.get("qk_rope_head_dim")
		return width, c.get("qk_nope_head_dim").integer(0, maxHeadDim-width.integer(2, maxHeadDim))
	}
	width = l.get(c, "head_dim")
	if c.nullableHeadDim {
		width = c.nullable("head_dim")
	}
	hidden, heads := c.get("hidden_size"), l.get(c, "num_attention_heads")
	if !c.nested {
		// transformers omits sizes that equal the defaults only when it saves a nested config.
		// At the top level, a missing size is a fault in the file.
		hidden, heads = hidden.explicit(), heads.explicit()
	}
	if checked := c.headDimFromHidden && hidden.present() && heads.present(); width.present() && !checked {
		return width, 0
	}
	channels := hidden.count()
	if c.doublesHidden {
		channels = 2 * min(channels, math.MaxInt32/2)
	}
	quotient := width.derived(fmt.Sprintf("head_dim (%s / %s)", hidden.key, heads.key), float64(channels/heads.count()))
	return quotient.merge(width), 0
}

// readHeads sets the numbers and widths of a layer's heads.
func (c *config) readHeads(a *Layer, l layer) {
	heads := l.get(c, "num_attention_heads")
	a.Heads = heads.integer(1, maxHeads)
	width, offset := c.headDimOf(l)
	a.HeadDim = offset + width.integer(1, maxHeadDim)

	keyHeads := l.overrides["num_key_value_heads"]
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
	if c.latent || c.readsValueDim {
		v := c.get("v_head_dim")
		if !v.present() {
			v = v.orNumber(float64(c.get("hidden_size").count() / a.Heads))
		}
		a.ValueDim = v.integer(1, maxHeadDim)
	}
}

func falconKeyHeads(c *config) value {
	if !c.get("new_decoder_architecture").flag(false) && c.get("multi_query").flag(false) {
		return c.doc.missing().orNumber(1)
	}
	return c.get("num_kv_heads")
}

func chatGLMKeyHeads(c *config) value {
	if c.get("multi_query_attention").flag(false) {
		return c.get("multi_query_group_num").orNumber(1)
	}
	return c.doc.missing()
}

// oneKeyHeadPerHead is for a class without grouped-query attention, which ignores num_key_value_heads.
func oneKeyHeadPerHead(c *config) value { return c.doc.missing() }

// shareKeys sets SharesKeys on the last num_kv_shared_layers layers, which reuse the keys and
// values of earlier ones.
func (c *config) shareKeys(layers []Layer) {
	v := c.get("num_kv_shared_layers")
	if !v.present() || v.index() > len(layers) { // in that case transformers shares nothing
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
