package layers

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// CrossEntropy is the mean, over the rows of logits, of -log softmax at the
// row's target, a whole number below the number of columns.
func CrossEntropy(logits, targets *gorgonia.Node) *gorgonia.Node {
	g := gridOf(logits)
	mustHave(targets, g.rows)
	k := crossEntropy{g, make([]float32, g.rows*g.cols), make([]float64, g.rows)}
	return apply("CrossEntropy", k, logits, targets)
}

type crossEntropy struct {
	grid
	softmax []float32
	losses  []float64
}

func (k crossEntropy) forward(y, logits, targets []float32) {
	k.eachRow(func(i int) {
		p, logits := k.row(k.softmax, i), k.row(logits, i)
		copy(p, logits)
		vecmath.Softmax(p)
		// The target's probability may round to 0, but the largest cannot.
		top := vec.Isamax(k.cols, p, 1)
		k.losses[i] = float64(logits[top]-logits[int(targets[i])]) - math.Log(float64(p[top]))
	})
	var sum float64
	for _, loss := range k.losses {
		sum += loss
	}
	y[0] = float32(sum / float64(k.rows))
}

func (k crossEntropy) backward(dlogits, _, dy, _, targets []float32) {
	weight := dy[0] / float32(k.rows)
	k.eachRow(func(i int) {
		d := k.row(dlogits, i)
		clear(d)
		vec.Saxpy(k.cols, weight, k.row(k.softmax, i), 1, d, 1)
		d[int(targets[i])] -= weight
	})
}
