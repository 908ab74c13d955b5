// Package sdpa computes scaled dot-product attention and its gradients on slices. It
// knows nothing of Gorgonia, of positions or of RoPE. Sizes that do not agree are a bug
// in the caller, and panic.
//
// Shapes have B sequences of S queries, H query heads of D channels, and value heads of
// Dv channels.
//
// # How the work is cut
//
// The method is that of FlashAttention (Dao and others, 2022): scores are computed a
// tile at a time, and the whole matrix of them never exists. There are five terms.
//
//   - A group is one key/value head of one sequence, with the query heads that share
//     it. Groups are independent of each other.
//   - A query block is up to 32 query vectors of one group. Each vector is one head of
//     one query token.
//   - A key block is a range of a group's keys and values that fits the CPU's cache.
//   - A tile holds the scores of one query block against one key block. It has a row
//     for each key and a column for each query vector.
//   - A split is the work that one thread does at a time. A group is one split, or
//     several if there are too few groups to keep the threads busy.
//
// This is one group under a causal mask, cut into two splits. Masked tiles are skipped.
// The splits take the query blocks in turn, from the last, so they have about equal work.
//
//	                           query blocks
//	               +------+------+------+------+------+------+
//	key block 0    | tile | tile | tile | tile | tile | tile |
//	               +------+------+------+------+------+------+
//	key block 1                  | tile | tile | tile | tile |
//	                             +------+------+------+------+
//	key block 2                                | tile | tile |
//	                                           +------+------+
//	split              1      0      1      0      1      0
//
// A query block goes down its column of tiles with a running softmax. Such tiles are
// called wide, and serve training and prefill (forward.go, backward.go and blocks.go).
//
// Decoding has too few queries to fill a wide tile, or to share between threads. It uses
// narrow tiles, which have the heads of a single query token, and its splits divide the
// keys instead. Their results are then merged (decode.go).
//
//	             one token's heads
//	                  +---+
//	split 0, keys     |   | --+
//	                  +---+   +--> merge
//	split 1, keys     |   | --+
//	                  +---+
//
// Both kinds of tile get their soft cap, bias, softmax and dropout from score.go, and
// their mask from mask.go.
//
// The cut depends on the sizes and the mask, and never on the number of threads. So
// results have the same bits on any number of threads.
package sdpa

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Sizes has the number of queries in each sequence, and the number and width of the heads.
type Sizes struct {
	Queries         int // S
	Heads, KeyHeads int // H, and the number of key/value heads, which divides H
	Dim, ValueDim   int // D for q and k, and Dv
}

// groupSize returns the number of query heads that share one key/value head.
func (s *Sizes) groupSize() int { return s.Heads / s.KeyHeads }

// A Problem has the inputs of attention for B sequences. The result is [B, S, H, Dv].
type Problem[T elem.Float] struct {
	Sizes
	Band
	Q         []T // [B, S, H, D]
	Sequences []Sequence[T]

	Scale T   // multiplies the dot products of queries and keys
	Cap   T   // the soft cap, or 0 for none
	Sinks []T // [H]: an extra logit in the softmax of each head, or nil
	Bias  Bias[T]

	Drops   bool // whether Dropout applies
	Dropout vecmath.Mask
	// ForwardOnly promises that Backward will not be called, so that Forward need not
	// use a dropout mask that Backward can reproduce.
	ForwardOnly bool
	// BFloat16 allows the matrix products of wide tiles to round their operands to bfloat16.
	BFloat16 bool

	// Saved and Result are optional, and make Backward faster on long sequences. Forward
	// leaves the statistics of each softmax in Saved, which is [B, S, H, SavedPerHead].
	// Backward uses them if Result also holds the output of that Forward.
	Saved, Result []T
}

// SavedPerHead is the number of elements of Problem.Saved for each head of each query:
// the largest score, and the sum of the exponentials.
const SavedPerHead = 2

// A Sequence holds the keys and values that the S queries of one sequence attend to.
type Sequence[T elem.Float] struct {
	Keys int // the number of key tokens
	K, V Heads[T]
	// QueryIDs and KeyIDs have a segment id for each token, or are both nil. A query sees
	// only the keys that have its own id. A negative id marks padding.
	QueryIDs, KeyIDs []float64
	// BiasIndices gives each key's index on the last axis of the bias. It is nil if key i
	// has index i. A KV cache needs it, because it does not store padding.
	BiasIndices []int
}

// Heads holds a key or value vector for each token and head. The layout may be
// [tokens, heads, width] or [heads, tokens, width].
type Heads[T elem.Float] struct {
	vecmath.Rows[T]     // the first head, with a row for each token
	HeadStride      int // elements from one head to the next
}

// Interleaved returns the heads of data, which is [tokens, heads, width].
func Interleaved[T elem.Float](data []T, heads, width int) Heads[T] {
	return Heads[T]{vecmath.Rows[T]{Data: elem.Cast[byte](data), Width: width, Stride: heads * width}, width}
}

// From returns the vectors of one head, starting at the given token.
func (h *Heads[T]) From(head, token int) vecmath.Rows[T] {
	return h.Skip(head*h.HeadStride + token*h.Stride)
}

// A Bias is added to the scores. It is absent if Data is nil.
type Bias[T elem.Float] struct {
	Data []T
	// The stride of each axis, in elements. It is 0 for an axis along which the bias is shared.
	Sequence, Head, Query, Key int
}

// A span is the half-open range of indices [from, to).
type span struct{ from, to int }

func (s span) len() int { return s.to - s.from }

func (s span) intersect(t span) span {
	from := max(s.from, t.from)
	return span{from, max(from, min(s.to, t.to))}
}

func ceilDiv(n, size int) int { return (n + size - 1) / size }
