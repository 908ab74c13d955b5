package hfconfig

import (
	"cmp"
	"strings"
)

// A wrapper describes a multimodal model type, whose config.json has a text model nested in it.
type wrapper struct {
	textType    string // the text model's type, if the file does not give one
	forced      bool   // textType applies even if the file gives another type
	defaults    string // JSON members: defaults that take priority over the text model's own
	key         string // the text model's key, if it is not one of nestingKeys
	flat        bool   // the text model's keys may be at the top level instead of nested
	spans       bool   // see Layer.Spans
	whyNoLayers string // see class.whyNoLayers
}

// nestingKeys are the usual keys under which a text model is nested.
var nestingKeys = []string{"text_config", "llm_config", "language_config", "thinker_config"}

// wrappers lists the multimodal types. One that has the same name as its text model, as qwen3_vl
// does, needs no entry.
var wrappers = byType(map[string]wrapper{
	"aya_vision cohere2_vision": {textType: "cohere2"},
	"audioflamingo3 fast_vlm got_ocr2 internvl llava_onevision musicflamingo ovis2 pp_chart2table qwen2_audio vibevoice vibevoice_asr": {textType: "qwen2"},
	"deepseek_vl deepseek_vl_hybrid idefics3 janus llava_next llava_next_video perception_lm smolvlm video_llava vipllava":             {textType: "llama"},
	"fun_asr_nano lighton_ocr qianfan_ocr qwen3_asr": {textType: "qwen3"},
	"glm46v glmga":                       {textType: "glm4v"},
	"granite_speech granite_speech_plus": {textType: "granite"},
	"idefics2 mistral3":                  {textType: "mistral"},
	"pe_audio pe_audio_video pe_video":   {textType: "modernbert", defaults: `"hidden_size": 1024, "num_attention_heads": 16`},
	"gemma4_assistant":                   {textType: "gemma4", whyNoLayers: usesOtherModelsKeys},
	"gemma4_unified_assistant":           {textType: "gemma4_unified", whyNoLayers: usesOtherModelsKeys},

	"colmodernvbert":         {textType: "modernvbert", key: "vlm_config"},
	"colpali":                {textType: "gemma", key: "vlm_config", spans: true},
	"colqwen2":               {textType: "qwen2_vl", key: "vlm_config"},
	"cosmos3_omni":           {textType: "qwen3_vl"},
	"deepseek_vl_v2":         {textType: "deepseek_v2", defaults: `"num_hidden_layers": 30`},
	"dia":                    {textType: "dia_decoder", key: "decoder_config"},
	"exaone4_5":              {textType: "exaone4"},
	"fuyu":                   {textType: "persimmon"},
	"gemma3 shieldgemma2":    {textType: "gemma3", spans: true},
	"glmasr":                 {textType: "llama", defaults: glmASRDefaults},
	"granite4_vision":        {textType: "granite4_vision"},
	"kimi_k25 kimi_vl":       {textType: "deepseek_v3"},
	"lfm2_vl":                {textType: "lfm2"},
	"llava":                  {textType: "llama", flat: true},
	"minimax_m3_vl":          {textType: "minimax_m3_vl", forced: true},
	"modernvbert":            {textType: "modernbert", forced: true},
	"paligemma":              {textType: "gemma", spans: true},
	"pi0":                    {textType: "paligemma", key: "vlm_config", whyNoLayers: severalStacks},
	"qwen2_5_omni_thinker":   {textType: "qwen2_5_omni", forced: true},
	"qwen3_omni_moe_thinker": {textType: "qwen3_omni_moe", forced: true},
	"step3p7":                {textType: "step3p5", forced: true},
	"t5gemma":                {textType: "t5_gemma_module", key: "decoder"},
	"t5gemma2":               {textType: "t5gemma2_decoder", key: "decoder"},
	"t5gemma2_encoder":       {textType: "t5gemma2", forced: true},
	"voxtral":                {textType: "llama", defaults: voxtralDefaults + `, "num_hidden_layers": 30, "rope_theta": 1e8`},
	"voxtral_realtime":       {textType: "voxtral_realtime", defaults: voxtralDefaults + `, "num_hidden_layers": 26, "rope_theta": 1e6, "sliding_window": 8192`},

	"internvl_chat minicpmv4_6 video_llama_3": {},
})

