package layers

import (
	"slices"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gorgonia-rope/rope/internal/isa"
)

//go:generate go run -C ../../../../internal/asmgen ./layers -out ../../examples/train/internal/layers/vector_amd64.s -stubs ../../examples/train/internal/layers/vector_amd64.go -pkg layers

// vec has dot products and scaled sums in assembly.
var vec gonum.Implementation

var useVectors = slices.Contains(isa.Available(), isa.AVX2)

// vectorCols returns how much of a row to give to a function named ...Vector.
// The Go loop after each such call says what it does, and finishes the row.
func (g grid) vectorCols() int {
	const lanes = 8
	if useVectors {
		return g.cols / lanes * lanes
	}
	return 0
}
