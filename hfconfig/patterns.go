package hfconfig

import (
	"fmt"
	"slices"
)

// A layerRule changes c.layers. Before the first rule, every layer is full attention with RoPE.
type layerRule func(c *config)

// lastIsFull keeps the last of every period layers as full attention, and gives the rest the other
// type. If key is not empty, it names the key that overrides the period.
func lastIsFull(period float64, key, other string) layerRule {
	return func(c *config) {
		n := c.get(key).orNumber(period).count()
		c.setType(other, func(i int) bool { return (i+1)%n != 0 })
	}
}

// firstIsFull is like lastIsFull, but keeps the first of every period layers.
func firstIsFull(period float64, key, other string) layerRule {
	return func(c *config) {
		n := c.get(key).orNumber(period).count()
		c.setType(other, func(i int) bool { return i%n != 0 })
	}
}

func allOfType(layerType string) layerRule {
	return func(c *config) { c.setType(layerType, func(int) bool { return true }) }
}

// listedIn gives layerType to the layers whose indices are listed under key, and other to the rest.
func listedIn(key, layerType, other string) layerRule {
	return func(c *config) {
		allOfType(other)(c)
		for _, i := range list(c.get(key), value.index) {
			if i < len(c.layers) {
				c.layers[i].layerType = layerType
			}
		}
	}
}

// ifWindow applies a rule only if the model has a sliding window.
func ifWindow(r layerRule) layerRule {
	return func(c *config) {
		if c.windowOf(layer{}).present() {
			r(c)
		}
	}
}

func qwen2Pattern(c *config) {
	first := c.get("max_window_layers").index()
	c.setType(slidingAttention, func(i int) bool { return i >= first })
}

func qwen2MoEPattern(c *config) {
	end := c.get("max_window_layers").index()
	c.setType(slidingAttention, func(i int) bool { return i%2 == 0 && i < end })
}

func lfm2Pattern(c *config) {
	if c.get("full_attn_idxs").present() {
		listedIn("full_attn_idxs", fullAttention, convolution)(c)
	}
}

func makeLastLayerFull(c *config) { c.layers[len(c.layers)-1].layerType = fullAttention }

func olmoHybridPattern(c *config) {
	lastIsFull(4, "", linearAttention)(c)
	if len(c.layers) < 4 {
		makeLastLayerFull(c)
	}
}

func neoMMEPattern(c *config) {
	lastIsFull(6, "", slidingAttention)(c)
	makeLastLayerFull(c)
}

func recurrentGemmaPattern(c *config) {
	v := c.get("block_types")
	cycle := list(v, value.name)
	if len(cycle) == 0 {
		v.must("name a type")
		return
	}
	c.setType(linearAttention, func(i int) bool { return cycle[i%len(cycle)] != "attention" })
}

func zamba2Pattern(c *config) {
	hybrid := []int{6, 12, 18, 24, 30, 36, 42, 47, 51}
	allOfType(linearAttention)(c)
	c.setType(hybridAttention, func(i int) bool { return slices.Contains(hybrid, i) })
}

// noRopeLayers reads no_rope_layers for Llama 4 and SmolLM3. Despite the name, 1 means that the
// layer has RoPE, and 0 that it has none. Both models derive their layer types from the result.
func noRopeLayers(c *config) {
	key := c.file.prefix + "no_rope_layers"
	if c.eachLayer("no_rope_layers", func(l *layer, on value) {
		if !on.flag(false) {
			l.noRoPEKey = key
		}
	}) {
		return
	}
	n := c.get("no_rope_layer_interval").orNumber(4).count()
	for i := n - 1; i < len(c.layers); i += n {
		c.layers[i].noRoPEKey = key
	}
}

func llama4Pattern(c *config) {
	c.setType(chunkedAttention, func(i int) bool { return c.layers[i].noRoPEKey == "" })
}

func smolLM3Pattern(c *config) {
	c.setType(slidingAttention, func(i int) bool { return c.layers[i].noRoPEKey != "" })
}

// layerBases reads layer_rope_theta, which has a base for each layer, or 0 for no RoPE. It stores
// each base as the layer's override of key, and reports whether the file has the list.
func layerBases(c *config, key string) (listed bool) {
	return c.eachLayer("layer_rope_theta", func(l *layer, base value) {
		if base.nonNegative() == 0 {
			l.noRoPEKey = c.file.prefix + "layer_rope_theta"
		} else {
			l.override(key, base)
		}
	})
}

func graniteBases(c *config) { layerBases(c, "layer_rope_theta") }

// museBases turns RoPE off in Muse Glimmer's full layers, which by default are every fourth counted
// from the end. The model has a single base, so any base in layer_rope_theta must equal it.
func museBases(c *config) {
	if !layerBases(c, duplicateBase) {
		for i := len(c.layers) - 1; i >= 0; i -= 4 {
			c.layers[i].noRoPEKey = c.file.prefix + "layer_rope_theta"
		}
	}
}

func musePattern(c *config) {
	c.setType(slidingAttention, func(i int) bool { return (len(c.layers)-1-i)%4 != 0 })
}

// densePrefix returns the number of dense layers with which Cohere 2 MoE starts, and the period of
// full attention among them.
func densePrefix(c *config) (layers, period int) {
	return int(c.get("first_k_dense_replace").nonNegative()), c.get("prefix_dense_sliding_window_pattern").orNumber(1).count()
}

func cohere2MoEPattern(c *config) {
	dense, densePeriod := densePrefix(c)
	period := c.get("sliding_window_pattern").orNumber(4).count()
	c.setType(slidingAttention, func(i int) bool {
		if i < dense {
			return (i+1)%densePeriod != 0
		}
		return (i-dense+1)%period != 0
	})
}

