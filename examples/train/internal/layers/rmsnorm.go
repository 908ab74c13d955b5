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
	k := rmsNorm{g, make([]float32, g.rows), make([]float32, g.bands()*g.cols)}
	return apply("RMSNorm", k, x, gain, g.rows, g.cols)
}

type rmsNorm struct {
	grid
	scale  []float32 // 1/rms of each row
	shares []float32 // a row for each band: its part of the gradient of gain
}

func (k rmsNorm) forward(y, x, gain []float32) {
	k.eachRow(func(i int) {
		y, x, gain := k.row(y, i), k.row(x, i), k.row(gain, 0)
		meanSquare := vec.Sdot(k.cols, x, 1, x, 1) / float32(k.cols)
		scale := 1 / float32(math.Sqrt(float64(meanSquare+normEpsilon)))
		for j := range y {
			y[j] = x[j] * scale * gain[j]
		}
		k.scale[i] = scale
	})
}

func (k rmsNorm) backward(dx, dgain, dy, x, gain []float32) {
	clear(k.shares)
	k.eachRow(func(i int) {
		dx, dy, x, gain := k.row(dx, i), k.row(dy, i), k.row(x, i), k.row(gain, 0)
		share, scale := k.row(k.shares, i/bandRows), k.scale[i]
		for j := range dx {
			d := dy[j] * scale
			dx[j] = d * gain[j]
			share[j] += d * x[j]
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
