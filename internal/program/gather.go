package program

import (
	"fmt"
	"time"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A gather is gorgonia.ByIndices, or its gradient. It takes x as [outer, length, inner],
// and y as [outer, len(indices), inner]. An entry is inner elements.
type gather struct {
	outer, length, inner int
	isGradient           bool
	// move handles some entries of one outer row. It copies them from x to y, or for
	// the gradient adds them from y to x.
	move func(x, y []byte, indices []int, inner int)

	// These are set during a run.
	x, y    []byte
	indices []int
}

// gather adds a step that takes x and the indices, or for the gradient dy and the indices.
func (c *compiler) gather(d *introspect.Description, source, indices operand) operand {
	g := &gather{outer: d.Outer, length: d.Count, inner: d.Inner, isGradient: d.Kind == introspect.GatherGrad}
	switch {
	case g.isGradient:
		g.move = forDtype(c.dtype, addEntries[float32], addEntries[float64])
	case dense.IsFloat(c.dtype):
		g.move = forDtype(c.dtype, copyEntries[float32], copyEntries[float64])
	default:
		g.move, g.inner = copyEntries[byte], g.inner*int(c.dtype.Size())
	}
	return c.addStep(&step{in: c.allContiguous(source, indices), run: g.run, canAdd: g.isGradient}, dense.Len(d.Shape))
}

func (g *gather) run(p *Program, st *step) error {
	source, err := st.in[0].checkedNumbers()
	if err != nil {
		return err
	}
	if g.indices, err = g.checkIndices(&st.in[1]); err != nil {
		return err
	}
	const bytesPerRange, bytesPerNanosecond = 32 << 10, 8
	entries := g.outer * len(g.indices)
	g.x, g.y = source.Bytes(), p.storage(st.out[0])
	rangeSize := max(1, entries*bytesPerRange/len(g.y))
	if g.isGradient {
		// An index may recur, so one thread takes all the entries of an outer row.
		g.x, g.y, rangeSize = g.y, g.x, len(g.indices)*max(1, g.outer*bytesPerRange/len(g.x))
		if !st.startSum(g.x) {
			clear(g.x)
		}
	}
	parallel.DoRanges(g, entries, rangeSize, time.Duration(len(g.y)/bytesPerNanosecond))
	g.x, g.y, g.indices = nil, nil, nil
	return nil
}

func (g *gather) checkIndices(o *operand) ([]int, error) {
	list, err := o.numbers()
	if err != nil {
		return nil, err
	}
	if !list.Is(tensor.Int) {
		return nil, fmt.Errorf("its indices have dtype %s, must be int", list.TypeName())
	}
	indices := elem.Cast[int](list.Bytes())
	for _, index := range indices {
		if index < 0 || index >= g.length {
			return nil, fmt.Errorf("index %d is out of range, must be from 0 to %d", index, g.length-1)
		}
	}
	return indices, nil
}

// RunRange implements parallel.RangeTask, for the entries of y.
func (g *gather) RunRange(r parallel.Range) {
	count, entryBytes := len(g.indices), len(g.x)/g.outer/g.length
	for at := r.From; at < r.To; {
		row, first := at/count, at%count
		n := min(r.To-at, count-first)
		g.move(g.x[row*g.length*entryBytes:], g.y[at*entryBytes:], g.indices[first:first+n], g.inner)
		at += n
	}
}

func copyEntries[E byte | float32 | float64](xBytes, yBytes []byte, indices []int, inner int) {
	x, y := elem.Cast[E](xBytes), elem.Cast[E](yBytes)
	for i, index := range indices {
		if inner == 1 {
			y[i] = x[index]
		} else {
			copy(y[i*inner:][:inner], x[index*inner:])
		}
	}
}

func addEntries[T elem.Float](dxBytes, dyBytes []byte, indices []int, inner int) {
	dx, dy := elem.Cast[T](dxBytes), elem.Cast[T](dyBytes)
	for i, index := range indices {
		if entry := dx[index*inner:][:inner]; inner == 1 {
			entry[0] += dy[i]
		} else {
			vecmath.Combine(vecmath.OpAdd, entry, entry, dy[i*inner:][:inner])
		}
	}
}
