package nn

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// SwiGLU returns gate · sigmoid(gate) · up, element by element (Shazeer, 2020).
// The two have the same shape.
func SwiGLU(gate, up *gorgonia.Node) (*gorgonia.Node, error) {
	b := newBuilder("SwiGLU")
	shape := b.elementwise("gate", gate)
	other := b.add(graph.Data("up", up))
	b.require(slices.Equal(shape, other), "up has shape %v, must be %v like gate", other, shape)
	return b.buildByRows(shape, elementDims(dense.Len(shape)), swiGLU[float32]{}, swiGLU[float64]{})
}

// GELU returns x·Φ(x) for each element, where Φ is the standard normal
// distribution (Hendrycks and Gimpel, 2016). This is the exact form: PyTorch's
// default, and "gelu" in a config.json. Many models need [GELUTanh] instead.
func GELU(x *gorgonia.Node) (*gorgonia.Node, error) {
	return newActivation("GELU", x,
		&activation[float32]{vecmath.GELU[float32], vecmath.GELUGrad[float32]},
		&activation[float64]{vecmath.GELU[float64], vecmath.GELUGrad[float64]})
}

// GELUTanh returns x·(1 + tanh(√(2/π)·(x + 0.044715x³)))/2 for each element,
// which differs from [GELU] by up to 5e-4. It is JAX's default, and "gelu_new",
// "gelu_fast" or "gelu_pytorch_tanh" in a config.json.
func GELUTanh(x *gorgonia.Node) (*gorgonia.Node, error) {
	return newActivation("GELUTanh", x,
		&activation[float32]{vecmath.GELUTanh[float32], vecmath.GELUTanhGrad[float32]},
		&activation[float64]{vecmath.GELUTanh[float64], vecmath.GELUTanhGrad[float64]})
}

func newActivation(name string, x *gorgonia.Node, f32 *activation[float32], f64 *activation[float64]) (*gorgonia.Node, error) {
	b := newBuilder(name)
	shape := b.elementwise("x", x)
	return b.buildByRows(shape, elementDims(dense.Len(shape)), f32, f64)
}

// elementwise adds the first input of an op that works element by element, and returns
// its shape. It tells the machine that the op can work in place and is cheap to recompute.
func (b *builder) elementwise(name string, n *gorgonia.Node) []int {
	b.spec.InPlace, b.spec.GradInPlace, b.spec.Recompute = true, true, true
	return b.add(graph.Data(name, n))
}

// swiGLU takes gate and up.
type swiGLU[T elem.Float] struct{}

func (swiGLU[T]) forwardRows(j *job[T], r parallel.Range) {
	vecmath.SwiGLU(j.part(j.out, r), j.input(0, r), j.input(1, r))
}

func (swiGLU[T]) backwardRows(j *job[T], r parallel.Range) {
	dgate, first := j.gradient(0, r)
	defer first.Release()
	dup, second := j.gradient(1, r)
	defer second.Release()
	vecmath.SwiGLUGrad(dgate, dup, j.part(j.dy, r), j.input(0, r), j.input(1, r))
}

// An activation applies a function to each element of its one input.
type activation[T elem.Float] struct {
	value    func(dst, x []T)
	gradient func(dx, dy, x []T)
}

func (k *activation[T]) forwardRows(j *job[T], r parallel.Range) {
	k.value(j.part(j.out, r), j.input(0, r))
}

func (k *activation[T]) backwardRows(j *job[T], r parallel.Range) {
	k.gradient(j.part(j.grads[0], r), j.part(j.dy, r), j.input(0, r))
}
