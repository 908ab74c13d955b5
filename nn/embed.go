package nn

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Embed returns the row of table that each id names. For a table of [n, width],
// the ids run from 0 to n-1, and the result has their shape and then an axis of
// width. A scalar id gives [1, width]. The table may be a frozen weight in 16 bits,
// and the result is then float32.
//
// The table may also serve as the weight of a [Linear] head, which ties the two.
// The table may also be an activation from which to select tokens: row b·S + s of a
// [B, S, width] activation is token s of sequence b.
func Embed[I *gorgonia.Node | []int](table *gorgonia.Node, ids I) (*gorgonia.Node, error) {
	b := newBuilder("Embed")
	w, tableShape := b.weightMatrix("table", table)
	b.require(len(tableShape) > 1, "table has shape %v, must have rows and channels", tableShape)
	b.spec.GradAdds = true
	r := indexRange{name: "ids", limit: w.rows}
	shape := indices(b, r, ids)
	if len(shape) == 0 {
		shape = []int{1}
	}
	return b.build(slices.Concat(shape, []int{w.cols}), &embed[float32]{w, r}, &embed[float64]{w, r})
}

// embed takes the table and the ids.
type embed[T elem.Float] struct {
	table weightMatrix
	ids   indexRange
}

func (k *embed[T]) Forward(out []T, in graph.Args[T]) error {
	if err := k.table.check(in.Numbers(0)); err != nil {
		return err
	}
	j := forwardJob(k, out, in)
	defer j.release()
	if err := j.readIndices(k.ids, 1); err != nil {
		return err
	}
	j.run(dims{len(j.indices), k.table.cols})
	return nil
}

func (k *embed[T]) forwardRows(j *job[T], r parallel.Range) {
	table := rowsOf(&k.table, &j.in)
	for i := r.From; i < r.To; i++ {
		table.Skip(int(j.indices[i]) * j.cols).Load(j.row(j.out, i))
	}
}

func (k *embed[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	j := backwardJob(k, grads, dy, in)
	defer j.release()
	if err := j.readIndices(k.ids, 1); err != nil {
		return err
	}
	if !in.Add {
		j.run(k.table.dims)
	}
	for i, id := range j.indices { // on one thread, because ids may repeat
		sum := rowOf(grads[0], int(id), k.table.cols)
		vecmath.Add(sum, sum, rowOf(dy, i, k.table.cols))
	}
	return nil
}

func (k *embed[T]) backwardRows(j *job[T], r parallel.Range) { clear(j.part(j.grads[0], r)) }
