package hfconfig

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gorgonia-rope/rope"
)

// readParameters finds the parameter object, or the object of each layer type.
func (c *config) readParameters() {
	scaling, parameters := c.get("rope_scaling"), c.get("rope_parameters")
	c.shared, c.mapping = scaling.object(), parameters.object()
	c.replaced = object{doc: c.doc}
	switch {
	case len(c.shared.fields) == 0:
		c.shared, c.mapping = c.mapping, object{doc: c.doc}
		c.assumed = parameters.assumed
	case c.kinds == nil || !c.isMapping(c.mapping):
		// Only a class with kinds lays rope_scaling over its mapping.
		c.replaced, c.mapping = parameters.stated().object(), object{doc: c.doc}
		c.checkReplaced(c.shared)
	}
	if c.isMapping(c.shared) {
		c.mapping, c.shared = c.shared, c.shared.empty()
	}
	for _, key := range c.shared.keys() {
		// Passing over this as an unknown key would drop a layer type's parameters.
		if strings.HasSuffix(key, "_attention") && c.shared.get(key).isObject() {
			c.shared.get(key).must("belong to a type that layer_types lists")
		}
	}
	if c.mappingOnly && (c.mapping.fields == nil || len(c.shared.fields) > 0) {
		c.doc.fail(fmt.Errorf("%s must hold one object for each layer type", c.shared.name()))
	}
	if c.assumed && c.file.has("rope_scaling") && c.shared.has("factor") {
		c.doc.fail(fmt.Errorf("%s is empty and %s is missing, which is no scaling to transformers 4 and the class's own to transformers 5; "+
			"one of them must name a rope_type", scaling.key, parameters.key))
	}
}

// checkReplaced fails if rope_scaling, which replaces rope_parameters whole, has
// changed anything but the default type. The base and the fraction may also come
// from the top level, and are checked with the rotation.
func (c *config) checkReplaced(by object) {
	lost, lostValue := c.scalingName(c.replaced)
	if kept, keptValue := c.scalingName(by); lost != "default" && lost != kept {
		lostValue.conflicts(keptValue)
	}
	for _, key := range c.replaced.keys() {
		if c.doc.err == nil && !slices.Contains([]string{"rope_type", "type", "mrope_interleaved", "rope_theta", "partial_rotary_factor"}, key) {
			c.checkKept(c.replaced.get(key), by.get(key))
		}
	}
}

func (c *config) checkKept(lost, kept value) {
	if lost.present() && !lost.is(string(kept.raw)) {
		lost.must(fmt.Sprintf("be the same in %srope_scaling, which replaces %s", c.file.prefix, c.replaced.name()))
	}
}

// checkOuter fails if the level above the text model gives it another rotation.
// Qwen2-VL's files have both, and which one counts depends on the version of transformers.
func (p parameters) checkOuter(base value) {
	c := p.config
	if c.kinds != nil || c.mapping.fields != nil {
		return
	}
	base.and(c.outer.get("rope_theta"))
	for _, o := range []object{c.outer.get("rope_scaling").object(), c.outer.get("rope_parameters").object()} {
		if name, v := c.scalingName(o); v.present() && name != p.name {
			v.conflicts(p.nameValue)
		}
		base.and(o.get("rope_theta"))
		for _, key := range o.keys() {
			if v := o.get(key); v.present() && !slices.Contains([]string{"rope_type", "type", "rope_theta"}, key) && !v.is(string(p.get(key).raw)) {
				v.conflicts(p.get(key))
			}
		}
	}
}

func (c *config) isMapping(o object) bool {
	return slices.ContainsFunc(c.acceptedTypes(), func(t string) bool { return o.has(c.entry(t)) })
}

// entry returns the key of a layer type's object in the mapping.
func (c *config) entry(layerType string) string { return cmp.Or(c.kinds[layerType].entry, layerType) }

// parameters is the parameter object of one layer.
type parameters struct {
	config    *config
	layer     layer
	kind      kind
	over      object // the object given for the whole model, which wins
	under     object // the layer type's own
	name      string // of the scaling, under its current name
	nameValue value  // where the file gives that name
}

