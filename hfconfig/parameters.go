package hfconfig

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gorgonia-rope/rope"
)

// readParameters finds the RoPE parameters. Older files have them in rope_scaling, and newer ones in
// rope_parameters. Either may hold one set for all layers, or a set for each layer type.
func (c *config) readParameters() {
	scaling, parameters := c.get("rope_scaling"), c.get("rope_parameters")
	c.sharedParams, c.perTypeParams = scaling.object(), parameters.object()
	c.replacedParams = object{doc: c.doc}
	switch {
	case len(c.sharedParams.fields) == 0:
		c.sharedParams, c.perTypeParams = c.perTypeParams, object{doc: c.doc}
		c.defaultParams = parameters.isDefault
	case c.ropeByType == nil || !c.isPerType(c.perTypeParams):
		// rope_scaling replaces rope_parameters. Only a class with ropeByType combines the two, and
		// only if rope_parameters has a set for each layer type.
		c.replacedParams, c.perTypeParams = parameters.explicit().object(), object{doc: c.doc}
		c.checkReplaced(c.sharedParams)
	}
	if c.isPerType(c.sharedParams) {
		c.perTypeParams, c.sharedParams = c.sharedParams, c.sharedParams.empty()
	}
	for _, key := range c.sharedParams.keys() {
		// This looks like a layer type's parameters. Ignoring it as an unknown key would lose them.
		if strings.HasSuffix(key, "_attention") && c.sharedParams.get(key).isObject() {
			c.sharedParams.get(key).must("belong to a type that layer_types lists")
		}
	}
	if c.needsPerType && (c.perTypeParams.fields == nil || len(c.sharedParams.fields) > 0) {
		c.doc.fail(fmt.Errorf("%s must hold one object for each layer type", c.sharedParams.name()))
	}
	if c.defaultParams && c.file.has("rope_scaling") && c.sharedParams.has("factor") {
		c.doc.fail(fmt.Errorf("%s is empty and %s is missing, which transformers 4 reads as no scaling "+
			"and transformers 5 as the model's default scaling; one of them must name a rope_type", scaling.key, parameters.key))
	}
}

// checkReplaced records an error if a setting of rope_parameters is lost because rope_scaling, passed
// as by, replaces it. Only a rope_type of "default" may be lost. The base and the fraction may also
// come from the top level of the file, so readRotation checks those two.
func (c *config) checkReplaced(by object) {
	replacedName, replacedValue := c.scalingName(c.replacedParams)
	if name, nameValue := c.scalingName(by); replacedName != "default" && replacedName != name {
		replacedValue.conflicts(nameValue)
	}
	skipped := []string{"rope_type", "type", "mrope_interleaved", "rope_theta", "partial_rotary_factor"}
	for _, key := range c.replacedParams.keys() {
		if c.doc.err == nil && !slices.Contains(skipped, key) {
			c.checkKept(c.replacedParams.get(key), by.get(key))
		}
	}
}

// checkKept records an error unless a value of rope_parameters is the same in its replacement.
func (c *config) checkKept(replaced, replacement value) {
	if replaced.present() && !replaced.is(string(replacement.raw)) {
		replaced.must(fmt.Sprintf("be the same in %srope_scaling, which replaces %s", c.file.prefix, c.replacedParams.name()))
	}
}

// checkOuter records an error if the object around text_config describes a different rotation than
// text_config does. Qwen2-VL's files have both, and which one is used depends on the version of transformers.
func (p parameters) checkOuter(base value) {
	c := p.config
	if c.ropeByType != nil || c.perTypeParams.fields != nil {
		return
	}
	base.merge(c.outer.get("rope_theta"))
	for _, o := range []object{c.outer.get("rope_scaling").object(), c.outer.get("rope_parameters").object()} {
		if name, v := c.scalingName(o); v.present() && name != p.scalingName {
			v.conflicts(p.scalingValue)
		}
		base.merge(o.get("rope_theta"))
		for _, key := range o.keys() {
			if v := o.get(key); v.present() && !slices.Contains([]string{"rope_type", "type", "rope_theta"}, key) &&
				!v.is(string(p.get(key).raw)) {
				v.conflicts(p.get(key))
			}
		}
	}
}

