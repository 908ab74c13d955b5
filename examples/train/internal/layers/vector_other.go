//go:build !amd64 || purego || noasm

package layers

// Without AVX2, vectorCols is 0, which leaves these nothing to do.

func addVector(_ int, _, _ []float32)                            {}
func normVector(_ int, _, _, _ []float32, _ float32)             {}
func normGradVector(_ int, _, _, _, _, _ []float32, _ float32)   {}
func swiGLUVector(_ int, _, _, _ []float32, _ float32)           {}
func swiGLUGradVector(_ int, _, _, _, _, _ []float32, _ float32) {}
func adamVector(_ int, _, _, _, _ []float32, _, _, _, _ float32) {}
