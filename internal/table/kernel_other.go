//go:build !amd64 || purego || noasm

package table

import "github.com/gorgonia-rope/rope/internal/isa"

func kernelsFor(isa.Set) kernels { return genericKernels }
