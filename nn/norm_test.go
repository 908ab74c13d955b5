package nn_test

import (
	"math"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/nn"
)

// plainNorm is a layer norm, or an RMS norm if bias is nil.
func plainNorm(x, gain, bias []float64, eps float64) (y []float64) {
	n := float64(len(gain))
	for group := range slices.Chunk(x, len(gain)) {
		var sum, squares float64
		for i := range bias {
			sum += group[i]
		}
		for _, v := range group {
			squares += (v - sum/n) * (v - sum/n)
		}
		for i, v := range group {
			y = append(y, gain[i]*(v-sum/n)/math.Sqrt(squares/n+eps))
			if bias != nil {
				y[len(y)-1] += bias[i]
			}
		}
	}
	return y
}

func TestNorms(t *testing.T) {
	const eps = 0.01
	for _, c := range []struct{ x, gain []int }{
		{[]int{7}, []int{7}}, {[]int{3, 5}, []int{1, 5}}, {[]int{2, 3, 12}, []int{4}}, {[]int{120, 41}, []int{41}},
	} {
		t.Run("RMSNorm", opCase{
			[][]int{c.x, c.gain}, c.x,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.RMSNorm(in[0], in[1], eps) },
			func(in [][]float64) []float64 { return plainNorm(in[0], in[1], nil, eps) },
		}.check)
		t.Run("LayerNorm", opCase{
			[][]int{c.x, c.gain, c.gain}, c.x,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.LayerNorm(in[0], in[1], in[2], eps) },
			func(in [][]float64) []float64 { return plainNorm(in[0], in[1], in[2], eps) },
		}.check)
		t.Run("LayerNorm without a bias", opCase{
			[][]int{c.x, c.gain}, c.x,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.LayerNorm(in[0], in[1], nil, eps) },
			func(in [][]float64) []float64 { return plainNorm(in[0], in[1], make([]float64, len(in[1])), eps) },
		}.check)
	}
}

func TestNormsOfExtremeRows(t *testing.T) {
	const n, eps = 37, 1e-5
	x, gain, bias := opRandom(0, 4, n), opRandom(1, n), opRandom(2, n)
	for i := range n {
		x[i] = 0
		x[n+i] *= 0x1p80                            // the squares overflow
		x[2*n+i] = float64(float32(x[2*n+i] + 1e5)) // the mean dwarfs the spread
		x[3*n+i] = float64(float32(1000.1))
	}
	input := func(g *gorgonia.ExprGraph, data []float64) *gorgonia.Node {
		return opInput(g, tensor.Float32, data, len(data)/n, n)
	}
	g := gorgonia.NewGraph()
	y := gorgonia.Must(nn.RMSNorm(input(g, x), input(g, gain), eps))
	checkClose(t, tensor.Float32, plainNorm(x, gain, nil, eps), opValue(t, "machine", y))
	y = gorgonia.Must(nn.LayerNorm(input(g, x), input(g, gain), input(g, bias), eps))
	checkClose(t, tensor.Float32, plainNorm(x, gain, bias, eps), opValue(t, "machine", y))
}
