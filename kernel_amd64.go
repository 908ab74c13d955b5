//go:build !purego && !noasm

package rope

import "github.com/gorgonia-rope/rope/internal/isa"

//go:generate go run -C internal/asmgen ./rotary -out ../../kernel_amd64.s -stubs ../../stubs_amd64.go -pkg rope

func kernelsFor(set isa.Set) kernelSet {
	k := genericKernels()
	switch set {
	case isa.AVX2: // x/sys cannot test for F16C, which every CPU with AVX2 and FMA has
		k.f32.use(32, 2, rowKernels{rotateNearF32AVX2, rotateFarF32AVX2}, rowKernels{tableGradNearF32AVX2, tableGradFarF32AVX2})
		k.f64.use(32, 1, rowKernels{rotateNearF64AVX2, rotateFarF64AVX2}, rowKernels{tableGradNearF64AVX2, tableGradFarF64AVX2})
		k.f16.use(32, 2, rowKernels{rotateNearF16AVX2, rotateFarF16AVX2}, rowKernels{})
		k.bf16.use(32, 1, rowKernels{rotateNearBF16AVX2, rotateFarBF16AVX2}, rowKernels{})
	case isa.AVX512:
		k.f32.use(64, 8, rowKernels{rotateNearF32AVX512, rotateFarF32AVX512}, rowKernels{tableGradNearF32AVX512, tableGradFarF32AVX512})
		k.f64.use(64, 4, rowKernels{rotateNearF64AVX512, rotateFarF64AVX512}, rowKernels{tableGradNearF64AVX512, tableGradFarF64AVX512})
		k.f16.use(64, 1, rowKernels{rotateNearF16AVX512, rotateFarF16AVX512}, rowKernels{})
		k.bf16.use(64, 1, rowKernels{rotateNearBF16AVX512, rotateFarBF16AVX512}, rowKernels{})
	}
	return k
}

func (k *kernels) use(vectorBytes, nearSpan int, rotate, tableGrad rowKernels) {
	k.vectorBytes, k.nearSpan, k.rotate, k.tableGrad = vectorBytes, nearSpan, rotate, tableGrad
}
