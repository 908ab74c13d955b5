package hfconfig

import (
	"fmt"
	"strings"
)

// A model holds what the code of a model type decides, and its config.json need not say.
type model struct {
	class
	sizes modelDefaults
}

// modelDefaults are the values that a model type uses for the keys that a file omits. Zero
// means that the key has no default of its own, except for the base.
type modelDefaults struct {
	hidden  float64 // hidden_size
	heads   float64 // num_attention_heads
	kvHeads float64 // num_key_value_heads
	headDim float64 // head_dim
	layers  float64 // num_hidden_layers
	maxLen  float64 // max_position_embeddings
	window  float64 // sliding_window
	base    float64 // rope_theta; zero means the usual 10000, unless the class has ropeByType
	other   string  // any other keys, as the members of a JSON object
}

// noBase is the base of a model type whose files must state rope_theta.
const noBase = -1

// jsonMembers returns the defaults, except for the base, as the members of a JSON object.
func (r modelDefaults) jsonMembers() string {
	var members []string
	for key, x := range map[string]float64{
		"hidden_size": r.hidden, "num_attention_heads": r.heads, "num_key_value_heads": r.kvHeads, "head_dim": r.headDim,
		"num_hidden_layers": r.layers, "max_position_embeddings": r.maxLen, "sliding_window": r.window,
	} {
		if x != 0 {
			members = append(members, fmt.Sprintf("%q: %.0f", key, x))
		}
	}
	if r.other != "" {
		members = append(members, r.other)
	}
	return strings.Join(members, ",")
}

// A class describes how the code of a family of models differs from Llama's, so the zero
// value is Llama. A field of "JSON members" is the text of a JSON object without its braces.
type class struct {
	// How the file is read.
	unknownType bool              // this class stands in for a model type that is not in the table
	remoteCode  bool              // the model brings its own code, which may read keys that are not known here
	defaults    string            // JSON members: defaults that apply after the model type's own
	aliases     map[string]string // maps a key to a second name for it, or to "" if the class ignores the key
	requires    string            // JSON members: if the file has one of these keys, it must have this value

	// usesRoPE is for a model type that has RoPE only in some configurations. It reports
	// whether this file does, and returns the key that decides it.
	usesRoPE func(*config) (value, bool)

	// The heads.
	latent            bool                // a head has an unrotated part and then a rotated one, as in DeepSeek
	readsValueDim     bool                // v_head_dim gives the width of v, as it does for latent heads
	headDimFromHidden bool                // the width is always hidden_size / num_attention_heads; a head_dim must agree
	doublesHidden     bool                // that quotient uses twice the hidden_size
	nullableHeadDim   bool                // a null head_dim selects that quotient instead of the default
	keyHeads          func(*config) value // replaces num_key_value_heads; a missing value means one for each head

	// Which channels rotate.
	adjacent         bool     // pairs are adjacent channels, instead of the two halves of a head
	pairingKey       string   // a boolean key that overrides adjacent
	clockwise        bool     // pairs turn the other way
	partial          bool     // partial_rotary_factor applies even without a scaling
	fractionKey      string   // the top-level key that replaces partial_rotary_factor
	rotaryDimKey     string   // a key with the number of rotated channels, used unless the file states a fraction
	ignoresRotaryDim bool     // transformers ignores rotaryDimKey, so it must agree with the fraction
	rotatesTail      bool     // the rotated channels are the last of a head, not the first
	axes             axesRule // for a model with several position axes

	// The frequencies.
	baseKey              string                   // the top-level key that replaces rope_theta
	duplicateBaseKey     string                   // a key for the base that other code reads and transformers 5 ignores; must agree
	readsRopeRatio       bool                     // rope_ratio multiplies the base
	reordersFrequencies  bool                     // see reorderedFrequencies
	scalingNames         map[string]string        // maps the model's own names of scalings to the usual ones
	readsAlpha           bool                     // the dynamic scaling may have an alpha
	factorKey            string                   // the key for the dynamic scaling's factor, which then defaults to 1
	readsLongRoPEMScales bool                     // short_mscale and long_mscale are LongRoPE's attention factors
	unitYaRNFactor       bool                     // the attention factor of a YaRN in the shared parameters defaults to 1
	isQwen1              bool                     // use_dynamic_ntk and use_logn_attn take effect beyond seq_length
	ropeByType           map[string]layerTypeRoPE // the layer types that have their own RoPE settings
	acceptsTypeKey       bool                     // despite ropeByType, shared parameters may name their scaling by "type" alone
	needsPerType         bool                     // the file must give parameters for each layer type, and no shared ones

	// The layers. The three rules are applied in this order.
	layerCountKey string    // a list whose length is the number of layers, if nothing else gives it
	disableRoPE   layerRule // marks the layers that have no RoPE
	pattern       layerRule // sets the layer types, if the file has no layer_types
	adjustLayers  layerRule // makes further changes, with or without layer_types
	perLayerKeys  []string  // the keys that per_layer_config may set
	extraTypes    []string  // the layer types that Layers supports, besides full and sliding attention
	fullUnrotated predicate // whether full_attention layers have no RoPE

	// The scores.
	scale            scaleRule // nil for the usual 1/√width
	readsSoftCap     bool      // attn_logit_softcapping applies
	sinks            layerSet  // the layers that have attention sinks
	scalesQueries    bool      // llama_4_scaling_beta applies
	tunesTemperature bool      // attn_temperature_tuning applies
	valueScaleKey    string    // the key for Layer.ValueScale
	clipKey          string    // the key for Layer.Clip
	sharesKeys       bool      // num_kv_shared_layers applies
	normAfterRoPE    predicate // whether q and k are normalized, without weights, after the rotation

	// The mask.
	encoder         bool                  // attention is not causal
	ignoresIsCausal bool                  // is_causal does not reliably change the mask, so it must agree with encoder
	window          layerSet              // the layers to which sliding_window applies
	optionalWindow  bool                  // the window applies only if use_sliding_window is true
	localAttention  bool                  // the window is half of local_attention
	bidirectional   func(*config, *Layer) // applies use_bidirectional_attention

	// What Layers refuses although Parse accepts it.
	whyNoLayers    string // what the attention does that a Layer cannot describe
	layersRequires string // like requires, but checked only by Layers
}

