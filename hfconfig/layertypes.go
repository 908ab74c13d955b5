package hfconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The layer types, as layer_types names them.
const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
	chunkedAttention = "chunked_attention"
	linearAttention  = "linear_attention"
	crossAttention   = "cross_attention"
	hybridAttention  = "hybrid"
	hybridSliding    = "hybrid_sliding"
	convolution      = "conv"
	noAttention      = "no_attention"
)

// hasSelfAttention reports whether layers of a type have self-attention. "mamba" is an older name
// for linear_attention.
func hasSelfAttention(layerType string) bool {
	return !slices.Contains([]string{linearAttention, crossAttention, convolution, noAttention, "mamba"}, layerType)
}

// A layer holds what distinguishes one layer of a model from the others.
type layer struct {
	layerType string
	noRoPEKey string           // the key that turns RoPE off for this layer, or ""
	overrides map[string]value // the keys that have a different value in this layer
	signature string           // equal for layers whose other three fields are equal
}

// get returns the value of a key for this layer.
func (l layer) get(c *config, key string) value {
	if v, ok := l.overrides[key]; ok {
		return v
	}
	return c.get(key)
}

func (l *layer) override(key string, v value) {
	if l.overrides == nil {
		l.overrides = make(map[string]value)
	}
	l.overrides[key] = v
}

// readLayerTypes fills c.layers and c.layerTypes.
func (c *config) readLayerTypes() {
	listed := c.get("layer_types")
	types := list(listed, value.name)
	count := c.get("num_hidden_layers")
	n := cmp.Or(len(types), len(c.get(c.layerCountKey).items()))
	if n == 0 || count.explicit().present() {
		// A model with remote code, or of an unknown type, has no default number of layers. Parse
		// does not need it, so one layer will do. Layers reports that it is missing.
		n = count.orNumber(1).integer(1, maxLayers)
	}
	if extra := len(types) - n; len(types) > 0 && (extra < 0 || extra > int(c.get("num_nextn_predict_layers").nonNegative())) {
		listed.must(fmt.Sprintf("have an entry for each of the %d layers that %s gives", n, count.key))
		return
	}
	c.layers = slices.Repeat([]layer{{layerType: fullAttention}}, n)
	if c.disableRoPE != nil {
		c.disableRoPE(c)
	}
	if len(types) == 0 && c.pattern != nil {
		c.pattern(c)
	}
	for i, t := range types[:min(n, len(types))] {
		c.layers[i].layerType = t
	}
	if c.adjustLayers != nil {
		c.adjustLayers(c)
	}
	c.readPerLayerConfig()

	distinctTypes, signatures := make(map[string]bool), make(map[string]bool)
	for i := range c.layers {
		l := &c.layers[i]
		if l.layerType == "attention" { // an older name for full_attention
			l.layerType = fullAttention
		}
		l.signature = l.makeSignature()
		distinctTypes[l.layerType], signatures[l.signature] = true, true
		if len(distinctTypes) > maxLayerTypes {
			listed.must(fmt.Sprintf("name at most %d different types", maxLayerTypes))
			return
		}
		if len(signatures) > maxDistinctLayers {
			c.doc.fail(fmt.Errorf("more than %d layers differ from each other, which is the limit", maxDistinctLayers))
			return
		}
	}
	c.layerTypes = slices.Sorted(maps.Keys(distinctTypes))
}

func (l layer) makeSignature() string {
	words := []string{strconv.Quote(l.layerType), l.noRoPEKey}
	for _, key := range slices.Sorted(maps.Keys(l.overrides)) {
		words = append(words, key, string(l.overrides[key].raw))
	}
	return strings.Join(words, " ")
}

// acceptedTypes returns the layer types that a caller may pass to Parse. Full and sliding attention
// are always accepted, because older files use both without listing them.
func (c *config) acceptedTypes() []string {
	return append([]string{fullAttention, slidingAttention}, c.layerTypes...)
}

// listsTypes reports whether the layer types are known, from the file or from the class's pattern.
func (c *config) listsTypes() bool { return c.pattern != nil || len(c.get("layer_types").items()) > 0 }

// attentionWords are parts of the names of keys that may affect a layer's attention.
var attentionWords = []string{"head", "window", "rope", "rotary", "attn", "attention", "hidden_size", "skip"}

// readPerLayerConfig applies per_layer_config, which maps the index of a layer to its overrides.
func (c *config) readPerLayerConfig() {
	perLayer := c.get("per_layer_config").object()
	for _, index := range perLayer.keys() {
		i, err := strconv.Atoi(index)
		if err != nil || i < 0 || i >= len(c.layers) {
			c.doc.fail(fmt.Errorf("%s has the key %.60q, must have layer indices below %d", perLayer.name(), index, len(c.layers)))
			return
		}
		own := perLayer.get(index).object()
		for _, key := range c.perLayerKeys {
			if own.has(key) {
				c.layers[i].override(key, own.get(key))
			}
		}
		own.refuseUnread(func(key string) bool { return mentions(key, attentionWords) },
			"this model_type does not read it for a single layer")
	}
}

// eachLayer calls f with each layer and its entry in the list under key. It reports false, without
// calling f, if the list is missing or empty.
func (c *config) eachLayer(key string, f func(*layer, value)) (listed bool) {
	v := c.get(key)
	entries := v.items()
	if len(entries) == 0 {
		return false
	}
	if len(entries) < len(c.layers) {
		v.must(fmt.Sprintf("have an entry for each of the %d layers", len(c.layers)))
		return true
	}
	for i := range c.layers {
		f(&c.layers[i], entries[i])
	}
	return true
}

// setType sets the type of each layer whose index is selected.
func (c *config) setType(layerType string, selected func(i int) bool) {
	for i := range c.layers {
		if selected(i) {
			c.layers[i].layerType = layerType
		}
	}
}

// overrideForType overrides a key for all layers of a type. v must be a count. It is formatted
// again, so that a number written with many digits is not copied into every layer's signature.
func (c *config) overrideForType(layerType, key string, v value) {
	if !v.present() {
		return
	}
	v = v.derived(v.key, float64(v.count()))
	for i := range c.layers {
		if c.layers[i].layerType == layerType {
			c.layers[i].override(key, v)
		}
	}
}
