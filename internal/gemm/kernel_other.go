//go:build !(amd64 || arm64) || purego || noasm

package gemm

import "github.com/gorgonia-rope/rope/internal/isa"

func assembly() map[isa.Set]kernelSet { return nil }
