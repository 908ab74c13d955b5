//go:build !purego && !noasm

package vecmath

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/isa"
)

// setFor returns the instruction set to use for T. The kernels are chosen by a
// switch because a call through a variable would move rows to the heap.
func setFor[T Float]() isa.Set {
	if unsafe.Sizeof(T(0)) == 4 {
		return active
	}
	return isa.Generic
}

// first returns the address of s[0] for a kernel. T must be float32.
func first[T Float](s []T) *float32 { return (*float32)(unsafe.Pointer(&s[0])) }

func exp[T Float](dst, src []T) {
	switch setFor[T]() {
	case isa.AVX512:
		expAVX512(first(dst), first(src), len(src)/Columns)
	case isa.AVX2:
		expAVX2(first(dst), first(src), len(src)/Columns)
	default:
		expGeneric(dst, src)
	}
}

func maskMax[T Float](top *row[T], x []T, visible []uint32) {
	switch setFor[T]() {
	case isa.AVX512:
		maskMaxAVX512(first(top[:]), first(x), &visible[0], len(x)/Columns)
	case isa.AVX2:
		maskMaxAVX2(first(top[:]), first(x), &visible[0], len(x)/Columns)
	default:
		maskMaxGeneric(top, x, visible)
	}
}

func expSum[T Float](sum *row[T], x []T, top *row[T]) {
	switch setFor[T]() {
	case isa.AVX512:
		expSumAVX512(first(sum[:]), first(x), first(top[:]), len(x)/Columns)
	case isa.AVX2:
		expSumAVX2(first(sum[:]), first(x), first(top[:]), len(x)/Columns)
	default:
		expSumGeneric(sum, x, top)
	}
}

func scale[T Float](x []T, factor *row[T]) {
	switch setFor[T]() {
	case isa.AVX512:
		scaleAVX512(first(x), first(factor[:]), len(x)/Columns)
	case isa.AVX2:
		scaleAVX2(first(x), first(factor[:]), len(x)/Columns)
	default:
		scaleGeneric(x, factor)
	}
}

func mulSum[T Float](sum *row[T], x, y []T) {
	switch setFor[T]() {
	case isa.AVX512:
		mulSumAVX512(first(sum[:]), first(x), first(y), len(x)/Columns)
	case isa.AVX2:
		mulSumAVX2(first(sum[:]), first(x), first(y), len(x)/Columns)
	default:
		mulSumGeneric(sum, x, y)
	}
}

func subMul[T Float](x []T, mean *row[T], y []T) {
	switch setFor[T]() {
	case isa.AVX512:
		subMulAVX512(first(x), first(mean[:]), first(y), len(x)/Columns)
	case isa.AVX2:
		subMulAVX2(first(x), first(mean[:]), first(y), len(x)/Columns)
	default:
		subMulGeneric(x, mean, y)
	}
}
