package gemm

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/isa"
)

//go:generate go run -C ../asmgen ./gemm -out ../gemm/kernel_amd64.s -stubs ../gemm/stubs_amd64.go -pkg gemm

// PerNanosecond is roughly how many multiply-adds one thread does.
const PerNanosecond = 64

// kernels are the routines of one instruction set, for one type. They check
// nothing: every size must be positive, and every element addressed must exist.
type kernels[T elem.Float] struct {
	full     multiplier[T]
	bfloat16 *multiplier[T] // or nil

	// copy does dst[i*dstRow+j] = src[i*srcRow+j].
	copy mover[T]
	// transpose does dst[j*dstRow+i] = src[i*srcRow+j]. The sizes must be
	// multiples of transposeSide.
	transpose mover[T]

	vectorized bool
}

const transposeSide = 8

// A mover does something with element (i, j) of src for i < rows and j < cols.
type mover[T elem.Float] func(dst *T, dstRow int, src *T, srcRow, rows, cols int)

// A multiplier computes C in tiles, at one precision.
type multiplier[T elem.Float] struct {
	height, width int // of the largest tile
	panelBytes    int // of B that the second-level cache keeps while A passes

	// product reads B as strips of width columns. For each i < m and j < n,
	//
	//	sum := Σ a[i*aRow+l*aCol] * b[j/width*bStrip+l*bRow+j%width] over l < k
	//	c[i*cRow+j] = alpha*sum, plus what it held if add is true
	//
	// It may fetch memory as it goes: ahead is nil, or the start of a lookahead.
	product func(c *T, cRow int, a *T, aRow, aCol int, b *T, bRow, bStrip, m, n, k int, alpha T, add bool, ahead *int)

	// dots takes its operands unpaired. For each i < m and j < n,
	//
	//	sum := Σ a[i*aRow+l] * b[j*bRow+l] over l < k
	//	c[i*cRow+j] = alpha*sum, plus what it held if add is true
	//
	// The last n%4 columns may be summed in another order than the rest.
	dots func(c *T, cRow int, a *T, aRow int, b *T, bRow, m, n, k int, alpha T, add bool)

	// If these are not nil, an element of product's operands holds the bits of
	// two bfloat16. They round neighbours in a row, or in a column, into one such
	// pair, with the first in its low half. A last element is paired with 0.
	pairAlong, pairDown mover[T]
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

func active[T elem.Float]() *kernels[T] { return byType[T, kernels[T]](&chosen.for32, &chosen.for64) }

// byType returns whichever of two instances of a generic type is V, that for T.
func byType[T elem.Float, V, V32, V64 any](for32 *V32, for64 *V64) *V {
	if sizeOf[T]() == 4 {
		return (*V)(unsafe.Pointer(for32))
	}
	return (*V)(unsafe.Pointer(for64))
}

// Vectorized reports whether this CPU has kernels in assembly.
func Vectorized() bool { return chosen.for32.vectorized }

// HasBFloat16 reports whether this CPU can multiply at the precision BFloat16.
func HasBFloat16() bool { return chosen.for32.bfloat16 != nil }
