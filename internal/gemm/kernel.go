package gemm

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/isa"
)

//go:generate go run -C ../asmgen ./gemm -out ../gemm/kernel_amd64.s -stubs ../gemm/stubs_amd64.go -pkg gemm

// PerNanosecond is roughly how many multiply-adds one thread does in a nanosecond.
const PerNanosecond = 64

// kernels are the routines of one instruction set, for one type. They check
// nothing: every size must be positive, and every element addressed must exist.
type kernels[T elem.Float] struct {
	full     multiplier[T]
	bfloat16 *multiplier[T] // or nil

	// dotsHalf has, for each 16-bit format, nil or a kernel that widens B as it
	// loads it. k must be a multiple of halfStep.
	dotsHalf halfKernels[T]

	// copy does dst[i*dstRow+j] = src[i*srcRow+j].
	copy mover[T]
	// transpose does dst[j*dstRow+i] = src[i*srcRow+j]. The sizes must be
	// multiples of transposeSide.
	transpose mover[T]

	vectorized bool
}

const transposeSide = 8

type halfKernels[T elem.Float] [elem.BFloat16 + 1]dotsKernel[T, uint16]

// A mover copies or converts element (i, j) of src, for i < rows and j < cols.
type mover[T elem.Float] func(dst *T, dstRow int, src *T, srcRow, rows, cols int)

// A multiplier computes C in tiles, at one precision.
type multiplier[T elem.Float] struct {
	height, width int // of the largest tile
	panelBytes    int // how much of B stays in the L2 cache while A passes through

	// product reads B as strips of width columns. For each i < m and j < n,
	//
	//	sum := Σ a[i*aRow+l*aCol] * b[j/width*bStrip+l*bRow+j%width] over l < k
	//	c[i*cRow+j] = alpha*sum, plus what it held if add is true
	//
	// It may prefetch as it goes: prefetch is nil, or points to a prefetcher.
	product func(c *T, cRow int, a *T, aRow, aCol int, b *T, bRow, bStrip, m, n, k int, alpha T, add bool, prefetch *int)

	// dots takes operands of T, and rounds them itself if the precision needs that.
	dots dotsKernel[T, T]

	// If these are not nil, an element of product's operands holds the bits of two
	// bfloat16. They round two neighbours in a row, or in a column, into one such
	// element, with the first in its low half. The last of an odd number is paired
	// with 0.
	pairAlong, pairDown mover[T]
	// dotsPairs is dots for operands that pairAlong has packed.
	dotsPairs dotsKernel[T, T]
}

// A kernelSet has the kernels for both types.
type kernelSet struct {
	for32 kernels[float32]
	for64 kernels[float64]
}

func kernelsFor(set isa.Set) kernelSet {
	if k, ok := assembly()[set]; ok {
		return k
	}
	return kernelSet{generic[float32](), generic[float64]()}
}

// chosen is a variable so that tests can try every kernel.
var chosen = kernelsFor(isa.Best())

func active[T elem.Float]() *kernels[T] {
	return elem.Choose[T, kernels[T]](&chosen.for32, &chosen.for64)
}

// Vectorized reports whether this CPU has kernels in assembly.
func Vectorized() bool { return chosen.for32.vectorized }

// HasBFloat16 reports whether this CPU multiplies faster at the precision BFloat16.
func HasBFloat16() bool { return chosen.for32.bfloat16 != nil }
