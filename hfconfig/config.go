package hfconfig

import (
	"fmt"
	"regexp"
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
func (c *config) require(members, why string) {
	wanted := c.doc.literal("", members)
	for _, key := range wanted.keys() {
		if v, want := c.file.get(key), string(wanted.fields[key]); v.present() && !v.is(want) {
			v.must(fmt.Sprintf("be %s %s", want, why))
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
		c.doc.fail(fmt.Errorf("%s is %s, which is not supported: %s", c.modelType.key, c.modelType, why))
	case slices.Contains(neverRotated, c.name):
		c.doc.fail(noRotation(c.modelType))
	case slices.Contains(classics, c.name):
		c.refuseClassic()
	case acceptUnknown:
		m.class = unknownClass
		m.latent = c.file.get("qk_rope_head_dim").present()
	case c.name == "":
		c.modelType.must("be a name")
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
	c.require(c.requires, "for this model_type")
	if !c.file.has("hidden_size") {
		c.require(`"dim": null`, "unless hidden_size is given: these are the keys of a params.json, whose weights may pair otherwise")
	}
}

// Patterns for the names of keys that may bear on the rotation.
var (
	rotaryKey = regexp.MustCompile(`(?i)(^|_)[a-z]{0,2}rope|rotary|theta|ntk|yarn|alibi|nope|xpos|logn|position_enc`)

	// In an unknown model, so may keys on the heads, on the order of layers and on the scores.
	strangeKey = regexp.MustCompile(`(?i)` + rotaryKey.String() +
		`|pos\w*_emb\w*_(type|scal)|pos_emb|interleav|head_(dim|size)|kv_channels|use_mla` +
		`|pattern|cross_attention_layers|per_layer_config|block_(configs|types?)|(attn|attention)_(layer(s|_ind|_ids|_per)|idxs|interval|every|chunk|config|type)` +
		`|(attn|attention|key|query|qk|softmax)_(multiplier|scal|temp)|^scale_attn|^mup_attn`)

	// These match, but belong to other parts of a model, or say nothing new.
	harmlessKey = regexp.MustCompile(`^(v|qk|index|linear|mamba|vision|audio)_\w*head_dim$|max_position_embeddings$`)
)

// refuseClassic fails for a type that has no RoPE in transformers, but that some
// makers have given one in their own code.
func (c *config) refuseClassic() {
	for _, o := range []object{c.file, c.file.get("attn_config").object()} {
		for _, key := range o.keys() {
			v := o.get(key)
			if key == "position_embedding_type" && rotaryKey.Match(v.raw[min(1, len(v.raw)):]) ||
				rotaryKey.MatchString(key) && key[:min(5, len(key))] != "alibi" && v.present() && !v.is("false") {
				c.doc.fail(fmt.Errorf("%s is %s, which does not rotate in transformers, but %.80s is %s: the model has code of its own, which is not known",
					c.modelType.key, c.modelType, v.key, v))
			}
		}
	}
	c.doc.fail(noRotation(c.modelType))
}

// refuseStrangeKeys keeps a model whose code is not in transformers from being
// read as a plainer one than it is.
func (c *config) refuseStrangeKeys() {
	switch {
	case c.unknown:
		if v := c.file.get("position_embedding_type"); !v.is(`"rope"`) {
			c.require(`"position_embedding_type": "rotary"`, "for an unknown model_type")
		}
		c.file.refuseUnread(matching(strangeKey), strangeRule)
		rotated := slices.DeleteFunc(slices.Clone(c.types), func(t string) bool { return !attends(t) })
		if len(rotated) > 1 && c.mapping.fields == nil {
			c.file.get("layer_types").must("name one type of attention, or each must have its rope_parameters: " +
				"an unknown model_type may rotate them differently")
		}
	case c.ownCode:
		c.file.refuseUnread(matching(rotaryKey), strangeRule)
	}
}

const strangeRule = "be absent: it may bear on the attention, and what this model's code does with it is not known"

func matching(pattern *regexp.Regexp) func(key string) bool {
	return func(key string) bool { return pattern.MatchString(key) && !harmlessKey.MatchString(key) }
}

func (c *config) readPairing(given *rope.Pairing) {
	adjacent := c.adjacent
	if key := c.pairingKey; c.file.has(key) && key != "" {
		adjacent = c.get(key).flag(false)
	}
	traditional := c.get("rope_traditional") // mlx-lm's switch
	if adjacent && !traditional.flag(true) {
		traditional.must("be true or absent, since this model pairs adjacent channels")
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
