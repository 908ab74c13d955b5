package hfconfig

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorgonia-rope/rope"
)

// A config is the text model's part of a file, with the facts of its class.
type config struct {
	object
	modelType string
	model     model
	pairing   rope.Pairing

	// One or both of these hold the parameters.
	shared  object // for every layer type
	mapping object // an object, or null, under the name of each layer type

	layers layers
}

// newConfig reads what all layer types share. The pairing may be nil.
func newConfig(file []byte, pairing *rope.Pairing) (*config, error) {
	top, err := decode(file)
	if err != nil {
		return nil, err
	}
	c := &config{object: top}
	text := top.get("text_config")
	if text.present() {
		c.object = text.object()
	}
	c.readModel(c.get("model_type").or(top.get("model_type")), pairing)
	if !text.present() {
		// Only a nested config is saved without the sizes that equal its class's.
		c.model.size.hidden, c.model.size.heads = 0, 0
	}
	if alibi := c.get("alibi"); c.model.alibi && alibi.flag(false) {
		c.doc.fail(noRotation(alibi))
	}
	c.readLayers()
	c.readParameters()
	return c, c.doc.err
}

func noRotation(reason value) error {
	return fmt.Errorf("%s is %s: %w", reason.key, reason, ErrNoRotation)
}

// readModel looks up the class and settles the pairing.
func (c *config) readModel(modelType value, pairing *rope.Pairing) {
	if modelType.present() || pairing == nil {
		c.modelType = strings.TrimSuffix(modelType.text(), "_text")
	}
	m, known := models[c.modelType]
	switch {
	case known:
		if m.base == 0 {
			m.base = 10000
		}
	case slices.Contains(withoutRotation, c.modelType):
		c.doc.fail(noRotation(modelType))
	case pairing == nil:
		c.doc.fail(fmt.Errorf("%s is %s, an %w, and the pairing is not in the file; if the model uses RoPE, "+
			"pass rope.Halves or rope.Adjacent to hfconfig.ParseWithPairing", modelType.key, modelType, ErrUnknownModel))
	default:
		m = c.unknownModel()
	}
	if m.keys == nil {
		m.keys = &usualKeys
	}
	c.model = m

	switch {
	case pairing != nil:
		c.pairing = *pairing
	case m.adjacent && (!m.switchable || c.get("rope_interleave").flag(true)):
		c.pairing = rope.Adjacent
	default:
		c.pairing = rope.Halves
	}
}

// classKeys are keys that bear on the rotation in a way that only a class knows.
var classKeys = []string{
	"compress_rope_theta", "global_head_dim", "global_rope_theta", "kv_channels", "local_rope_theta", "mrope_section", "no_rope_layer_interval",
	"no_rope_layers", "per_layer_config", "rope_local_base_freq", "rope_pct", "rope_ratio", "rotary_emb_base",
	"rotary_emb_fraction", "rotary_pct", "rotary_percentage",
}

// unknownModel returns a class without defaults that reads every key whose
// meaning is the same wherever it appears.
func (c *config) unknownModel() model {
	m := model{unknown: true, fraction: 1, keys: rotaryDimKeys, queryScale: true, alibi: true}
	if c.get("qk_rope_head_dim").present() {
		m.latent = new(latent)
	}
	refuseClassKeys(c.object)
	return m
}

// refuseClassKeys keeps an unknown model from being read as a plainer one than it is.
func refuseClassKeys(o object) {
	for _, key := range classKeys {
		if v := o.get(key); v.present() {
			v.must("be absent for an unknown model_type; set model_type to a known one that reads it in the same way")
		}
	}
}

// readParameters finds the parameter object, or the object of each layer type.
func (c *config) readParameters() {
	k := c.model.keys
	parameters := c.get(k.parameters)
	if c.model.params != "" {
		parameters = parameters.or(value{c.doc, parameters.key, []byte(c.model.params)})
	}
	c.shared = c.get(k.scaling).object()
	if len(c.shared.fields) == 0 {
		c.shared = parameters.object()
	} else if c.model.kinds != nil {
		// These classes lay rope_scaling over their mapping and do not replace it.
		if o := parameters.object(); c.isMapping(o) {
			c.mapping = o
		}
	}
	if c.isMapping(c.shared) {
		c.mapping, c.shared = c.shared, c.shared.empty()
	}
	for _, key := range slices.Sorted(maps.Keys(c.shared.fields)) {
		// Passing over this as an unknown key would drop a layer type's parameters.
		if v := c.shared.get(key); strings.HasSuffix(key, "_attention") && bytes.HasPrefix(v.raw, []byte("{")) {
			v.must("belong to a type that layer_types lists")
		}
	}
	if c.model.mappingOnly && (c.mapping.fields == nil || len(c.shared.fields) > 0) {
		c.doc.fail(fmt.Errorf("%s must hold one object for each layer type", c.shared.name()))
	}
}

func (c *config) isMapping(o object) bool {
	return slices.ContainsFunc(c.layers.accepted(), o.has)
}
