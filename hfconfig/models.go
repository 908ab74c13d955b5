package hfconfig

import "github.com/gorgonia-rope/rope"

// modelTable describes every known model type. Each entry has a class, which says how the family's
// code differs from Llama's, and the defaults of each model type in the family. class.go explains the
// fields of both.
//
// The entries follow transformers 5.17, except that those with remoteCode follow the model's own code.
// To add a type, find or make its family here, and record it with testdata/record.py.
var modelTable = []family{
	// Llama, and the classes that differ from it in only one or two ways.
	{class{}, defaultsByType{
		"apertus":            {hidden: 4096, heads: 32, layers: 32, maxLen: 65536, base: 1.2e7, other: llama3Default(12e6, 8, 1, 4, 8192)},
		"arcee":              {hidden: 2560, heads: 32, layers: 32, maxLen: 4096},
		"aria llama olmo2":   {hidden: 4096, heads: 32, layers: 32, maxLen: 2048},
		"bitnet":             {hidden: 2560, heads: 20, kvHeads: 5, layers: 30, maxLen: 2048, base: 5e5},
		"csm":                {hidden: 2048, heads: 32, kvHeads: 8, layers: 16, maxLen: 2048, base: 5e5},
		"emu3":               {hidden: 4096, heads: 32, kvHeads: 8, layers: 32, maxLen: 9216, base: 1e6},
		"evolla EvollaModel": {hidden: 4096, heads: 32, kvHeads: 8, layers: 32, maxLen: 8192, base: 5e5},
		"flex_olmo":          {hidden: 4096, heads: 32, layers: 32, maxLen: 4096, base: 5e5},
		"jais2":              {hidden: 3328, heads: 26, layers: 32, maxLen: 8192},
		"higgs_audio_v2": {
			hidden: 3072, heads: 24, kvHeads: 8, headDim: 128, layers: 28, maxLen: 2048,
			other: llama3Default(5e5, 32, 0.125, 0.5, 1024),
		},
		"hy_v3": {hidden: 4096, heads: 64, kvHeads: 8, headDim: 128, layers: 80, maxLen: 131072, base: 11158840},
	}},
	{class{nullableHeadDim: true}, defaultsByType{
		"seed_oss": {hidden: 4096, heads: 80, kvHeads: 8, headDim: 128, layers: 64, maxLen: 524288},
	}},
	{class{headDimFromHidden: true}, defaultsByType{
		"deepseek_ocr2": {hidden: 4096, heads: 32, layers: 32, maxLen: 2048},
		"chameleon":     {hidden: 4096, heads: 32, kvHeads: 32, layers: 32, maxLen: 4096},
	}},
	{class{clipKey: "clip_qkv"}, defaultsByType{
		"olmo":  {hidden: 4096, heads: 32, layers: 32, maxLen: 2048},
		"olmoe": {hidden: 2048, heads: 16, layers: 16, maxLen: 4096},
	}},
	{class{adjacent: true}, defaultsByType{
		"cohere":       {hidden: 8192, heads: 64, layers: 40, maxLen: 8192, base: 5e5},
		"ernie4_5_moe": {hidden: 2560, heads: 20, kvHeads: 4, layers: 28, maxLen: 131072, base: 5e5},
		"helium":       {hidden: 2560, heads: 20, kvHeads: 20, headDim: 128, layers: 24, maxLen: 4096, base: 1e5},
	}},
	{class{adjacent: true, nullableHeadDim: true}, defaultsByType{
		"ernie4_5": {hidden: 1024, heads: 16, kvHeads: 2, headDim: 128, layers: 18, maxLen: 131072, base: 5e5},
	}},
	{class{adjacent: true, headDimFromHidden: true}, defaultsByType{
		"blt_patcher": {hidden: 768, heads: 12, layers: 14, maxLen: 8192},
	}},
	{class{clockwise: true, normAfterRoPE: always}, defaultsByType{
		"nanochat": {hidden: 768, heads: 6, layers: 12, maxLen: 2048},
	}},
	{class{scale: multipliedBy("key_multiplier"), extraTypes: []string{hybridAttention}}, defaultsByType{
		"falcon_h1": {hidden: 4096, heads: 32, kvHeads: 8, layers: 32, maxLen: 8192},
	}},
	{class{
		headDimFromHidden: true, duplicateBaseKey: "attn_config.rope_theta", clipKey: "attn_config.clip_qkv",
		aliases: dbrxKeys,
	}, defaultsByType{
		"dbrx": {hidden: 2048, heads: 16, kvHeads: 1, layers: 24, maxLen: 2048},
	}},

	// Part of each head rotates.
	{class{partial: true}, defaultsByType{
		"glm4_moe":   {hidden: 4096, heads: 96, kvHeads: 8, layers: 46, maxLen: 131072, other: rotatesHalf},
		"nemotron":   {hidden: 6144, heads: 48, layers: 32, maxLen: 4096, other: rotatesHalf},
		"phi":        {hidden: 2048, heads: 32, layers: 24, maxLen: 2048, other: rotatesHalf},
		"solar_open": {hidden: 4096, heads: 64, kvHeads: 8, headDim: 128, layers: 48, maxLen: 131072, base: 1e6},
	}},
	{class{partial: true, headDimFromHidden: true}, defaultsByType{
		"stablelm": {hidden: 2560, heads: 32, kvHeads: 32, layers: 32, maxLen: 4096, other: rotatesQuarter},
	}},
	{class{partial: true, headDimFromHidden: true, keyHeads: oneKeyHeadPerHead}, defaultsByType{
		"persimmon": {hidden: 4096, heads: 64, layers: 36, maxLen: 16384, other: rotatesHalf},
	}},
	{class{partial: true, adjacent: true}, defaultsByType{
		"glm glm4": {hidden: 4096, heads: 32, kvHeads: 2, headDim: 128, layers: 40, maxLen: 131072, other: rotatesHalf},
	}},
	{class{partial: true, rotaryDimKey: "rotary_dim"}, defaultsByType{
		"minimax_m2": {hidden: 3072, heads: 48, kvHeads: 8, headDim: 128, layers: 62, maxLen: 196608, base: 5e6},
	}},
	{class{partial: true, rotaryDimKey: "rotary_dim", ignoresRotaryDim: true, pattern: minimaxM3Pattern}, defaultsByType{
		"minimax_m3_vl": {hidden: 6144, heads: 64, kvHeads: 4, headDim: 128, layers: 60, maxLen: 524288, base: 5e6},
	}},
	{class{
		partial: true, headDimFromHidden: true, keyHeads: oneKeyHeadPerHead, baseKey: "rotary_emb_base",
		duplicateBaseKey: "rope_theta", fractionKey: "rotary_pct",
	}, defaultsByType{
		"gpt_neox":          {hidden: 6144, heads: 64, layers: 44, maxLen: 2048, other: `"rotary_pct": 0.25`},
		"gpt_neox_japanese": {hidden: 2560, heads: 32, layers: 32, maxLen: 2048, other: `"rotary_pct": 1`},
	}},
	{class{
		adjacent: true, partial: true, rotaryDimKey: "rotary_dim", keyHeads: oneKeyHeadPerHead, aliases: gptjKeys,
	}, defaultsByType{
		"codegen gptj": {hidden: 4096, heads: 16, layers: 28, maxLen: 2048, other: `"rotary_dim": 64`},
	}},
	{falcon, defaultsByType{
		"falcon": {hidden: 4544, heads: 71, layers: 32, maxLen: 2048, other: `"multi_query": true`},
	}},

	// One window for every layer.
	{class{window: everyLayer}, defaultsByType{
		"mistral voxtral_realtime": {hidden: 4096, heads: 32, kvHeads: 8, layers: 32, maxLen: 131072, window: 4096},
		"mixtral":                  {hidden: 4096, heads: 32, kvHeads: 8, layers: 32, maxLen: 131072, base: 1e6},
		"starcoder2":               {hidden: 3072, heads: 24, kvHeads: 2, layers: 30, maxLen: 4096},
	}},
	{class{window: everyLayer, optionalWindow: true}, defaultsByType{
		"qwen3_moe": {hidden: 2048, heads: 32, kvHeads: 4, layers: 24, maxLen: 32768, window: 4096},
	}},
	{class{window: everyLayer, nullableHeadDim: true, scalesQueries: true}, defaultsByType{
		"ministral3": {hidden: 4096, heads: 32, kvHeads: 8, headDim: 128, layers: 34, maxLen: 262144, other: ministral3Default},
	}},
	{class{window: everyLayer, readsLongRoPEMScales: true}, defaultsByType{
		"phimoe": {hidden: 4096, heads: 32, kvHeads: 8, layers: 32, maxLen: 131072, base: 1e6},
	}},
	{phi3, defaultsByType{
		"phi3":            {hidden: 3072, heads: 32, layers: 32, maxLen: 4096},
		"phi4_multimodal": {hidden: 3072, heads: 32, kvHeads: 8, layers: 32, maxLen: 131072},
	}},

	// Sliding-window layers between full-attention layers.
	{qwen2, defaultsByType{
		"qwen2": {hidden: 4096, heads: 32, kvHeads: 32, layers: 32, maxLen: 32768, window: 4096},
		"qwen3": {hidden: 4096, heads: 32, kvHeads: 32, headDim: 128, layers: 32, maxLen: 32768, window: 4096},
	}},
	{qwen2.with(func(c *class) { c.optionalWindow = false }), defaultsByType{
		"dots1": {
			hidden: 4608, heads: 32, kvHeads: 32, layers: 62, maxLen: 2048, window: 4096, other: `"max_window_layers": 62`,
		},
		"qwen3_omni_moe_talker_code_predictor": {hidden: 1024, heads: 16, kvHeads: 8, headDim: 128, layers: 5, maxLen: 32768},
	}},
	{qwen2.with(func(c *class) { c.pattern = ifWindow(qwen2MoEPattern) }), defaultsByType{
		"qwen2_moe": {hidden: 2048, heads: 16, kvHeads: 16, layers: 24, maxLen: 32768, window: 4096},
	}},
	{class{window: slidingLayers, pattern: ifWindow(allOfType(slidingAttention))}, defaultsByType{
		"ministral": {hidden: 4096, heads: 32, kvHeads: 8, layers: 32, maxLen: 131072, window: 4096},
	}},
	{class{window: slidingLayers, pattern: firstIsFull(4, "", slidingAttention)}, defaultsByType{
		"cwm": {
			hidden: 6144, heads: 48, kvHeads: 8, headDim: 128, layers: 64, maxLen: 131072, window: 8192, base: 1e6,
			other: llama3Default(1e6, 16, 1, 4, 8192),
		},
	}},
	{class{
		window: slidingLayers, pattern: lastIsFull(2, "", slidingAttention), sinks: everyLayer, nullableHeadDim: true,
	}, defaultsByType{
		"gpt_oss": {
			hidden: 2880, heads: 64, kvHeads: 8, headDim: 64, layers: 36, maxLen: 131072, window: 128, base: 1.5e5,
			other: gptOSSDefault,
		},
	}},
	{class{window: slidingLayers, pattern: lastIsFull(4, "", slidingAttention), ropeByType: olmo3RoPE}, defaultsByType{
		"olmo3": {hidden: 4096, heads: 32, layers: 32, maxLen: 2048, window: 4096},
	}},
	{class{
		window: slidingLayers, partial: true, ropeByType: lagunaRoPE, needsPerType: true,
		pattern: allOfType(fullAttention), adjustLayers: lagunaLayers,
	}, defaultsByType{
		"laguna": {
			hidden: 2048, heads: 48, kvHeads: 8, headDim: 128, layers: 40, maxLen: 131072, window: 512,
			other: `"rope_parameters": {"full_attention": {"partial_rotary_factor": 0.5}, "sliding_attention": {}}`,
		},
	}},
	{class{window: slidingLayers, ropeByType: lagunaRoPE, needsPerType: true, pattern: allOfType(fullAttention)}, defaultsByType{
		"mellum": {
			hidden: 2304, heads: 32, kvHeads: 4, headDim: 128, layers: 28, maxLen: 131072, window: 1024,
			other: emptyPerTypeParams,
		},
	}},
	{class{
		window: slidingLayers, partial: true, ropeByType: mimoRoPE, needsPerType: true, pattern: mimoPattern,
		adjustLayers: mimoLayers,
		sinks:        slidingLayers, readsValueDim: true, valueScaleKey: "attention_value_scale",
		layersRequires: `"add_swa_attention_sink_bias": true, "add_full_attention_sink_bias": false`,
	}, defaultsByType{
		"mimo_v2_flash": {
			hidden: 4096, heads: 64, kvHeads: 4, headDim: 192, layers: 48, maxLen: 131072, window: 128, other: mimoDefault,
		},
	}},
	{class{
		window: slidingLayers, partial: true, ropeByType: step3RoPE, pattern: minimaxM3Pattern,
		adjustLayers: step3Layers, scale: byPreAttnScalar,
		perLayerKeys: []string{"num_attention_heads"}, layersRequires: `"use_bidirectional_attention": false`,
		aliases: map[string]string{"num_key_value_heads": "num_attention_groups"},
	}, defaultsByType{
		"step3p5": {hidden: 4096, heads: 64, kvHeads: 8, headDim: 128, layers: 45, maxLen: 128000},
	}},
	{class{
		window: slidingLayers, partial: true, ropeByType: zayaRoPE, needsPerType: true,
		pattern: allOfType(hybridAttention), extraTypes: []string{hybridAttention, hybridSliding},
	}, defaultsByType{
		"zaya": {
			hidden: 2048, heads: 8, kvHeads: 2, headDim: 128, layers: 40, maxLen: 131072,
			other: `"rope_parameters": {"hybrid": {"partial_rotary_factor": 0.5}, "hybrid_sliding": {"partial_rotary_factor": 0.5}}`,
		},
	}},

	// Some layers have no RoPE.
	{class{
		window: slidingLayers, pattern: lastIsFull(4, "global_attn_every_n_layers", slidingAttention),
		fullUnrotated: always,
	}, defaultsByType{
		"afmoe": {hidden: 2048, heads: 16, headDim: 128, layers: 32, maxLen: 16384, window: 1024},
	}},
	{class{
		window: slidingLayers, pattern: lastIsFull(4, "sliding_window_pattern", slidingAttention), fullUnrotated: always,
		adjacent: true,
	}, defaultsByType{
		"cohere2": {hidden: 8192, heads: 64, layers: 40, maxLen: 8192, window: 4096},
	}},
	{class{
		window: slidingLayers, pattern: cohere2MoEPattern, adjustLayers: cohere2MoELayers, adjacent: true,
		requires: `"rope_scaling": null`,
	}, defaultsByType{
		"cohere2_moe": {hidden: 8192, heads: 64, headDim: 128, layers: 40, maxLen: 8192, window: 4096},
	}},
	{class{
		window: slidingLayers, pattern: ifWindow(lastIsFull(4, "sliding_window_pattern", slidingAttention)),
		fullUnrotated: hasWindow,
	}, defaultsByType{
		"exaone4 exaone_moe": {hidden: 4096, heads: 32, kvHeads: 32, layers: 32, maxLen: 2048, window: 4096},
	}},
	{class{
		window: slidingLayers, optionalWindow: true, layerCountKey: "no_rope_layers", disableRoPE: noRopeLayers,
		pattern: ifWindow(smolLM3Pattern),
	}, defaultsByType{
		"smollm3": {hidden: 2048, heads: 16, kvHeads: 4, layers: 36, maxLen: 32768, base: 2e6},
	}},
	{class{
		adjacent: true, nullableHeadDim: true, layerCountKey: "no_rope_layers", disableRoPE: noRopeLayers, pattern: llama4Pattern,
		extraTypes: []string{chunkedAttention}, tunesTemperature: true, normAfterRoPE: usesQKNorm, ignoresIsCausal: true,
	}, defaultsByType{
		"llama4": {
			hidden: 5120, heads: 40, kvHeads: 8, headDim: 128, layers: 48, maxLen: 131072, base: 5e5,
			other: `"attention_chunk_size": 8192, "attn_temperature_tuning": true, "floor_scale": 8192, "attn_scale": 0.1`,
		},
	}},
	{class{
		window: slidingLayers, disableRoPE: museBases, pattern: musePattern, scale: multipliedBy("qk_scale_factor"),
	}, defaultsByType{
		"muse_glimmer": {
			hidden: 6656, heads: 32, kvHeads: 2, headDim: 128, layers: 52, maxLen: 131072, window: 2048,
			other: `"qk_scale_factor": 3.87`,
		},
	}},
	{class{
		headDimFromHidden: true, adjustLayers: listedIn("cross_attention_layers", crossAttention, fullAttention),
		extraTypes: []string{crossAttention},
	}, defaultsByType{
		"mllama": {
			hidden: 4096, heads: 32, kvHeads: 8, layers: 40, maxLen: 131072, base: 5e5,
			other: `"cross_attention_layers": [3, 8, 13, 18, 23, 28, 33, 38]`,
		},
	}},

	// Granite.
	{class{scale: byAttentionMultiplier}, defaultsByType{
		"granite granite4_vision granitemoe granitemoeshared": {
			hidden: 4096, heads: 32, layers: 32, maxLen: 2048, other: unitMultiplier,
		},
		"hyperclovax": {hidden: 4096, heads: 32, layers: 32, maxLen: 2048},
	}},
	{class{
		scale: byAttentionMultiplier, window: slidingLayers, pattern: firstIsFull(4, "", slidingAttention),
		disableRoPE: graniteBases, sinks: everyLayer,
	}, defaultsByType{
		"granite_swa":    {hidden: 2560, heads: 20, kvHeads: 4, layers: 24, maxLen: 8192, window: 128, other: unitMultiplier},
		"granitemoe_swa": {hidden: 4096, heads: 32, layers: 32, maxLen: 2048, window: 128, other: unitMultiplier},
	}},
	{class{
		scale: byAttentionMultiplier, pattern: allOfType(linearAttention),
		disableRoPE: ropeOnlyIf("position_embedding_type", `"rope"`), extraTypes: recurrentTypes, aliases: blockTypes,
	}, defaultsByType{
		"granitemoehybrid": {hidden: 4096, heads: 32, layers: 32, maxLen: 2048, other: unitMultiplier},
	}},

	// Gemma.
	{class{bidirectional: gemmaBidirectional}, defaultsByType{
		"gemma": {hidden: 3072, heads: 16, kvHeads: 16, headDim: 256, layers: 28, maxLen: 8192},
	}},
	{gemma2.with(func(c *class) { c.bidirectional = gemmaBidirectional }), defaultsByType{
		"gemma2": {hidden: 2304, heads: 8, kvHeads: 4, headDim: 256, layers: 26, maxLen: 8192, window: 4096},
	}},
	{gemma2, defaultsByType{
		"vaultgemma": {hidden: 2304, heads: 8, kvHeads: 4, headDim: 256, layers: 26, maxLen: 8192, window: 4096},
	}},
	{gemma3, defaultsByType{
		"gemma3": {hidden: 2304, heads: 8, kvHeads: 4, headDim: 256, layers: 26, maxLen: 131072, window: 4096},
	}},
	{class{
		window: slidingLayers, pattern: lastIsFull(5, "", slidingAttention), ropeByType: gemma3RoPE, scale: noScale,
		sharesKeys: true,
	}, defaultsByType{
		"gemma3n": {
			hidden: 2048, heads: 8, kvHeads: 2, headDim: 256, layers: 35, maxLen: 32768, window: 512,
			other: `"num_kv_shared_layers": 15`,
		},
	}},
	{gemma4, defaultsByType{
		"gemma4": {hidden: 2304, heads: 8, kvHeads: 4, headDim: 256, layers: 30, maxLen: 131072, window: 512},
	}},
	{gemma4.with(func(c *class) { c.bidirectional = gemma4Bidirectional(everyLayer) }), defaultsByType{
		"gemma4_unified": {
			hidden: 2304, heads: 8, kvHeads: 4, headDim: 256, layers: 30, maxLen: 262144, window: 1024,
			other: `"use_bidirectional_attention": "vision"`,
		},
	}},

	// Recurrent layers between attention layers.
	{class{
		partial: true, adjustLayers: listedIn("attn_layer_indices", fullAttention, linearAttention),
		extraTypes: recurrentTypes, aliases: fixedFraction,
	}, defaultsByType{
		"bamba": {hidden: 4096, heads: 32, kvHeads: 8, layers: 32, maxLen: 262144, other: rotatesHalf},
	}},
	{class{pattern: lfm2Pattern, extraTypes: []string{convolution}}, defaultsByType{
		"lfm2":     {hidden: 2560, heads: 32, kvHeads: 8, layers: 32, maxLen: 128000, base: 1e6},
		"lfm2_moe": {hidden: 2048, heads: 32, kvHeads: 8, layers: 32, maxLen: 128000, base: 1e6},
	}},
	{class{window: everyLayer, pattern: firstIsFull(2, "", linearAttention), extraTypes: recurrentTypes}, defaultsByType{
		"minimax": {hidden: 4096, heads: 32, kvHeads: 8, layers: 32, maxLen: 131072, base: 1e6},
	}},
	{class{pattern: olmoHybridPattern, disableRoPE: noRoPEIfNullBase, extraTypes: recurrentTypes}, defaultsByType{
		"olmo_hybrid": {hidden: 3840, heads: 30, layers: 32, maxLen: 65536},
	}},
	{qwen3Next, defaultsByType{
		"qwen3_next": {hidden: 2048, heads: 16, kvHeads: 2, headDim: 256, layers: 48, maxLen: 32768, other: rotatesQuarter},
	}},
	{class{
		partial: true, window: everyLayer, pattern: recurrentGemmaPattern, extraTypes: recurrentTypes,
		aliases: recurrentGemmaKeys,
	}, defaultsByType{
		"recurrent_gemma": {
			hidden: 2560, heads: 10, layers: 26, window: 2048,
			other: rotatesHalf + `, "block_types": ["recurrent", "recurrent", "attention"]`,
		},
	}},
	{class{
		doublesHidden: true, scale: halfWidth, pattern: zamba2Pattern, disableRoPE: ropeOnlyIf("use_mem_rope", "true"),
		extraTypes: append([]string{hybridAttention}, recurrentTypes...), aliases: zamba2Keys, requires: `"use_long_context": false`,
	}, defaultsByType{
		"zamba2": {hidden: 2560, heads: 32, layers: 54, maxLen: 4096},
	}},

	// Latent attention.
	{class{latent: true, adjacent: true}, defaultsByType{
		"deepseek_v2": {hidden: 4096, heads: 32, layers: 32, maxLen: 2048, other: latentHead(128, 64, 128)},
	}},
	{deepSeek3, defaultsByType{
		"axk1":                {hidden: 7168, heads: 64, layers: 61, maxLen: 32768, other: latentHead(128, 64, 128)},
		"deepseek_v3 kimi_k2": {hidden: 7168, heads: 128, layers: 61, maxLen: 4096, other: latentHead(128, 64, 128)},
		"youtu":               {hidden: 2048, heads: 16, layers: 32, maxLen: 131072, other: latentHead(128, 64, 128)},
	}},
	{deepSeek3.with(func(c *class) { c.partial, c.aliases = true, map[string]string{"qk_rope_head_dim": "head_dim"} }), defaultsByType{
		"glm4_moe_lite": {hidden: 2048, heads: 20, layers: 47, maxLen: 202752, other: latentHead(192, 64, 256)},
	}},
	{deepSeek3.with(func(c *class) { c.scalesQueries = true }), defaultsByType{
		"mistral4": {hidden: 4096, heads: 32, layers: 36, maxLen: 1048576, other: latentHead(64, 64, 128) + "," + mistral4Default},
	}},
	{class{latent: true}, defaultsByType{
		"minicpm3": {hidden: 2560, heads: 40, layers: 62, maxLen: 32768, other: `"qk_nope_head_dim": 64, "qk_rope_head_dim": 32`},
	}},

	// Several position axes.
	{qwen2.with(func(c *class) { c.axes, c.headDimFromHidden = qwen2Axes, true }), defaultsByType{
		"qwen2_5_vl qwen2_vl": {
			hidden: 8192, heads: 64, kvHeads: 8, layers: 80, maxLen: 32768, window: 4096, base: 1e6,
			other: `"max_window_layers": 80`,
		},
	}},
	{qwen2.with(func(c *class) { c.axes = qwen2Axes }), defaultsByType{
		"qwen2_5_omni":        {hidden: 3584, heads: 28, kvHeads: 4, layers: 28, maxLen: 32768, window: 32768, base: 1e6},
		"qwen2_5_omni_talker": {hidden: 3584, heads: 28, kvHeads: 4, headDim: 128, layers: 28, maxLen: 32768, window: 32768, base: 1e6},
	}},
	{class{axes: qwen2Axes, nullableHeadDim: true}, defaultsByType{
		"paddleocr_vl": {hidden: 1024, heads: 16, kvHeads: 2, headDim: 128, layers: 18, maxLen: 131072, base: 5e5},
	}},
	{class{axes: qwen3Axes}, defaultsByType{
		"qwen3_omni_moe":        {hidden: 2048, heads: 28, kvHeads: 4, layers: 28, maxLen: 32768, base: 1e6},
		"qwen3_omni_moe_talker": {hidden: 1024, heads: 16, kvHeads: 2, layers: 20, maxLen: 32768},
		"qwen3_vl":              {hidden: 4096, heads: 32, kvHeads: 32, headDim: 128, layers: 32, maxLen: 128000, base: 5e5},
		"qwen3_vl_moe":          {hidden: 2048, heads: 16, kvHeads: 16, layers: 24, maxLen: 128000, base: 5e5},
		"qwen3_asr":             {headDim: 128, base: noBase},
	}},
	{class{axes: qwen3Axes, nullableHeadDim: true}, defaultsByType{
		"cosmos3_edge": {
			hidden: 2048, heads: 16, kvHeads: 8, headDim: 128, layers: 28, maxLen: 131072, base: 1e8,
			other: `"rope_parameters": {"rope_theta": 1e8}`,
		},
	}},
	{qwen3Next.with(func(c *class) { c.axes = qwen35Axes }), defaultsByType{
		"qwen3_5":     {hidden: 4096, heads: 16, kvHeads: 4, headDim: 256, layers: 32, maxLen: 32768, other: rotatesQuarter},
		"qwen3_5_moe": {hidden: 2048, heads: 16, kvHeads: 2, headDim: 256, layers: 40, maxLen: 32768, other: rotatesQuarter},
	}},
	{class{axes: glmAxes, partial: true}, defaultsByType{
		"glm4v_moe": {hidden: 4096, heads: 96, kvHeads: 8, layers: 46, maxLen: 65536, other: rotatesHalf},
		"glm_image": {hidden: 4096, heads: 32, kvHeads: 2, layers: 40, maxLen: 131072},
	}},
	{class{axes: glmAxes, partial: true, adjacent: true}, defaultsByType{
		"glm_ocr": {hidden: 1024, heads: 16, kvHeads: 8, layers: 16, maxLen: 131072},
	}},
	{class{axes: glmAxes, partial: true, adjacent: true, headDimFromHidden: true}, defaultsByType{
		"glm4v": {hidden: 4096, heads: 32, kvHeads: 2, layers: 40, maxLen: 32768},
	}},
	{class{axes: mrope(rope.Alternating, 22, 22, 20), adjacent: true}, defaultsByType{
		"ernie4_5_vl_moe": {hidden: 2560, heads: 20, kvHeads: 4, layers: 28, maxLen: 131072, base: 5e5},
	}},
	{class{
		axes: compassAxes, reordersFrequencies: true, window: slidingLayers, pattern: allOfType(fullAttention),
		needsPerType: true,
	}, defaultsByType{
		"cohere_compass": {hidden: 8192, heads: 64, layers: 40, maxLen: 8192, window: 4096},
	}},

	// Encoders.
	{class{encoder: true, ignoresIsCausal: true}, defaultsByType{
		"esmc":     {hidden: 2560, heads: 40, layers: 80, maxLen: 2048},
		"eurobert": {hidden: 768, heads: 12, layers: 12, maxLen: 8192},
	}},
	{bert, defaultsByType{
		"jina_embeddings_v3": {hidden: 1024, heads: 16, layers: 24, maxLen: 8194, base: 2e4},
	}},
	{bert.with(func(c *class) {
		c.aliases, c.pairingKey = nomicKeys, "rotary_emb_interleaved"
		c.requires = `"rotary_emb_fraction": 1, "rotary_emb_scale_base": null, "rotary_scaling_factor": null,
			"scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false`
		c.layersRequires = `"causal": false`
	}), defaultsByType{
		"nomic_bert": {hidden: 768, heads: 12, layers: 12, maxLen: 2048, base: 1000},
	}},
	{bert.with(func(c *class) { c.usesRoPE, c.headDimFromHidden, c.aliases = rotaryEmbedding, true, noParameters }), defaultsByType{
		"esm": {hidden: 768, heads: 12, layers: 12, maxLen: 1026},
	}},
	{bert.with(func(c *class) { c.adjacent, c.aliases, c.requires = true, roFormerKeys, `"rotary_value": false` }), defaultsByType{
		"roformer": {hidden: 768, heads: 12, layers: 12, maxLen: 1536},
	}},
	{modernBERT.with(func(c *class) { c.encoder, c.ignoresIsCausal = true, true }), defaultsByType{
		"modernbert": {hidden: 768, heads: 12, layers: 22, maxLen: 8192},
	}},
	{modernBERT, defaultsByType{
		"modernbert-decoder": {hidden: 768, heads: 12, layers: 22, maxLen: 8192},
	}},
	{class{
		encoder: true, ignoresIsCausal: true, adjacent: true, nullableHeadDim: true, window: everyLayer,
		sinks: everyLayer,
	}, defaultsByType{
		"openai_privacy_filter": {
			hidden: 640, heads: 14, kvHeads: 2, headDim: 64, layers: 8, maxLen: 131072, window: 128, base: 1.5e5,
			other: gptOSSDefault,
		},
	}},

	// Parse reads these. Layers refuses them, and gives the reason.
	{class{
		latent: true, adjacent: true, pattern: allOfType(sparseAttention), requires: `"rope_interleave": true`,
		whyNoLayers: hasIndexer,
	}, defaultsByType{
		"axk2":         {hidden: 2048, heads: 32, layers: 48, maxLen: 131072, other: latentHead(64, 32, 64)},
		"deepseek_v32": {hidden: 7168, heads: 128, layers: 61, maxLen: 163840, other: latentHead(128, 64, 128)},
		"glm_moe_dsa":  {hidden: 6144, heads: 64, layers: 78, maxLen: 202752, other: latentHead(192, 64, 256)},
	}},
	{class{latent: true, pattern: allOfType(sparseAttention), whyNoLayers: hasIndexer}, defaultsByType{
		"hy_v4": {hidden: 2816, heads: 32, layers: 34, maxLen: 262144, other: latentHead(192, 64, 256)},
	}},
	{class{axes: qwen35Axes, partial: true, pattern: qwen4Pattern, whyNoLayers: hasIndexer}, defaultsByType{
		"qwen4_exp": {hidden: 2048, heads: 16, kvHeads: 2, headDim: 256, layers: 40, maxLen: 32768},
	}},
	{class{
		adjacent: true, partial: true, rotatesTail: true, rotaryDimKey: "qk_rope_head_dim", ropeByType: deepSeek4RoPE,
		unitYaRNFactor: true, acceptsTypeKey: true,
		pattern: deepSeek4Pattern, requires: deepSeek4Requires,
		whyNoLayers: "it also attends to compressed tokens, and applies the inverse rotation to its result",
	}, defaultsByType{
		"deepseek_v4": {hidden: 4096, heads: 64, kvHeads: 1, headDim: 512, layers: 43, maxLen: 1048576, window: 128},
	}},
	{class{latent: true, adjacent: true, whyNoLayers: "each layer attends twice"}, defaultsByType{
		"longcat_flash": {hidden: 6144, heads: 64, layers: 56, maxLen: 131072, base: 1e7, other: latentHead(128, 64, 128)},
	}},
	{class{
		readsAlpha: true, whyNoLayers: "it normalizes q and k, with weights, between the rotation and the scores",
	}, defaultsByType{
		"hunyuan_v1_dense hunyuan_v1_moe": {hidden: 4096, heads: 32, layers: 32, maxLen: 2048},
	}},
	{class{whyNoLayers: "it subtracts one attention from another"}, defaultsByType{
		"diffllama": {hidden: 2048, heads: 32, layers: 16, maxLen: 2048},
	}},
	{class{whyNoLayers: "it computes a mask from its values"}, defaultsByType{
		"doge": {hidden: 1024, heads: 8, layers: 32, maxLen: 2048},
	}},
	{class{whyNoLayers: "it runs its layers repeatedly, in cycles"}, defaultsByType{
		"hrm": {hidden: 1536, heads: 12, headDim: 128, layers: 16, maxLen: 2048},
	}},
	{class{whyNoLayers: "its KV cache has a sliding window, but its mask does not"}, defaultsByType{
		"kyutai_speech_to_text": {hidden: 2048, heads: 32, layers: 48, maxLen: 750, window: 375},
		"moshi":                 {hidden: 4096, heads: 32, layers: 32, maxLen: 3000, window: 3000},
	}},
	{class{
		aliases: map[string]string{"head_dim": "kv_channels"}, whyNoLayers: "a router picks each token's heads",
	}, defaultsByType{
		"jetmoe": {hidden: 2048, heads: 32, kvHeads: 16, headDim: 128, layers: 12, maxLen: 4096},
	}},
	{class{
		axes: rowsAndColumns, partial: true, aliases: fixedFraction, ropeByType: neoMMERoPE, pattern: neoMMEPattern,
		perLayerKeys: []string{"sliding_window"}, whyNoLayers: "it subtracts a token's own value from its result",
	}, defaultsByType{
		"neomme": {hidden: 1024, heads: 16, kvHeads: 4, headDim: 64, layers: 17, maxLen: 16384, window: 256},
	}},
	{class{pattern: allOfType(slidingAttention), whyNoLayers: usesOtherModelsKeys}, defaultsByType{
		"muse_glimmer_assistant": {
			hidden: 6656, heads: 32, kvHeads: 8, headDim: 128, layers: 5, maxLen: 131072, window: 2048, base: 5e5,
		},
	}},
	{class{
		headDimFromHidden: true, whyNoLayers: "it has cross-attention layers that num_hidden_layers does not count",
	}, defaultsByType{
		"idefics": {hidden: 4096, heads: 32, layers: 32, maxLen: 2048},
	}},
	{gemma4.with(func(c *class) { c.partial, c.whyNoLayers = true, severalStacks }), defaultsByType{
		"diffusion_gemma": {hidden: 2304, heads: 8, kvHeads: 4, headDim: 256, layers: 30, maxLen: 131072, window: 512},
	}},
	{gemma2.with(func(c *class) { c.whyNoLayers = severalStacks }), defaultsByType{
		"t5_gemma_module": {hidden: 2304, heads: 8, kvHeads: 4, headDim: 256, layers: 26, maxLen: 8192, window: 4096},
	}},
	{gemma3.with(func(c *class) { c.whyNoLayers = severalStacks }), defaultsByType{
		"t5gemma2 t5gemma2_decoder": {hidden: 2304, heads: 8, kvHeads: 4, headDim: 256, layers: 26, maxLen: 131072, window: 4096},
	}},
	{class{scale: noScale, whyNoLayers: severalStacks}, defaultsByType{
		"dia_decoder": {hidden: 2048, heads: 16, kvHeads: 4, headDim: 128, layers: 18, maxLen: 3072},
		"dia_encoder": {hidden: 1024, heads: 16, kvHeads: 16, headDim: 128, layers: 12, maxLen: 1024},
	}},
	{class{adjacent: true, partial: true, aliases: moonshineKeys, whyNoLayers: severalStacks}, defaultsByType{
		"moonshine": {hidden: 288, heads: 8, layers: 6, maxLen: 512, other: `"partial_rotary_factor": 0.9`},
	}},
	{class{adjacent: true, partial: true, whyNoLayers: severalStacks}, defaultsByType{
		"moonshine_streaming": {
			hidden: 320, heads: 8, layers: 6, maxLen: 4096,
			other: `"rope_parameters": {"rope_theta": 1e4, "partial_rotary_factor": 0.8}`,
		},
	}},
	{class{adjacent: true, headDimFromHidden: true, whyNoLayers: severalStacks}, defaultsByType{
		"blt_global_transformer": {hidden: 2048, heads: 16, layers: 25, maxLen: 4096, base: 5e5},
		"blt_local_encoder":      {hidden: 1024, heads: 16, layers: 1, maxLen: 24576, base: 5e5},
		"blt_local_decoder":      {hidden: 1024, heads: 16, layers: 9, maxLen: 24576, base: 5e5},
	}},
	{class{whyNoLayers: notText}, defaultsByType{
		"voxtral_realtime_encoder": {hidden: 1280, heads: 32, headDim: 64, layers: 32, maxLen: 1500, window: 750},
		"mimi":                     {hidden: 512, heads: 8, kvHeads: 8, layers: 8, maxLen: 8000, window: 250},
		"deepseek_ocr2_encoder":    {hidden: 4096, heads: 32, kvHeads: 32, layers: 32, maxLen: 32768, window: 4096},
		"lasr_encoder":             {hidden: 512, heads: 8, layers: 17, maxLen: 10000},
		"timesfm2_5":               {hidden: 1280, heads: 16, kvHeads: 16, headDim: 80, layers: 20, maxLen: 16384},
	}},
	{class{partial: true, whyNoLayers: notText}, defaultsByType{
		"glmasr_encoder": {hidden: 1280, heads: 20, layers: 32, maxLen: 1500, other: rotatesHalf},
	}},
	{class{adjacent: true, whyNoLayers: notText}, defaultsByType{
		"pe_audio_encoder pe_audio_video_encoder pe_video_encoder": {
			hidden: 1792, heads: 14, headDim: 128, layers: 6, maxLen: 10000,
			other: `"rope_parameters": {"rope_theta": 2e4}`,
		},
	}},

	// Models that bring their own code. Their files must state their sizes.
	{class{remoteCode: true, headDimFromHidden: true, layersRequires: `"sparse_config": null`}, defaultsByType{
		"deepseek internlm2 minicpm orion": {},
	}},
	{class{remoteCode: true}, defaultsByType{
		"internlm3": {},
	}},
	{class{remoteCode: true, clipKey: "clip_qkv"}, defaultsByType{
		"molmo": {base: noBase},
	}},
	{class{remoteCode: true, aliases: map[string]string{"num_hidden_layers": "num_layers"}}, defaultsByType{
		"exaone": {base: noBase},
	}},
	{qwen2.with(func(c *class) { c.remoteCode, c.defaults, c.requires = true, "", `"use_mrope": false` }), defaultsByType{
		"mimo minicpmo minicpmv": {base: noBase},
	}},
	{phi3.with(func(c *class) { c.remoteCode = true }), defaultsByType{
		"phi3_v phi4mm": {},
	}},
	{class{
		remoteCode: true, keyHeads: oneKeyHeadPerHead, aliases: fixedRotation,
		requires: `"attention_projection_size": null`,
	}, defaultsByType{
		"yuan": {},
	}},
	{class{
		remoteCode: true, keyHeads: oneKeyHeadPerHead, aliases: internLMKeys, factorKey: "scaling_factor",
		scalingNames: map[string]string{"origin": "default"}, requires: `"rope_theta": null, "rope_scaling": null`,
	}, defaultsByType{
		"internlm": {maxLen: 2048, other: `"rope_scaling": {"type": "dynamic"}`},
	}},
	{class{remoteCode: true, keyHeads: oneKeyHeadPerHead, aliases: fixedRotation, usesRoPE: baichuan7B}, defaultsByType{
		"baichuan": {},
	}},
	{class{
		remoteCode: true, adjacent: true, partial: true, readsRopeRatio: true, keyHeads: chatGLMKeyHeads, aliases: chatGLMKeys,
		requires: `"original_rope": true, "position_encoding_2d": null`, layersRequires: `"pre_seq_len": null`,
	}, defaultsByType{
		"chatglm": {headDim: 128, other: rotatesHalf},
	}},
	{class{
		remoteCode: true, partial: true, isQwen1: true, keyHeads: oneKeyHeadPerHead, aliases: qwen1Keys,
		baseKey: "rotary_emb_base", duplicateBaseKey: "rope_theta", fractionKey: "rotary_pct", requires: `"scale_attn_weights": true`,
	}, defaultsByType{
		"qwen": {headDim: 128},
	}},
	{falcon.with(func(c *class) { c.remoteCode, c.aliases = true, refinedWebKeys }), defaultsByType{
		"RefinedWeb RefinedWebModel": {},
	}},
	{class{
		remoteCode: true, partial: true, headDimFromHidden: true, fractionKey: "rope_pct",
		requires: `"rotary_scaling_factor": 1`,
	}, defaultsByType{
		"stablelm_epoch": {other: `"rope_pct": 0.25`},
	}},
	{class{
		remoteCode: true, partial: true, rotaryDimKey: "rotary_dim", aliases: phiKeys,
		requires: `"architecture.mixer": {}`,
	}, defaultsByType{
		"mixformer-sequential phi-msft": {other: `"rotary_dim": 32`},
	}},
	{class{remoteCode: true, adjustLayers: nemotronNASLayers, extraTypes: []string{noAttention}}, defaultsByType{
		"nemotron-nas": {},
	}},
	{bert.with(func(c *class) { c.remoteCode, c.usesRoPE, c.baseKey = true, rotaryEmbedding, "rotary_emb_base" }), defaultsByType{
		"xlm-roberta": {},
	}},
}

// unsupported maps each model type that even Parse refuses to the reason.
var unsupported = byType(map[string]string{
	"blt":              "it has four stacks of layers; read each of its nested configs by itself",
	"clvp_encoder":     "it rotates its values too",
	"hunyuan_vl":       "the two channels of a pair may use the positions of different axes, which is not a rotation",
	"neucodec xcodec2": "it rotates by the index of the head, and not by the position",
})

// unusedRoPETypes lists text models that have no RoPE, although their files have RoPE keys.
var unusedRoPETypes = []string{"glm5_next", "kimi_linear", "nemotron_h", "seamless_m4t"}

// nonRoPETypes lists common model types that encode positions in another way. They get ErrNoRotation,
// because the error for an unknown type would send their users looking for a pairing.
var nonRoPETypes = []string{
	"albert", "bart", "bert", "bloom", "clip", "deberta", "deberta-v2", "distilbert", "electra",
	"gpt2", "gpt_bigcode", "gpt_neo", "jamba", "mamba", "mamba2", "mpt", "mt5", "opt", "roberta",
	"rwkv", "t5", "vit", "whisper", "xglm",
}
