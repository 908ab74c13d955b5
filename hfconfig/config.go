package hfconfig

import (
	"fmt"
	"slices"

	"github.com/gorgonia-rope/rope"
)

// A config is the text model's part of a config.json, together with what is known about its
// model type. Reading one has these steps:
//
//   - decode the JSON (document.go and value.go), and find the text model in it (wrappers.go);
//   - look up the model type's class and defaults (models.go, families.go and class.go);
//   - work out the type of each layer (layertypes.go and patterns.go);
//   - find the RoPE parameters (parameters.go), and turn them into options (rotation.go);
//   - refuse keys that were not read but might matter (unknown.go).
//
// Layers then adds the heads, the mask and the scale (layers.go).
type config struct {
	doc *document
	textModel
	model
	defaults []object // in order of priority
	pairing  rope.Pairing

	// The RoPE parameters are the content of rope_scaling or rope_parameters. They are shared
	// by all layers, or given for each layer type, or both.
	sharedParams   object
	perTypeParams  object // maps a layer type to its parameters, or to null for no RoPE
	defaultParams  bool   // the parameters are the class's defaults, because the file has none
	replacedParams object // the content of rope_parameters, if rope_scaling has replaced it

	layers     []layer
	layerTypes []string             // the distinct types of the layers, sorted
	rotations  map[string]*rotation // by layer.signature; nil for a layer without RoPE
}

// newConfig reads a file, as far as the rotation of each layer. pairing is nil unless the
// caller overrides it.
func newConfig(file []byte, pairing *rope.Pairing) (*config, error) {
	top, err := decode(file)
	if err != nil {
		return nil, err
	}
	c := &config{doc: top.doc, textModel: findTextModel(top)}
	for _, step := range []func(){
		func() { c.readModel(pairing != nil) },
		func() { c.readPairing(pairing) },
		c.readLayerTypes,
		c.readParameters,
		c.readRotations,
		c.refuseSuspiciousKeys,
	} {
		if step(); c.doc.err != nil {
			return nil, c.doc.err
		}
	}
	return c, nil
}

// get returns the value of a key or of its alias. If the file has neither, it returns the default.
func (c *config) get(key string) value {
	var v value
	switch alias, aliased := c.aliases[key]; {
	case !aliased:
		v = c.file.get(key)
	case alias == "":
		v = value{doc: c.doc, key: c.file.prefix + key}
	default:
		v = c.file.get(alias).merge(c.file.get(key))
	}
	for _, o := range c.defaults {
		if !v.present() && o.has(key) {
			v.raw, v.isDefault = o.get(key).raw, true
			break
		}
	}
	return v
}

// nullable is like get, for a key whose null means "none" rather than "use the default".
func (c *config) nullable(key string) value {
	if alias, aliased := c.aliases[key]; c.file.has(alias) || c.file.has(key) && (!aliased || alias != "") {
		return c.get(key).explicit()
	}
	return c.get(key)
}

// require records an error if the file has a key of members with a different value. reader is
// the subject and verb for the message, such as "hfconfig reads".
func (c *config) require(members, reader string) {
	wanted := c.doc.literal("", members)
	for _, key := range wanted.keys() {
		if v, want := c.file.get(key), string(wanted.fields[key]); v.present() && !v.is(want) {
			v.refuse(fmt.Sprintf("for this model_type, %s only %s", reader, want))
		}
	}
}

func noRotation(reason value) error {
	return fmt.Errorf("%s is %s: %w", reason.key, reason, ErrNoRotation)
}

// readModel looks up the model type's class and defaults.
func (c *config) readModel(acceptUnknown bool) {
	m, known := models[c.name]
	switch why, refused := unsupported[c.name]; {
	case known:
	case refused:
		c.modelType.refuse(why)
	case slices.Contains(unusedRoPETypes, c.name):
		c.doc.fail(noRotation(c.modelType))
	case slices.Contains(nonRoPETypes, c.name):
		c.refuseNonRoPEType()
	case acceptUnknown:
		m.class = unknownClass
		m.latent = c.file.get("qk_rope_head_dim").present()
	default:
		c.doc.fail(fmt.Errorf("%s is %s, an %w; if its code rotates as Llama or GPT-J does, "+
			"pass rope.Halves or rope.Adjacent to hfconfig.ParseWithPairing", c.modelType.key, c.modelType, ErrUnknownModel))
	}
	c.model = m
	for _, members := range []string{c.wrapper.defaults, m.sizes.jsonMembers(), m.defaults} {
		c.defaults = append(c.defaults, c.doc.literal("default ", members))
	}
	if c.usesRoPE != nil {
		if reason, ok := c.usesRoPE(c); !ok {
			c.doc.fail(noRotation(reason))
		}
	}
	c.require(c.requires, "hfconfig reads")
	if dim := c.file.get("dim"); dim.present() && !c.file.has("hidden_size") {
		dim.refuse("the file has the keys of a params.json, whose weights may use another pairing than those for transformers")
	}
}

// readPairing sets the pairing. given is the caller's, or nil.
func (c *config) readPairing(given *rope.Pairing) {
	adjacent := c.adjacent
	if key := c.pairingKey; c.file.has(key) && key != "" {
		adjacent = c.get(key).flag(false)
	}
	traditional := c.get("rope_traditional") // mlx-lm's switch
	if adjacent && !traditional.flag(true) {
		traditional.refuse("this model_type pairs adjacent channels, and mlx-lm would pair halves")
	}
	switch {
	case given != nil:
		c.pairing = *given
		if v := traditional.or(c.get(c.pairingKey)); c.unknownType && v.present() && v.flag(false) != (*given == rope.Adjacent) {
			v.must(fmt.Sprintf("agree with the pairing given, %v", *given))
		}
	case adjacent || traditional.flag(false):
		c.pairing = rope.Adjacent
	default:
		c.pairing = rope.Halves
	}
}
