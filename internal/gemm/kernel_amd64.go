//go:build !purego && !noasm

package gemm

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/isa"
)

func assembly() map[isa.Set]kernelSet {
	// Half of the L2 cache that is usual with each instruction set.
	const panelAVX2, panelAVX512 = 256 << 10, 512 << 10
	var bfloat16 *multiplier[float32]
	if isa.HasFastBFloat16Product() {
		bfloat16 = &multiplier[float32]{
			height: 12, width: 32, panelBytes: panelAVX512,
			product: productPairs32AVX512, dots: dotsRounded32AVX512, dotsPairs: dotsPairs32AVX512,
			pairAlong: pairAlong32AVX512, pairDown: pairDown32AVX512,
		}
	}
	return map[isa.Set]kernelSet{
		isa.AVX2: {
			kernels[float32]{
				full: multiplier[float32]{height: 6, width: 16, panelBytes: panelAVX2, product: product32AVX2, dots: dots32AVX2},
				copy: copy32AVX2, transpose: transpose32AVX2, vectorized: true,
				dotsHalf: halfKernels[float32]{elem.Float16: dotsFloat16To32AVX2, elem.BFloat16: dotsBFloat16To32AVX2},
			},
			kernels[float64]{
				full: multiplier[float64]{height: 6, width: 8, panelBytes: panelAVX2, product: product64AVX2, dots: dots64AVX2},
				copy: copy64AVX2, transpose: transpose64AVX2, vectorized: true,
			},
		},
		isa.AVX512: {
			kernels[float32]{
				full: multiplier[float32]{height: 12, width: 32, panelBytes: panelAVX512, product: product32AVX512, dots: dots32AVX512},
				copy: copy32AVX512, transpose: transpose32AVX512, vectorized: true,
				dotsHalf: halfKernels[float32]{elem.Float16: dotsFloat16To32AVX512, elem.BFloat16: dotsBFloat16To32AVX512},
				bfloat16: bfloat16,
			},
			kernels[float64]{
				full: multiplier[float64]{height: 12, width: 16, panelBytes: panelAVX512, product: product64AVX512, dots: dots64AVX512},
				copy: copy64AVX512, transpose: transpose64AVX512, vectorized: true,
			},
		},
	}
}
