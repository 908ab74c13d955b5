package nn

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A LinearOption changes a setting of [Linear] from its default.
type LinearOption func(*linearSettings)

type linearSettings struct {
	biased bool
	bias   *gorgonia.Node
}

// WithBias adds b, which has an entry for each output, to every token's result.
func WithBias(b *gorgonia.Node) LinearOption {
	return func(s *linearSettings) { s.biased, s.bias = true, b }
}

// Linear returns x·wᵀ. The weight w is [out, in], as checkpoints store it, x is
// [..., in], and the result is [..., out]. Under machine.WithBFloat16 the
// products of both passes may round their operands.
func Linear(x, w *gorgonia.Node, opts ...LinearOption) (*gorgonia.Node, error) {
	b := newBuilder("Linear")
	shape, g := b.activation("x", x)
	p := projection{rows: g.rows, in: g.cols, out: b.weight(w, g.cols)}
	b.spec.GradAdds = true
	var s linearSettings
	for i, opt := range opts {
		if b.require(opt != nil, "option %d is nil, must come from a With function", i); opt != nil {
			opt(&s)
		}
	}
	if s.biased {
		n := b.vector("bias", s.bias)
		b.require(n == p.out, "bias has %d entries, must have one for each of the %d rows of w", n, p.out)
	}
	return b.build(withWidth(shape, p.out), &linear[float32]{p, s.biased}, &linear[float64]{p, s.biased})
}

// A projection is the sizes of y = x·wᵀ.
type projection struct{ rows, in, out int }

// project computes y.
func project[T dense.Float](p projection, y, x, w []T, bfloat16 bool) {
	gemm.Product(gemm.Dense(y, p.rows, p.out), gemm.Dense(x, p.rows, p.in).Plain(), gemm.Dense(w, p.out, p.in).Transposed(),
		1, gemm.Set, gemm.Precision(bfloat16))
}

// inputGradient computes dx, unless that is nil.
func inputGradient[T dense.Float](p projection, dx, dy, w []T, mode gemm.Mode, bfloat16 bool) {
	if dx != nil {
		gemm.Product(gemm.Dense(dx, p.rows, p.in), gemm.Dense(dy, p.rows, p.out).Plain(), gemm.Dense(w, p.out, p.in).Plain(),
			1, mode, gemm.Precision(bfloat16))
	}
}

// weightGradient computes dw, unless that is nil.
func weightGradient[T dense.Float](p projection, dw, dy, x []T, mode gemm.Mode, bfloat16 bool) {
	if dw != nil {
		gemm.Product(gemm.Dense(dw, p.out, p.in), gemm.Dense(dy, p.rows, p.out).Transposed(), gemm.Dense(x, p.rows, p.in).Plain(),
			1, mode, gemm.Precision(bfloat16))
	}
}

// linear takes x, w and perhaps a bias. Its bands handle only the bias.
type linear[T dense.Float] struct {
	projection
	biased bool
}

func (k *linear[T]) Forward(out []T, in graph.Args[T]) error {
	project(k.projection, out, in.Floats(0), in.Floats(1), in.BFloat16)
	if k.biased {
		forwardJob(k, out, in).runOnce(grid{k.rows, k.out})
	}
	return nil
}

func (k *linear[T]) forwardBand(j *job[T], b band) {
	for i := b.from; i < b.to; i++ {
		vecmath.Add(j.row(j.out, i), j.row(j.out, i), j.in.Floats(2))
	}
}

func (k *linear[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	if k.biased && grads[2] != nil {
		j := backwardJob(k, grads, dy, in)
		j.runSumming(grid{k.rows, k.out}, grads[2])
		j.release()
	}
	weightGradient(k.projection, grads[1], dy, in.Floats(0), gemm.Set, in.BFloat16)
	inputGradient(k.projection, grads[0], dy, in.Floats(1), gemm.Mode(in.Add), in.BFloat16)
	return nil
}

func (k *linear[T]) backwardBand(j *job[T], b band) {
	dbias := j.share(0, b)
	for i := b.from; i < b.to; i++ {
		vecmath.Add(dbias, dbias, j.row(j.dy, i))
	}
}
