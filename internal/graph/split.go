package graph

import (
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// Split gives an op several results, which Gorgonia has no notion of. The op
// packs them end to end into one vector that nothing else reads, and Split
// returns a node of each shape, which shares its part of that storage.
func Split[T dense.Float](packed *gorgonia.Node, shapes ...[]int) (gorgonia.Nodes, error) {
	parts := make(gorgonia.Nodes, len(shapes))
	start := 0
	for i, shape := range shapes {
		end := start + tensor.Shape(shape).TotalSize()
		op := &part[T]{NewOp("part", 1, dense.Dtype[T](), shape), []int{packed.DataSize()}, start, end}
		var err error
		if parts[i], err = gorgonia.ApplyOp(op, packed); err != nil {
			return nil, err
		}
		start = end
	}
	return parts, nil
}

type part[T dense.Float] struct {
	Op
	packedShape []int
	start, end  int
}

func (op *part[T]) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	if err := op.CheckArity(values); err != nil {
		return nil, err
	}
	data, err := Floats[T](values[0], op.packedShape)
	if err != nil {
		return nil, fmt.Errorf("packed result %w", err)
	}
	return dense.New(op.shape, data[op.start:op.end:op.end]), nil
}
