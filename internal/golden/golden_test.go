package golden

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// eachCase runs test on each ONNX case if onnx is set, and otherwise on each case from
// transformers. It fails if it finds fewer cases than expected.
func eachCase[Case any](t *testing.T, onnx bool, expected int, test func(*testing.T, Case)) {
	dir := folder(t, "ROPE_GOLDEN_DIR")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	found := 0
	for _, entry := range entries {
		name, isJSON := strings.CutSuffix(entry.Name(), ".json")
		if !isJSON || strings.HasPrefix(name, "onnx_") != onnx {
			continue
		}
		found++
		t.Run(name, func(t *testing.T) {
			var c Case
			require.NoError(t, json.Unmarshal(readFile(t, dir, entry.Name()), &c))
			test(t, c)
		})
	}
	require.GreaterOrEqual(t, found, expected, "cases in %s", dir)
}

// An array is a recorded tensor. Its values are exact in float32.
type array struct {
	Shape []int
	Data  []float32
}

func tensorOf[T elem.Float](a array) *tensor.Dense {
	return tensor.New(tensor.WithShape(a.Shape...), tensor.WithBacking(reference.Convert[T](a.Data)))
}

// A graphCase is an op with its inputs and its expected output y. grads are the expected
// gradients of the inputs, given the gradient dy of the output.
type graphCase struct {
	apply     func(inputs gorgonia.Nodes) (*gorgonia.Node, error)
	inputs    []array
	y, dy     []float32
	grads     [][]float32
	tolerance float64
}

func checkGraph[T elem.Float](t *testing.T, c graphCase) {
	for _, machine := range []string{"tape", "lisp"} {
		t.Run(machine, func(t *testing.T) {
			g := gorgonia.NewGraph()
			leaf := func(name string, a array) *gorgonia.Node {
				return gorgonia.NodeFromAny(g, tensorOf[T](a), gorgonia.WithName(name))
			}
			var inputs gorgonia.Nodes
			for i, a := range c.inputs {
				inputs = append(inputs, leaf(fmt.Sprint("input", i), a))
			}
			y, err := c.apply(inputs)
			require.NoError(t, err)

			// Gorgonia may write a product over its first operand, so y comes second.
			dy := leaf("dy", array{c.inputs[0].Shape, c.dy})
			cost := gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.HadamardProd(dy, y))))
			var vm gorgonia.VM
			if machine == "tape" {
				_, err = gorgonia.Grad(cost, inputs...)
				require.NoError(t, err)
				vm = gorgonia.NewTapeMachine(g, gorgonia.BindDualValues(inputs...))
			} else {
				vm = gorgonia.NewLispMachine(g)
			}
			defer vm.Close()
			require.NoError(t, vm.RunAll())

			approx.Absolute(t, c.y, y.Value().Data().([]T), c.tolerance, "y")
			for i, input := range inputs {
				grad, err := input.Grad()
				require.NoError(t, err)
				approx.Absolute(t, c.grads[i], grad.Data().([]T), c.tolerance, "gradient of "+input.Name())
			}
		})
	}
}
