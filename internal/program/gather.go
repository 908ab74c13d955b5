package program

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A gather is gorgonia.ByIndices on the middle axis of [outer, length, inner].
type gather struct{ outer, length, inner int }

// forward takes x and the indices.
func (g gather) forward(p *Program, st *step) error {
	x, err := st.in[0].checkedNumbers()
	if err != nil {
		return err
	}
	return g.eachEntry(st, x.Bytes(), p.storage(st.out[0]), func(x, y []byte) { copy(y, x) })
}

// backward takes dy and the indices.
func (g gather) backward(p *Program, st *step) error {
	dy, err := st.in[0].checkedNumbers()
	if err != nil {
		return err
	}
	dx := p.storage(st.out[0])
	clear(dx)
	return g.eachEntry(st, dx, dy.Bytes(), forDtype(st.out[0].dtype, addTo[float32], addTo[float64]))
}

func addTo[T elem.Float](dst, src []byte) {
	vecmath.Combine(vecmath.OpAdd, dense.Cast[T](dst), dense.Cast[T](dst), dense.Cast[T](src))
}

// eachEntry visits each selected entry of x together with its place in y.
func (g gather) eachEntry(st *step, x, y []byte, visit func(x, y []byte)) error {
	indices, err := st.in[1].numbers()
	if err != nil {
		return err
	}
	if !indices.Is(tensor.Int) {
		return fmt.Errorf("its indices have dtype %s, must be int", indices.TypeName())
	}
	size := g.inner * int(st.out[0].dtype.Size())
	for block := range g.outer {
		for _, index := range dense.Cast[int](indices.Bytes()) {
			if index < 0 || index >= g.length {
				return fmt.Errorf("index %d is out of range, must be from 0 to %d", index, g.length-1)
			}
			visit(x[(block*g.length+index)*size:][:size], y[:size])
			y = y[size:]
		}
	}
	return nil
}
