package hfconfig

import "slices"

// NeedRecording returns the types that Layers accepts and transformers can run.
func NeedRecording() []string {
	return slices.DeleteFunc(ModelTypes(), func(name string) bool {
		// transformers lacks these two, which are other names for deepseek_v3 and for qwen3_vl's text model.
		return models[name].whyNoLayers != "" || models[name].remoteCode || name == "kimi_k2" || name == "qwen3_asr"
	})
}
