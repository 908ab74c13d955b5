package program

import (
	"fmt"
	"reflect"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// Package tensor loses its way along most axes between the first and the last.
// This file takes the place of the stock ops that would follow it.

// fold returns a shape as three axes, with the given one in the middle.
func fold(shape []int, axis int) (outer, length, inner int) {
	size := func(s tensor.Shape) int { return max(1, s.TotalSize()) }
	return size(shape[:axis]), shape[axis], size(shape[axis+1:])
}

// A reduction is gorgonia.Sum or Max along some axes, in ascending order.
type reduction struct {
	axes   []int
	reduce func(*tensor.Dense, ...int) (*tensor.Dense, error)
}

// reductionOf reports false for any other op.
func reductionOf(kind string, op reflect.Value) (r reduction, ok bool) {
	switch kind {
	case "sumOp":
		r.reduce = (*tensor.Dense).Sum
	case "maxOp":
		r.reduce = (*tensor.Dense).Max
	default:
		return r, false
	}
	for _, axis := range op.FieldByName("along").Seq2() {
		r.axes = append(r.axes, int(axis.Int()))
	}
	slices.Sort(r.axes)
	return r, true
}

// isWrong reports whether the stock op would meet an axis past the second that
// is not the last. It removes one axis at a time.
func (r reduction) isWrong(rank int) bool {
	for removed, axis := range r.axes {
		if axis-removed >= 2 && axis < rank-1 {
			return true
		}
	}
	return false
}

// isOneRun reports whether the axes are side by side, and the result what is left.
func (r reduction) isOneRun(st *step) bool {
	shape, n := st.in[0].shape, len(r.axes)
	return n > 0 && r.axes[0] >= 0 && r.axes[n-1] < len(shape) && r.axes[n-1]-r.axes[0] == n-1 &&
		st.out[0].size()*tensor.Shape(shape[r.axes[0]:][:n]).TotalSize() == st.in[0].size()
}

func (r reduction) run(p *Program, st *step) error {
	in := st.in[0]
	shape, raw := slices.Clone(in.shape), in.data.Bytes()
	for _, axis := range r.axes {
		if outer, length, inner := fold(shape, axis); length > 1 {
			t, err := r.reduce(dense.Over(in.dtype, []int{outer, length, inner}, raw), 1)
			if err != nil {
				return err
			}
			shape[axis], raw = 1, t.Raw
		}
	}
	p.pass(st, raw)
	return nil
}

// A selection is gorgonia.ByIndices along an axis. The stock op also takes an
// index that is out of range for 0, and gets some gradients wrong.
type selection int

func (s selection) run(p *Program, st *step) error {
	x, y := st.in[0].data.Bytes(), p.output(st.out[0])
	return s.eachRun(st.in[0], st.in[1], x, y, func(x, y []byte) { copy(y, x) })
}

func (s selection) runGradient(p *Program, st *step) error {
	dx, dy := p.output(st.out[0]), st.in[1].data.Bytes()
	clear(dx)
	return s.eachRun(st.in[0], st.in[2], dx, dy, forFloats(st.out[0], addTo[float32], addTo[float64]))
}

func addTo[T dense.Float](dst, src []byte) {
	vecmath.Add(dense.Cast[T](dst), dense.Cast[T](dst), dense.Cast[T](src))
}

// eachRun visits each selected stretch of x with its place in y.
func (s selection) eachRun(from, indices *slot, x, y []byte, visit func(x, y []byte)) error {
	if indices.dtype != tensor.Int {
		return fmt.Errorf("its indices have dtype %v, must be int", indices.dtype)
	}
	outer, length, inner := fold(from.shape, int(s))
	size := inner * int(from.dtype.Size())
	for block := range outer {
		for _, index := range dense.Cast[int](indices.data.Bytes()) {
			if index < 0 || index >= length {
				return fmt.Errorf("index %d is out of range, must be from 0 to %d", index, length-1)
			}
			visit(x[(block*length+index)*size:][:size], y[:size])
			y = y[size:]
		}
	}
	return nil
}
