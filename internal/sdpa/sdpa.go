// Package sdpa is the arithmetic of scaled dot-product attention, on slices. It
// knows nothing of graphs or of positions.
//
// All work is done in tiles: up to 32 queries against a block of the keys that
// they see, as in FlashAttention (Dao and others, 2022). One score stage, in
// score.go, turns a tile's products into weights, for training and for decoding
// alike.
//
// The shapes alone decide how work is cut, so results have the same bits on any
// number of threads. Sizes that do not agree are a bug in the caller, and panic.
package sdpa

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Sizes are those of one sequence's queries, and of the heads.
type Sizes struct {
	Queries         int // S
	Heads, KeyHeads int // H, and a divisor of it
	Dim, ValueDim   int // D for q and k, and Dv
}

// group returns the number of heads of q that share a head of k and v.
func (s *Sizes) group() int { return s.Heads / s.KeyHeads }

// A Problem is attention within each of B sequences. The result is [B, S, H, Dv].
type Problem[T elem.Float] struct {
	Sizes
	Band
	Q         []T // [B, S, H, D]
	Sequences []Sequence[T]

	Scale T
	Cap   T   // 0: none
	Sinks []T // [H], or nil
	Bias  Bias[T]

	Drops   bool // whether Dropout applies
	Dropout vecmath.Mask
	// ForwardOnly promises that Backward will not need the same dropout.
	ForwardOnly bool
	// BFloat16 allows the products of wide tiles to round their operands.
	BFloat16 bool

	// Saved, unless it is nil, has SavedPerHead elements for each head of each
	// query. Given what Forward left there, and the Result, Backward is faster on
	// long sequences.
	Saved, Result []T
}

// SavedPerHead sets the length of Problem.Saved.
const SavedPerHead = 2

// A Sequence holds the keys and values that S queries attend to.
type Sequence[T elem.Float] struct {
	Keys int
	K, V Heads[T]
	// A query sees only keys with its own id. A negative id is padding. Both lists
	// are nil if there are no segments.
	QueryIDs, KeyIDs []float64
	// Columns gives each key's index in the bias, if that is not its own.
	Columns []int
}

// Heads holds a vector for each token and head, in either order.
type Heads[T elem.Float] struct {
	vecmath.Rows[T]     // the first head, with a row for each token
	HeadStride      int // elements from one head to the next
}

// Interleaved returns the heads of data, which is [tokens, heads, width].
func Interleaved[T elem.Float](data []T, heads, width int) Heads[T] {
	return Heads[T]{vecmath.Rows[T]{Data: dense.Cast[byte](data), Width: width, Stride: heads * width}, width}
}

// From returns the rows of a head from a token on.
func (h *Heads[T]) From(head, token int) vecmath.Rows[T] {
	return h.Skip(head*h.HeadStride + token*h.Stride)
}

// A Bias is added to the scores. It is absent if Data is nil.
type Bias[T elem.Float] struct {
	Data []T
	// The strides of its axes. That of a shared axis is 0.
	Sequence, Head, Query, Key int
}

// A span is the indices from from up to, but not including, to.
type span struct{ from, to int }

func (s span) len() int { return s.to - s.from }

func (s span) intersect(t span) span {
	from := max(s.from, t.from)
	return span{from, max(from, min(s.to, t.to))}
}

func ceilDiv(n, size int) int { return (n + size - 1) / size }
