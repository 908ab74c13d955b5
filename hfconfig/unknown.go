package hfconfig

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// A model whose code is not in transformers may have keys that change its attention in ways that
// this package does not know. Ignoring them would give a wrong result without any error. So this
// file refuses keys that were not read and whose names suggest that they matter.

// These are parts of the names of keys. An underscore also matches the start or the end of a name.
var (
	ropeWords = []string{"rope", "rotary"}

	// rotationWords suggest that a key affects the rotation.
	rotationWords = append([]string{"theta", "ntk", "yarn", "alibi", "nope", "xpos", "logn", "position_enc", "rotat", "neox"}, ropeWords...)

	// suspiciousWords are a wider list, which is used only for an unknown model type.
	suspiciousWords = strings.Fields(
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

	// harmlessWords are exceptions to suspiciousWords. Such a key is about another part of the model,
	// or repeats what other keys say.
	harmlessWords = strings.Fields(`max_position_embeddings n_positions position_ids max_window_layers base_model model_base
		v_head_dim qk_nope_head_dim index_head_dim linear_key linear_value linear_head mamba_ layer_norm routed_ router_ _moe_ frequency_penalty`)

	// falseMatches are exceptions to rotationWords. For example, "properties" contains "rope".
	falseMatches = []string{"qk_nope_head_dim", "qk_rope_head_dim", "flash_rotary", "propert"}

	// nonTextWords mark keys that describe something other than the text model.
	nonTextWords = strings.Fields(`vision visual _vit_ image _img_ video audio speech _tts_ talker token2wav code2wav
		projector quantiz label auto_map`)
)

// mentions reports whether the name of a key contains any of the words.
func mentions(key string, words []string) bool {
	key = "_" + strings.ToLower(key) + "_"
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(key, word) })
}

func mayAffectRotation(key string) bool {
	return mentions(key, rotationWords) && !mentions(key, falseMatches)
}

func isSuspicious(key string) bool {
	return mayAffectRotation(key) || mentions(key, suspiciousWords) && !mentions(key, harmlessWords)
}

const suspiciousKey = "it may affect the attention, and hfconfig does not know what this model's code does with it"

// refuseSuspiciousKeys checks the keys outside the RoPE parameters. It must run last, when every
// key that this package understands has been read.
func (c *config) refuseSuspiciousKeys() {
	switch {
	case c.unknownType:
		if v := c.file.get("position_embedding_type"); v.present() && !v.is(`"rope"`) && !v.is(`"rotary"`) {
			v.refuse(suspiciousKey)
		}
		if c.latent {
			// These only repeat the widths of the two parts of a head. Mark them as read.
			c.get("qk_head_dim")
			c.get("qk_rope_head_dim").merge(c.get("head_dim"))
		}
		refuseSuspiciousMembers(c.file, maxNesting)
		attending := slices.DeleteFunc(slices.Clone(c.layerTypes), func(t string) bool { return !hasSelfAttention(t) })
		if len(attending) > 1 && c.perTypeParams.fields == nil {
			c.file.get("layer_types").refuse("an unknown model_type may give each layer type a different rotation, or none")
		}
	case c.remoteCode || c.unknownWrapper:
		c.file.refuseUnread(mayAffectRotation, suspiciousKey)
	}
	if c.unknownWrapper {
		c.outer.refuseUnread(func(key string) bool {
			return mayAffectRotation(key) && !mentions(key, nonTextWords) && !c.file.get(key).is(string(c.outer.fields[key]))
		}, suspiciousKey)
	}
}

// refuseSuspiciousMembers checks the keys of o, and those of the objects in it down to the given depth.
func refuseSuspiciousMembers(o object, depth int) {
	o.refuseUnread(isSuspicious, suspiciousKey)
	for _, key := range o.keys() {
		if depth == 0 || o.doc.read[o.prefix+key] || mentions(key, nonTextWords) || !bytes.ContainsRune(o.fields[key], '{') {
			continue
		}
		members := []value{o.get(key)}
		if members[0].isList() {
			members = members[0].items()
		}
		for _, v := range members {
			if v.isObject() {
				refuseSuspiciousMembers(v.object(), depth-1)
			}
		}
	}
}

// refuseSuspiciousKeys checks the keys inside the RoPE parameters, after the rotation has been read.
func (p parameters) refuseSuspiciousKeys() {
	c := p.config
	if c.unknownWrapper && c.axes == nil && p.get("mrope_section").present() {
		p.get("mrope_section").refuse(suspiciousKey)
	}
	if c.unknownType || c.remoteCode {
		for _, o := range []object{p.shared, p.perType} {
			o.refuseUnread(func(key string) bool { return !strings.HasSuffix(key, "max_position_embeddings") }, suspiciousKey)
		}
	}
}

// refuseNonRoPEType records the error for one of nonRoPETypes. That is usually ErrNoRotation. But
// some models add RoPE to such a type in their own code, so a file that mentions RoPE gets another error.
func (c *config) refuseNonRoPEType() {
	for _, o := range []object{c.file, c.file.get("attn_config").object()} {
		for _, key := range o.keys() {
			if key != "position_embedding_type" && (!mentions(key, ropeWords) || mentions(key, falseMatches)) {
				continue
			}
			// MPT's files have RoPE settings even when "rope": false turns them off.
			if v := o.get(key); v.present() && !o.get("rope").is("false") && !v.is("false") && mentions(key+string(v.raw), ropeWords) {
				c.doc.fail(fmt.Errorf("%s is %s, which does not rotate in transformers, but %.80s is %s: "+
					"the model may have code of its own, which hfconfig does not know",
					c.modelType.key, c.modelType, v.key, v))
				return
			}
		}
	}
	c.doc.fail(noRotation(c.modelType))
}
