//go:build !purego && !noasm

package table

import "github.com/gorgonia-rope/rope/internal/isa"

func kernelsFor(set isa.Set) kernels {
	switch set {
	case isa.AVX2:
		return kernels{sincosF32AVX2, sincosF64AVX2}
	case isa.AVX512:
		return kernels{sincosF32AVX512, sincosF64AVX512}
	}
	return genericKernels
}
