package hfconfig

import "github.com/gorgonia-rope/rope"

// families holds the facts of each model type, from transformers 5.17 unless its
// class has ownCode. The columns of a row are the defaults of
//
//	hidden_size, num_attention_heads, num_key_value_heads, head_dim,
//	num_hidden_layers, max_position_embeddings, sliding_window, rope_theta
//
// and then those of any other keys.
var families = []family{
	// Llama, and the classes that differ from it in one way or two.
	{class{}, rows{
		"apertus":            {4096, 32, 0, 0, 32, 65536, 0, 1.2e7, llama3Default(12e6, 8, 1, 4, 8192)},
		"arcee":              {2560, 32, 0, 0, 32, 4096, 0, 1e4, ""},
		"aria llama olmo2":   {4096, 32, 0, 0, 32, 2048, 0, 1e4, ""},
		"bitnet":             {2560, 20, 5, 0, 30, 2048, 0, 5e5, ""},
		"csm":                {2048, 32, 8, 0, 16, 2048, 0, 5e5, ""},
		"emu3":               {4096, 32, 8, 0, 32, 9216, 0, 1e6, ""},
		"evolla EvollaModel": {4096, 32, 8, 0, 32, 8192, 0, 5e5, ""},
		"flex_olmo":          {4096, 32, 0, 0, 32, 4096, 0, 5e5, ""},
		"jais2":              {3328, 26, 0, 0, 32, 8192, 0, 1e4, ""},
		"higgs_audio_v2":     {3072, 24, 8, 128, 28, 2048, 0, 1e4, llama3Default(5e5, 32, 0.125, 0.5, 1024)},
		"hy_v3":              {4096, 64, 8, 128, 80, 131072, 0, 11158840, ""},
	}},
	{class{nullableHead: true}, rows{
		"seed_oss": {4096, 80, 8, 128, 64, 524288, 0, 1e4, ""},
	}},
	{class{splitsHidden: true}, rows{
		"deepseek_ocr2": {4096, 32, 0, 0, 32, 2048, 0, 1e4, ""},
		"chameleon":     {4096, 32, 32, 0, 32, 4096, 0, 1e4, ""},
	}},
	{class{clipKey: "clip_qkv"}, rows{
		"olmo":  {4096, 32, 0, 0, 32, 2048, 0, 1e4, ""},
		"olmoe": {2048, 16, 0, 0, 16, 4096, 0, 1e4, ""},
	}},
	{class{adjacent: true}, rows{
		"cohere":       {8192, 64, 0, 0, 40, 8192, 0, 5e5, ""},
		"ernie4_5_moe": {2560, 20, 4, 0, 28, 131072, 0, 5e5, ""},
		"helium":       {2560, 20, 20, 128, 24, 4096, 0, 1e5, ""},
	}},
	{class{adjacent: true, nullableHead: true}, rows{
		"ernie4_5": {1024, 16, 2, 128, 18, 131072, 0, 5e5, ""},
	}},
	{class{adjacent: true, splitsHidden: true}, rows{
		"blt_patcher": {768, 12, 0, 0, 14, 8192, 0, 1e4, ""},
	}},
	{class{clockwise: true, normsLast: always}, rows{
		"nanochat": {768, 6, 0, 0, 12, 2048, 0, 1e4, ""},
	}},
	{class{scale: times("key_multiplier"), otherTypes: []string{hybridAttention}}, rows{
		"falcon_h1": {4096, 32, 8, 0, 32, 8192, 0, 1e4, ""},
	}},
	{class{splitsHidden: true, echoKey: "attn_config.rope_theta", clipKey: "attn_config.clip_qkv", aliases: dbrxKeys}, rows{
		"dbrx": {2048, 16, 1, 0, 24, 2048, 0, 1e4, ""},
	}},

	// Part of each head rotates.
	{class{partial: true}, rows{
		"glm4_moe":   {4096, 96, 8, 0, 46, 131072, 0, 1e4, half},
		"nemotron":   {6144, 48, 0, 0, 32, 4096, 0, 1e4, half},
		"phi":        {2048, 32, 0, 0, 24, 2048, 0, 1e4, half},
		"solar_open": {4096, 64, 8, 128, 48, 131072, 0, 1e6, ""},
	}},
	{class{partial: true, splitsHidden: true}, rows{
		"stablelm": {2560, 32, 32, 0, 32, 4096, 0, 1e4, quarter},
	}},
	{class{partial: true, splitsHidden: true, keyHeads: ungrouped}, rows{
		"persimmon": {4096, 64, 0, 0, 36, 16384, 0, 1e4, half},
	}},
	{class{partial: true, adjacent: true}, rows{
		"glm glm4": {4096, 32, 2, 128, 40, 131072, 0, 1e4, half},
	}},
	{class{partial: true, channelsKey: "rotary_dim"}, rows{
		"minimax_m2": {3072, 48, 8, 128, 62, 196608, 0, 5e6, ""},
	}},
	{class{partial: true, channelsKey: "rotary_dim", channelsUnread: true, pattern: minimaxM3Pattern}, rows{
		"minimax_m3_vl": {6144, 64, 4, 128, 60, 524288, 0, 5e6, ""},
	}},
	{class{partial: true, splitsHidden: true, keyHeads: ungrouped, baseKey: "rotary_emb_base", echoKey: "rope_theta", fractionKey: "rotary_pct"}, rows{
		"gpt_neox":          {6144, 64, 0, 0, 44, 2048, 0, 1e4, `"rotary_pct": 0.25`},
		"gpt_neox_japanese": {2560, 32, 0, 0, 32, 2048, 0, 1e4, `"rotary_pct": 1`},
	}},
	{class{adjacent: true, partial: true, channelsKey: "rotary_dim", keyHeads: ungrouped, aliases: gptjKeys}, rows{
		"codegen gptj": {4096, 16, 0, 0, 28, 2048, 0, 1e4, `"rotary_dim": 64`},
	}},
	{falcon, rows{
		"falcon": {4544, 71, 0, 0, 32, 2048, 0, 1e4, `"multi_query": true`},
	}},

	// One window for every layer.
	{class{window: everyLayer}, rows{
		"mistral voxtral_realtime": {4096, 32, 8, 0, 32, 131072, 4096, 1e4, ""},
		"mixtral":                  {4096, 32, 8, 0, 32, 131072, 0, 1e6, ""},
		"starcoder2":               {3072, 24, 2, 0, 30, 4096, 0, 1e4, ""},
	}},
	{class{window: everyLayer, optionalWindow: true}, rows{
		"qwen3_moe": {2048, 32, 4, 0, 24, 32768, 4096, 1e4, ""},
	}},
	{class{window: everyLayer, nullableHead: true, scalesQueries: true}, rows{
		"ministral3": {4096, 32, 8, 128, 34, 262144, 0, 1e4, ministral3Default},
	}},
	{class{window: everyLayer, regimeScales: true}, rows{
		"phimoe": {4096, 32, 8, 0, 32, 131072, 0, 1e6, ""},
	}},
	{phi3, rows{
		"phi3":            {3072, 32, 0, 0, 32, 4096, 0, 1e4, ""},
		"phi4_multimodal": {3072, 32, 8, 0, 32, 131072, 0, 1e4, ""},
	}},

	// Sliding layers between full ones.
	{qwen2, rows{
		"qwen2": {4096, 32, 32, 0, 32, 32768, 4096, 1e4, `"max_window_layers": 28`},
		"qwen3": {4096, 32, 32, 128, 32, 32768, 4096, 1e4, `"max_window_layers": 28`},
	}},
	{qwen2.with(func(c *class) { c.optionalWindow = false }), rows{
		"dots1":                                {4608, 32, 32, 0, 62, 2048, 4096, 1e4, `"max_window_layers": 62`},
		"qwen3_omni_moe_talker_code_predictor": {1024, 16, 8, 128, 5, 32768, 0, 1e4, `"max_window_layers": 28`},
	}},
	{qwen2.with(func(c *class) { c.pattern = ifWindow(qwen2MoEPattern) }), rows{
		"qwen2_moe": {2048, 16, 16, 0, 24, 32768, 4096, 1e4, `"max_window_layers": 28`},
	}},
	{class{window: slidingLayers, pattern: ifWindow(all(slidingAttention))}, rows{
		"ministral": {4096, 32, 8, 0, 32, 131072, 4096, 1e4, ""},
	}},
	{class{window: slidingLayers, pattern: firstOf(4, "", slidingAttention)}, rows{
		"cwm": {6144, 48, 8, 128, 64, 131072, 8192, 1e6, llama3Default(1e6, 16, 1, 4, 8192)},
	}},
	{class{window: slidingLayers, pattern: lastOf(2, "", slidingAttention), sinks: everyLayer, nullableHead: true}, rows{
		"gpt_oss": {2880, 64, 8, 64, 36, 131072, 128, 1.5e5, gptOSSDefault},
	}},
	{class{window: slidingLayers, pattern: lastOf(4, "", slidingAttention), kinds: olmo3Kinds}, rows{
		"olmo3": {4096, 32, 0, 0, 32, 2048, 4096, 0, ""},
	}},
	{class{window: slidingLayers, partial: true, kinds: splitKinds, mappingOnly: true, pattern: all(fullAttention), adjust: lagunaLayers}, rows{
		"laguna": {2048, 48, 8, 128, 40, 131072, 512, 0, `"rope_parameters": {"full_attention": {"partial_rotary_factor": 0.5}, "sliding_attention": {}}`},
	}},
	{class{window: slidingLayers, kinds: splitKinds, mappingOnly: true, pattern: all(fullAttention)}, rows{
		"mellum": {2304, 32, 4, 128, 28, 131072, 1024, 0, emptyMapping},
	}},
	{class{
		window: slidingLayers, partial: true, kinds: mimoKinds, mappingOnly: true, pattern: mimoPattern, adjust: mimoLayers,
		sinks: slidingLayers, narrowValues: true, valueScaleKey: "attention_value_scale",
		layersRequire: `"add_swa_attention_sink_bias": true, "add_full_attention_sink_bias": false`,
	}, rows{
		"mimo_v2_flash": {4096, 64, 4, 192, 48, 131072, 128, 0, mimoDefault},
	}},
	{class{
		window: slidingLayers, partial: true, kinds: step3Kinds, pattern: minimaxM3Pattern, adjust: step3Layers, scale: byScalar,
		perLayerKeys: []string{"num_attention_heads"}, layersRequire: `"use_bidirectional_attention": false`,
		aliases: map[string]string{"num_key_value_heads": "num_attention_groups"},
	}, rows{
		"step3p5": {4096, 64, 8, 128, 45, 128000, 0, 0, ""},
	}},
	{class{window: slidingLayers, partial: true, kinds: zayaKinds, mappingOnly: true, pattern: all(hybridAttention), otherTypes: []string{hybridAttention, hybridSliding}}, rows{
		"zaya": {2048, 8, 2, 128, 40, 131072, 0, 0, `"rope_parameters": {"hybrid": {"partial_rotary_factor": 0.5}, "hybrid_sliding": {"partial_rotary_factor": 0.5}}`},
	}},

	// Some layers do not rotate.
	{class{window: slidingLayers, pattern: lastOf(4, "global_attn_every_n_layers", slidingAttention), fullUnrotated: always}, rows{
		"afmoe": {2048, 16, 0, 128, 32, 16384, 1024, 1e4, ""},
	}},
	{class{window: slidingLayers, pattern: lastOf(4, "sliding_window_pattern", slidingAttention), fullUnrotated: always, adjacent: true}, rows{
		"cohere2": {8192, 64, 0, 0, 40, 8192, 4096, 1e4, ""},
	}},
	{class{window: slidingLayers, pattern: cohere2MoEPattern, adjust: cohere2MoELayers, adjacent: true, requires: `"rope_scaling": null`}, rows{
		"cohere2_moe": {8192, 64, 0, 128, 40, 8192, 4096, 1e4, ""},
	}},
	{class{window: slidingLayers, pattern: ifWindow(lastOf(4, "sliding_window_pattern", slidingAttention)), fullUnrotated: hasWindow}, rows{
		"exaone4 exaone_moe": {4096, 32, 32, 0, 32, 2048, 4096, 1e4, ""},
	}},
	{class{window: slidingLayers, optionalWindow: true, countKey: "no_rope_layers", switchOff: noRopeLayers, pattern: ifWindow(smolLM3Pattern)}, rows{
		"smollm3": {2048, 16, 4, 0, 36, 32768, 0, 2e6, ""},
	}},
	{class{
		adjacent: true, nullableHead: true, countKey: "no_rope_layers", switchOff: noRopeLayers, pattern: llama4Pattern,
		otherTypes: []string{chunkedAttention}, tunesTemperature: true, normsLast: usesQKNorm, fixedMask: true,
	}, rows{
		"llama4": {5120, 40, 8, 128, 48, 131072, 0, 5e5, `"attention_chunk_size": 8192, "attn_temperature_tuning": true, "floor_scale": 8192, "attn_scale": 0.1`},
	}},
	{class{window: slidingLayers, switchOff: museBases, pattern: musePattern, scale: times("qk_scale_factor")}, rows{
		"muse_glimmer": {6656, 32, 2, 128, 52, 131072, 2048, 1e4, `"qk_scale_factor": 3.87`},
	}},
	{class{splitsHidden: true, adjust: listedIn("cross_attention_layers", crossAttention, fullAttention), otherTypes: []string{crossAttention}}, rows{
		"mllama": {4096, 32, 8, 0, 40, 131072, 0, 5e5, `"cross_attention_layers": [3, 8, 13, 18, 23, 28, 33, 38]`},
	}},

	// Granite.
	{class{scale: byMultiplier}, rows{
		"granite granite4_vision granitemoe granitemoeshared": {4096, 32, 0, 0, 32, 2048, 0, 1e4, unitMultiplier},
		"hyperclovax": {4096, 32, 0, 0, 32, 2048, 0, 1e4, ""},
	}},
	{class{scale: byMultiplier, window: slidingLayers, pattern: firstOf(4, "", slidingAttention), switchOff: graniteBases, sinks: everyLayer}, rows{
		"granite_swa":    {2560, 20, 4, 0, 24, 8192, 128, 1e4, unitMultiplier},
		"granitemoe_swa": {4096, 32, 0, 0, 32, 2048, 128, 1e4, unitMultiplier},
	}},
	{class{scale: byMultiplier, pattern: all(linearAttention), switchOff: unless("position_embedding_type", `"rope"`), otherTypes: recurrent, aliases: blockTypes}, rows{
		"granitemoehybrid": {4096, 32, 0, 0, 32, 2048, 0, 1e4, unitMultiplier},
	}},

	// Gemma.
	{class{bothWays: gemmaBothWays}, rows{
		"gemma": {3072, 16, 16, 256, 28, 8192, 0, 1e4, ""},
	}},
	{gemma2.with(func(c *class) { c.bothWays = gemmaBothWays }), rows{
		"gemma2": {2304, 8, 4, 256, 26, 8192, 4096, 1e4, ""},
	}},
	{gemma2, rows{
		"vaultgemma": {2304, 8, 4, 256, 26, 8192, 4096, 1e4, ""},
	}},
	{gemma3, rows{
		"gemma3": {2304, 8, 4, 256, 26, 131072, 4096, 0, ""},
	}},
	{class{window: slidingLayers, pattern: lastOf(5, "", slidingAttention), kinds: gemma3Kinds, scale: unscaled, sharesKeys: true}, rows{
		"gemma3n": {2048, 8, 2, 256, 35, 32768, 512, 0, `"num_kv_shared_layers": 15`},
	}},
	{gemma4, rows{
		"gemma4": {2304, 8, 4, 256, 30, 131072, 512, 0, ""},
	}},
	{gemma4.with(func(c *class) { c.bothWays = gemma4BothWays(everyLayer) }), rows{
		"gemma4_unified": {2304, 8, 4, 256, 30, 262144, 1024, 0, `"use_bidirectional_attention": "vision"`},
	}},

	// Recurrent layers between those that attend.
	{class{partial: true, adjust: listedIn("attn_layer_indices", fullAttention, linearAttention), otherTypes: recurrent, aliases: fixedFraction}, rows{
		"bamba": {4096, 32, 8, 0, 32, 262144, 0, 1e4, half},
	}},
	{class{pattern: lfm2Pattern, otherTypes: []string{convolution}}, rows{
		"lfm2":     {2560, 32, 8, 0, 32, 128000, 0, 1e6, ""},
		"lfm2_moe": {2048, 32, 8, 0, 32, 128000, 0, 1e6, ""},
	}},
	{class{window: everyLayer, pattern: firstOf(2, "", linearAttention), otherTypes: recurrent}, rows{
		"minimax": {4096, 32, 8, 0, 32, 131072, 0, 1e6, ""},
	}},
	{class{pattern: olmoHybridPattern, switchOff: nullBase, otherTypes: recurrent}, rows{
		"olmo_hybrid": {3840, 30, 0, 0, 32, 65536, 0, 1e4, ""},
	}},
	{qwen3Next, rows{
		"qwen3_next": {2048, 16, 2, 256, 48, 32768, 0, 1e4, quarter},
	}},
	{class{partial: true, window: everyLayer, pattern: recurrentGemmaPattern, otherTypes: recurrent, aliases: recurrentGemmaKeys}, rows{
		"recurrent_gemma": {2560, 10, 0, 0, 26, 0, 2048, 1e4, half + `, "block_types": ["recurrent", "recurrent", "attention"]`},
	}},
	{class{
		doubleInput: true, scale: halfWidth, pattern: zamba2Pattern, switchOff: unless("use_mem_rope", "true"),
		otherTypes: append([]string{hybridAttention}, recurrent...), aliases: zamba2Keys, requires: `"use_long_context": false`,
	}, rows{
		"zamba2": {2560, 32, 0, 0, 54, 4096, 0, 1e4, ""},
	}},

	// Latent attention.
	{class{latent: true, adjacent: true}, rows{
		"deepseek_v2": {4096, 32, 0, 0, 32, 2048, 0, 1e4, latentHead(128, 64, 128)},
	}},
	{deepSeek3, rows{
		"axk1":                {7168, 64, 0, 0, 61, 32768, 0, 1e4, latentHead(128, 64, 128)},
		"deepseek_v3 kimi_k2": {7168, 128, 0, 0, 61, 4096, 0, 1e4, latentHead(128, 64, 128)},
		"youtu":               {2048, 16, 0, 0, 32, 131072, 0, 1e4, latentHead(128, 64, 128)},
	}},
	{deepSeek3.with(func(c *class) { c.partial, c.aliases = true, map[string]string{"qk_rope_head_dim": "head_dim"} }), rows{
		"glm4_moe_lite": {2048, 20, 0, 0, 47, 202752, 0, 1e4, latentHead(192, 64, 256)},
	}},
	{deepSeek3.with(func(c *class) { c.scalesQueries = true }), rows{
		"mistral4": {4096, 32, 0, 0, 36, 1048576, 0, 1e4, latentHead(64, 64, 128) + "," + mistral4Default},
	}},
	{class{latent: true}, rows{
		"minicpm3": {2560, 40, 0, 0, 62, 32768, 0, 1e4, `"qk_nope_head_dim": 64, "qk_rope_head_dim": 32`},
	}},

	// Several position axes.
	{qwen2.with(func(c *class) { c.axes, c.splitsHidden = qwen2Axes, true }), rows{
		"qwen2_5_vl qwen2_vl": {8192, 64, 8, 0, 80, 32768, 4096, 1e6, `"max_window_layers": 80`},
	}},
	{qwen2.with(func(c *class) { c.axes = qwen2Axes }), rows{
		"qwen2_5_omni":        {3584, 28, 4, 0, 28, 32768, 32768, 1e6, `"max_window_layers": 28`},
		"qwen2_5_omni_talker": {3584, 28, 4, 128, 28, 32768, 32768, 1e6, `"max_window_layers": 28`},
	}},
	{class{axes: qwen2Axes, nullableHead: true}, rows{
		"paddleocr_vl": {1024, 16, 2, 128, 18, 131072, 0, 5e5, ""},
	}},
	{class{axes: qwen3Axes}, rows{
		"qwen3_omni_moe":        {2048, 28, 4, 0, 28, 32768, 0, 1e6, ""},
		"qwen3_omni_moe_talker": {1024, 16, 2, 0, 20, 32768, 0, 1e4, ""},
		"qwen3_vl":              {4096, 32, 32, 128, 32, 128000, 0, 5e5, ""},
		"qwen3_vl_moe":          {2048, 16, 16, 0, 24, 128000, 0, 5e5, ""},
		"qwen3_asr":             {0, 0, 0, 128, 0, 0, 0, 0, ""},
	}},
	{class{axes: qwen3Axes, nullableHead: true}, rows{
		"cosmos3_edge": {2048, 16, 8, 128, 28, 131072, 0, 1e8, `"rope_parameters": {"rope_theta": 1e8}`},
	}},
	{qwen3Next.with(func(c *class) { c.axes = qwen35Axes }), rows{
		"qwen3_5":     {4096, 16, 4, 256, 32, 32768, 0, 1e4, quarter},
		"qwen3_5_moe": {2048, 16, 2, 256, 40, 32768, 0, 1e4, quarter},
	}},
	{class{axes: glmAxes, partial: true}, rows{
		"glm4v_moe": {4096, 96, 8, 0, 46, 65536, 0, 1e4, half},
		"glm_image": {4096, 32, 2, 0, 40, 131072, 0, 1e4, ""},
	}},
	{class{axes: glmAxes, partial: true, adjacent: true}, rows{
		"glm_ocr": {1024, 16, 8, 0, 16, 131072, 0, 1e4, ""},
	}},
	{class{axes: glmAxes, partial: true, adjacent: true, splitsHidden: true}, rows{
		"glm4v": {4096, 32, 2, 0, 40, 32768, 0, 1e4, ""},
	}},
	{class{axes: mrope(rope.Alternating, 22, 22, 20), adjacent: true}, rows{
		"ernie4_5_vl_moe": {2560, 20, 4, 0, 28, 131072, 0, 5e5, ""},
	}},
	{class{axes: compassAxes, reordered: true, window: slidingLayers, pattern: all(fullAttention), mappingOnly: true}, rows{
		"cohere_compass": {8192, 64, 0, 0, 40, 8192, 4096, 1e4, ""},
	}},

	// Encoders.
	{class{encoder: true, fixedMask: true}, rows{
		"esmc":     {2560, 40, 0, 0, 80, 2048, 0, 1e4, ""},
		"eurobert": {768, 12, 0, 0, 12, 8192, 0, 1e4, ""},
	}},
	{bert, rows{
		"jina_embeddings_v3": {1024, 16, 0, 0, 24, 8194, 0, 2e4, ""},
	}},
	{bert.with(func(c *class) {
		c.aliases, c.pairingKey = nomicKeys, "rotary_emb_interleaved"
		c.requires = `"rotary_emb_fraction": 1, "rotary_emb_scale_base": null, "rotary_scaling_factor": null,
			"scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false`
		c.layersRequire = `"causal": false`
	}), rows{
		"nomic_bert": {768, 12, 0, 0, 12, 2048, 0, 1000, ""},
	}},
	{bert.with(func(c *class) { c.exists, c.splitsHidden, c.aliases = rotaryEmbedding, true, noParameters }), rows{
		"esm": {768, 12, 0, 0, 12, 1026, 0, 1e4, ""},
	}},
	{bert.with(func(c *class) { c.adjacent, c.aliases, c.requires = true, roFormerKeys, `"rotary_value": false` }), rows{
		"roformer": {768, 12, 0, 0, 12, 1536, 0, 1e4, ""},
	}},
	{modernBERT.with(func(c *class) { c.encoder, c.fixedMask = true, true }), rows{
		"modernbert": {768, 12, 0, 0, 22, 8192, 0, 0, ""},
	}},
	{modernBERT, rows{
		"modernbert-decoder": {768, 12, 0, 0, 22, 8192, 0, 0, ""},
	}},
	{class{encoder: true, fixedMask: true, adjacent: true, nullableHead: true, window: everyLayer, sinks: everyLayer}, rows{
		"openai_privacy_filter": {640, 14, 2, 64, 8, 131072, 128, 1.5e5, gptOSSDefault},
	}},

	// Parse reads these, and Layers says why it does not.
	{class{latent: true, adjacent: true, pattern: all(indexed), requires: `"rope_interleave": true`, beyond: picksKeys}, rows{
		"axk2":         {2048, 32, 0, 0, 48, 131072, 0, 1e4, latentHead(64, 32, 64)},
		"deepseek_v32": {7168, 128, 0, 0, 61, 163840, 0, 1e4, latentHead(128, 64, 128)},
		"glm_moe_dsa":  {6144, 64, 0, 0, 78, 202752, 0, 1e4, latentHead(192, 64, 256)},
	}},
	{class{latent: true, pattern: all(indexed), beyond: picksKeys}, rows{
		"hy_v4": {2816, 32, 0, 0, 34, 262144, 0, 1e4, latentHead(192, 64, 256)},
	}},
	{class{axes: qwen35Axes, partial: true, pattern: qwen4Pattern, beyond: picksKeys}, rows{
		"qwen4_exp": {2048, 16, 2, 256, 40, 32768, 0, 1e4, ""},
	}},
	{class{
		adjacent: true, partial: true, rotatesTail: true, channelsKey: "qk_rope_head_dim", kinds: deepSeek4Kinds, unitYaRN: true, flatParameters: true,
		pattern: deepSeek4Pattern, requires: deepSeek4Requires, beyond: "it also attends to compressed tokens, and turns its result back",
	}, rows{
		"deepseek_v4": {4096, 64, 1, 512, 43, 1048576, 128, 0, ""},
	}},
	{class{latent: true, adjacent: true, beyond: "each layer attends twice"}, rows{
		"longcat_flash": {6144, 64, 0, 0, 56, 131072, 0, 1e7, latentHead(128, 64, 128)},
	}},
	{class{alpha: true, beyond: "it normalizes q and k, with weights, between the rotation and the scores"}, rows{
		"hunyuan_v1_dense hunyuan_v1_moe": {4096, 32, 0, 0, 32, 2048, 0, 1e4, ""},
	}},
	{class{beyond: "it subtracts one attention from another"}, rows{
		"diffllama": {2048, 32, 0, 0, 16, 2048, 0, 1e4, ""},
	}},
	{class{beyond: "it computes a mask from its values"}, rows{
		"doge": {1024, 8, 0, 0, 32, 2048, 0, 1e4, ""},
	}},
	{class{beyond: "it runs its layers in cycles"}, rows{
		"hrm": {1536, 12, 0, 128, 16, 2048, 0, 1e4, ""},
	}},
	{class{beyond: "its cache has a window that its mask lacks"}, rows{
		"kyutai_speech_to_text": {2048, 32, 0, 0, 48, 750, 375, 1e4, ""},
		"moshi":                 {4096, 32, 0, 0, 32, 3000, 3000, 1e4, ""},
	}},
	{class{aliases: map[string]string{"head_dim": "kv_channels"}, beyond: "a router picks each token's heads"}, rows{
		"jetmoe": {2048, 32, 16, 128, 12, 4096, 0, 1e4, ""},
	}},
	{class{
		axes: rowsAndColumns, partial: true, aliases: fixedFraction, kinds: neoMMEKinds, pattern: neoMMEPattern,
		perLayerKeys: []string{"sliding_window"}, beyond: "it subtracts a token's own value from its result",
	}, rows{
		"neomme": {1024, 16, 4, 64, 17, 16384, 256, 0, ""},
	}},
	{class{pattern: all(slidingAttention), beyond: borrowsKeys}, rows{
		"muse_glimmer_assistant": {6656, 32, 8, 128, 5, 131072, 2048, 5e5, ""},
	}},
	{class{splitsHidden: true, beyond: "it has layers of cross-attention between those that it counts"}, rows{
		"idefics": {4096, 32, 0, 0, 32, 2048, 0, 1e4, ""},
	}},
	{gemma4.with(func(c *class) { c.partial, c.beyond = true, manyStacks }), rows{
		"diffusion_gemma": {2304, 8, 4, 256, 30, 131072, 512, 0, ""},
	}},
	{gemma2.with(func(c *class) { c.beyond = manyStacks }), rows{
		"t5_gemma_module": {2304, 8, 4, 256, 26, 8192, 4096, 1e4, ""},
	}},
	{gemma3.with(func(c *class) { c.beyond = manyStacks }), rows{
		"t5gemma2 t5gemma2_decoder": {2304, 8, 4, 256, 26, 131072, 4096, 0, ""},
	}},
	{class{scale: unscaled, beyond: manyStacks}, rows{
		"dia_decoder": {2048, 16, 4, 128, 18, 3072, 0, 1e4, ""},
		"dia_encoder": {1024, 16, 16, 128, 12, 1024, 0, 1e4, ""},
	}},
	{class{adjacent: true, partial: true, aliases: moonshineKeys, beyond: manyStacks}, rows{
		"moonshine": {288, 8, 0, 0, 6, 512, 0, 1e4, `"partial_rotary_factor": 0.9`},
	}},
	{class{adjacent: true, partial: true, beyond: manyStacks}, rows{
		"moonshine_streaming": {320, 8, 0, 0, 6, 4096, 0, 1e4, `"rope_parameters": {"rope_theta": 1e4, "partial_rotary_factor": 0.8}`},
	}},
	{class{adjacent: true, splitsHidden: true, beyond: manyStacks}, rows{
		"blt_global_transformer": {2048, 16, 0, 0, 25, 4096, 0, 5e5, ""},
		"blt_local_encoder":      {1024, 16, 0, 0, 1, 24576, 0, 5e5, ""},
		"blt_local_decoder":      {1024, 16, 0, 0, 9, 24576, 0, 5e5, ""},
	}},
	{class{beyond: notText}, rows{
		"voxtral_realtime_encoder": {1280, 32, 0, 64, 32, 1500, 750, 1e4, ""},
		"mimi":                     {512, 8, 8, 0, 8, 8000, 250, 1e4, ""},
		"deepseek_ocr2_encoder":    {4096, 32, 32, 0, 32, 32768, 4096, 1e4, ""},
		"lasr_encoder":             {512, 8, 0, 0, 17, 10000, 0, 1e4, ""},
		"timesfm2_5":               {1280, 16, 16, 80, 20, 16384, 0, 1e4, ""},
	}},
	{class{partial: true, beyond: notText}, rows{
		"glmasr_encoder": {1280, 20, 0, 0, 32, 1500, 0, 1e4, half},
	}},
	{class{adjacent: true, beyond: notText}, rows{
		"pe_audio_encoder pe_audio_video_encoder pe_video_encoder": {1792, 14, 0, 128, 6, 10000, 0, 1e4, `"rope_parameters": {"rope_theta": 2e4}`},
	}},

	// Models that come with their own code. Their files must state their sizes.
	{class{ownCode: true, splitsHidden: true, layersRequire: `"sparse_config": null`}, rows{
		"deepseek internlm2 minicpm orion": {base: 1e4},
	}},
	{class{ownCode: true}, rows{
		"internlm3": {base: 1e4},
	}},
	{class{ownCode: true, clipKey: "clip_qkv"}, rows{
		"molmo": {},
	}},
	{class{ownCode: true, aliases: map[string]string{"num_hidden_layers": "num_layers"}}, rows{
		"exaone": {},
	}},
	{qwen2.with(func(c *class) { c.ownCode, c.requires = true, `"use_mrope": false` }), rows{
		"mimo minicpmo minicpmv": {},
	}},
	{phi3.with(func(c *class) { c.ownCode = true }), rows{
		"phi3_v phi4mm": {base: 1e4},
	}},
	{class{ownCode: true, keyHeads: ungrouped, aliases: fixedRotation, requires: `"attention_projection_size": null`}, rows{
		"yuan": {base: 1e4},
	}},
	{class{
		ownCode: true, keyHeads: ungrouped, aliases: internLMKeys, factorKey: "scaling_factor",
		scalingNames: map[string]string{"origin": "default"}, requires: `"rope_theta": null, "rope_scaling": null`,
	}, rows{
		"internlm": {length: 2048, base: 1e4, more: `"rope_scaling": {"type": "dynamic"}`},
	}},
	{class{ownCode: true, keyHeads: ungrouped, aliases: fixedRotation, exists: baichuan7B}, rows{
		"baichuan": {base: 1e4},
	}},
	{class{
		ownCode: true, adjacent: true, partial: true, baseRatio: true, keyHeads: chatGLMKeyHeads, aliases: chatGLMKeys,
		requires: `"original_rope": true, "position_encoding_2d": null`, layersRequire: `"pre_seq_len": null`,
	}, rows{
		"chatglm": {headDim: 128, base: 1e4, more: half},
	}},
	{class{
		ownCode: true, partial: true, stepped: true, keyHeads: ungrouped, aliases: qwen1Keys,
		baseKey: "rotary_emb_base", echoKey: "rope_theta", fractionKey: "rotary_pct", requires: `"scale_attn_weights": true`,
	}, rows{
		"qwen": {headDim: 128, base: 1e4},
	}},
	{falcon.with(func(c *class) { c.ownCode, c.aliases = true, refinedWebKeys }), rows{
		"RefinedWeb RefinedWebModel": {base: 1e4},
	}},
	{class{ownCode: true, partial: true, splitsHidden: true, fractionKey: "rope_pct", requires: `"rotary_scaling_factor": 1`}, rows{
		"stablelm_epoch": {base: 1e4, more: `"rope_pct": 0.25`},
	}},
	{class{ownCode: true, partial: true, channelsKey: "rotary_dim", aliases: phiKeys, requires: `"architecture.mixer": {}`}, rows{
		"mixformer-sequential phi-msft": {base: 1e4, more: `"rotary_dim": 32`},
	}},
	{class{ownCode: true, adjust: nemotronNASLayers, otherTypes: []string{noAttention}}, rows{
		"nemotron-nas": {base: 1e4},
	}},
	{bert.with(func(c *class) { c.ownCode, c.exists, c.baseKey = true, rotaryEmbedding, "rotary_emb_base" }), rows{
		"xlm-roberta": {base: 1e4},
	}},
}

// unsupported says why each of these types is refused.
var unsupported = byType(map[string]string{
	"blt":              "it has four stacks; read each of its nested configs by itself",
	"clvp_encoder":     "it rotates its values too",
	"hunyuan_vl":       "the two channels of a pair may turn by the positions of different axes, which is no rotation",
	"neucodec xcodec2": "it rotates by the index of the head, and not by the position",
})

// neverRotated lists text models without RoPE whose files have its keys all the same.
var neverRotated = []string{"glm5_next", "kimi_linear", "nemotron_h", "seamless_m4t"}

// classics lists common model types that encode positions in another way, so that
// their users are not sent looking for a pairing.
var classics = []string{
	"albert", "bart", "bert", "bloom", "clip", "deberta", "deberta-v2", "distilbert", "electra",
	"gpt2", "gpt_bigcode", "gpt_neo", "jamba", "mamba", "mamba2", "mpt", "mt5", "opt", "roberta",
	"rwkv", "t5", "vit", "whisper", "xglm",
}
