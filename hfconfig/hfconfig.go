// Package hfconfig reads a Hugging Face config.json, and returns the options that make
// packages rope and attention compute what that model does. [Layers] returns the whole
// attention of each layer. [Parse] returns only the rotary position embedding.
//
// A config.json does not say everything. Which channels are paired, and the default of
// every key that the file omits, are decided by the model's class in transformers. This
// package has that knowledge for each of its [ModelTypes]. Wherever it would have to guess,
// it returns an error that names the key.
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
	// MaxFileSize is the largest config.json that is accepted, in bytes.
	MaxFileSize = 16 << 20

	maxHeadDim        = 1 << 16
	maxLayers         = 1 << 16 // also the limit on the length of any list
	maxHeads          = 1 << 16
	maxLayerTypes     = 8
	maxDistinctLayers = 64 // layers that differ from each other in any setting
)

// ErrNoRotation is wrapped by the error for a model, or a type of layer, that
// does not rotate its queries and keys.
var ErrNoRotation = errors.New("no rotary position embedding")

// ErrUnknownModel is wrapped by the error for a model_type that this package does not know.
// [ParseWithPairing] may still be able to read the file.
var ErrUnknownModel = errors.New("unknown model type")

// Rotary is the rotary position embedding of one type of layer, with the related settings
// that a port of the model needs.
type Rotary struct {
	// ModelType is the text model's type, as [ModelTypes] lists it.
	ModelType string

	// HeadDim is the width of the heads that Options apply to. In DeepSeek's latent attention,
	// it is the width of only the rotated part of a head; see QueryOffset.
	HeadDim int

	// Options configure the rotation. Pass them to rope.Apply with a tensor of shape
	// [B,H,S,HeadDim], or to rope.NewRotator(HeadDim, Options...). It is safe to append to
	// the slice, which then is copied.
	Options []rope.Option

	// QueryOffset is the number of unrotated channels before the rotated part of a query head.
	// It is qk_nope_head_dim for DeepSeek, and 0 for most models. To rotate whole query heads,
	// which are QueryOffset+HeadDim wide, add rope.WithRotaryOffset(QueryOffset) to Options.
	QueryOffset int

	// SoftmaxMultiplier multiplies the usual scale of the attention scores,
	// 1/√(QueryOffset+HeadDim). Options do not apply it.
	SoftmaxMultiplier float64

	// QueryScale multiplies the queries in the layers that have RoPE, and UnrotatedQueryScale
	// multiplies them in the layers that do not. Options apply neither.
	QueryScale, UnrotatedQueryScale QueryScale

	// UnrotatedLayers lists, in ascending order, the indices of all layers of the model that
	// have no RoPE, whatever their type. For example, all layers of SmolLM3 have the same
	// type, but every fourth has no RoPE.
	UnrotatedLayers []int
}

// QueryScale is a factor on the queries that grows with the position, as in Ministral 3,
// Llama 4 and Qwen 1. The zero value gives 1 at every position.
type QueryScale struct {
	Beta   float64 // how fast the factor grows
	Length int     // the context length within which the factor is 1
	Offset int     // added to the position
	Smooth bool    // whether the factor grows continuously, rather than every Length positions
}

// At returns the factor at a position. With n = position+Offset, that is 1 if n < Length,
// and otherwise
//
//	1 + Beta·ln(1 + floor(n/Length))    or, if Smooth is set,    1 + Beta·ln(n/Length)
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

// ModelTypes returns the model_type of each text model that this package knows, sorted.
// These types are also recognized with the suffix "_text" or "_text_model", and inside the
// config of a multimodal model.
func ModelTypes() []string { return slices.Sorted(maps.Keys(models)) }

// Parse returns the rotary position embedding that configJSON describes for the layers of
// type layerType, such as "full_attention" or "sliding_attention". For a multimodal model,
// it returns that of the text model. For an encoder-decoder, it returns that of the decoder.
//
// layerType may be "" if all layers that have RoPE have the same one, and
// [Rotary.UnrotatedLayers] then lists the others. If a layer's type decides whether it has
// RoPE, or which, "" gives a [*LayerTypeError]. A model or a layer type without RoPE gives
// an error that wraps [ErrNoRotation].
//
// These are errors too: an unknown scaling, a missing or invalid value, keys that contradict
// each other, a file larger than [MaxFileSize], a head wider than 65536 channels, and an
// unknown model type (see [ErrUnknownModel]).
func Parse(configJSON []byte, layerType string) (Rotary, error) {
	return parse(configJSON, layerType, nil)
}

// ParseWithPairing is like [Parse], but the caller gives the pairing. Use it for a model type
// that Parse does not know, or for a known one whose weights were permuted to the other pairing.
//
// An unknown type has no defaults, so its file must state rope_theta and the width of a head.
// If the file has any other key that looks as if it could affect the rotation or the scale of
// the scores, that is an error. It is up to the caller to check the model's code for anything
// that the file does not show, such as layers without RoPE.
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
