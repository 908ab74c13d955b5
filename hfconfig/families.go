package hfconfig

import (
	"fmt"
	"maps"

	"github.com/gorgonia-rope/rope"
)

// This file has the parts of modelTable that several families share, or that are too long to
// write in place.

// Classes that several families start from.
var (
	// unknownClass is for ParseWithPairing on an unknown type. It has no defaults, and reads the
	// keys that mean the same in every model that has them.
	unknownClass = class{
		unknownType: true, partial: true, readsAlpha: true, rotaryDimKey: "rotary_dim", pairingKey: "rope_interleave",
		scalesQueries: true, usesRoPE: withoutALiBi,
		aliases: map[string]string{"per_layer_config": ""},
	}

	bert      = class{encoder: true, ignoresIsCausal: true, keyHeads: oneKeyHeadPerHead, layersRequires: `"is_decoder": false`}
	deepSeek3 = class{latent: true, adjacent: true, pairingKey: "rope_interleave"}
	falcon    = class{
		headDimFromHidden: true, keyHeads: falconKeyHeads, usesRoPE: withoutALiBi,
		aliases: map[string]string{"hidden_size": "n_embed"},
	}
	qwen2     = class{window: slidingLayers, optionalWindow: true, pattern: ifWindow(qwen2Pattern), defaults: `"max_window_layers": 28`}
	qwen3Next = class{
		partial: true, pattern: lastIsFull(4, "full_attention_interval", linearAttention), extraTypes: recurrentTypes,
	}

	phi3 = class{
		window: everyLayer, partial: true, scalingNames: map[string]string{"su": "longrope", "yarn": "longrope"},
		defaults: `"original_max_position_embeddings": 4096`,
	}
	gemma2 = class{
		window: slidingLayers, pattern: lastIsFull(2, "", slidingAttention), scale: byPreAttnScalar, readsSoftCap: true,
		defaults: `"query_pre_attn_scalar": 256, "attn_logit_softcapping": 50`,
	}
	gemma3 = class{
		window: slidingLayers, pattern: lastIsFull(6, "sliding_window_pattern", slidingAttention), ropeByType: gemma3RoPE,
		scale: byPreAttnScalar, bidirectional: gemma3Bidirectional, defaults: `"query_pre_attn_scalar": 256`,
	}
	gemma4 = class{
		window: slidingLayers, pattern: lastIsFull(6, "", slidingAttention), adjustLayers: gemma4Layers,
		ropeByType: gemma4RoPE, needsPerType: true,
		perLayerKeys: []string{"head_dim", "num_key_value_heads"}, scale: noScale, sharesKeys: true,
		bidirectional: gemma4Bidirectional(slidingLayers),
		defaults:      `"rope_parameters": {"sliding_attention": {}, "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}}`,
	}
	modernBERT = class{
		window: slidingLayers, localAttention: true,
		pattern: firstIsFull(3, "global_attn_every_n_layers", slidingAttention), ropeByType: modernBERTRoPE,
		headDimFromHidden: true, keyHeads: oneKeyHeadPerHead, defaults: `"local_attention": 128`,
	}
)

// M-RoPE layouts, with the default of mrope_section.
var (
	glmAxes    = mrope(rope.Sectioned, 8, 12, 12)
	qwen2Axes  = mrope(rope.Sectioned, 16, 24, 24)
	qwen3Axes  = mrope(rope.Interleaved, 24, 20, 20)
	qwen35Axes = mrope(rope.Interleaved, 11, 11, 10)
)

// Layer types, and the RoPE settings of the classes in which those differ by layer type.
const sparseAttention = "deepseek_sparse_attention"

var (
	recurrentTypes = []string{linearAttention, "mamba"}

	deepSeek4RoPE = map[string]layerTypeRoPE{
		slidingAttention: {parametersKey: "main", baseKey: "rope_theta", base: 1e4, fraction: 0.125, ignoresShared: true},
		lightCompression: {parametersKey: "compress", baseKey: "compress_rope_theta", base: 1.6e5, fraction: 0.125},
		heavyCompression: {parametersKey: "compress", baseKey: "compress_rope_theta", base: 1.6e5, fraction: 0.125},
	}
	gemma3RoPE = map[string]layerTypeRoPE{
		fullAttention:    {baseKey: "rope_theta", base: 1e6},
		slidingAttention: {baseKey: "rope_local_base_freq", base: 1e4, ignoresShared: true},
	}
	gemma4RoPE = map[string]layerTypeRoPE{fullAttention: {base: 1e6}, slidingAttention: {base: 1e4}}
	mimoRoPE   = map[string]layerTypeRoPE{
		fullAttention:    {base: 5e6, fraction: 0.334, duplicateBaseKey: "rope_theta"},
		slidingAttention: {base: 1e4, fraction: 0.334, duplicateBaseKey: "swa_rope_theta"},
	}
	modernBERTRoPE = map[string]layerTypeRoPE{
		fullAttention:    {baseKey: "global_rope_theta", base: 1.6e5},
		slidingAttention: {baseKey: "local_rope_theta", base: 1e4, fallbackKey: "global_rope_theta"},
	}
	neoMMERoPE = map[string]layerTypeRoPE{
		fullAttention:    {baseKey: "rope_theta", base: 1e6, fraction: 0.25},
		slidingAttention: {baseKey: "rope_theta", base: 1e4},
	}
	olmo3RoPE = map[string]layerTypeRoPE{
		fullAttention:    {baseKey: "rope_theta", base: 5e5},
		slidingAttention: {base: 5e5, ignoresShared: true, fallbackKey: "rope_theta"},
	}
	lagunaRoPE = map[string]layerTypeRoPE{fullAttention: {base: 5e5, duplicateBaseKey: "rope_theta"}, slidingAttention: {base: 1e4}}
	step3RoPE  = map[string]layerTypeRoPE{
		fullAttention:    {baseKey: "rope_theta", base: 1e4},
		slidingAttention: {baseKey: "rope_theta", base: 1e4, ignoresShared: true},
	}
	zayaRoPE = map[string]layerTypeRoPE{hybridAttention: {base: 5e6, duplicateBaseKey: "rope_theta"}, hybridSliding: {base: 1e4}}
)

