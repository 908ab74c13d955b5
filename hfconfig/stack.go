package hfconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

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

// attends reports whether layers of a type have self-attention. "mamba" is an older name.
func attends(layerType string) bool {
	return !slices.Contains([]string{linearAttention, crossAttention, convolution, noAttention, "mamba"}, layerType)
}

// A layer is one place in a model's stack.
type layer struct {
	kind    string           // its type
	off     string           // the key that keeps this one from rotating, if any
	own     map[string]value // keys that it has values of its own for
	variant string           // the same for layers that are alike
}

// get returns what a key holds for this layer.
func (l layer) get(c *config, key string) value {
	if v, ok := l.own[key]; ok {
		return v
	}
	return c.get(key)
}

func (l *layer) set(key string, v value) {
	if l.own == nil {
		l.own = make(map[string]value)
	}
	l.own[key] = v
}

// readStack finds the type of each layer, and what it does differently.
func (c *config) readStack() {
	listed := c.get("layer_types")
	types := list(listed, value.text)
	count := c.get("num_hidden_layers")
	n := cmp.Or(len(types), len(c.get(c.countKey).items()))
	if n == 0 || count.stated().present() {
		// A model of the makers' own, or an unknown one, has no default.
		n = count.orNumber(1).integer(1, maxLayers)
	}
	if spare := len(types) - n; len(types) > 0 && (spare < 0 || spare > int(c.get("num_nextn_predict_layers").optional())) {
		listed.must(fmt.Sprintf("have an entry for each of the %d layers that %s gives", n, count.key))
		return
	}
	c.layers = slices.Repeat([]layer{{kind: fullAttention}}, n)
	if c.switchOff != nil {
		c.switchOff(c)
	}
	if len(types) == 0 && c.pattern != nil {
		c.pattern(c)
	}
	for i, t := range types[:min(n, len(types))] {
		c.layers[i].kind = t
	}
	if c.adjust != nil {
		c.adjust(c)
	}
	c.readPerLayerConfig()

	kinds, variants := make(map[string]bool), make(map[string]bool)
	for i := range c.layers {
		l := &c.layers[i]
		if l.kind == "attention" { // the older name
			l.kind = fullAttention
		}
		l.variant = l.describe()
		kinds[l.kind], variants[l.variant] = true, true
		if len(kinds) > maxLayerTypes {
			listed.must(fmt.Sprintf("name at most %d different types", maxLayerTypes))
			return
		}
		if len(variants) > maxVariants {
			c.doc.fail(fmt.Errorf("more than %d layers differ from each other, which is the limit", maxVariants))
			return
		}
	}
	c.types = slices.Sorted(maps.Keys(kinds))
}

func (l layer) describe() string {
	words := []string{strconv.Quote(l.kind), l.off}
	for _, key := range slices.Sorted(maps.Keys(l.own)) {
		words = append(words, key, string(l.own[key].raw))
	}
	return strings.Join(words, " ")
}

// acceptedTypes returns the layer types that a caller may ask for. The two usual
// ones are always among them, since older files mix them without naming them.
func (c *config) acceptedTypes() []string {
	return append([]string{fullAttention, slidingAttention}, c.types...)
}

// listsTypes reports whether the file or its class tells the layers' types.
func (c *config) listsTypes() bool { return c.pattern != nil || len(c.get("layer_types").items()) > 0 }

var attentionWords = []string{"head", "window", "rope", "rotary", "attn", "attention", "hidden_size", "skip"}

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
				c.layers[i].set(key, own.get(key))
			}
		}
		own.refuseUnread(func(key string) bool { return mentions(key, attentionWords) }, "this model_type does not read it for a single layer")
	}
}

// eachLayer calls f with each layer's entry in a list, unless the list is missing or empty.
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

// mark gives a type to the layers that pick selects by their index.
func (c *config) mark(kind string, pick func(i int) bool) {
	for i := range c.layers {
		if pick(i) {
			c.layers[i].kind = kind
		}
	}
}

// setAll gives the layers of a type their own value of a key. The value is a
// count, and is written anew so that a long spelling is not copied to each.
func (c *config) setAll(kind, key string, v value) {
	if !v.present() {
		return
	}
	v = v.derived(v.key, float64(v.count()))
	for i := range c.layers {
		if c.layers[i].kind == kind {
			c.layers[i].set(key, v)
		}
	}
}
