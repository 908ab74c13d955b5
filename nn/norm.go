package nn

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// RMSNorm returns gain · x / √(mean(x²) + eps), in the shape of x (Zhang and
// Sennrich, 2019). The mean is over each group of len(gain) adjacent channels:
// a gain as wide as x gives the usual norm, and one as wide as a head gives a
// norm for each head. eps must not be negative. Llama 2 has 1e-5.
func RMSNorm(x, gain *gorgonia.Node, eps float64) (*gorgonia.Node, error) {
	b := newBuilder("RMSNorm")
	shape, groups := b.groups(x, gain, eps)
	return b.build(shape, &norm[float32]{groups, eps, false}, &norm[float64]{groups, eps, false})
}

// LayerNorm returns gain · (x - mean(x)) / √(variance(x) + eps) + bias, over the
// same groups as [RMSNorm] (Ba, Kiros and Hinton, 2016). The variance divides by
// len(gain), as PyTorch's does. The bias is as long as the gain; for a model
// without one, pass a constant of zeros.
func LayerNorm(x, gain, bias *gorgonia.Node, eps float64) (*gorgonia.Node, error) {
	b := newBuilder("LayerNorm")
	shape, groups := b.groups(x, gain, eps)
	n := b.vector("bias", bias)
	b.require(n == groups.cols, "bias has %d entries, must have %d like gain", n, groups.cols)
	return b.build(shape, &norm[float32]{groups, eps, true}, &norm[float64]{groups, eps, true})
}

// groups takes the arguments that the norms share. It returns the shape of x,
// and x as a matrix with a row for each group.
func (b *builder) groups(x, gain *gorgonia.Node, eps float64) ([]int, grid) {
	b.spec.InPlace, b.spec.GradInPlace = true, true
	shape, g := b.activation("x", x)
	n := b.vector("gain", gain)
	b.require(g.cols%n == 0, "gain has %d entries, must divide the %d channels of x", n, g.cols)
	b.require(eps >= 0 && !math.IsInf(eps, 1), "eps is %v, must be finite and not negative", eps)
	return shape, grid{g.size() / n, n}
}

// norm takes x and the gain. A layer norm is the RMS norm of x less its mean,
// and also takes a bias.
type norm[T dense.Float] struct {
	groups grid
	eps    float64
	layer  bool
}

func (k *norm[T]) Forward(out []T, in graph.Args[T]) error {
	forwardJob(k, out, in).runOnce(k.groups)
	return nil
}

func (k *norm[T]) forwardBand(j *job[T], b band) {
	all, gain := j.in.Floats(0), j.in.Floats(1)
	for i := b.from; i < b.to; i++ {
		y, x := j.row(j.out, i), j.row(all, i)
		if !k.layer {
			vecmath.RMSNorm(y, x, gain, k.eps)
			continue
		}
		vecmath.Center(y, x)
		vecmath.RMSNorm(y, y, gain, k.eps)
		vecmath.Add(y, y, j.in.Floats(2))
	}
}

func (k *norm[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	j := backwardJob(k, grads, dy, in)
	j.runSumming(k.groups, grads[1:]...)
	j.release()
	return nil
}

func (k *norm[T]) backwardBand(j *job[T], b band) {
	spare, s := borrow[T](2 * j.cols)
	defer s.release()
	centered, dx := j.row(spare, 0), j.row(spare, 1)
	all, gain, dgain := j.in.Floats(0), j.in.Floats(1), j.share(0, b)
	for i := b.from; i < b.to; i++ {
		dy, x := j.row(j.dy, i), j.row(all, i)
		if j.grads[0] != nil {
			dx = j.row(j.grads[0], i)
		}
		if !k.layer {
			vecmath.RMSNormGrad(dx, dgain, dy, x, gain, k.eps)
			continue
		}
		dbias := j.share(1, b)
		vecmath.Add(dbias, dbias, dy)
		vecmath.Center(centered, x)
		vecmath.RMSNormGrad(dx, dgain, dy, centered, gain, k.eps)
		vecmath.Center(dx, dx)
	}
}
