//go:build !(amd64 || arm64) || purego || noasm

package rope

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/isa"
)

func kernelsFor[T dense.Float](isa.Set) kernels[T] { return genericKernels[T]() }
