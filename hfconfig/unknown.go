package hfconfig

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// This file keeps a model whose code is not in transformers from being read as a
// plainer one than it is.

// Parts of the names of keys. An underscore also matches either end of a name.
var (
	ropeWords = []string{"rope", "rotary"}

	// rotationWords may bear on the rotation in any model.
	rotationWords = append([]string{"theta", "ntk", "yarn", "alibi", "nope", "xpos", "logn", "position_enc", "rotat", "neox"}, ropeWords...)

	// In an unknown model, so may these.
	strangeWords = strings.Fields(
		// Positions and frequencies.
		`position _pos_ _pe_ _rot_ interleav interpolat condense _section _base_ freq wavelength timescale
		scaling_factor scaling_type scale_factor long_factor short_factor beta_fast beta_slow ` +
			// The width of a head.
			`head_dim head_size head_width dim_head _d_head_ _d_kv_ per_head kv_channels key_dim qk_dim use_mla
			attention_dim attention_hidden attention_projection ` +
			// The order of layers.
			`pattern per_layer_config block_config block_type attn_layer attention_layer attn_idx attn_type attention_type attn_config
			attn_every attention_interval attention_chunk global_layer swa_layer window_layer layer_switch compress_ratio ` +
			// The scale of the scores.
			`mscale attn_scal attention_scal attn_temp attn_mult attention_mult attn_output_mult attn_factor attention_factor key_mult
			qk_scal query_scal attn_logit_scal softmax_scal scale_attn scale_qk scale_query _mup_`)

	// harmlessWords excuse a key from strangeWords: it is of another part of the model, or says nothing new.
	harmlessWords = strings.Fields(`max_position_embeddings n_positions position_ids max_window_layers base_model model_base
		v_head_dim qk_nope_head_dim index_head_dim linear_key linear_value linear_head mamba_ layer_norm routed_ router_ _moe_ frequency_penalty`)

	// lookalikes hold one of rotationWords, and are excused from those too.
	lookalikes = []string{"qk_nope_head_dim", "qk_rope_head_dim", "flash_rotary", "propert"}

	// otherParts name what a file may describe beside its text model.
	otherParts = strings.Fields(`vision visual _vit_ image _img_ video audio speech _tts_ talker token2wav code2wav
		projector quantiz label auto_map`)
)

func mentions(key string, words []string) bool {
	key = "_" + strings.ToLower(key) + "_"
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(key, word) })
}

func bearsOnRotation(key string) bool {
	return mentions(key, rotationWords) && !mentions(key, lookalikes)
}

func isStrange(key string) bool {
	return bearsOnRotation(key) || mentions(key, strangeWords) && !mentions(key, harmlessWords)
}

const strangeKey = "it may bear on the attention, and what this model's code does with it is not known"

// refuseStrangeKeys checks the keys beside the parameters, once all else is read.
func (c *config) refuseStrangeKeys() {
	switch {
	case c.unknown:
		if v := c.file.get("position_embedding_type"); v.present() && !v.is(`"rope"`) && !v.is(`"rotary"`) {
			v.refuse(strangeKey)
		}
		if c.latent {
			// Beside the two slices, these say nothing new.
			c.get("qk_head_dim")
			c.get("qk_rope_head_dim").and(c.get("head_dim"))
		}
		refuseStrangeMembers(c.file, maxNesting)
		attending := slices.DeleteFunc(slices.Clone(c.types), func(t string) bool { return !attends(t) })
		if len(attending) > 1 && c.mapping.fields == nil {
			c.file.get("layer_types").refuse("an unknown model_type may rotate each type of attention in its own way, or not at all")
		}
	case c.ownCode || c.foreign:
		c.file.refuseUnread(bearsOnRotation, strangeKey)
	}
	if c.foreign {
		c.outer.refuseUnread(func(key string) bool {
			return bearsOnRotation(key) && !mentions(key, otherParts) && !c.file.get(key).is(string(c.outer.fields[key]))
		}, strangeKey)
	}
}

// refuseStrangeMembers checks an object's keys, and to a depth those of the objects in it.
func refuseStrangeMembers(o object, depth int) {
	o.refuseUnread(isStrange, strangeKey)
	for _, key := range o.keys() {
		if depth == 0 || o.doc.read[o.prefix+key] || mentions(key, otherParts) || !bytes.ContainsRune(o.fields[key], '{') {
			continue
		}
		members := []value{o.get(key)}
		if members[0].isList() {
			members = members[0].items()
		}
		for _, v := range members {
			if v.isObject() {
				refuseStrangeMembers(v.object(), depth-1)
			}
		}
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
			if key != "position_embedding_type" && (!mentions(key, ropeWords) || mentions(key, lookalikes)) {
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
