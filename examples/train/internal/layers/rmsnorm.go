package layers

import (
	"math"

	"gorgonia.org/gorgonia"
)

const normEpsilon = 1e-5

// RMSNorm divides each row of x by its root mean square, and multiplies it by
// gain, which has an entry for each column.
func RMSNorm(x, gain *gorgonia.Node) *gorgonia.Node {
	g := gridOf(x)
	mustHave(gain, g.cols)
	return apply("RMSNorm", rmsNorm{g, make([]float32, g.bands()*g.cols)}, x, gain, g.rows, g.cols)
}

type rmsNorm struct {
	grid
	shares []float32 // a row for each band: its part of the gradient of gain
}

// scale returns 1 over the root mean square of a row.
func (k rmsNorm) scale(x []float32) float32 {
	return 1 / sqrt(vec.Sdot(k.cols, x, 1, x, 1)/float32(k.cols)+normEpsilon)
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func (k rmsNorm) forward(y, x, gain []float32) {
	k.eachRow(func(i int) {
		y, x, n := k.row(y, i), k.row(x, i), k.vectorCols()
		scale := k.scale(x)
		normVector(n, y, x, gain, scale)
		for j := n; j < len(y); j++ {
			y[j] = x[j] * scale * gain[j]
		}
	})
}

func (k rmsNorm) backward(dx, dgain, dy, x, gain []float32) {
	clear(k.shares)
	k.eachRow(func(i int) {
		dx, dy, x, n := k.row(dx, i), k.row(dy, i), k.row(x, i), k.vectorCols()
		share, scale := k.row(k.shares, i/bandRows), k.scale(x)
		normGradVector(n, dx, share, dy, x, gain, scale)
		for j := n; j < len(dx); j++ {
			dx[j] = dy[j] * scale * gain[j]
			share[j] += dy[j] * scale * x[j]
		}
		// The length of a row has no effect on y, so take out the part along x.
		along := vec.Sdot(k.cols, dx, 1, x, 1) * scale * scale / float32(k.cols)
		vec.Saxpy(k.cols, -along, x, 1, dx, 1)
	})
	clear(dgain)
	for band := range k.bands() {
		vec.Saxpy(k.cols, 1, k.row(k.shares, band), 1, dgain, 1)
	}
}