// layerTypeRoPE holds the RoPE settings of one layer type, in a class whose types differ.
type layerTypeRoPE struct {
	parametersKey    string  // the key of its object in rope_parameters, if that is not the type's name
	baseKey          string  // the top-level key of its base, if there is one
	base             float64 // the default rope_theta
	fraction         float64 // the default partial_rotary_factor
	duplicateBaseKey string  // see class.duplicateBaseKey
	fallbackKey      string  // the key whose base transformers 4 uses if this type's is null, or has no key
	ignoresShared    bool    // the shared parameters do not apply to this type
}

// A layerSet says which layers have a feature.
type layerSet int

const (
	_ layerSet = iota // none
	slidingLayers
	everyLayer
)

func (s layerSet) has(layerType string) bool {
	return s == everyLayer || s == slidingLayers && (layerType == slidingAttention || layerType == hybridSliding)
}

// A predicate decides a property of a class that may depend on the file.
type predicate func(*config) bool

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

// baichuan7B recognizes the 7B models, which have RoPE. The 13B models have the same
// model_type, but use ALiBi.
func baichuan7B(c *config) (value, bool) {
	if v := c.get("hidden_size"); v.is("4096") || v.is("5120") {
		return v, v.is("4096")
	}
	v := c.get("max_position_embeddings")
	return v, v.present()
}

// with returns a changed copy of the class, for a family that is almost the same as another.
func (c class) with(change func(*class)) class {
	change(&c)
	return c
}

// A family is a class, with the model types that have it.
type family struct {
	class class
	types defaultsByType
}

// defaultsByType maps a model_type, or several that are separated by spaces, to their defaults.
// The names have no "_text" or "_text_model" suffix.
type defaultsByType map[string]modelDefaults

// models is modelTable, indexed by model_type.
var models = func() map[string]model {
	models := make(map[string]model)
	for _, f := range modelTable {
		for name, r := range byType(f.types) {
			if r.base == noBase {
				r.base = 0
			} else if r.base == 0 && f.class.ropeByType == nil {
				r.base = 1e4
			}
			models[name] = model{f.class, r}
		}
	}
	return models
}()
