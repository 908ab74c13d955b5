package tensorfile

import (
	"fmt"
	"math"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Widen fills dst with the values of src, whose dtype is float16 or bfloat16.
func Widen(dst []float32, src []byte, dtype tensor.Dtype) {
	vecmath.Rows[float32]{Data: src, Format: dense.FormatOf(dtype)}.Load(dst)
}

// Narrow rounds src into dst, whose dtype is float16 or bfloat16.
func Narrow(dst []byte, src []float32, dtype tensor.Dtype) {
	vecmath.Rows[float32]{Data: dst, Format: dense.FormatOf(dtype)}.Store(src)
}

// CheckRange returns an error if Narrow would turn a finite value into an
// infinity. The caller puts the tensor's name before the error.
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