const (
	glmASRDefaults = `"hidden_size": 2048, "num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 4,
		"max_position_embeddings": 8192, "rope_parameters": {"rope_theta": 1e4}`
	voxtralDefaults = `"hidden_size": 3072, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 131072`
)

// byType expands a table whose keys list several types, separated by spaces, to one entry for each type.
func byType[Row any](rows map[string]Row) map[string]Row {
	table := make(map[string]Row)
	for names, row := range rows {
		for name := range strings.FieldsSeq(names) {
			table[name] = row
		}
	}
	return table
}

// A textModel is the part of a file that describes its text model.
type textModel struct {
	file           object
	name           string  // its key in models
	modelType      value   // the key of the file that gives or implies that name
	nested         bool    // file is not the top level
	unknownWrapper bool    // it is nested in a model type that is not known
	outer          object  // the object around file; empty if that type is known to have no text settings there
	wrapper        wrapper // the combined settings of the types that it is nested in
}

// maxNesting is one more than the depth of any known wrapper's text model.
const maxNesting = 3

// findTextModel descends through any multimodal wrappers to the text model.
func findTextModel(top object) textModel {
	t := textModel{file: top, outer: top.empty()}
	t.name, t.modelType = typeOf(top)
	for range maxNesting {
		w, listed := wrappers[t.name]
		_, isModel := models[t.name]
		inner := top.doc.missing()
		for _, key := range nestingKeys {
			inner = inner.merge(t.file.get(key))
		}
		if inner = inner.or(t.file.get(w.key)); !inner.present() {
			if w.flat {
				t.name = w.textType
			} else if listed && !isModel {
				t.file.get(cmp.Or(w.key, nestingKeys[0])).must("be an object")
			}
			break
		}

		if t.outer = t.file; listed {
			t.outer = t.file.empty()
		}
		t.file, t.nested, t.unknownWrapper = inner.object(), true, !listed && !isModel
		t.wrapper = wrapper{
			defaults: w.defaults, spans: w.spans || t.wrapper.spans, whyNoLayers: cmp.Or(w.whyNoLayers, t.wrapper.whyNoLayers),
		}
		name, modelType := typeOf(t.file)
		if _, innerIsModel := models[name]; isModel && innerIsModel && !listed && name != t.name {
			modelType.conflicts(t.modelType)
		}
		if name == "" || w.forced {
			t.name = cmp.Or(w.textType, t.name)
		} else {
			t.name, t.modelType = name, modelType
		}
	}
	if t.name == "deepseek_v2" && !t.file.get("use_mla").flag(true) {
		t.name = "deepseek" // DeepSeek-VL2's code then uses Llama's attention
	}
	return t
}

// typeOfArchitecture gives the model type for architectures whose published files have no model_type.
var typeOfArchitecture = map[string]string{"MiniCPMForCausalLM": "minicpm", "MiniCPM3ForCausalLM": "minicpm3"}

// typeOf returns an object's model type as the tables spell it, or "" if it has none. It also returns
// the key that the type came from.
func typeOf(o object) (string, value) {
	v := o.get("model_type")
	if v.present() && !v.is(`""`) {
		name := v.name()
		if _, whole := models[name]; whole {
			return name, v
		}
		if name == "exaone4_5_text" {
			return "exaone4", v
		}
		return strings.TrimSuffix(strings.TrimSuffix(name, "_text_model"), "_text"), v
	}
	for architecture, name := range typeOfArchitecture {
		if a := o.get("architectures"); a.is(`["` + architecture + `"]`) {
			return name, a
		}
	}
	return "", v
}