func (c *config) parametersOf(l layer) parameters {
	k, special := c.kinds[l.kind]
	if !special {
		k = kind{baseKey: cmp.Or(c.baseKey, "rope_theta"), base: c.row.base}
	}
	p := parameters{config: c, layer: l, kind: k, over: c.shared}
	if k.unscaled {
		p.over = c.shared.empty()
	}
	p.under = p.over.empty()
	if c.mapping.fields != nil {
		own := c.mapping.get(c.entry(l.kind))
		if !own.present() && (c.kinds == nil || c.mappingOnly) {
			own.must("be an object, or null for no rotation")
		}
		p.under = own.object()
	}
	if p.name, p.nameValue = c.scalingName(p.over); !p.nameValue.present() {
		p.name, p.nameValue = c.scalingName(p.under)
	}
	if c.kinds != nil && !c.flatParameters && p.name != "default" && p.over.has("type") && !p.over.get("rope_type").present() {
		if own, _ := c.scalingName(p.under); own != p.name {
			c.doc.fail(fmt.Errorf("%s is %s, which transformers 5 ignores for this model_type and older code applies; "+
				"to apply it, state it in %srope_type too", p.nameValue.key, p.nameValue, p.over.prefix))
		}
	}
	return p
}

// scalingName returns the scaling that an object names, and where it does.
func (c *config) scalingName(o object) (string, value) {
	current := func(v value) string {
		if !v.present() || v.is(`"mrope"`) {
			return "default"
		}
		return cmp.Or(c.scalingNames[v.text()], v.text())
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

func (p parameters) get(key string) value {
	v := p.under.get(key)
	if len(p.over.fields) > 0 {
		v = p.over.get(key).or(v)
	}
	v.assumed = p.config.assumed
	return v
}

// echoedBase is the key of a layer's own base that transformers does not heed.
const echoedBase = "echoed base"

// base returns the layer's rope_theta.
func (p parameters) base() value {
	c, k := p.config, p.kind
	inner, outer := p.get("rope_theta"), p.layer.get(c, k.baseKey)
	if own := p.layer.own["layer_rope_theta"]; own.present() {
		return own
	}
	if inner.present() && c.mapping.fields != nil && c.kinds == nil {
		return inner // the top level speaks only for the types that do not
	}
	base := inner.and(outer.stated()).or(outer).orNumber(k.base)
	switch {
	case k.fallbackKey == "" || inner.present() || outer.present():
	case k.baseKey == "" || c.file.has(k.baseKey):
		// Here transformers 4 takes the full layers' base, and 5 the default.
		full := c.get(k.fallbackKey).orNumber(c.kinds[fullAttention].base)
		if !full.is(string(base.raw)) {
			c.doc.fail(fmt.Errorf("%s is %s, which transformers 4 gives to the %s layers too, and transformers 5 does not; %s must state their base",
				full.key, full, p.layer.kind, c.file.prefix+cmp.Or(k.baseKey, "rope_parameters")))
		}
	}
	echo := c.get(cmp.Or(k.echoKey, c.echoKey))
	if base.assumed && echo.present() && !echo.is(string(base.raw)) {
		c.doc.fail(fmt.Errorf("%s is %s, which transformers 5 ignores and other code reads; to use it, state it in %s too, which is %s",
			echo.key, echo, base.key, base))
	}
	return base.and(echo).and(p.layer.own[echoedBase])
}

// fraction returns partial_rotary_factor, if the file or the class has one.
func (p parameters) fraction() value {
	c := p.config
	outer := c.nullable(cmp.Or(c.fractionKey, "partial_rotary_factor"))
	if own := p.layer.own["partial_rotary_factor"]; own.present() {
		outer = own
	}
	inner := p.get("partial_rotary_factor")
	switch {
	case inner.present() && c.mapping.fields != nil && (!c.assumed || !c.partial):
		return inner // the top level speaks only for the types that do not
	case c.mappingOnly && c.partial:
		return inner.orNumber(cmp.Or(p.kind.fraction, 1)).and(outer) // transformers ignores the top level
	}
	fraction := inner.and(outer.stated()).or(outer).orNumber(p.kind.fraction)
	if c.fractionKey != "" {
		fraction = fraction.and(c.get("partial_rotary_factor"))
	}
	return fraction
}

func (p parameters) maxLength() value { return p.config.get("max_position_embeddings") }

// originalLength returns the length of the context before it was extended.
func (p parameters) originalLength() int {
	const key = "original_max_position_embeddings"
	v := p.get(key)
	if c := p.config; c.kinds == nil && c.mapping.fields == nil {
		if p.name != "longrope" {
			v.and(c.get(key).stated()) // transformers 4 takes the inner one
		}
		v = c.get(key).or(v)
	}
	return v.or(p.maxLength()).integer(2, math.MaxInt32)
}

// stretch returns the factor, or else the ratio of the two context lengths.
func (p parameters) stretch() float64 {
	if factor := p.get("factor"); factor.present() {
		return factor.positive()
	}
	return float64(p.maxLength().count()) / float64(p.originalLength())
}

// scaling returns the scaling of so many pairs, or nil for none.
func (p parameters) scaling(pairs int) rope.Scaling {
	switch p.name {
	case "default":
		if length := p.config.pastLength("use_dynamic_ntk"); length != 0 {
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
			Fraction: p.fraction().orNumber(1).share(),
			Factor:   p.get("factor").orNumber(1).positive(),
		}
	}
	p.nameValue.refuse("it is none of default, linear, dynamic, yarn, llama3, longrope and proportional")
	return nil
}

func (p parameters) dynamic() rope.DynamicNTK {
	factor, alpha := p.get("factor"), p.get("alpha").optional()
	if key := p.config.factorKey; key != "" {
		factor = p.get(key).orNumber(1).and(factor)
	}
	if alpha != 0 {
		if !p.config.alpha {
			p.get("alpha").refuse("for this model_type, transformers ignores it and other programs do not")
		}
		factor = factor.orNumber(1)
	}
	return rope.DynamicNTK{Factor: factor.positive(), MaxLength: p.maxLength().count(), Alpha: alpha}
}

func (p parameters) yarn() rope.YaRN {
	if !p.over.has("factor") && !p.under.has("factor") {
		p.get("factor").must("be a number above 0, or null for the ratio of the two context lengths")
	}
	y := rope.YaRN{
		Factor:          p.stretch(),
		OriginalLength:  p.originalLength(),
		BetaFast:        p.get("beta_fast").optional(),
		BetaSlow:        p.get("beta_slow").optional(),
		AttentionFactor: p.attentionFactor(),
		MScale:          p.get("mscale").optional(),
		MScaleAllDim:    p.get("mscale_all_dim").optional(),
		NoTruncate:      !p.get("truncate").flag(true),
	}
	if p.config.unitYaRN && p.over.has("factor") {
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
		Factor:               p.stretch(),
		ShortAttentionFactor: p.attentionFactor(),
		LongAttentionFactor:  p.attentionFactor(),
	}
	if p.config.regimeScales {
		l.ShortAttentionFactor = p.get("short_mscale").positive()
		l.LongAttentionFactor = p.get("long_mscale").positive()
	}
	return l
}

// attentionFactor returns 0, which selects the scaling's own, if none is given.
func (p parameters) attentionFactor() float64 {
	if v := p.get("attention_factor"); v.present() {
		return v.positive()
	}
	return 0
}

// steppedNTK is the first Qwen's scaling, which raises the base each time that the
// length doubles past MaxLength.
type steppedNTK struct{ MaxLength int }

func (s steppedNTK) Scale(freq []float64, base, length float64) (float64, error) {
	doublings := math.Ceil(math.Log2(max(length/float64(s.MaxLength), 1)))
	return rope.DynamicNTK{Alpha: 2*math.Exp2(doublings) - 1}.Scale(freq, base, length)
}

// pastLength returns the length from which the first Qwen does what key switches
// on, or 0 for never.
func (c *config) pastLength(key string) int {
	if !c.stepped {
		return 0
	}
	length := c.get("seq_length")
	if !c.get(key).flag(length.present()) {
		return 0
	}
	return length.integer(2, math.MaxInt32)
}
