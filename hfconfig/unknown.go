package hfconfig

import (
	"fmt"
	"slices"
	"strings"
)

// This file keeps a model whose code is not in transformers from being read as a
// plainer one than it is.

// Parts of the names of keys.
var (
	ropeWords = []string{"rope", "rotary"}

	// rotationWords may bear on the rotation in any model.
	rotationWords = append([]string{"theta", "ntk", "yarn", "alibi", "nope", "xpos", "logn", "position_enc"}, ropeWords...)

	// In an unknown model, so may keys on positions, on heads and on the order of
	// layers. The last ones may bear on the scale of the scores.
	strangeWords = append([]string{
		"position", "pos_emb", "pos_scal", "interleav", "interpolat", "freq_base", "freq_scale", "scaling_factor",
		"head_dim", "head_size", "kv_channels", "use_mla",
		"pattern", "per_layer_config", "block_config", "block_type", "attn_layer", "attention_layer", "attn_idx", "attn_type",
		"attention_type", "attn_config", "attn_every", "attention_interval", "attention_chunk",
		"mscale", "attn_scal", "attention_scal", "attn_temp", "attn_mult", "attention_mult", "key_mult", "qk_scal", "query_scal",
		"softmax_scal", "scale_attn",
	}, rotationWords...)

	// harmlessWords belong to other parts of a model, or say nothing new.
	harmlessWords = []string{
		"max_position_embeddings", "n_positions", "position_ids", "v_head_dim", "qk_head_dim", "qk_nope_head_dim", "qk_rope_head_dim",
		"index_head_dim", "linear_", "mamba_",
		"layer_norm", "routed_", "router_", "flash_rotary", "propert",
	}
)

func mentions(key string, words []string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(key, word) })
}

func suspect(words []string) func(key string) bool {
	return func(key string) bool { return mentions(key, words) && !mentions(key, harmlessWords) }
}

const strangeKey = "it may bear on the attention, and what this model's code does with it is not known"

// refuseStrangeKeys checks the keys beside the parameters, once all else is read.
func (c *config) refuseStrangeKeys() {
	switch {
	case c.unknown:
		if v := c.file.get("position_embedding_type"); v.present() && !v.is(`"rope"`) && !v.is(`"rotary"`) {
			v.refuse(strangeKey)
		}
		c.file.refuseUnread(suspect(strangeWords), strangeKey)
		attending := slices.DeleteFunc(slices.Clone(c.types), func(t string) bool { return !attends(t) })
		if len(attending) > 1 && c.mapping.fields == nil {
			c.file.get("layer_types").refuse("an unknown model_type may rotate each type of attention in its own way, or not at all")
		}
	case c.ownCode:
		c.file.refuseUnread(suspect(rotationWords), strangeKey)
	}
}

// refuseStrangeKeys checks the parameters, once the rotation is read.
func (p parameters) refuseStrangeKeys() {
	c := p.config
	if c.foreign && c.axes == nil && p.get("mrope_section").present() {
		p.get("mrope_section").refuse(strangeKey)
	}
	if c.unknown || c.ownCode {
		for _, o := range []object{p.over, p.under} {
			o.refuseUnread(func(key string) bool { return !strings.HasSuffix(key, "max_position_embeddings") }, strangeKey)
		}
	}
}

// refuseClassic fails for a type that has no RoPE in transformers, though some
// makers have given it one in their own code.
func (c *config) refuseClassic() {
	for _, o := range []object{c.file, c.file.get("attn_config").object()} {
		for _, key := range o.keys() {
			if key != "position_embedding_type" && !suspect(ropeWords)(key) {
				continue
			}
			// MPT's files keep the settings of a rotation that "rope": false switches off.
			if v := o.get(key); v.present() && !o.get("rope").is("false") && !v.is("false") && mentions(key+string(v.raw), ropeWords) {
				c.doc.fail(fmt.Errorf("%s is %s, which does not rotate in transformers, but %.80s is %s: the model may have code of its own, which is not known",
					c.modelType.key, c.modelType, v.key, v))
				return
			}
		}
	}
	c.doc.fail(noRotation(c.modelType))
}
