package attention

import (
	"fmt"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// A layer is one call of Causal or Full, checked. It is immutable, and shared
// by the op and its gradient.
type layer[T dense.Float] struct {
	layout
	band
	scale   T
	shapes  [][]int // of the inputs
	rope    []rope.Option
	rotator *rope.Rotator[T]

	lengthDependent, reuseOutput bool
}

func newLayer[T dense.Float](inputs []graph.Input, heads int, s settings) (*layer[T], error) {
	l := &layer[T]{band: s.band, rope: s.rope, reuseOutput: s.reuseOutput}
	for i, input := range inputs {
		var err error
		if i >= inputPositions {
			err = dense.CheckNumeric(input.Dtype)
		} else if input.Dtype != dense.Dtype[T]() {
			err = fmt.Errorf("has dtype %v, must match that of q, %v", input.Dtype, dense.Dtype[T]())
		}
		if err != nil {
			return nil, inputError(i, err)
		}
		l.shapes = append(l.shapes, input.Shape)
	}
	if err := l.setHeads(l.shapes[inputQ], l.shapes[inputK], l.shapes[inputV], heads); err != nil {
		return nil, err
	}
	if l.scale = T(s.scale); s.scale == 0 {
		l.scale = T(1 / math.Sqrt(float64(l.dim)))
	}

	rotation, err := rope.Describe(l.dim, l.rope...)
	if err != nil {
		return nil, err
	}
	if l.rotator, err = rope.NewRotator[T](l.dim, l.rope...); err != nil {
		return nil, err
	}
	l.axes, l.lengthDependent = rotation.Axes, rotation.LengthDependent
	if err := l.setTokens(l.shapes[inputQ], l.shapes[inputPositions]); err != nil {
		return nil, err
	}
	if l.guessed && l.segmented() {
		if ids := l.shapes[inputSegments]; len(ids) == 2 && ids[0]*ids[1] == l.tokens {
			l.batch, l.tokens, l.guessed = ids[0], ids[1], false
		}
	}
	if l.segmented() && !l.perToken(l.shapes[inputSegments]) {
		return nil, fmt.Errorf("segments has shape %v, must be [S] or [B, S] with B = %d and S = %d",
			l.shapes[inputSegments], l.batch, l.tokens)
	}

	return l, l.checkFixed(inputs)
}

// checkFixed checks the lists whose values are known before the graph runs.
func (l *layer[T]) checkFixed(inputs []graph.Input) (err error) {
	var lists [len(inputNames)][]float64
	allFixed := true
	for i := inputPositions; i < len(inputs); i++ {
		if inputs[i].Fixed == nil {
			allFixed = false
		} else if lists[i], err = l.readList(nil, i, inputs[i].Fixed); err != nil {
			return err
		}
	}
	if !allFixed {
		return nil
	}
	return l.checkGuess(lists[inputPositions], lists[inputSegments])
}

func (l *layer[T]) segmented() bool { return len(l.shapes) > inputSegments }

// A run holds the checked inputs of one execution.
type run[T dense.Float] struct {
	q, k, v        []T // for reading only
	positions, ids []float64
}

// read checks the values of the inputs. The run borrows lists from the job.
func (l *layer[T]) read(j *job[T], values []gorgonia.Value) (r run[T], err error) {
	for i, data := range []*[]T{inputQ: &r.q, inputK: &r.k, inputV: &r.v} {
		if *data, err = graph.Floats[T](values[i], l.shapes[i]); err != nil {
			return r, inputError(i, err)
		}
	}
	if j.positions, err = l.readList(j.positions, inputPositions, values[inputPositions]); err != nil {
		return r, err
	}
	r.positions = j.positions
	if l.segmented() {
		if j.ids, err = l.readList(j.ids, inputSegments, values[inputSegments]); err != nil {
			return r, err
		}
		r.ids = j.ids
	}
	return r, l.checkGuess(r.positions, r.ids)
}

// readList converts positions or segment ids, in buffer if it suffices.
func (l *layer[T]) readList(buffer []float64, input int, value gorgonia.Value) ([]float64, error) {
	numbers, err := graph.Numbers(value, l.shapes[input])
	if err == nil {
		buffer, err = numbers.Positions(buffer)
	}
	if err != nil {
		return nil, inputError(input, err)
	}
	return buffer, nil
}

// checkGuess refuses positions that start again within a segment, if the rows
// were only guessed to be one sequence. Within an image, one axis steps
// backwards only when another steps forwards.
func (l *layer[T]) checkGuess(positions, ids []float64) error {
	if !l.guessed {
		return nil
	}
	previous := -1 // the last row that is not padding
	for row := range l.tokens {
		if ids != nil && ids[row] < 0 {
			continue
		}
		if previous >= 0 && (ids == nil || ids[row] == ids[previous]) && l.stepsBackwards(positions, previous, row) {
			return fmt.Errorf("positions steps backwards at row %d, as a batch would, but a flat list for all rows means one sequence: "+
				"pass the S positions of one sequence, a [B, S] node, a [B, S, H*D] q, or WithSegments with an id for each example", row)
		}
		previous = row
	}
	return nil
}

func (l *layer[T]) stepsBackwards(positions []float64, from, to int) (backwards bool) {
	for axis := range l.axes {
		step := positions[axis*l.tokens+to] - positions[axis*l.tokens+from]
		if step > 0 {
			return false
		}
		backwards = backwards || step < 0
	}
	return backwards
}

// packedSize returns the number of elements of q, k and v together.
func (l *layer[T]) packedSize() int { return l.size(l.heads + 2*l.keyHeads) }

// unpack cuts storage of that size into parts for q, k and v.
func (l *layer[T]) unpack(packed []T) [3][]T {
	q, k := l.size(l.heads), l.size(l.keyHeads)
	return [3][]T{inputQ: packed[:q], inputK: packed[q : q+k], inputV: packed[q+k:]}
}

// A rotation is the ForwardAt or BackwardAt of a rope.Rotator.
type rotation[T dense.Float] func(dst, src []T, shape []int, positions []float64) error

// rotate applies a rotation to a pair of tensors that have the shapes of q and k.
func (l *layer[T]) rotate(by rotation[T], dstQ, dstK, q, k []T, positions []float64) error {
	if err := by(dstQ, q, []int{l.batch, l.tokens, l.heads, l.dim}, positions); err != nil {
		return err
	}
	return by(dstK, k, []int{l.batch, l.tokens, l.keyHeads, l.dim}, positions)
}
