package dense

import (
	"fmt"
	"reflect"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/half"
)

// A dtype prints as the name of its Go type, which is why these two exist.
type (
	float16  half.Float16
	bfloat16 half.BFloat16
)

// The dtypes of tensors of half.Float16 and half.BFloat16, which package tensor
// lacks. It can store, copy and reshape them, but has no arithmetic for them.
var (
	Float16  = tensor.Dtype{Type: reflect.TypeFor[float16]()}
	BFloat16 = tensor.Dtype{Type: reflect.TypeFor[bfloat16]()}
)

func init() {
	tensor.Register(Float16)
	tensor.Register(BFloat16)
}

// IsHalf reports whether dtype is Float16 or BFloat16.
func IsHalf(dtype tensor.Dtype) bool { return dtype == Float16 || dtype == BFloat16 }

// FormatOf returns the format in which a float dtype stores its elements.
func FormatOf(dtype tensor.Dtype) elem.Format {
	switch dtype {
	case Float16:
		return elem.Float16
	case BFloat16:
		return elem.BFloat16
	}
	return elem.Plain
}

// ErrHalf returns the error for an operand of a 16-bit dtype that an op cannot take.
func ErrHalf(dtype tensor.Dtype) error {
	return fmt.Errorf("has dtype %v, which only nn.Linear, Embed, LinearCrossEntropy and LinearLogProbs take, "+
		"as a frozen weight: convert it to float32 with nn.Weights.Widen before making its node", dtype)
}
