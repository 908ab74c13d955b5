package layers

import (
	"gonum.org/v1/gonum/blas"
	"gorgonia.org/gorgonia"
)

// Linear is x·w, on the BLAS given to gorgonia.Use. Unlike gorgonia.Mul, it
// does not allocate and clear a new result on each run.
func Linear(x, w *gorgonia.Node) *gorgonia.Node {
	k := linear{gorgonia.WhichBLAS(), gridOf(x).rows, gridOf(x).cols, gridOf(w).cols}
	mustHave(w, k.in, k.out)
	return apply("Linear", k, x, w, k.rows, k.out)
}

type linear struct {
	blas.Float32
	rows, in, out int
}

func (k linear) forward(y, x, w []float32) {
	k.Sgemm(blas.NoTrans, blas.NoTrans, k.rows, k.out, k.in, 1, x, k.in, w, k.out, 0, y, k.out)
}

func (k linear) backward(dx, dw, dy, x, w []float32) {
	k.Sgemm(blas.NoTrans, blas.Trans, k.rows, k.in, k.out, 1, dy, k.out, w, k.out, 0, dx, k.in)
	k.Sgemm(blas.Trans, blas.NoTrans, k.in, k.out, k.rows, 1, x, k.in, dy, k.out, 0, dw, k.out)
}
