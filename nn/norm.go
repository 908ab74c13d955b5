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
	b.spec.InPlace, b.spec.GradInPlace, b.spec.GradAdds, b.spec.Cheap = true, true, true, true
	shape, g := b.activation("x", x)
	n := b.vector("gain", gain)
	b.require(g.cols%n == 0, "gain has %d entries, must divide the %d channels of x", n, g.cols)
	b.require(eps >= 0 && !math.IsInf(eps, 1), "eps is %v, must be finite and not negative", eps)
	return shape, grid{g.size() / n, n}
}

// norm takes x and the gain. A layer norm also takes a bias.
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
	var bias []T
	if k.layer {
		bias = j.in.Floats(2)
	}
	vecmath.Norm(j.part(j.out, b), j.part(j.in.Floats(0), b), j.in.Floats(1), bias, k.eps)
}

func (k *norm[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	j := backwardJob(k, grads, dy, in)
	j.runSumming(k.groups, grads[1:]...)
	j.release()
	return nil
}

func (k *norm[T]) backwardBand(j *job[T], b band) {
	var dbias []T
	if k.layer {
		dbias = j.share(1, b)
	}
	dx, s := j.gradient(0, b)
	defer s.release()
	vecmath.NormGrad(dx, j.share(0, b), dbias, j.part(j.dy, b), j.part(j.in.Floats(0), b), j.in.Floats(1), k.eps, j.in.Add)
}
