package gemm

import "github.com/gorgonia-rope/rope/internal/elem"

// This file is the precision BFloat16 on the calling goroutine, for a caller that
// rounds an operand once and uses it often. It needs [HasBFloat16] and float32.
// An element of a paired matrix holds two neighbouring terms of a sum, and
// [Copy] and [Transpose] move it like any other.

// PairAlong rounds neighbours in the rows of src into the pairs of dst, which has
// half as many columns. A last element is paired with 0.
func PairAlong[T elem.Float](dst, src Matrix[T]) {
	require(dst.rows == src.rows && dst.cols == ceilDiv(src.cols, 2))
	for i := 0; i < src.rows; i += maxRows {
		active[T]().bfloat16.pairAlong(dst.at(i, 0), dst.stride, src.at(i, 0), src.stride, min(maxRows, src.rows-i), src.cols)
	}
}

// PairDown is [PairAlong] for neighbours in the columns, so dst has half as many rows.
func PairDown[T elem.Float](dst, src Matrix[T]) {
	require(dst.rows == ceilDiv(src.rows, 2) && dst.cols == src.cols)
	for i := 0; i < src.rows; i += maxRows {
		active[T]().bfloat16.pairDown(dst.at(i/2, 0), dst.stride, src.at(i, 0), src.stride, min(maxRows, src.rows-i), src.cols)
	}
}

// MulPairs is [Mul] for an A that is paired along and a B that is paired down.
func MulPairs[T elem.Float](c, a, b Matrix[T], alpha T, mode Mode) {
	require(a.rows == c.rows && a.cols == b.rows)
	active[T]().bfloat16.mul(c, a, b, false, alpha, mode)
}

// MulPairsTransA is [MulTransA] for operands that are both paired down.
func MulPairsTransA[T elem.Float](c, a, b Matrix[T], alpha T, mode Mode) {
	require(a.cols == c.rows && a.rows == b.rows)
	active[T]().bfloat16.mul(c, a, b, true, alpha, mode)
}
