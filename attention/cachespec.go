package attention

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
)

// traits are what the ops that share a cache have in common. They are immutable.
type traits struct {
	dtype                                 tensor.Dtype
	keyHeads, dim, valueDim, axes, window int
	segmented                             bool
	rotation                              *rope.Description // nil without RoPE
}

func traitsOf[T dense.Float](l *layer[T]) *traits {
	t := &traits{dense.Dtype[T](), l.KeyHeads, l.Dim, l.ValueDim, l.axes, l.problem.Window, l.queryIDs != 0, nil}
	if l.rotation != nil {
		t.rotation = &l.rotation.Description
	}
	return t
}

// check returns an error that names the first trait in which another differs.
func (t *traits) check(who string, other *traits) error {
	want, got := t.phrases(), other.phrases()
	for i := range want {
		if got[i] != want[i] {
			return fmt.Errorf("%s has %s, must match the cache's %s", who, got[i], want[i])
		}
	}
	if t.rotation != nil && !sameRotation(t.rotation, other.rotation) {
		return fmt.Errorf("%s has other RoPE options than the first op with this cache, must have the same", who)
	}
	return nil
}

func (t *traits) phrases() []string {
	return []string{
		fmt.Sprint("dtype ", t.dtype),
		fmt.Sprintf("%d key heads of %d", t.keyHeads, t.dim),
		fmt.Sprint("value heads of ", t.valueDim),
		fmt.Sprint("RoPE ", t.rotation != nil),
		fmt.Sprint(t.axes, " position axes"),
		fmt.Sprint("window ", t.window),
		fmt.Sprint("segments ", t.segmented),
	}
}
