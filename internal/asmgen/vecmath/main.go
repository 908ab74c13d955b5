// Command vecmath generates the float32 kernels of package internal/vecmath,
// where a Go loop of the same name, in a file of the same name, defines each.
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
		elementwiseKernels,
		expKernels,
		normKernels,
		rowKernels,
		softCapKernels,
	)
	if err := lanes.Generate("../vecmath", kernels); err != nil {
		log.Fatal(err)
	}
}

func kernel(name, signature string, body func(*lanes.Builder)) lanes.Kernel {
	return lanes.Kernel{Name: name, Signature: signature, Body: body}
}

// mapping returns the body of a kernel that sets dst[i] to f(src[i]).
func mapping(f func(*lanes.Builder, lanes.Vec) lanes.Vec) func(*lanes.Builder) {
	return func(k *lanes.Builder) {
		dst, src := k.Slice("dst"), k.Slice("src")
		k.Elements(func() { k.Store(dst, f(k, k.Load(src))) }, dst, src)
	}
}
