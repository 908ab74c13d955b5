// Command vecmath generates the assembly kernels of package internal/vecmath. That
// package defines each kernel by a Go loop. Package lanes explains how to add one.
package main

import (
	"log"
	"slices"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

func main() {
	kernels := slices.Concat(
		activationKernels,
		adamKernels,
		columnKernels,
		dropoutKernels,
		functionKernels(),
		normKernels,
		reduceKernels,
		rowKernels,
		sinCosKernels,
		softCapKernels,
		softmaxKernels,
	)
	if err := lanes.Generate("../vecmath", kernels); err != nil {
		log.Fatal(err)
	}
}

func kernel(name, signature string, body func(*lanes.Builder)) lanes.Kernel {
	return lanes.Kernel{Name: name, Signature: signature, Body: body}
}
