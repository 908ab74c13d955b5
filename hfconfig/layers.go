package hfconfig

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
)

// A LayerTypeError reports a layer type that the model does not have, or a
// missing one where the model's types differ.
type LayerTypeError struct {
	LayerType string   // as given
	Choices   []string // the model's layer types
}

func (e *LayerTypeError) Error() string {
	if e.LayerType == "" {
		return fmt.Sprintf("layerType is missing, must be one of the layer_types %.60q, which rotate differently", e.Choices)
	}
	return fmt.Sprintf("layerType is %.60q, must be one of the layer_types %.60q", e.LayerType, e.Choices)
}

// recurrent lists the layer types that have no queries and keys to rotate in
// any model. The last two are older names.
var recurrent = []string{linearAttention, "conv", "mamba"}

// layers describes a model's stack, as far as the file and the class tell.
type layers struct {
	types    []string // of each layer
	enabled  []bool   // no_rope_layers, in which true means that the layer rotates
	distinct []string // sorted
}

// accepted returns the layer types that a caller may ask for. The two usual
// ones are always among them, since older files mix them without naming them.
func (l layers) accepted() []string {
	return append([]string{fullAttention, slidingAttention}, l.distinct...)
}

// switchedOff reports whether no_rope_layers leaves no layer of the type rotating.
func (l layers) switchedOff(layerType string) bool {
	for i, on := range l.enabled {
		if on && l.types[i] == layerType {
			return false
		}
	}
	return l.enabled != nil
}

func (c *config) readLayers() {
	listed := c.get("layer_types")
	l := layers{types: list(listed, value.text)}
	if n := c.model.noRope; n != nil {
		l = c.noRopeLayers(*n, l.types)
	}
	if p := c.model.pattern; p != nil {
		if len(l.types) == 0 {
			l.types = c.patternLayers(*p)
		}
		if p.endsFull {
			l.types[len(l.types)-1] = fullAttention
		}
	}
	l.distinct = slices.Compact(slices.Sorted(slices.Values(l.types)))
	if len(l.distinct) > maxLayerTypes {
		listed.must(fmt.Sprintf("name at most %d different types", maxLayerTypes))
		return
	}
	c.layers = l
}

func (c *config) layerCount(missing float64) int {
	return c.get("num_hidden_layers").orNumber(missing).integer(1, maxLayers)
}

func (c *config) patternLayers(p pattern) []string {
	types := slices.Repeat([]string{p.other}, c.layerCount(p.layers))
	period := c.get(p.periodKey).orNumber(p.period).count()
	for i := range types {
		if (i+1)%period == 0 {
			types[i] = fullAttention
		}
	}
	return types
}

// noRopeLayers reads no_rope_layers, and derives the types from it if there are none.
func (c *config) noRopeLayers(class noRope, types []string) layers {
	listed := c.get("no_rope_layers")
	enabled := list(listed, func(v value) bool { return v.flag(false) })
	n := len(types)
	if n == 0 {
		n = c.layerCount(cmp.Or(float64(len(enabled)), class.layers))
	}
	if len(enabled) == 0 {
		interval := c.get("no_rope_layer_interval").orNumber(4).count()
		for i := range n {
			enabled = append(enabled, (i+1)%interval != 0)
		}
	}
	if len(enabled) < n {
		listed.must(fmt.Sprintf("have an entry for each of the %d layers", n))
		return layers{}
	}
	for _, on := range enabled[len(types):n] {
		if on {
			types = append(types, class.rotated)
		} else {
			types = append(types, class.unrotated)
		}
	}
	return layers{types: types, enabled: enabled[:n]}
}

// layerTypes returns the types that the model's layers have, sorted.
func (c *config) layerTypes() []string {
	if len(c.layers.distinct) > 0 {
		return c.layers.distinct
	}
	types := slices.DeleteFunc(c.layers.accepted(), func(t string) bool {
		_, special := c.model.kinds[t]
		return !special && !c.mapping.has(t)
	})
	if len(types) == 0 {
		return []string{fullAttention}
	}
	return types
}

// whyUnrotated returns the key that keeps a type of layer from rotating, or "".
func (c *config) whyUnrotated(layerType string) string {
	switch {
	case slices.Contains(recurrent, layerType):
		return c.prefix + "layer_types"
	case c.layers.switchedOff(layerType):
		return c.prefix + "no_rope_layers"
	case layerType == c.model.unrotated:
		return c.prefix + "model_type"
	case c.mapping.has(layerType) && !c.mapping.get(layerType).present():
		return c.mapping.prefix + layerType
	}
	return ""
}

func (c *config) unrotatedLayers() []int {
	unrotated := make(map[string]bool)
	for _, t := range c.layers.distinct {
		unrotated[t] = c.whyUnrotated(t) != ""
	}
	var indices []int
	for i, t := range c.layers.types {
		if unrotated[t] || c.layers.enabled != nil && !c.layers.enabled[i] {
			indices = append(indices, i)
		}
	}
	return indices
}

// rotationOf returns the rotation of a layer type, or for "" the one that the
// model's attention layers share.
func (c *config) rotationOf(layerType string) (rotation, error) {
	if layerType == "" {
		return c.commonRotation()
	}
	if !slices.Contains(c.layers.accepted(), layerType) {
		return rotation{}, &LayerTypeError{layerType, c.layerTypes()}
	}
	if key := c.whyUnrotated(layerType); key != "" {
		return rotation{}, fmt.Errorf("by %s, %.60q layers have %w", key, layerType, ErrNoRotation)
	}
	return c.readRotation(layerType), c.doc.err
}

func (c *config) commonRotation() (rotation, error) {
	all := c.layerTypes()
	// Layers without attention, and layers switched off one by one, do not make
	// a second kind of attention. Rotary.UnrotatedLayers reports them.
	types := slices.DeleteFunc(slices.Clone(all), func(t string) bool {
		return slices.Contains(recurrent, t) || c.layers.switchedOff(t)
	})
	if len(types) == 0 {
		types = all
	}
	first, err := c.rotationOf(types[0])
	for _, t := range types[1:] {
		next, _ := c.rotationOf(t) // a fault stays in the document; an unrotated type gives the zero rotation
		if c.doc.err != nil {
			return rotation{}, c.doc.err
		}
		if !reflect.DeepEqual(first, next) {
			return rotation{}, &LayerTypeError{Choices: all}
		}
	}
	return first, err
}

// perLayerHeadDim returns the head_dim that per_layer_config gives the layers
// of a type. Those that it does not mention have the usual one.
func (c *config) perLayerHeadDim(layerType string, perLayer object, usual value) value {
	widths := make(map[int]value)
	for _, key := range slices.Sorted(maps.Keys(perLayer.fields)) {
		i, err := strconv.Atoi(key)
		if err != nil || i < 0 || i >= len(c.layers.types) {
			c.doc.fail(fmt.Errorf("%s has the key %.60q, must have layer indices below %d", perLayer.name(), key, len(c.layers.types)))
			return usual
		}
		widths[i] = perLayer.get(key).object().get("head_dim")
	}
	var first value
	for i, t := range c.layers.types {
		if t != layerType {
			continue
		}
		switch width := widths[i].or(usual); {
		case !first.present():
			first = width
		case width.count() != first.count():
			c.doc.fail(fmt.Errorf("%s gives %.60q layers a head_dim of both %s and %s, must give them one", perLayer.name(), t, first, width))
			return usual
		}
	}
	return first.or(usual)
}
