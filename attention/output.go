package attention

import (
	"slices"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// A base is what the ops have in common. It changes only if it reuses its output.
type base[T dense.Float] struct {
	graph.Op
	*layer[T]
	kept []T
}

func (l *layer[T]) newBase(name string, arity int, shape []int) base[T] {
	return base[T]{Op: graph.NewOp(name, arity, dense.Dtype[T](), shape), layer: l}
}

// output returns storage, of any content, for the result of a run.
func (o *base[T]) output(inputs ...[]T) []T {
	// The last result may have been fed back as an input, which must not be written.
	if o.kept != nil && !slices.ContainsFunc(inputs, o.keeps) {
		return o.kept
	}
	data := make([]T, tensor.Shape(o.Shape()).TotalSize())
	if o.reuseOutput {
		o.kept = data
	}
	return data
}

// keeps reports whether x starts within the kept result.
func (o *base[T]) keeps(x []T) bool {
	offset := uintptr(unsafe.Pointer(&x[0])) - uintptr(unsafe.Pointer(&o.kept[0]))
	return offset/unsafe.Sizeof(x[0]) < uintptr(len(o.kept))
}