// isPerType reports whether o has parameters for each layer type, rather than one set for all.
func (c *config) isPerType(o object) bool {
	return slices.ContainsFunc(c.acceptedTypes(), func(t string) bool { return o.has(c.parametersKey(t)) })
}

// parametersKey returns the key of a layer type's object in c.perTypeParams.
func (c *config) parametersKey(layerType string) string {
	return cmp.Or(c.ropeByType[layerType].parametersKey, layerType)
}

// parameters are the RoPE parameters that apply to one layer.
type parameters struct {
	config       *config
	layer        layer
	typeRoPE     layerTypeRoPE
	shared       object // the parameters for all layers, which take priority
	perType      object // the parameters for this layer's type
	scalingName  string // the scaling, by its name in transformers 5
	scalingValue value  // the key that names the scaling
}

func (c *config) parametersOf(l layer) parameters {
	k, hasOwn := c.ropeByType[l.layerType]
	if !hasOwn {
		k = layerTypeRoPE{baseKey: cmp.Or(c.baseKey, "rope_theta"), base: c.sizes.base}
	}
	p := parameters{config: c, layer: l, typeRoPE: k, shared: c.sharedParams}
	if k.ignoresShared {
		p.shared = c.sharedParams.empty()
	}
	p.perType = p.shared.empty()
	if c.perTypeParams.fields != nil {
		own := c.perTypeParams.get(c.parametersKey(l.layerType))
		if !own.present() && (c.ropeByType == nil || c.needsPerType) {
			own.must("be an object, or null for no rotation")
		}
		p.perType = own.object()
	}
	if p.scalingName, p.scalingValue = c.scalingName(p.shared); !p.scalingValue.present() {
		p.scalingName, p.scalingValue = c.scalingName(p.perType)
	}
	if c.ropeByType != nil && !c.acceptsTypeKey && p.scalingName != "default" &&
		p.shared.has("type") && !p.shared.get("rope_type").present() {
		if own, _ := c.scalingName(p.perType); own != p.scalingName {
			c.doc.fail(fmt.Errorf("%s is %s, which transformers 5 ignores for this model_type and older code applies; "+
				"to apply it, state it in %srope_type too", p.scalingValue.key, p.scalingValue, p.shared.prefix))
		}
	}
	return p
}

// scalingName returns the name of the scaling in an object, or "default" for none, and the key that
// gives it. That key is rope_type, or type in older files.
func (c *config) scalingName(o object) (string, value) {
	current := func(v value) string {
		if !v.present() || v.is(`"mrope"`) {
			return "default"
		}
		return cmp.Or(c.scalingNames[v.name()], v.name())
	}
	newer, older := o.get("rope_type"), o.get("type")
	if newer.present() && older.present() && !older.is(`"mrope"`) && current(newer) != current(older) {
		newer.conflicts(older)
	}
	name := newer.or(older)
	if !name.present() && o.has("factor") && o.get("factor").orNumber(1).positive() != 1 {
		o.get("factor").must("come with a rope_type")
	}
	return current(name), name
}

// get returns a parameter from the shared ones, or else from those of the layer's type.
func (p parameters) get(key string) value {
	v := p.perType.get(key)
	if len(p.shared.fields) > 0 {
		v = p.shared.get(key).or(v)
	}
	v.isDefault = p.config.defaultParams
	return v
}

// duplicateBase is the key in layer.overrides for a base that the file gives to that layer, but that
// transformers ignores. It must agree with the base that is used.
const duplicateBase = "duplicate base"