// Values for class.aliases. An alias of "" means that the class ignores the key.
var (
	fixedFraction = map[string]string{"partial_rotary_factor": ""}
	noParameters  = map[string]string{"rope_scaling": "", "rope_parameters": ""}
	fixedRotation = merged(noParameters, fixedFraction, map[string]string{"rope_theta": ""})
	gpt2Sizes     = map[string]string{
		"hidden_size": "n_embd", "num_attention_heads": "n_head", "num_hidden_layers": "n_layer", "max_position_embeddings": "n_positions",
	}

	blockTypes  = map[string]string{"layer_types": "layers_block_type"}
	chatGLMKeys = merged(fixedRotation, map[string]string{"head_dim": "kv_channels", "num_hidden_layers": "num_layers"})
	dbrxKeys    = map[string]string{
		"hidden_size": "d_model", "num_attention_heads": "n_heads", "num_hidden_layers": "n_layers",
		"max_position_embeddings": "max_seq_len", "num_key_value_heads": "attn_config.kv_n_heads",
	}
	gptjKeys           = merged(gpt2Sizes, roFormerKeys)
	internLMKeys       = merged(fixedRotation, map[string]string{"rope_scaling": "rotary", "rope_theta": "rotary.base"})
	moonshineKeys      = map[string]string{"num_attention_heads": "decoder_num_attention_heads", "num_hidden_layers": "decoder_num_hidden_layers"}
	nomicKeys          = merged(gpt2Sizes, map[string]string{"rope_theta": "rotary_emb_base"})
	phiKeys            = merged(gpt2Sizes, fixedRotation, map[string]string{"num_key_value_heads": "n_head_kv"})
	qwen1Keys          = merged(noParameters, map[string]string{"head_dim": "kv_channels"})
	recurrentGemmaKeys = map[string]string{"sliding_window": "attention_window_size", "layer_types": ""}
	refinedWebKeys     = merged(gpt2Sizes, fixedRotation, map[string]string{"num_kv_heads": "n_head_kv"})
	roFormerKeys       = merged(fixedRotation, map[string]string{"head_dim": ""})
	zamba2Keys         = merged(blockTypes, map[string]string{"head_dim": "attention_head_dim"})
)

func merged(parts ...map[string]string) map[string]string {
	m := make(map[string]string)
	for _, part := range parts {
		maps.Copy(m, part)
	}
	return m
}

// Values for modelDefaults.other.
const (
	rotatesHalf        = `"partial_rotary_factor": 0.5`
	rotatesQuarter     = `"partial_rotary_factor": 0.25`
	unitMultiplier     = `"attention_multiplier": 1`
	emptyPerTypeParams = `"rope_parameters": {"full_attention": {}, "sliding_attention": {}}`

	gptOSSDefault = `"rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096}`
	mimoDefault   = `"v_head_dim": 128, "attention_value_scale": 0.707,
		"rope_parameters": {"full_attention": {"partial_rotary_factor": 0.334}, "sliding_attention": {"partial_rotary_factor": 0.334}}`
	mistralYaRN       = `"rope_type": "yarn", "mscale": 1, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1`
	ministral3Default = `"rope_parameters": {` + mistralYaRN + `, "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16384}`
	mistral4Default   = `"rope_parameters": {` + mistralYaRN + `, "rope_theta": 1e4, "factor": 128, "original_max_position_embeddings": 8192}`
)

// llama3Default returns default parameters with the llama3 scaling.
func llama3Default(base, factor, low, high float64, original int) string {
	return fmt.Sprintf(`"rope_parameters": {"rope_type": "llama3", "rope_theta": %g, "factor": %g,
		"low_freq_factor": %g, "high_freq_factor": %g, "original_max_position_embeddings": %d}`, base, factor, low, high, original)
}

// latentHead returns the default widths of latent attention: the unrotated and rotated parts of a
// head of q and k, and a head of v.
func latentHead(plain, rotated, value int) string {
	return fmt.Sprintf(`"qk_nope_head_dim": %d, "qk_rope_head_dim": %d, "v_head_dim": %d`, plain, rotated, value)
}

// DeepSeek V4 overwrites these keys in the shared parameters, so a file must not set them there.
const deepSeek4Requires = `"rope_scaling.rope_theta": null, "rope_scaling.partial_rotary_factor": null,
	"rope_parameters.rope_theta": null, "rope_parameters.partial_rotary_factor": null`

// Values for class.whyNoLayers.
const (
	usesOtherModelsKeys = "it attends to the keys of another model"
	notText             = "it is not a text model"
	hasIndexer          = "an indexer picks the keys that each token sees"
	severalStacks       = "it has several stacks of layers, which attend to each other"
)
