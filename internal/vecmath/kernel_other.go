//go:build !(amd64 || arm64) || purego || noasm

package vecmath

import "github.com/gorgonia-rope/rope/internal/isa"

var (
	assembly32 map[isa.Set]func(*kernels[float32])
	assembly64 map[isa.Set]func(*kernels[float64])
)
