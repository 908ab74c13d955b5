package tensorfile

import (
	"fmt"
	"math"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// CheckRange returns an error if rounding to a 16-bit dtype would turn a finite value
// into an infinity. The caller puts the tensor's name before the error.
func CheckRange(src []float32, dtype tensor.Dtype) error {
	// Each limit lies halfway between the largest value and the next power of two.
	limit := 0x1.ffp127
	if dtype == dense.Float16 {
		limit = 65520
	}
	for i, x := range src {
		if size := math.Abs(float64(x)); size >= limit && size <= math.MaxFloat32 {
			return fmt.Errorf("has the value %v at index %d, which would become an infinity in %v", x, i, dtype)
		}
	}
	return nil
}
