package rope_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// views returns a [4,8] tensor in each memory layout.
func views() map[string]*tensor.Dense {
	random := func(shape ...int) *tensor.Dense {
		return graphtest.Tensor(reference.Normal[float64](seeded(1), size(shape)), shape...)
	}
	slice := func(t *tensor.Dense, s ...tensor.Slice) *tensor.Dense { return must(t.Slice(s...)).(*tensor.Dense) }
	transposed := func(t *tensor.Dense) *tensor.Dense {
		check(t.T())
		return t
	}
	return map[string]*tensor.Dense{
		"leading slice":      slice(random(9, 8), tensor.S(2, 6)),
		"inner slice":        slice(random(4, 11), nil, tensor.S(1, 9)),
		"stepped slice":      slice(random(4, 16), nil, tensor.S(0, 16, 2)),
		"clone of slice":     slice(random(4, 11), nil, tensor.S(1, 9)).Clone().(*tensor.Dense),
		"transposed":         transposed(random(8, 4)),
		"slice of transpose": slice(transposed(random(8, 7)), tensor.S(1, 5)),
		"column-major":       tensor.New(tensor.WithShape(4, 8), tensor.AsFortran(reference.Normal[float64](seeded(1), 32))),
	}
}

func TestViewsEqualTheirCopies(t *testing.T) {
	shape, positions := []int{4, 8}, []int{3, 1, 4, 1}
	for _, opt := range []rope.Option{rope.WithPairing(rope.Halves), rope.WithRotaryDim(4)} {
		for name, view := range views() {
			t.Run(name, func(t *testing.T) {
				x := elements[float64](view)
				y, dx := rotated(x, shape, positions, opt), unrotated(x, shape, positions, opt)
				require.Equal(t, y, must(rope.Forward(view, positions, opt)).Data())
				require.Equal(t, dx, must(rope.Backward(view, positions, opt)).Data())
				require.Equal(t, y, evaluate[float64](t, must(rope.Apply(input(gorgonia.NewGraph(), "x", view), positions, opt))))

				for machine, run := range machines {
					node := input(gorgonia.NewGraph(), "x", view)
					cost := project(must(rope.Apply(node, positions, opt)), graphtest.Tensor(x, shape...))
					require.Equal(t, dx, elements[float64](run(t, cost, node)[0]), machine)
				}
				require.Equal(t, x, elements[float64](view))

				require.NoError(t, rope.Shift(view, positions, opt))
				require.Equal(t, y, elements[float64](view))
			})
		}
	}
}

func TestTransposedHeadsAndPositions(t *testing.T) {
	x, positions := graphtest.Tensor(reference.Normal[float32](seeded(1), 240), 2, 5, 3, 8), graphtest.Tensor(count(0, 10), 5, 2)
	check(x.T(0, 2, 1, 3))
	check(positions.T())
	g := gorgonia.NewGraph()
	got := evaluate[float32](t, must(rope.Apply(input(g, "x", x), input(g, "p", positions))))
	require.Equal(t, rotated(elements[float32](x), x.Shape(), []int{0, 2, 4, 6, 8, 1, 3, 5, 7, 9}), got)
}

func TestColumnMajorRow(t *testing.T) {
	x := []float32{1, 2, 3, 4}
	row := tensor.New(tensor.WithShape(1, 4), tensor.AsFortran([]float32{1, 2, 3, 4}))
	require.Equal(t, rotated(x, []int{1, 4}, []int{5}), must(rope.Forward(row, []int{5})).Data())
}
