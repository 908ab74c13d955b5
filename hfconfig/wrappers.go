package hfconfig

import (
	"cmp"
	"strings"
)

// A wrapper holds the facts of a multimodal class, whose file nests a text model.
type wrapper struct {
	text     string // the text model's type, where the file does not give one
	forced   bool   // that is its type whatever the file says
	defaults string // JSON members that come before the text class's own defaults
	key      string // where it is nested, if under none of nestingKeys
	flat     bool   // the text model's keys may also stand at the top level
	spans    bool   // see Layer.Spans
	beyond   string // see class.beyond
}

var nestingKeys = []string{"text_config", "llm_config", "language_config", "thinker_config"}

// A wrapper that bears the name of its text model, as qwen3_vl does, needs no row.
var wrappers = byType(map[string]wrapper{
	"aya_vision cohere2_vision": {text: "cohere2"},
	"audioflamingo3 fast_vlm got_ocr2 internvl llava_onevision musicflamingo ovis2 pp_chart2table qwen2_audio vibevoice vibevoice_asr": {text: "qwen2"},
	"deepseek_vl deepseek_vl_hybrid idefics3 janus llava_next llava_next_video perception_lm smolvlm video_llava vipllava":             {text: "llama"},
	"fun_asr_nano lighton_ocr qianfan_ocr qwen3_asr": {text: "qwen3"},
	"glm46v glmga":                       {text: "glm4v"},
	"granite_speech granite_speech_plus": {text: "granite"},
	"idefics2 mistral3":                  {text: "mistral"},
	"pe_audio pe_audio_video pe_video":   {text: "modernbert", defaults: `"hidden_size": 1024, "num_attention_heads": 16`},
	"gemma4_assistant":                   {text: "gemma4", beyond: borrowsKeys},
	"gemma4_unified_assistant":           {text: "gemma4_unified", beyond: borrowsKeys},

	"colmodernvbert":         {text: "modernvbert", key: "vlm_config"},
	"colpali":                {text: "gemma", key: "vlm_config", spans: true},
	"colqwen2":               {text: "qwen2_vl", key: "vlm_config"},
	"cosmos3_omni":           {text: "qwen3_vl"},
	"deepseek_vl_v2":         {text: "deepseek_v2", defaults: `"num_hidden_layers": 30`},
	"dia":                    {text: "dia_decoder", key: "decoder_config"},
	"exaone4_5":              {text: "exaone4"},
	"fuyu":                   {text: "persimmon"},
	"gemma3 shieldgemma2":    {text: "gemma3", spans: true},
	"glmasr":                 {text: "llama", defaults: glmASRDefaults},
	"granite4_vision":        {text: "granite4_vision"},
	"kimi_k25 kimi_vl":       {text: "deepseek_v3"},
	"lfm2_vl":                {text: "lfm2"},
	"llava":                  {text: "llama", flat: true},
	"minimax_m3_vl":          {text: "minimax_m3_vl", forced: true},
	"modernvbert":            {text: "modernbert", forced: true},
	"paligemma":              {text: "gemma", spans: true},
	"pi0":                    {text: "paligemma", key: "vlm_config", beyond: manyStacks},
	"qwen2_5_omni_thinker":   {text: "qwen2_5_omni", forced: true},
	"qwen3_omni_moe_thinker": {text: "qwen3_omni_moe", forced: true},
	"step3p7":                {text: "step3p5", forced: true},
	"t5gemma":                {text: "t5_gemma_module", key: "decoder"},
	"t5gemma2":               {text: "t5gemma2_decoder", key: "decoder"},
	"t5gemma2_encoder":       {text: "t5gemma2", forced: true},
	"voxtral":                {text: "llama", defaults: voxtralDefaults + `, "num_hidden_layers": 30, "rope_theta": 1e8`},
	"voxtral_realtime":       {text: "voxtral_realtime", defaults: voxtralDefaults + `, "num_hidden_layers": 26, "rope_theta": 1e6, "sliding_window": 8192`},

	"internvl_chat minicpmv4_6 video_llama_3": {},
})

const (
	glmASRDefaults = `"hidden_size": 2048, "num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 4,
		"max_position_embeddings": 8192, "rope_parameters": {"rope_theta": 1e4}`
	voxtralDefaults = `"hidden_size": 3072, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 131072`
)

// byType gives a row to each of the types that its key lists.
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
	file      object
	name      string  // its key in the table of models
	modelType value   // where the file gives or implies that name
	nested    bool    // it is not the top level
	foreign   bool    // a class that is not known wraps it
	outer     object  // the level above, unless its class is known to keep no text keys there
	wrapper   wrapper // what the classes around it add
}

// maxNesting is one more than the depth of any known wrapper's text model.
const maxNesting = 3

func findTextModel(top object) textModel {
	t := textModel{file: top, outer: top.empty()}
	t.name, t.modelType = typeOf(top)
	for range maxNesting {
		w, listed := wrappers[t.name]
		_, isModel := models[t.name]
		inner := t.file.get("")
		for _, key := range nestingKeys {
			inner = inner.and(t.file.get(key))
		}
		if inner = inner.or(t.file.get(w.key)); !inner.present() {
			if w.flat {
				t.name = w.text
			} else if listed && !isModel {
				t.file.get(cmp.Or(w.key, nestingKeys[0])).must("be an object")
			}
			break
		}

		if t.outer = t.file; listed {
			t.outer = t.file.empty()
		}
		t.file, t.nested, t.foreign = inner.object(), true, !listed && !isModel
		t.wrapper = wrapper{defaults: w.defaults, spans: w.spans || t.wrapper.spans, beyond: cmp.Or(w.beyond, t.wrapper.beyond)}
		name, modelType := typeOf(t.file)
		if _, innerIsModel := models[name]; isModel && innerIsModel && !listed && name != t.name {
			modelType.conflicts(t.modelType)
		}
		if name == "" || w.forced {
			t.name = cmp.Or(w.text, t.name)
		} else {
			t.name, t.modelType = name, modelType
		}
	}
	if t.name == "deepseek_v2" && !t.file.get("use_mla").flag(true) {
		t.name = "deepseek" // DeepSeek-VL2's code then uses Llama's attention
	}
	return t
}

// untyped holds the architectures whose published files have no model_type.
var untyped = map[string]string{"MiniCPMForCausalLM": "minicpm", "MiniCPM3ForCausalLM": "minicpm3"}

// typeOf returns the name by which the tables know an object's type, or "".
func typeOf(o object) (string, value) {
	v := o.get("model_type")
	if v.present() && !v.is(`""`) {
		name := v.text()
		if _, whole := models[name]; whole {
			return name, v
		}
		if name == "exaone4_5_text" {
			return "exaone4", v
		}
		return strings.TrimSuffix(strings.TrimSuffix(name, "_text_model"), "_text"), v
	}
	for architecture, name := range untyped {
		if a := o.get("architectures"); a.is(`["` + architecture + `"]`) {
			return name, a
		}
	}
	return "", v
}
