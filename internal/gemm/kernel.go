package gemm

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/isa"
)

//go:generate go run -C ../asmgen ./gemm -out ../gemm/kernel_amd64.s -stubs ../gemm/stubs_amd64.go -pkg gemm

// PerNanosecond is roughly how many multiply-adds one thread does.
const PerNanosecond = 64

// active is a variable so that tests can try every kernel.
var active = kernelsFor(isa.Best())

type kernelSet uint8

const (
	none kernelSet = iota
	avx2
	avx512
)

func kernelsFor(set isa.Set) kernelSet {
	return map[isa.Set]kernelSet{isa.AVX2: avx2, isa.AVX512: avx512}[set]
}

// Vectorized reports whether this package has kernels of its own for T.
func Vectorized[T Float]() bool { return is32[T]() && active != none }

func is32[T Float]() bool { return unsafe.Sizeof(T(0)) == 4 }

// as returns s, whose elements must already be of type To.
func as[To, From Float](s []From) []To { return *(*[]To)(unsafe.Pointer(&s)) }
