package gemm

import "github.com/gorgonia-rope/rope/internal/elem"

// These functions multiply at the precision BFloat16 on the calling goroutine. They
// are for a caller that rounds an operand once and uses it often, and they need
// [HasBFloat16] and float32. Each element of a paired matrix holds two bfloat16:
// neighbouring terms of a sum. [Copy] and [Transpose] move it like any other element.

// PairAlong rounds each two neighbours in a row of src into one element of dst, which
// has half as many columns. The last of an odd number is paired with 0.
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

// MulPairs is [Mul] for an A from [PairAlong] and a B from [PairDown].
func MulPairs[T elem.Float](c, a, b Matrix[T], alpha T, mode Mode) {
	require(a.rows == c.rows && a.cols == b.rows)
	active[T]().bfloat16.mul(c, a, b, false, alpha, mode)
}

// MulPairsTransA is [MulTransA] for operands that both come from [PairDown].
func MulPairsTransA[T elem.Float](c, a, b Matrix[T], alpha T, mode Mode) {
	require(a.cols == c.rows && a.rows == b.rows)
	active[T]().bfloat16.mul(c, a, b, true, alpha, mode)
}
