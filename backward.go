package rope

import (
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// Backward returns the gradient of [Forward] with respect to x, given the
// gradient dy of its result. That is the transposed rotation, which is also the
// inverse when the attention factor is 1.
func Backward(dy *tensor.Dense, positions []int, opts ...Option) (*tensor.Dense, error) {
	return rotateTensor(dy, positions, backward, opts)
}

// Backward writes to dst the gradient of [Rotator.Forward] with respect to its
// input, given the gradient src of its result. Its arguments follow the rules of Forward.
func (r *Rotator[T]) Backward(dst, src []T, shape, positions []int) error {
	return r.rotate(dst, src, shape, dense.Ints(positions), backward)
}

// BackwardAt is [Rotator.Backward] for positions that may be fractional.
func (r *Rotator[T]) BackwardAt(dst, src []T, shape []int, positions []float64) error {
	return r.rotate(dst, src, shape, dense.Float64s(positions), backward)
}

// transposed negates the sine. That gives the gradient of x, without reading x.
func (r *rotation) transposed() *rotation { return &rotation{r.plan, r.layout, r.dir ^ backward} }

func (k byPositions[T]) Transposed() graph.Transposable[T] { return byPositions[T]{k.transposed()} }
func (k byTables[T]) Transposed() graph.Transposable[T]    { return byTables[T]{k.transposed()} }

// Backward gives the gradients of both tables in one pass over x and dy.
func (k byTables[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	x := in.Floats(0)
	if k.dir == backward {
		x, dy = dy, x // ⟨Rᵀx, dy⟩ = ⟨R·dy, x⟩
	}
	// The kernel computes both gradients, even if only one is wanted.
	dcos, first := pool.OrBorrow(grads[1], in.Numbers(1).Len())
	defer first.Release()
	dsin, second := pool.OrBorrow(grads[2], in.Numbers(2).Len())
	defer second.Release()
	clear(dcos)
	clear(dsin)
	s := tilers.Get()
	s.tableGrad(kernelsOf[T](), k.rotation, bytesOf(dy), bytesOf(x), bytesOf(dcos), bytesOf(dsin))
	tilers.Put(s)
	return nil
}
