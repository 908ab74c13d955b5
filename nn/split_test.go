package nn_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/nn"
)

func plainColumns(x []float64, cols, from, to int) (y []float64) {
	for row := range slices.Chunk(x, cols) {
		y = append(y, row[from:to]...)
	}
	return y
}

// The parts are combined as a·b + c, so that a mix-up of any two shows.
func TestSplit(t *testing.T) {
	for _, shape := range [][]int{{6}, {2, 3, 9}, {6, 768}} {
		last := len(shape) - 1
		n := shape[last] / 3
		opCase{
			[][]int{shape}, append(slices.Clone(shape[:last]), n),
			func(in gorgonia.Nodes) (*gorgonia.Node, error) {
				parts, err := nn.Split(in[0], n, n, n)
				require.NoError(t, err)
				return gorgonia.Add(gorgonia.Must(gorgonia.HadamardProd(parts[0], parts[1])), parts[2])
			},
			func(in [][]float64) (y []float64) {
				for row := range slices.Chunk(in[0], 3*n) {
					for i := range n {
						y = append(y, row[i]*row[n+i]+row[2*n+i])
					}
				}
				return y
			},
		}.check(t)
	}
}

func TestSplitIntoUnequalParts(t *testing.T) {
	x := opRandom(0, 3, 8)
	parts, err := nn.Split(opInput(gorgonia.NewGraph(), tensor.Float32, x, 3, 8), 5, 1, 2)
	require.NoError(t, err)
	for i, r := range [][2]int{{0, 5}, {5, 6}, {6, 8}} {
		require.Equal(t, []int{3, r[1] - r[0]}, []int(parts[i].Shape()))
		require.Equal(t, plainColumns(x, 8, r[0], r[1]), opValue(t, "machine", parts[i]))
	}
}
