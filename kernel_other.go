//go:build !(amd64 || arm64) || purego || noasm

package rope

import "github.com/gorgonia-rope/rope/internal/isa"

func kernelsFor(isa.Set) kernelSet { return genericKernels() }