// base returns the layer's rope_theta.
func (p parameters) base() value {
	c, k := p.config, p.typeRoPE
	inner, outer := p.get("rope_theta"), p.layer.get(c, k.baseKey)
	if own := p.layer.overrides["layer_rope_theta"]; own.present() {
		return own
	}
	if inner.present() && c.perTypeParams.fields != nil && c.ropeByType == nil {
		return inner // the top-level key applies only to the layer types that have no value of their own
	}
	base := inner.merge(outer.explicit()).or(outer).orNumber(k.base)
	switch {
	case k.fallbackKey == "" || inner.present() || outer.present():
	case k.baseKey == "" || c.file.has(k.baseKey):
		// The file gives this layer type no base. transformers 4 then uses that of the full layers,
		// and transformers 5 the default, so the two must be equal.
		full := c.get(k.fallbackKey).orNumber(c.ropeByType[fullAttention].base)
		if !full.is(string(base.raw)) {
			c.doc.fail(fmt.Errorf("%s is %s, which transformers 4 gives to the %s layers too, and transformers 5 does not; "+
				"%s must state their base",
				full.key, full, p.layer.layerType, c.file.prefix+cmp.Or(k.baseKey, "rope_parameters")))
		}
	}
	duplicate := c.get(cmp.Or(k.duplicateBaseKey, c.duplicateBaseKey))
	if base.isDefault && duplicate.present() && !duplicate.is(string(base.raw)) {
		c.doc.fail(fmt.Errorf("%s is %s, which transformers 5 ignores and other code reads; to use it, state it in %s too, which is %s",
			duplicate.key, duplicate, base.key, base))
	}
	return base.merge(duplicate).merge(p.layer.overrides[duplicateBase])
}

// fraction returns partial_rotary_factor. It is missing if neither the file nor the class has one.
func (p parameters) fraction() value {
	c := p.config
	outer := c.nullable(cmp.Or(c.fractionKey, "partial_rotary_factor"))
	if own := p.layer.overrides["partial_rotary_factor"]; own.present() {
		outer = own
	}
	inner := p.get("partial_rotary_factor")
	switch {
	case inner.present() && c.perTypeParams.fields != nil && (!c.defaultParams || !c.partial):
		return inner // the top-level key applies only to the layer types that have no value of their own
	case c.needsPerType && c.partial:
		return inner.orNumber(cmp.Or(p.typeRoPE.fraction, 1)).merge(outer) // transformers ignores the top-level key, so it must agree
	}
	fraction := inner.merge(outer.explicit()).or(outer).orNumber(p.typeRoPE.fraction)
	if c.fractionKey != "" {
		fraction = fraction.merge(c.get("partial_rotary_factor"))
	}
	return fraction
}

func (p parameters) maxLength() value { return p.config.get("max_position_embeddings") }

// originalLength returns the length of the context before it was extended.
func (p parameters) originalLength() int {
	const key = "original_max_position_embeddings"
	v := p.get(key)
	if c := p.config; c.ropeByType == nil && c.perTypeParams.fields == nil {
		if p.scalingName != "longrope" {
			v.merge(c.get(key).explicit()) // transformers 4 uses the one in the parameters, so they must agree
		}
		v = c.get(key).or(v)
	}
	return v.or(p.maxLength()).integer(2, math.MaxInt32)
}

// extensionFactor returns by how much the context was extended: the parameter factor, or else the
// ratio of the extended length to the original one.
func (p parameters) extensionFactor() float64 {
	if factor := p.get("factor"); factor.present() {
		return factor.positive()
	}
	return float64(p.maxLength().count()) / float64(p.originalLength())
}

// scaling returns the scaling for the given number of rotated pairs, or nil for none.
func (p parameters) scaling(pairs int) rope.Scaling {
	switch p.scalingName {
	case "default":
		if length := p.config.qwen1Threshold("use_dynamic_ntk"); length != 0 {
			return steppedNTK{length}
		}
		return nil
	case "linear":
		return rope.Linear{Factor: p.get("factor").positive()}
	case "dynamic":
		return p.dynamic()
	case "yarn":
		return p.yarn()
	case "llama3":
		return p.llama3()
	case "longrope":
		return p.longRoPE(pairs)
	case "proportional":
		return rope.Proportional{
			Fraction: p.fraction().orNumber(1).fraction(),
			Factor:   p.get("factor").orNumber(1).positive(),
		}
	}
	p.scalingValue.refuse("it is none of default, linear, dynamic, yarn, llama3, longrope and proportional")
	return nil
}

