package attention

import (
	"fmt"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graph"
)

// slicePeriod is the modulus of the bounds in the hash of a gorgonia.Slice. Two
// slices of a node that agree in it become one, the first.
const slicePeriod = 256

// checkSlices refuses q, k and v if two of them come from one gorgonia.Slice that
// may have been meant as two. The graph keeps no trace of the second.
func checkSlices(qkv [3]*gorgonia.Node) error {
	var origins [3]*gorgonia.Node
	for i, n := range qkv {
		origins[i] = doubtfulSlice(n)
		for j, other := range origins[:i] {
			if other != nil && other == origins[i] {
				return fmt.Errorf("%c and %c come from the same gorgonia.Slice, as Gorgonia merges slices whose bounds are equal modulo %d: "+
					"split a fused projection with nn.Split", "qkv"[j], "qkv"[i], slicePeriod)
			}
		}
	}
	return nil
}

// doubtfulSlice returns the slice of a projection, or of its weights, that n comes
// from, if there was room for another with the same hash.
func doubtfulSlice(n *gorgonia.Node) *gorgonia.Node {
	const maxSteps = 8 // for reshapes, a bias, a norm and a rotation
	ofWeights := false
	for range maxSteps {
		if n.Op() == nil || n.Graph() == nil {
			return nil
		}
		operands := graph.Operands(n)
		_, isSlice := n.Op().(interface{ IsSlice() tensor.Slice })
		switch name := n.Op().String(); {
		case isSlice:
			whole, part := operands[0].Shape(), n.Shape()
			for axis := range whole {
				if len(part) == len(whole) && (ofWeights || axis == len(whole)-1) && whole[axis]-part[axis] >= slicePeriod {
					return n
				}
			}
			return nil
		case len(operands) > 1 && (name == "Linear" || strings.Contains(name, "×")):
			n, ofWeights = operands[1], true
		case len(operands) > 0 && operands[0].Shape().TotalSize() == n.Shape().TotalSize():
			n = operands[0]
		default:
			return nil
		}
	}
	return nil
}
