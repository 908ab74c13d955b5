package hfconfig

import (
	"fmt"
	"slices"
)

// A rule changes c.layers, which start as full attention that rotates.
type rule func(c *config)

// lastOf makes the last of every period layers full attention, and the rest of
// another kind. The key, if there is one, overrides the period.
func lastOf(period float64, key, other string) rule {
	return func(c *config) {
		n := c.get(key).orNumber(period).count()
		c.mark(other, func(i int) bool { return (i+1)%n != 0 })
	}
}

// firstOf is lastOf for the first of every period layers.
func firstOf(period float64, key, other string) rule {
	return func(c *config) {
		n := c.get(key).orNumber(period).count()
		c.mark(other, func(i int) bool { return i%n != 0 })
	}
}

func all(kind string) rule {
	return func(c *config) { c.mark(kind, func(int) bool { return true }) }
}

// listedIn gives one kind to the layers whose indices a key lists, and another to the rest.
func listedIn(key, kind, other string) rule {
	return func(c *config) {
		all(other)(c)
		for _, i := range list(c.get(key), value.index) {
			if i < len(c.layers) {
				c.layers[i].kind = kind
			}
		}
	}
}

// ifWindow applies a rule only to a model that has a window.
func ifWindow(r rule) rule {
	return func(c *config) {
		if c.windowOf(layer{}).present() {
			r(c)
		}
	}
}

func qwen2Pattern(c *config) {
	first := c.get("max_window_layers").index()
	c.mark(slidingAttention, func(i int) bool { return i >= first })
}

func qwen2MoEPattern(c *config) {
	end := c.get("max_window_layers").index()
	c.mark(slidingAttention, func(i int) bool { return i%2 == 0 && i < end })
}

func lfm2Pattern(c *config) {
	if c.get("full_attn_idxs").present() {
		listedIn("full_attn_idxs", fullAttention, convolution)(c)
	}
}

func endsFull(c *config) { c.layers[len(c.layers)-1].kind = fullAttention }

func olmoHybridPattern(c *config) {
	lastOf(4, "", linearAttention)(c)
	if len(c.layers) < 4 {
		endsFull(c)
	}
}

func neoMMEPattern(c *config) {
	lastOf(6, "", slidingAttention)(c)
	endsFull(c)
}

func recurrentGemmaPattern(c *config) {
	v := c.get("block_types")
	cycle := list(v, value.text)
	if len(cycle) == 0 {
		v.must("name a type")
		return
	}
	c.mark(linearAttention, func(i int) bool { return cycle[i%len(cycle)] != "attention" })
}

func zamba2Pattern(c *config) {
	hybrid := []int{6, 12, 18, 24, 30, 36, 42, 47, 51}
	all(linearAttention)(c)
	c.mark(hybridAttention, func(i int) bool { return slices.Contains(hybrid, i) })
}

// Llama 4 and SmolLM3 leave layers unrotated by no_rope_layers, in which 1 means
// that the layer does rotate, and derive the layers' types from that.

func noRopeLayers(c *config) {
	key := c.file.prefix + "no_rope_layers"
	if c.eachLayer("no_rope_layers", func(l *layer, on value) {
		if !on.flag(false) {
			l.off = key
		}
	}) {
		return
	}
	n := c.get("no_rope_layer_interval").orNumber(4).count()
	for i := n - 1; i < len(c.layers); i += n {
		c.layers[i].off = key
	}
}

func llama4Pattern(c *config) {
	c.mark(chunkedAttention, func(i int) bool { return c.layers[i].off == "" })
}

func smolLM3Pattern(c *config) {
	c.mark(slidingAttention, func(i int) bool { return c.layers[i].off != "" })
}

// layerBases reads layer_rope_theta, in which 0 means no rotation, as the layers' key.
func layerBases(c *config, key string) (listed bool) {
	return c.eachLayer("layer_rope_theta", func(l *layer, base value) {
		if base.optional() == 0 {
			l.off = c.file.prefix + "layer_rope_theta"
		} else {
			l.set(key, base)
		}
	})
}

func graniteBases(c *config) { layerBases(c, "layer_rope_theta") }

// Muse Glimmer counts its full, unrotated layers from the end. It has one base,
// so those in layer_rope_theta can only repeat it.

func museBases(c *config) {
	if !layerBases(c, echoedBase) {
		for i := len(c.layers) - 1; i >= 0; i -= 4 {
			c.layers[i].off = c.file.prefix + "layer_rope_theta"
		}
	}
}

func musePattern(c *config) {
	c.mark(slidingAttention, func(i int) bool { return (len(c.layers)-1-i)%4 != 0 })
}

// Cohere 2 MoE starts with dense layers, which have a period of their own. Its
// full layers do not rotate, but for the dense ones when that period is 1.

func densePrefix(c *config) (layers, period int) {
	return int(c.get("first_k_dense_replace").optional()), c.get("prefix_dense_sliding_window_pattern").orNumber(1).count()
}

func cohere2MoEPattern(c *config) {
	dense, densePeriod := densePrefix(c)
	period := c.get("sliding_window_pattern").orNumber(4).count()
	c.mark(slidingAttention, func(i int) bool {
		if i < dense {
			return (i+1)%densePeriod != 0
		}
		return (i-dense+1)%period != 0
	})
}

