package attention

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// A cacheSpec holds the settings on which all ops that share a cache must agree. It is immutable.
type cacheSpec struct {
	dtype                                 tensor.Dtype
	keyHeads, dim, valueDim, axes, window int
	segmented                             bool
	rotation                              *rope.Description // nil without RoPE
}

func cacheSpecOf[T elem.Float](l *layer[T]) *cacheSpec {
	spec := &cacheSpec{dense.Dtype[T](), l.KeyHeads, l.Dim, l.ValueDim, l.axes, l.problem.Window, l.queryIDs != 0, nil}
	if l.rotation != nil {
		spec.rotation = &l.rotation.Description
	}
	return spec
}

// checkEqual returns an error that names the first setting in which other differs. name
// says whose spec other is.
func (spec *cacheSpec) checkEqual(name string, other *cacheSpec) error {
	want, got := spec.describe(), other.describe()
	for i := range want {
		if got[i] != want[i] {
			return fmt.Errorf("%s has %s, must match the cache's %s", name, got[i], want[i])
		}
	}
	if spec.rotation != nil && !sameRotation(spec.rotation, other.rotation) {
		return fmt.Errorf("%s has other RoPE options than the first op with this cache, must have the same", name)
	}
	return nil
}

// describe returns each setting as a phrase for an error message.
func (spec *cacheSpec) describe() []string {
	return []string{
		fmt.Sprint("dtype ", spec.dtype),
		fmt.Sprintf("%d key heads of %d channels", spec.keyHeads, spec.dim),
		fmt.Sprintf("value heads of %d channels", spec.valueDim),
		fmt.Sprint("RoPE ", spec.rotation != nil),
		fmt.Sprint(spec.axes, " position axes"),
		fmt.Sprint("window ", spec.window),
		fmt.Sprint("segments ", spec.segmented),
	}
}
