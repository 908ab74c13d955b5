//go:build !purego && !noasm

package gemm

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/isa"
)

func assembly() map[isa.Set]kernelSet {
	const panel = 512 << 10 // half of the L2 cache of a server's core
	return map[isa.Set]kernelSet{
		isa.NEON: {
			kernels[float32]{
				full: multiplier[float32]{height: 6, width: 16, panelBytes: panel, product: product32NEON, dots: dots32NEON},
				copy: copyGeneric[float32], transpose: transpose32NEON, vectorized: true,
				dotsHalf: halfKernels[float32]{elem.Float16: dotsFloat16To32NEON, elem.BFloat16: dotsBFloat16To32NEON},
			},
			kernels[float64]{
				full: multiplier[float64]{height: 6, width: 8, panelBytes: panel, product: product64NEON, dots: dots64NEON},
				copy: copyGeneric[float64], transpose: transposeGeneric[float64], vectorized: true,
			},
		},
	}
}
