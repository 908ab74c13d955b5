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
		y, gate, up := k.row(y, i), k.row(gate, i), k.row(up, i)
		expOfNegative(y, gate)
		for j, e := range y {
			y[j] = gate[j] * up[j] / (1 + e)
		}
	})
}

func (k swiGLU) backward(dgate, dup, dy, gate, up []float32) {
	k.eachRow(func(i int) {
		dgate, dup, dy, gate, up := k.row(dgate, i), k.row(dup, i), k.row(dy, i), k.row(gate, i), k.row(up, i)
		expOfNegative(dgate, gate) // faster than fetching it from memory
		for j, e := range dgate {
			sigmoid := 1 / (1 + e)
			d, g := dy[j]*sigmoid, gate[j]
			dup[j] = d * g
			dgate[j] = d * up[j] * (1 + g - g*sigmoid)
		}
	})
}

func expOfNegative(dst, x []float32) {
	clear(dst)
	vec.Saxpy(len(x), -1, x, 1, dst, 1)
	vecmath.Exp(dst, dst)
}
