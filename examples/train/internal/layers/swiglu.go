package layers

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// SwiGLU is gate · sigmoid(gate) · up, element by element.
func SwiGLU(gate, up *gorgonia.Node) *gorgonia.Node {
	g := gridOf(gate)
	mustHave(up, g.rows, g.cols)
	return apply("SwiGLU", swiGLU{g}, gate, up, g.rows, g.cols)
}

type swiGLU struct{ grid }

func (k swiGLU) forward(y, gate, up []float32) {
	k.eachRow(func(i int) {
		y, gate, up, n := k.row(y, i), k.row(gate, i), k.row(up, i), k.vectorCols()
		vecmath.Exp(y, gate)
		swiGLUVector(n, y, gate, up, 1)
		for j := n; j < len(y); j++ {
			y[j] = gate[j] * sigmoid(y[j]) * up[j]
		}
	})
}

func (k swiGLU) backward(dgate, dup, dy, gate, up []float32) {
	k.eachRow(func(i int) {
		dgate, dup, dy := k.row(dgate, i), k.row(dup, i), k.row(dy, i)
		gate, up, n := k.row(gate, i), k.row(up, i), k.vectorCols()
		vecmath.Exp(dgate, gate)
		swiGLUGradVector(n, dgate, dup, dy, gate, up, 1)
		for j := n; j < len(dy); j++ {
			s := sigmoid(dgate[j])
			dup[j] = dy[j] * s * gate[j]
			dgate[j] = dy[j] * s * up[j] * (1 + gate[j]*(1-s))
		}
	})
}

// sigmoid takes the exponential of its argument, which may be 0 or infinite.
func sigmoid(exp float32) float32 { return 1 / (1 + 1/exp) }
