// Package hfconfig reads a model's rotary position embedding from its Hugging
// Face config.json.
//
// A config.json holds only part of the answer. The pairing, and a default for
// every key that the file omits, belong to the model's class in transformers.
// This package carries those facts for each model type that it knows, and
// returns an error that names the key wherever it would otherwise have to guess.
package hfconfig

import (
	"errors"
	"fmt"
	"math"

	"github.com/gorgonia-rope/rope"
)

// Limits on what a file may ask for. Real models stay far below them.
const (
	// MaxFileSize is the size in bytes of the largest file that Parse reads.
	MaxFileSize = 16 << 20

	maxHeadDim    = 1 << 16
	maxLayers     = 1 << 16 // also the longest list of any kind
	maxLayerTypes = 8
)

// ErrNoRotation is wrapped by the error for a model, or a type of layer, that
// does not rotate its queries and keys.
var ErrNoRotation = errors.New("no rotary position embedding")

// ErrUnknownModel is wrapped by the error for a model type whose pairing this
// package does not know. [ParseWithPairing] may still read the file.
var ErrUnknownModel = errors.New("unknown model type")

// Rotary is the rotation of one type of layer, with the settings next to it
// that a port of the model needs.
type Rotary struct {
	// ModelType is the model_type that was read, without a trailing "_text".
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

	// SoftmaxMultiplier multiplies the usual scale of the attention scores. It
	// is 1 except for DeepSeek under YaRN. Options do not apply it.
	SoftmaxMultiplier float64

	// QueryScale multiplies the queries after the rotation. Options do not
	// apply it.
	QueryScale QueryScale

	// UnrotatedLayers holds the indices, in order, of the model's layers that
	// must not be rotated, whatever their type. SmolLM3, for one, gives all its
	// layers the same type and leaves every fourth unrotated.
	UnrotatedLayers []int
}

// QueryScale is Ministral 3's factor on queries, which grows with the position.
// The zero value, which other models have, is 1 everywhere.
type QueryScale struct {
	Beta   float64 // llama_4_scaling_beta
	Length int     // original_max_position_embeddings
}

// At returns 1 + Beta·ln(1 + floor(position/Length)), and 1 for a negative position.
func (q QueryScale) At(position int) float64 {
	if q.Length <= 0 || position < 0 {
		return 1
	}
	return 1 + q.Beta*math.Log1p(float64(position/q.Length))
}

// Parse returns the rotation that configJSON selects for the layers of type
// layerType, such as "full_attention" or "sliding_attention". For a multimodal
// model it is the rotation of the text model.
//
// The layer type may be "" where the layers that rotate all do so alike; see
// [Rotary.UnrotatedLayers] for the others. Where the type decides whether or
// how an attention layer rotates, "" gives a [*LayerTypeError]. A model or a
// type of layer without a rotation gives an error that wraps [ErrNoRotation].
//
// An unknown scaling, a missing or nonsensical value, a file over [MaxFileSize]
// and a head wider than 65536 are errors. So is an unknown model type; see
// [ErrUnknownModel].
func Parse(configJSON []byte, layerType string) (Rotary, error) {
	return parse(configJSON, layerType, nil)
}

// ParseWithPairing is [Parse] with the pairing given by the caller. It serves
// for a model type that Parse does not know, and for a known one whose weights
// were permuted to the other pairing.
//
// An unknown type has no defaults, so its file must state rope_theta and the
// width of a head. The caller answers for whatever else the model's code does
// that the file does not show, such as leaving some layers unrotated.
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
