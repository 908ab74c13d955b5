//go:build !purego && !noasm

package rope

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/isa"
)

//go:generate go run -C internal/asmgen ./rotary -out ../../kernel_amd64.s

func kernelsFor[T dense.Float](set isa.Set) kernels[T] {
	switch set {
	case isa.AVX2:
		return dense.ForType[kernels[T]](kernels[float32]{
			rotate:      rowKernels[float32]{rotateNearF32AVX2, rotateFarF32AVX2},
			correlate:   rowKernels[float32]{correlateNearF32AVX2, correlateFarF32AVX2},
			sincos:      sincosF32AVX2,
			vectorBytes: 32,
		}, kernels[float64]{
			rotate:      rowKernels[float64]{rotateNearF64AVX2, rotateFarF64AVX2},
			correlate:   rowKernels[float64]{correlateNearF64AVX2, correlateFarF64AVX2},
			sincos:      sincosF64AVX2,
			vectorBytes: 32,
		})
	case isa.AVX512:
		return dense.ForType[kernels[T]](kernels[float32]{
			rotate:      rowKernels[float32]{rotateNearF32AVX512, rotateFarF32AVX512},
			correlate:   rowKernels[float32]{correlateNearF32AVX512, correlateFarF32AVX512},
			sincos:      sincosF32AVX512,
			vectorBytes: 64,
		}, kernels[float64]{
			rotate:      rowKernels[float64]{rotateNearF64AVX512, rotateFarF64AVX512},
			correlate:   rowKernels[float64]{correlateNearF64AVX512, correlateFarF64AVX512},
			sincos:      sincosF64AVX512,
			vectorBytes: 64,
		})
	}
	return genericKernels[T]()
}

//go:noescape
func rotateNearF32AVX2(out, in, cos, sin []float32, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateFarF32AVX2(out, in, cos, sin []float32, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func correlateNearF32AVX2(out, in, cos, sin []float32, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func correlateFarF32AVX2(out, in, cos, sin []float32, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func sincosF32AVX2(cos, sin []float32, angles []float64, factor float64)

//go:noescape
func rotateNearF64AVX2(out, in, cos, sin []float64, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateFarF64AVX2(out, in, cos, sin []float64, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func correlateNearF64AVX2(out, in, cos, sin []float64, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func correlateFarF64AVX2(out, in, cos, sin []float64, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func sincosF64AVX2(cos, sin []float64, angles []float64, factor float64)

//go:noescape
func rotateNearF32AVX512(out, in, cos, sin []float32, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateFarF32AVX512(out, in, cos, sin []float32, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func correlateNearF32AVX512(out, in, cos, sin []float32, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func correlateFarF32AVX512(out, in, cos, sin []float32, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func sincosF32AVX512(cos, sin []float32, angles []float64, factor float64)

//go:noescape
func rotateNearF64AVX512(out, in, cos, sin []float64, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateFarF64AVX512(out, in, cos, sin []float64, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func correlateNearF64AVX512(out, in, cos, sin []float64, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func correlateFarF64AVX512(out, in, cos, sin []float64, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func sincosF64AVX512(cos, sin []float64, angles []float64, factor float64)
