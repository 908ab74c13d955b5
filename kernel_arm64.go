//go:build !purego && !noasm

package rope

import "github.com/gorgonia-rope/rope/internal/isa"

func kernelsFor(set isa.Set) kernelSet {
	k := genericKernels()
	if set == isa.NEON {
		k.f32.rotate = rowKernels{rotateNearF32NEON, rotateFarF32NEON}
		k.f64.rotate = rowKernels{rotateNearF64NEON, rotateFarF64NEON}
		k.f16.rotate = rowKernels{rotateNearF16NEON, rotateFarF16NEON}
		k.bf16.rotate = rowKernels{rotateNearBF16NEON, rotateFarBF16NEON}
	}
	return k
}

//go:noescape
func rotateNearF32NEON(out, in, cos, sin []byte, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateFarF32NEON(out, in, cos, sin []byte, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateNearF64NEON(out, in, cos, sin []byte, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateFarF64NEON(out, in, cos, sin []byte, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateNearF16NEON(out, in, cos, sin []byte, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateFarF16NEON(out, in, cos, sin []byte, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateNearBF16NEON(out, in, cos, sin []byte, geo *geometry, repeats, tokens, heads, pairs int)

//go:noescape
func rotateFarBF16NEON(out, in, cos, sin []byte, geo *geometry, repeats, tokens, heads, pairs int)
