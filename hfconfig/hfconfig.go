// Package hfconfig reads a model's attention from its Hugging Face config.json:
// [Layers] gives all of it for each layer, and [Parse] the rotation alone.
//
// A config.json holds only part of the answer. The pairing, and a default for
// every key that the file omits, belong to the model's class in transformers.
// This package carries those facts for each of its [ModelTypes], and returns an
// error that names the key wherever it would otherwise have to guess.
package hfconfig

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gorgonia-rope/rope"
)

// Limits on what a file may ask for. Real models stay far below them.
const (
	// MaxFileSize is the size in bytes of the largest file that is read.
	MaxFileSize = 16 << 20

	maxHeadDim    = 1 << 16
	maxLayers     = 1 << 16 // also the longest list of any kind
	maxHeads      = 1 << 16
	maxLayerTypes = 8
	maxVariants   = 64 // layers that differ in any way
)

// ErrNoRotation is wrapped by the error for a model, or a type of layer, that
// does not rotate its queries and keys.
var ErrNoRotation = errors.New("no rotary position embedding")

// ErrUnknownModel is wrapped by the error for a model type whose class this
// package does not know. [ParseWithPairing] may still read the file.
var ErrUnknownModel = errors.New("unknown model type")

// Rotary is the rotation of one type of layer, with the settings next to it
// that a port of the model needs.
type Rotary struct {
	// ModelType is the text model's type, as [ModelTypes] lists it.
	ModelType string

	// HeadDim is the width of the heads that Options rotate. For DeepSeek it
	// is the width of the rotated slice alone; see QueryOffset.
	HeadDim int

	// Options select the rotation, for rope.Apply on [B,H,S,HeadDim] or for
	// rope.NewRotator(HeadDim, Options...). Appending to them makes a copy.
	Options []rope.Option

	// QueryOffset is the number of plain channels that come before the rotated
	// slice in a query head: qk_nope_head_dim for DeepSeek, otherwise 0. Adding
	// rope.WithRotaryOffset(QueryOffset) to Options rotates whole query heads,
	// which are QueryOffset+HeadDim wide.
	QueryOffset int

	// SoftmaxMultiplier multiplies the usual scale of the attention scores,
	// 1/√(QueryOffset+HeadDim). Options do not apply it.
	SoftmaxMultiplier float64

	// QueryScale multiplies the queries of the layers that rotate, and
	// UnrotatedQueryScale those of the others. Options apply neither.
	QueryScale, UnrotatedQueryScale QueryScale

	// UnrotatedLayers holds the indices, in order, of the model's layers that
	// must not be rotated, whatever their type. SmolLM3, for one, gives all its
	// layers the same type and leaves every fourth unrotated.
	UnrotatedLayers []int
}

// QueryScale is a factor on queries that grows with the position, as in Ministral
// 3, Llama 4 and the first Qwen. The zero value is 1 everywhere.
type QueryScale struct {
	Beta   float64
	Length int  // the context in which the factor is 1
	Offset int  // is added to the position
	Smooth bool // the factor does not grow in steps
}

// At returns 1 + Beta·ln(1 + floor(n/Length)), or if Smooth 1 + Beta·ln(n/Length),
// where n is position+Offset. It returns 1 for an n below Length.
func (q QueryScale) At(position int) float64 {
	lengths := (float64(position) + float64(q.Offset)) / float64(q.Length)
	switch {
	case q.Length <= 0 || lengths < 1:
		return 1
	case q.Smooth:
		return 1 + q.Beta*math.Log(lengths)
	}
	return 1 + q.Beta*math.Log1p(math.Floor(lengths))
}

// ModelTypes returns the types of text model that this package knows, sorted. A
// file may add "_text" or "_text_model" to one, or nest it in a multimodal model.
func ModelTypes() []string { return slices.Sorted(maps.Keys(models)) }

// Parse returns the rotation that configJSON selects for the layers of type
// layerType, such as "full_attention" or "sliding_attention". For a multimodal
// model it is the rotation of the text model, and for an encoder with a decoder
// that of the decoder.
//
// The layer type may be "" where the layers that rotate all do so alike; see
// [Rotary.UnrotatedLayers] for the others. Where the type decides whether or
// how an attention layer rotates, "" gives a [*LayerTypeError]. A model or a
// type of layer without a rotation gives an error that wraps [ErrNoRotation].
//
// An unknown scaling, a missing or nonsensical value, keys that contradict each
// other, a file over [MaxFileSize] and a head wider than 65536 are errors. So is
// an unknown model type; see [ErrUnknownModel].
func Parse(configJSON []byte, layerType string) (Rotary, error) {
	return parse(configJSON, layerType, nil)
}

// ParseWithPairing is [Parse] with the pairing given by the caller. It serves
// for a model type that Parse does not know, and for a known one whose weights
// were permuted to the other pairing.
//
// An unknown type has no defaults, so its file must state rope_theta and the
// width of a head, and any other key that may bear on the rotation or on the scale
// of the scores is an error. The caller answers for what the model's code does that
// the file does not show, such as leaving some layers unrotated.
func ParseWithPairing(configJSON []byte, layerType string, pairing rope.Pairing) (Rotary, error) {
	return parse(configJSON, layerType, &pairing)
}

func parse(configJSON []byte, layerType string, pairing *rope.Pairing) (Rotary, error) {
	c, err := newConfig(configJSON, pairing)
	if err != nil {
		return Rotary{}, fmt.Errorf("hfconfig: %w", err)
	}
	r, err := c.rotary(layerType)
	if err != nil {
		return Rotary{}, fmt.Errorf("hfconfig: %w", err)
	}
	return r, nil
}
