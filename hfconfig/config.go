package hfconfig

import (
	"fmt"
	"slices"

	"github.com/gorgonia-rope/rope"
)

// A config is the text model's part of a file, with the facts of its class.
type config struct {
	doc *document
	textModel
	model
	defaults []object // the first that has a key decides
	pairing  rope.Pairing

	// One or both of these hold the parameters.
	shared   object // for every layer type
	mapping  object // an object, or null, under the name of each layer type
	assumed  bool   // they are the class's, since the file has none
	replaced object // rope_parameters, where rope_scaling took its place

	layers    []layer
	types     []string             // of the layers, sorted
	rotations map[string]*rotation // by layer.variant, for those that rotate
}

// newConfig reads a file up to the rotation of each layer. The pairing may be nil.
func newConfig(file []byte, pairing *rope.Pairing) (*config, error) {
	top, err := decode(file)
	if err != nil {
		return nil, err
	}
	c := &config{doc: top.doc, textModel: findTextModel(top)}
	for _, step := range []func(){
		func() { c.readModel(pairing != nil) },
		func() { c.readPairing(pairing) },
		c.readStack,
		c.readParameters,
		c.readRotations,
		c.refuseStrangeKeys,
	} {
		if step(); c.doc.err != nil {
			return nil, c.doc.err
		}
	}
	return c, nil
}

// get returns the value of a key under either of its names, or else its default.
func (c *config) get(key string) value {
	var v value
	switch alias, aliased := c.aliases[key]; {
	case !aliased:
		v = c.file.get(key)
	case alias == "":
		v = value{doc: c.doc, key: c.file.prefix + key}
	default:
		v = c.file.get(alias).and(c.file.get(key))
	}
	for _, o := range c.defaults {
		if !v.present() && o.has(key) {
			v.raw, v.assumed = o.get(key).raw, true
			break
		}
	}
	return v
}

// nullable is get for a key whose null means "none", and not the default.
func (c *config) nullable(key string) value {
	if alias, aliased := c.aliases[key]; c.file.has(alias) || c.file.has(key) && (!aliased || alias != "") {
		return c.get(key).stated()
	}
	return c.get(key)
}

// require fails unless each key is missing, or has the value that members gives it.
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

// readModel looks up the class, and its defaults.
func (c *config) readModel(acceptUnknown bool) {
	m, known := models[c.name]
	switch why, refused := unsupported[c.name]; {
	case known:
	case refused:
		c.modelType.refuse(why)
	case slices.Contains(neverRotated, c.name):
		c.doc.fail(noRotation(c.modelType))
	case slices.Contains(classics, c.name):
		c.refuseClassic()
	case acceptUnknown:
		m.class = unknownClass
		m.latent = c.file.get("qk_rope_head_dim").present()
	default:
		c.doc.fail(fmt.Errorf("%s is %s, an %w; if its code rotates as Llama or GPT-J does, "+
			"pass rope.Halves or rope.Adjacent to hfconfig.ParseWithPairing", c.modelType.key, c.modelType, ErrUnknownModel))
	}
	c.model = m
	for _, members := range []string{c.wrapper.defaults, m.row.members(), m.defaults} {
		c.defaults = append(c.defaults, c.doc.literal("default ", members))
	}
	if c.exists != nil {
		if reason, ok := c.exists(c); !ok {
			c.doc.fail(noRotation(reason))
		}
	}
	c.require(c.requires, "hfconfig reads")
	if dim := c.file.get("dim"); dim.present() && !c.file.has("hidden_size") {
		dim.refuse("the file has the keys of a params.json, whose weights may pair otherwise than in transformers")
	}
}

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
		if v := traditional.or(c.get(c.pairingKey)); c.unknown && v.present() && v.flag(false) != (*given == rope.Adjacent) {
			v.must(fmt.Sprintf("agree with the pairing given, %v", *given))
		}
	case adjacent || traditional.flag(false):
		c.pairing = rope.Adjacent
	default:
		c.pairing = rope.Halves
	}
}
