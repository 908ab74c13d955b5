package nn_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/internal/vecmath"
	"github.com/gorgonia-rope/rope/nn"
)

var halfDtypes = []tensor.Dtype{dense.Float16, dense.BFloat16}

// halfMatrix returns a random matrix in 16 bits, and its values.
func halfMatrix(dtype tensor.Dtype, rows, cols int) (*tensor.Dense, []float64) {
	values, raw := opRandom(7, rows, cols), make([]byte, 2*rows*cols)
	stored := vecmath.Rows[float64]{Data: raw, Format: dense.FormatOf(dtype)}
	stored.Store(values)
	stored.Load(values)
	return dense.Over(dtype, []int{rows, cols}, raw), values
}

func halfNode(g *gorgonia.ExprGraph, dtype tensor.Dtype, rows, cols int) *gorgonia.Node {
	matrix, _ := halfMatrix(dtype, rows, cols)
	return gorgonia.NodeFromAny(g, matrix, gorgonia.WithName("frozen"))
}

func TestHalfWeightsEqualTheirWidenedCopies(t *testing.T) {
	const classes, width = 37, 32
	type node = *gorgonia.Node
	for name, op := range map[string]func(x, w node, ids []int) (node, error){
		"Linear":             func(x, w node, _ []int) (node, error) { return nn.Linear(x, w) },
		"LinearCrossEntropy": func(x, w node, ids []int) (node, error) { return nn.LinearCrossEntropy(x, w, ids) },
		"LinearLogProbs":     func(x, w node, ids []int) (node, error) { return nn.LinearLogProbs(x, w, ids) },
		"Embed, tied to Linear": func(x, w node, ids []int) (node, error) {
			return nn.Linear(gorgonia.Must(nn.SwiGLU(gorgonia.Must(nn.Embed(w, ids)), x)), w)
		},
	} {
		for _, dtype := range halfDtypes {
			for _, tokens := range []int{1, 5, 40} {
				ids := make([]int, tokens)
				for i := range ids {
					ids[i] = (36 + 11*i) % classes
				}
				matrix, values := halfMatrix(dtype, classes, width)
				withWeight := func(w func(g *gorgonia.ExprGraph) node) opCase {
					c := opCase{inputs: [][]int{{tokens, width}}}
					c.build = func(in gorgonia.Nodes) (node, error) {
						y, err := op(in[0], w(in[0].Graph()), ids)
						return opWeighted(gorgonia.Must(y, err)), nil
					}
					return c
				}
				widened := withWeight(func(g *gorgonia.ExprGraph) node { return opInput(g, tensor.Float32, values, classes, width) })
				frozen := withWeight(func(g *gorgonia.ExprGraph) node { return gorgonia.NodeFromAny(g, matrix, gorgonia.WithName("w")) })
				for on := range opMachines {
					t.Run(fmt.Sprint(name, "/", dtype, "/", tokens, "/", on), func(t *testing.T) {
						run := func(c opCase) []float64 {
							loss, in := c.graph(t, tensor.Float32)
							var value gorgonia.Value
							gorgonia.Read(loss, &value)
							return append(opGradients(t, on, loss, in...), graphtest.Floats(value)...)
						}
						checkClose(t, tensor.Float32, run(widened), run(frozen))
					})
				}
			}
		}
	}
}

// The classes fill several blocks, and most labels lie in another than the last.
func TestHalfHeadInTiles(t *testing.T) {
	const tokens, width, classes = 300, 2, 7100
	for _, dtype := range halfDtypes {
		_, values := halfMatrix(dtype, classes, width)
		gradient := func(on string, frozen bool) []float64 {
			g := gorgonia.NewGraph()
			x, w := opInput(g, tensor.Float32, opRandom(0, tokens, width), tokens, width), halfNode(g, dtype, classes, width)
			if !frozen {
				w = opInput(g, tensor.Float32, values, classes, width)
			}
			y := gorgonia.Must(nn.LinearLogProbs(x, w, someLabels(tokens, classes)))
			return opGradients(t, on, opWeighted(y), x)
		}
		for on := range opMachines {
			checkClose(t, tensor.Float32, gradient("tape", false), gradient(on, true))
		}
	}
}

