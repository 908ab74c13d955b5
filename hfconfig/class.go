package hfconfig

import (
	"fmt"
	"strings"
)

// A model is what the code of a model type knows, and its files need not say.
type model struct {
	class
	row row
}

// A row holds a model type's defaults. Zero means that there is none.
type row struct {
	hidden, heads, keyHeads, headDim, layers, length, window, base float64

	more string // any others, as members of a JSON object
}

// members returns the defaults but for the base, as members of a JSON object.
func (r row) members() string {
	var members []string
	for key, x := range map[string]float64{
		"hidden_size": r.hidden, "num_attention_heads": r.heads, "num_key_value_heads": r.keyHeads, "head_dim": r.headDim,
		"num_hidden_layers": r.layers, "max_position_embeddings": r.length, "sliding_window": r.window,
	} {
		if x != 0 {
			members = append(members, fmt.Sprintf("%q: %.0f", key, x))
		}
	}
	if r.more != "" {
		members = append(members, r.more)
	}
	return strings.Join(members, ",")
}

// A class holds what the code of a family does. The zero value is Llama's.
type class struct {
	// The file.
	unknown  bool              // it stands in for a model type that the table lacks
	ownCode  bool              // the code is the makers', and may read keys that are not known here
	defaults string            // JSON members, after those of the row
	aliases  map[string]string // a second name for a key, or "" if the class does not read it
	requires string            // JSON members: the only values with which these keys can be read

	// exists, if it returns false, gives the key by which the model encodes positions in another way.
	exists func(*config) (value, bool)

	// The heads.
	latent       bool // they have a plain and a rotated slice, as in DeepSeek
	narrowValues bool // v_head_dim is read, as it is for latent heads
	splitsHidden bool // their width is hidden_size / num_attention_heads, which head_dim can only repeat
	doubleInput  bool // it is twice that
	nullableHead bool // a null head_dim selects the quotient, and not the default
	keyHeads     func(*config) value

	// The channels that rotate.
	adjacent       bool   // adjacent pairing, where the usual one is halves
	pairingKey     string // a flag that overrides that
	clockwise      bool
	partial        bool   // the fraction applies without a scaling too
	fractionKey    string // in place of the top-level partial_rotary_factor
	channelsKey    string // counts the rotated channels, unless the file states a fraction
	channelsUnread bool   // transformers ignores that key, so it must agree with the fraction
	rotatesTail    bool   // they are the last of a head
	axes           axes

	// The frequencies.
	baseKey        string            // in place of the top-level rope_theta
	echoKey        string            // a base that transformers 5 ignores and other code reads, so it must agree
	baseRatio      bool              // rope_ratio multiplies the base
	reordered      bool              // see reorderedFrequencies
	scalingNames   map[string]string // older names of scalings
	alpha          bool              // the dynamic scaling may have one
	factorKey      string            // names the dynamic scaling's factor, which is then 1 by default
	regimeScales   bool              // short_mscale and long_mscale are LongRoPE's attention factors
	unitYaRN       bool              // a YaRN for the whole model has an attention factor of 1
	stepped        bool              // use_dynamic_ntk and use_logn_attn act past seq_length
	kinds          map[string]kind   // layer types with settings of their own
	flatParameters bool              // in spite of its kinds, it reads one object for the whole model as Llama does
	mappingOnly    bool              // the parameters must be given for each layer type

	// The stack. Its rules apply in this order.
	countKey      string   // a list that counts the layers, if nothing else does
	switchOff     rule     // keeps layers from rotating
	pattern       rule     // gives the layers' types in a file without layer_types
	adjust        rule     // applies to every file
	perLayerKeys  []string // those that per_layer_config may set
	otherTypes    []string // the layer types that Layers conveys, besides full and sliding attention
	fullUnrotated test     // full attention does not rotate

	// The scores.
	scale            scale
	capped           bool // attn_logit_softcapping is read
	sinks            scope
	scalesQueries    bool // llama_4_scaling_beta is read
	tunesTemperature bool // attn_temperature_tuning is read
	valueScaleKey    string
	clipKey          string
	sharesKeys       bool // num_kv_shared_layers is read
	normsLast        test // q and k are normalized, without weights, after the rotation

	// The mask.
	encoder        bool // it is not causal
	fixedMask      bool // is_causal does not change the mask
	window         scope
	optionalWindow bool // use_sliding_window switches it on
	localAttention bool // it is half of local_attention
	bothWays       func(*config, *Layer)

	// What Layers refuses.
	beyond        string // what the attention does that a Layer cannot convey
	layersRequire string // as requires
}

// A kind holds what one layer type of a class does differently.
type kind struct {
	entry       string  // its name in rope_parameters, if not its own
	baseKey     string  // the top-level key of its base, if there is one
	base        float64 // the default
	fraction    float64 // the default
	echoKey     string  // see class.echoKey
	fallbackKey string  // where transformers 4 finds a base that is null, or has no key
	unscaled    bool    // parameters given for the whole model pass it by
}

// A scope says which layers have a feature.
type scope int

const (
	_ scope = iota // none
	slidingLayers
	everyLayer
)

func (s scope) has(layerType string) bool {
	return s == everyLayer || s == slidingLayers && (layerType == slidingAttention || layerType == hybridSliding)
}

// A test decides a fact that may depend on the file.
type test func(*config) bool

func always(*config) bool { return true }

func hasWindow(c *config) bool { return c.windowOf(layer{}).present() }

func usesQKNorm(c *config) bool { return c.get("use_qk_norm").flag(true) }

func withoutALiBi(c *config) (value, bool) {
	v := c.get("alibi")
	return v, !v.flag(false)
}

func rotaryEmbedding(c *config) (value, bool) {
	v := c.get("position_embedding_type")
	return v, v.is(`"rotary"`)
}

// baichuan7B tells the 7B models from the 13B ones, which have ALiBi under the same type.
func baichuan7B(c *config) (value, bool) {
	if v := c.get("hidden_size"); v.is("4096") || v.is("5120") {
		return v, v.is("4096")
	}
	v := c.get("max_position_embeddings")
	return v, v.present()
}

// with returns the class after a change, for a family that is nearly another.
func (c class) with(change func(*class)) class {
	change(&c)
	return c
}

// A family is a class, and the model types that share it.
type family struct {
	class class
	rows  rows
}

// rows is keyed by one model_type or several, without a trailing "_text" or "_text_model".
type rows map[string]row

var models = func() map[string]model {
	models := make(map[string]model)
	for _, f := range families {
		for name, r := range byType(f.rows) {
			models[name] = model{f.class, r}
		}
	}
	return models
}()
