package nn

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// RMSNorm returns gain · x / √(mean(x²) + eps), in the shape of x (Zhang and
// Sennrich, 2019). The mean is over each group of len(gain) adjacent channels:
// a gain as wide as x gives the usual norm, and one as wide as a head gives a
// norm for each head. eps must not be negative. Llama 2 has 1e-5.
func RMSNorm(x, gain *gorgonia.Node, eps float64) (*gorgonia.Node, error) {
	b := newBuilder("RMSNorm")
	shape, groups := b.groups(x, gain, eps)
	return b.build(shape, &norm[float32]{groups, eps, false, nil}, &norm[float64]{groups, eps, false, nil})
}

// LayerNorm returns gain · (x - mean(x)) / √(variance(x) + eps) + bias, over the
// same groups as [RMSNorm] (Ba, Kiros and Hinton, 2016). The variance divides by
// len(gain), as PyTorch's does. The bias is as long as the gain, or nil for a
// model without one, such as ModernBERT.
func LayerNorm(x, gain, bias *gorgonia.Node, eps float64) (*gorgonia.Node, error) {
	b := newBuilder("LayerNorm")
	shape, groups := b.groups(x, gain, eps)
	var zeros int
	if bias == nil {
		zeros = groups.cols
	} else {
		n := b.vector("bias", bias)
		b.require(n == groups.cols, "bias has %d entries, must have %d like gain", n, groups.cols)
	}
	return b.build(shape, &norm[float32]{groups, eps, true, make([]float32, zeros)}, &norm[float64]{groups, eps, true, make([]float64, zeros)})
}

// groups adds the arguments that the norms share. It returns the shape of x,
// and x as a matrix with a row for each group.
func (b *builder) groups(x, gain *gorgonia.Node, eps float64) ([]int, dims) {
	b.spec.InPlace, b.spec.GradInPlace, b.spec.GradAdds, b.spec.Recompute = true, true, true, true
	shape, d := b.channels("x", x)
	n := b.vector("gain", gain)
	b.require(d.cols%n == 0, "gain has %d entries, must divide the %d channels of x", n, d.cols)
	b.require(eps >= 0 && !math.IsInf(eps, 1), "eps is %v, must be finite and not negative", eps)
	return shape, dims{d.size() / n, n}
}

// norm takes x and the gain. A layer norm may also take a bias.
type norm[T elem.Float] struct {
	groups dims
	eps    float64
	layer  bool
	// zeros stands in for the bias of a layer norm that has none, because vecmath
	// takes a nil bias to mean an RMS norm.
	zeros []T
}

func (k *norm[T]) Forward(out []T, in graph.Args[T]) error {
	forwardJob(k, out, in).runAndRelease(k.groups)
	return nil
}

func (k *norm[T]) forwardRows(j *job[T], r parallel.Range) {
	bias := k.zeros
	if k.layer && len(bias) == 0 {
		bias = j.in.Floats(2)
	}
	vecmath.Norm(j.part(j.out, r), j.input(0, r), j.in.Floats(1), bias, k.eps)
}

func (k *norm[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	j := backwardJob(k, grads, dy, in)
	if len(k.zeros) > 0 {
		j.runSumming(k.groups, grads[1], nil)
	} else {
		j.runSumming(k.groups, grads[1:]...)
	}
	j.release()
	return nil
}

func (k *norm[T]) backwardRows(j *job[T], r parallel.Range) {
	var dbias []T
	if k.layer {
		dbias = j.partialSum(1, r)
	}
	dx, loan := j.gradient(0, r)
	defer loan.Release()
	vecmath.NormGrad(dx, j.partialSum(0, r), dbias, j.part(j.dy, r), j.input(0, r), j.in.Floats(1), k.eps, j.in.Add)
}