func (p parameters) dynamic() rope.DynamicNTK {
	factor, alpha := p.get("factor"), p.get("alpha").nonNegative()
	if key := p.config.factorKey; key != "" {
		factor = p.get(key).orNumber(1).merge(factor)
	}
	if alpha != 0 {
		if !p.config.readsAlpha {
			p.get("alpha").refuse("for this model_type, transformers ignores it and other programs do not")
		}
		factor = factor.orNumber(1)
	}
	return rope.DynamicNTK{Factor: factor.positive(), MaxLength: p.maxLength().count(), Alpha: alpha}
}

func (p parameters) yarn() rope.YaRN {
	if !p.shared.has("factor") && !p.perType.has("factor") {
		p.get("factor").must("be a number above 0, or null for the ratio of the two context lengths")
	}
	y := rope.YaRN{
		Factor:          p.extensionFactor(),
		OriginalLength:  p.originalLength(),
		BetaFast:        p.get("beta_fast").nonNegative(),
		BetaSlow:        p.get("beta_slow").nonNegative(),
		AttentionFactor: p.attentionFactor(),
		MScale:          p.get("mscale").nonNegative(),
		MScaleAllDim:    p.get("mscale_all_dim").nonNegative(),
		NoTruncate:      !p.get("truncate").flag(true),
	}
	if p.config.unitYaRNFactor && p.shared.has("factor") {
		y.AttentionFactor = cmp.Or(y.AttentionFactor, 1)
	}
	if fast, slow := cmp.Or(y.BetaFast, 32), cmp.Or(y.BetaSlow, 1); fast < slow {
		p.get("beta_fast").must(fmt.Sprintf("be at least beta_slow, %g", slow))
	}
	return y
}

func (p parameters) llama3() rope.Llama3 {
	l := rope.Llama3{
		Factor:         p.get("factor").positive(),
		LowFreqFactor:  p.get("low_freq_factor").positive(),
		HighFreqFactor: p.get("high_freq_factor").positive(),
		OriginalLength: p.originalLength(),
	}
	if l.HighFreqFactor < l.LowFreqFactor {
		p.get("high_freq_factor").must(fmt.Sprintf("be at least low_freq_factor, %g", l.LowFreqFactor))
	}
	return l
}

func (p parameters) longRoPE(pairs int) rope.LongRoPE {
	perPair := func(v value) []float64 {
		factors := list(v, value.positive)
		if len(factors) != pairs {
			v.must(fmt.Sprintf("be a list of %d numbers, one for each pair", pairs))
		}
		return factors
	}
	l := rope.LongRoPE{
		Short:                perPair(p.get("short_factor")),
		Long:                 perPair(p.get("long_factor")),
		OriginalLength:       p.originalLength(),
		Factor:               p.extensionFactor(),
		ShortAttentionFactor: p.attentionFactor(),
		LongAttentionFactor:  p.attentionFactor(),
	}
	if p.config.readsLongRoPEMScales {
		l.ShortAttentionFactor = p.get("short_mscale").positive()
		l.LongAttentionFactor = p.get("long_mscale").positive()
	}
	return l
}

// attentionFactor returns attention_factor. If that is missing it returns 0, which selects the
// scaling's default.
func (p parameters) attentionFactor() float64 {
	if v := p.get("attention_factor"); v.present() {
		return v.positive()
	}
	return 0
}

// steppedNTK is the scaling of Qwen 1. It raises the base when the length passes MaxLength, and
// again each time that the length doubles.
//
// Like any scaling here, it follows the current length. Qwen's own code chooses the base once, for
// the prompt, and keeps it while decoding. rope.WithLength does the same.
type steppedNTK struct{ MaxLength int }

func (s steppedNTK) Scale(freq []float64, base, length float64) (float64, error) {
	doublings := math.Ceil(math.Log2(max(length/float64(s.MaxLength), 1)))
	return rope.DynamicNTK{Alpha: 2*math.Exp2(doublings) - 1}.Scale(freq, base, length)
}

// qwen1Threshold returns the length beyond which the Qwen 1 feature that key turns on takes effect.
// It returns 0 if the feature is off, or if the model is not Qwen 1.
func (c *config) qwen1Threshold(key string) int {
	if !c.isQwen1 {
		return 0
	}
	length := c.get("seq_length")
	if !c.get(key).flag(length.present()) {
		return 0
	}
	return length.integer(2, math.MaxInt32)
}
