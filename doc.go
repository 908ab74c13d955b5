// Package rope is Rotary Position Embedding (RoPE) for Gorgonia.
//
// RoPE, from Su et al., "RoFormer" (arXiv:2104.09864), splits an attention head
// into pairs of channels and rotates pair i of the token at position p by the
// angle t = p·f[i]:
//
//	(a, b) → m·(a·cos t − b·sin t, a·sin t + b·cos t)
//
// The score of a rotated query and key then depends only on the distance between
// them. By default f[i] = 10000^(−2i/R) for R rotated channels, and the
// attention factor m is 1. The gradient is the same rotation with the sine negated.
//
// [Apply] adds the rotation to a graph, [Forward] and [Backward] work on
// tensors, and a [Rotator] works on slices. All three take the same options and
// give the same bits in float32 or float64. [NewRotator16] takes slices of
// float16 or bfloat16.
//
// Run a graph with [github.com/gorgonia-rope/rope/machine], which allocates
// nothing once warm, and test its gradients with
// [github.com/gorgonia-rope/rope/gradcheck]. Gorgonia's own machines work too,
// more slowly.
//
// # Shapes
//
// The last axis of x is one head of D channels, or H heads with [WithHeads].
// The sequence runs along the axis before it, unless [WithSeqAxis] names
// another:
//
//	[D]                   one position
//	[S,D], [B,H,S,D]      the default
//	[B,S,H,D]             WithSeqAxis(1)
//	[B,S,H*D]             WithHeads(H)
//	[B*S,H*D]             WithHeads(H), and a position for each row
//
// # Positions
//
// Positions are [S], the same for the whole batch, or [B,S], where B is the
// first axis of x. With A position axes they are [A,S] or [A,B,S]. A slice holds
// them flat, in row-major order. They may be negative, repeated or unordered,
// and must lie within ±2^32. Angles are formed in float64 whatever the type of
// x, so accuracy does not decay as positions grow.
package rope

import (
	// Gorgonia panics at start-up with old versions of this package. The import
	// keeps a working version among the module's direct requirements.
	_ "go4.org/unsafe/assume-no-moving-gc"
)
