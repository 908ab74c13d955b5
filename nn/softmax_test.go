package nn_test

import (
	"math"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/nn"
)

func plainSoftmax(x []float64, width int) (y []float64) {
	for row := range slices.Chunk(x, width) {
		var sum float64
		for _, e := range row {
			sum += math.Exp(e)
		}
		for _, e := range row {
			y = append(y, math.Exp(e)/sum)
		}
	}
	return y
}

func TestSoftMax(t *testing.T) {
	for _, shape := range [][]int{{5}, {1, 4}, {4, 1}, {2, 3, 11}, {70, 65}} {
		width := shape[len(shape)-1]
		opCase{
			[][]int{shape}, shape,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.SoftMax(in[0]) },
			func(in [][]float64) []float64 { return plainSoftmax(in[0], width) },
		}.check(t)
		opCase{
			[][]int{shape}, shape,
			func(in gorgonia.Nodes) (*gorgonia.Node, error) { return nn.LogSoftMax(in[0]) },
			func(in [][]float64) []float64 {
				y := plainSoftmax(in[0], width)
				for i := range y {
					y[i] = math.Log(y[i])
				}
				return y
			},
		}.check(t)
	}
}

// Both ops read one intermediate result, which the machine may overwrite.
func TestSoftMaxAndLogSoftMaxOfOneOperand(t *testing.T) {
	opCase{
		[][]int{{3, 4}, {5, 4}}, []int{3, 5},
		func(in gorgonia.Nodes) (*gorgonia.Node, error) {
			logits := gorgonia.Must(nn.Linear(in[0], in[1]))
			return gorgonia.HadamardProd(gorgonia.Must(nn.SoftMax(logits)), gorgonia.Must(nn.LogSoftMax(logits)))
		},
		func(in [][]float64) []float64 {
			y := plainSoftmax(plainLinear(in[0], in[1], 4), 5)
			for i, p := range y {
				y[i] = p * math.Log(p)
			}
			return y
		},
	}.check(t)
}

func TestSoftMaxOfExtremeLogits(t *testing.T) {
	input := func(x ...float64) *gorgonia.Node { return opInput(gorgonia.NewGraph(), tensor.Float32, x, len(x)) }
	checkClose(t, tensor.Float32, []float64{0.5, 0, 0.5}, opValue(t, "machine", gorgonia.Must(nn.SoftMax(input(1e30, math.Inf(-1), 1e30)))))
	checkClose(t, tensor.Float32, []float64{0, -1000}, opValue(t, "machine", gorgonia.Must(nn.LogSoftMax(input(1000, 0)))))
}
