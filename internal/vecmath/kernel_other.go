//go:build !(amd64 || arm64) || purego || noasm

package vecmath

import "github.com/gorgonia-rope/rope/internal/isa"

var assembly map[isa.Set]*kernels[float32]