// cohere2MoELayers turns RoPE off in the full layers. The exception is a dense layer when the period
// of the dense layers is 1.
func cohere2MoELayers(c *config) {
	dense, period := densePrefix(c)
	mlps := list(c.get("mlp_layer_types"), value.name)
	for i := range c.layers {
		isDense := len(mlps) == 0 && i < dense || i < len(mlps) && mlps[i] == "dense"
		if l := &c.layers[i]; l.layerType != slidingAttention && (!isDense || period != 1) {
			l.noRoPEKey = c.modelType.key
		}
	}
}

// gemma4Layers makes the last layer full attention, and gives the full layers their wider heads.
func gemma4Layers(c *config) {
	makeLastLayerFull(c)
	if c.file.has("per_layer_config") {
		return
	}
	c.overrideForType(fullAttention, "head_dim", c.get("global_head_dim").orNumber(512))
	if c.get("attention_k_eq_v").flag(false) {
		c.overrideForType(fullAttention, "num_key_value_heads", c.get("num_global_key_value_heads"))
	}
}

func lagunaLayers(c *config) {
	c.eachLayer("num_attention_heads_per_layer", func(l *layer, heads value) { l.override("num_attention_heads", heads) })
}

func mimoPattern(c *config) {
	c.setType(slidingAttention, func(i int) bool { return i != 0 && (i+1)%6 != 0 })
}

// mimoLayers doubles the number of key heads in the sliding layers. The model's original code reads
// some settings from keys that transformers ignores, so those keys must agree with what transformers does.
func mimoLayers(c *config) {
	keyHeads := c.get("num_key_value_heads")
	doubled := keyHeads.derived("twice "+keyHeads.key, 2*float64(keyHeads.count()))
	c.overrideForType(slidingAttention, "num_key_value_heads", doubled.merge(c.get("swa_num_key_value_heads")))
	for _, key := range []string{"num_attention_heads", "head_dim", "v_head_dim"} {
		c.get(key).merge(c.get("swa_" + key))
	}
	c.eachLayer("hybrid_layer_pattern", func(l *layer, slides value) {
		if slides.flag(false) != (l.layerType == slidingAttention) {
			slides.must(fmt.Sprintf("agree with layer_types, stated or by default, by which the layer is %.60s", l.layerType))
		}
	})
}

// step3Layers reads the bases and fractions that are listed layer by layer, and the number of heads
// in the sliding layers.
func step3Layers(c *config) {
	if c.get("rope_theta").isList() {
		c.eachLayer("rope_theta", func(l *layer, base value) { l.override("rope_theta", base) })
	}
	c.eachLayer("partial_rotary_factors", func(l *layer, fraction value) { l.override("partial_rotary_factor", fraction) })
	if !c.file.has("per_layer_config") {
		heads := c.get("num_sliding_attention_heads").or(c.get("attention_other_setting.num_attention_heads"))
		c.overrideForType(slidingAttention, "num_attention_heads", heads)
	}
}

func minimaxM3Pattern(c *config) {
	c.eachLayer("sparse_attention_config.sparse_attention_freq", func(l *layer, sparse value) {
		if sparse.flag(false) {
			l.layerType = "minimax_m3_sparse"
		}
	})
}

const (
	lightCompression = "compressed_sparse_attention"
	heavyCompression = "heavily_compressed_attention"
)

func deepSeek4Pattern(c *config) {
	typeOfRatio := map[int]string{0: slidingAttention, 4: lightCompression, 128: heavyCompression}
	if !c.eachLayer("compress_ratios", func(l *layer, ratio value) {
		if l.layerType = typeOfRatio[ratio.index()]; l.layerType == "" {
			ratio.must("be 0, 4 or 128")
		}
	}) {
		allOfType(heavyCompression)(c)
		c.setType(lightCompression, func(i int) bool { return i > 1 && i%2 == 1 })
	}
}

// nemotronNASLayers reads block_configs, in which an architecture search has chosen each layer's attention.
func nemotronNASLayers(c *config) {
	heads := c.get("num_attention_heads").count()
	c.eachLayer("block_configs", func(l *layer, block value) {
		a := block.object().get("attention").object()
		if a.get("no_op").flag(false) || a.get("replace_with_linear").flag(false) {
			l.layerType = noAttention
			return
		}
		group := a.get("n_heads_in_group")
		l.override("num_key_value_heads", group.derived("num_attention_heads / "+group.key, float64(heads)/float64(group.count())))
		for _, key := range []string{"window_length", "num_sink_tokens"} {
			if v := a.get(key); v.present() {
				v.refuse("hfconfig does not read the window or the sink tokens of a single block")
			}
		}
	})
}

// ropeOnlyIf turns RoPE off in every layer, unless key has the JSON value want.
func ropeOnlyIf(key, want string) layerRule {
	return func(c *config) {
		if v := c.get(key); !v.is(want) {
			c.disableAllRoPE(v.key)
		}
	}
}

// noRoPEIfNullBase turns RoPE off in every layer if the file has a rope_theta of null.
func noRoPEIfNullBase(c *config) {
	for _, o := range []object{c.get("rope_scaling").object(), c.get("rope_parameters").object(), c.file} {
		if o.has("rope_theta") {
			if v := o.get("rope_theta"); !v.present() {
				c.disableAllRoPE(v.key)
			}
			return
		}
	}
}

func (c *config) disableAllRoPE(key string) {
	for i := range c.layers {
		c.layers[i].noRoPEKey = key
	}
}

func qwen4Pattern(c *config) {
	allOfType("qwen_sparse_attention")(c)
	lastIsFull(4, "full_attention_interval", linearAttention)(c)
}
