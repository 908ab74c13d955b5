//go:build !purego && !noasm

package rope

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/isa"
)

func kernelsFor[T dense.Float](set isa.Set) kernels[T] {
	k := genericKernels[T]()
	if set == isa.NEON {
		k.rotate = dense.ForType[rowKernels[T]](
			rowKernels[float32]{rotateNearF32NEON, rotateFarF32NEON},
			rowKernels[float64]{rotateNearF64NEON, rotateFarF64NEON})
	}
	return k
}

//go:noescape
func rotateNearF32NEON(out, in, cos, sin []float32, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateFarF32NEON(out, in, cos, sin []float32, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateNearF64NEON(out, in, cos, sin []float64, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateFarF64NEON(out, in, cos, sin []float64, geo *geometry, repeats, tokens, heads, pairs int)
