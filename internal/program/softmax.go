package program

import (
	"fmt"
	"math"
	"reflect"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A softmax is gorgonia.SoftMax or LogSoftMax, which shift a row by another's
// maximum and so overflow. A row has length entries, stride apart.
type softmax struct {
	length, stride int
	log            bool
}

func softmaxOf(shape tensor.Shape, op reflect.Value) softmax {
	axis := int(op.FieldByName("axis").Int())
	if axis == -1 && shape.IsColVec() {
		axis = 0
	} else if axis < 0 {
		axis += len(shape)
	}
	s := softmax{log: op.FieldByName("isLog").Bool()}
	if 0 <= axis && axis < len(shape) {
		_, s.length, s.stride = fold(shape, axis)
	}
	return s
}

func (s softmax) run(p *Program, st *step) error {
	return s.eachRow(p, st, st.in[0], st.in[0], func(x, _ []float64) {
		largest, total := math.Inf(-1), 0.0
		for _, v := range x {
			largest = max(largest, v)
		}
		for i, v := range x {
			e := math.Exp(v - largest)
			if total += e; !s.log {
				x[i] = e
			}
		}
		logTotal := math.Log(total)
		for i, v := range x {
			if x[i] = v / total; s.log {
				x[i] = v - largest - logTotal
			}
		}
	})
}

func (s softmax) runGradient(p *Program, st *step) error {
	return s.eachRow(p, st, st.in[1], st.in[2], func(y, dy []float64) {
		total := 0.0
		for i, d := range dy {
			if !s.log {
				d *= y[i]
			}
			total += d
		}
		for i, v := range y {
			if y[i] = v * (dy[i] - total); s.log {
				y[i] = dy[i] - math.Exp(v)*total
			}
		}
	})
}

// eachRow calls do with copies of a row of a and b, and stores the first.
func (s softmax) eachRow(p *Program, st *step, a, b *slot, do func(a, b []float64)) error {
	out := st.out[0]
	switch {
	case s.length == 0:
		return fmt.Errorf("its axis is outside shape %v", out.shape)
	case out.dtype == tensor.Float32:
		eachRow[float32](s, p.output(out), a.data.Bytes(), b.data.Bytes(), do)
	default:
		eachRow[float64](s, p.output(out), a.data.Bytes(), b.data.Bytes(), do)
	}
	return nil
}

func eachRow[T dense.Float](s softmax, dstBytes, aBytes, bBytes []byte, do func(a, b []float64)) {
	dst, a, b := dense.Cast[T](dstBytes), dense.Cast[T](aBytes), dense.Cast[T](bBytes)
	rowA, rowB := make([]float64, s.length), make([]float64, s.length)
	for row := range len(dst) / s.length {
		first := row/s.stride*s.stride*s.length + row%s.stride
		for i := range rowA {
			rowA[i], rowB[i] = float64(a[first+i*s.stride]), float64(b[first+i*s.stride])
		}
		do(rowA, rowB)
		for i, v := range rowA {
			dst[first+i*s.stride] = T(v)
		}
	}
}