func cohere2MoELayers(c *config) {
	dense, period := densePrefix(c)
	mlps := list(c.get("mlp_layer_types"), value.text)
	for i := range c.layers {
		isDense := len(mlps) == 0 && i < dense || i < len(mlps) && mlps[i] == "dense"
		if l := &c.layers[i]; l.kind != slidingAttention && (!isDense || period != 1) {
			l.off = c.modelType.key
		}
	}
}

// gemma4Layers gives the full layers, of which the last is always one, wider heads.
func gemma4Layers(c *config) {
	endsFull(c)
	if c.file.has("per_layer_config") {
		return
	}
	c.setAll(fullAttention, "head_dim", c.get("global_head_dim").orNumber(512))
	if c.get("attention_k_eq_v").flag(false) {
		c.setAll(fullAttention, "num_key_value_heads", c.get("num_global_key_value_heads"))
	}
}

func lagunaLayers(c *config) {
	c.eachLayer("num_attention_heads_per_layer", func(l *layer, heads value) { l.set("num_attention_heads", heads) })
}

func mimoPattern(c *config) {
	c.mark(slidingAttention, func(i int) bool { return i != 0 && (i+1)%6 != 0 })
}

// mimoLayers doubles the key heads of sliding layers. The makers' code reads from
// keys what transformers has fixed, so those must say the same.
func mimoLayers(c *config) {
	keyHeads := c.get("num_key_value_heads")
	doubled := keyHeads.derived("twice "+keyHeads.key, 2*float64(keyHeads.count()))
	c.setAll(slidingAttention, "num_key_value_heads", doubled.and(c.get("swa_num_key_value_heads")))
	for _, key := range []string{"num_attention_heads", "head_dim", "v_head_dim"} {
		c.get(key).and(c.get("swa_" + key))
	}
	c.eachLayer("hybrid_layer_pattern", func(l *layer, slides value) {
		if slides.flag(false) != (l.kind == slidingAttention) {
			slides.must(fmt.Sprintf("agree with layer_types, stated or by default, by which the layer is %.60s", l.kind))
		}
	})
}

// step3Layers reads lists with an entry for each layer, and the sliding layers' heads.
func step3Layers(c *config) {
	if c.get("rope_theta").isList() {
		c.eachLayer("rope_theta", func(l *layer, base value) { l.set("rope_theta", base) })
	}
	c.eachLayer("partial_rotary_factors", func(l *layer, share value) { l.set("partial_rotary_factor", share) })
	if !c.file.has("per_layer_config") {
		heads := c.get("num_sliding_attention_heads").or(c.get("attention_other_setting.num_attention_heads"))
		c.setAll(slidingAttention, "num_attention_heads", heads)
	}
}

func minimaxM3Pattern(c *config) {
	c.eachLayer("sparse_attention_config.sparse_attention_freq", func(l *layer, sparse value) {
		if sparse.flag(false) {
			l.kind = "minimax_m3_sparse"
		}
	})
}

const (
	lightCompression = "compressed_sparse_attention"
	heavyCompression = "heavily_compressed_attention"
)

func deepSeek4Pattern(c *config) {
	kinds := map[int]string{0: slidingAttention, 4: lightCompression, 128: heavyCompression}
	if !c.eachLayer("compress_ratios", func(l *layer, ratio value) {
		if l.kind = kinds[ratio.index()]; l.kind == "" {
			ratio.must("be 0, 4 or 128")
		}
	}) {
		all(heavyCompression)(c)
		c.mark(lightCompression, func(i int) bool { return i > 1 && i%2 == 1 })
	}
}

// nemotronNASLayers reads the blocks that a search has chosen one by one.
func nemotronNASLayers(c *config) {
	heads := c.get("num_attention_heads").count()
	c.eachLayer("block_configs", func(l *layer, block value) {
		a := block.object().get("attention").object()
		if a.get("no_op").flag(false) || a.get("replace_with_linear").flag(false) {
			l.kind = noAttention
			return
		}
		group := a.get("n_heads_in_group")
		l.set("num_key_value_heads", group.derived("num_attention_heads / "+group.key, float64(heads)/float64(group.count())))
		for _, key := range []string{"window_length", "num_sink_tokens"} {
			if v := a.get(key); v.present() {
				v.refuse("windows and sink tokens of single blocks are not read")
			}
		}
	})
}

// unless keeps every layer from rotating unless a key has a value.
func unless(key, want string) rule {
	return func(c *config) {
		if v := c.get(key); !v.is(want) {
			c.switchAllOff(v.key)
		}
	}
}

// nullBase keeps every layer from rotating if rope_theta is written as null.
func nullBase(c *config) {
	for _, o := range []object{c.get("rope_scaling").object(), c.get("rope_parameters").object(), c.file} {
		if o.has("rope_theta") {
			if v := o.get("rope_theta"); !v.present() {
				c.switchAllOff(v.key)
			}
			return
		}
	}
}

func (c *config) switchAllOff(key string) {
	for i := range c.layers {
		c.layers[i].off = key
	}
}

func qwen4Pattern(c *config) {
	all("qwen_sparse_attention")(c)
	lastOf(4, "full_attention_interval", linearAttention)(c)
}