func TestHalfWeightWithFloat64AndATrainedBias(t *testing.T) {
	for _, dtype := range halfDtypes {
		_, w := halfMatrix(dtype, 5, 16)
		opCase{
			[][]int{{3, 16}, {5}}, []int{3, 5},
			func(in gorgonia.Nodes) (*gorgonia.Node, error) {
				return nn.Linear(in[0], halfNode(in[0].Graph(), dtype, 5, 16), nn.WithBias(in[1]))
			},
			func(in [][]float64) []float64 {
				y := plainLinear(in[0], w, 16)
				for i := range y {
					y[i] += in[1][i%5]
				}
				return y
			},
		}.check(t)
	}
}

func TestHalfWeightsAreRefusedElsewhere(t *testing.T) {
	for _, dtype := range halfDtypes {
		g := gorgonia.NewGraph()
		x, w := opInput(g, tensor.Float32, opRandom(0, 8), 2, 4), halfNode(g, dtype, 2, 4)
		for _, err := range []error{
			errorOf(nn.Linear(w, x)), errorOf(nn.GELU(w)), errorOf(nn.SwiGLU(x, w)), errorOf(nn.Concat(0, x, w)),
			errorOf(nn.Linear(x, x, nn.WithBias(w))), errorOf(rope.Apply(w, []int{0, 1})),
		} {
			assert.ErrorContains(t, err, fmt.Sprint("has dtype ", dtype))
			assert.ErrorContains(t, err, "Weights.Widen")
		}
		assert.ErrorContains(t, errorOf(nn.Embed(x, w)), fmt.Sprint("ids has dtype ", dtype))
	}
}

func TestTheGradientOfAHalfWeightIsRefusedByName(t *testing.T) {
	type node = *gorgonia.Node
	ids := []int{0, 1}
	for name, op := range map[string]func(x, w node) (node, error){
		"Linear":             func(x, w node) (node, error) { return nn.Linear(x, w) },
		"Embed":              func(x, w node) (node, error) { return gorgonia.Add(x, gorgonia.Must(nn.Embed(w, ids))) },
		"LinearCrossEntropy": func(x, w node) (node, error) { return nn.LinearCrossEntropy(x, w, ids) },
		"LinearLogProbs":     func(x, w node) (node, error) { return nn.LinearLogProbs(x, w, ids) },
		"tied": func(x, w node) (node, error) {
			return nn.Linear(gorgonia.Must(nn.SwiGLU(gorgonia.Must(nn.Embed(w, ids)), x)), w)
		},
	} {
		for _, dtype := range halfDtypes {
			for _, alone := range []bool{false, true} {
				g := gorgonia.NewGraph()
				x, w := opInput(g, tensor.Float32, opRandom(0, 8), 2, 4), halfNode(g, dtype, 2, 4)
				wanted := gorgonia.Nodes{w, x}
				if alone {
					wanted = wanted[:1]
				}
				_, err := gorgonia.Grad(opWeighted(gorgonia.Must(op(x, w))), wanted...)
				assert.ErrorContains(t, err, fmt.Sprintf(`nn: weight "frozen" is %v, so it is frozen`, dtype), name)
				assert.ErrorContains(t, err, "Weights.Widen")
			}
		}
	}
}

func TestHalfWeightOverwrittenInAnotherFormatFailsTheRun(t *testing.T) {
	for on, newMachine := range opMachines {
		for _, embed := range []bool{false, true} {
			g := gorgonia.NewGraph()
			w := halfNode(g, dense.BFloat16, 2, 4)
			var y *gorgonia.Node
			if embed {
				y = gorgonia.Must(nn.Embed(w, []int{1}))
			} else {
				y = gorgonia.Must(nn.Linear(opInput(g, tensor.Float32, opRandom(0, 4), 1, 4), w))
			}
			other, _ := halfMatrix(dense.Float16, 2, 4)
			*w.Value().(*tensor.Dense) = *other
			assert.ErrorContains(t, newMachine(t, y, nil).RunAll(), "has dtype float16, must be bfloat16", on)
		}
	}
}
