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
	k := crossEntropy{g, make([]float32, g.bands()*g.cols), make([]float64, g.rows)}
	return apply("CrossEntropy", k, logits, targets)
}

type crossEntropy struct {
	grid
	scratch []float32 // a row for each band
	losses  []float64 // of each row
}

func (k crossEntropy) forward(y, logits, targets []float32) {
	k.eachRow(func(i int) {
		p, logits := k.row(k.scratch, i/bandRows), k.row(logits, i)
		copy(p, logits)
		vecmath.Softmax(p)
		// If the target's probability is near underflow, go by the largest one.
		target, known := int(targets[i]), int(targets[i])
		if p[target] < 1e-30 {
			known = vec.Isamax(k.cols, p, 1)
		}
		k.losses[i] = float64(logits[known]-logits[target]) - math.Log(float64(p[known]))
	})
	var sum float64
	for _, loss := range k.losses {
		sum += loss
	}
	y[0] = float32(sum / float64(k.rows))
}

func (k crossEntropy) backward(dlogits, _, dy, logits, targets []float32) {
	k.eachRow(func(i int) {
		d := k.row(dlogits, i)
		copy(d, k.row(logits, i))
		vecmath.Softmax(d)
		d[int(targets[i])]--
		vec.Sscal(k.cols, dy[0]/float32(k.rows), d, 1)
	})
}
