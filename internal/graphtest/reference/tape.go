// Package reference computes values and gradients by plain formulas in float64,
// for tests to compare with. It imports nothing of this module or of Gorgonia.
package reference

import (
	"math/rand/v2"
	"slices"
)

// A Tensor holds its elements in row-major order. A scalar has an empty shape.
type Tensor struct {
	Shape []int
	Data  []float64
	Grad  []float64 // after Tape.Run; nil if no gradient reaches the tensor

	tape              *Tape
	forward, backward func(y *Tensor) // nil for an input
	copied            bool            // its elements are copies, which have no rounding error
}

// A Tape records tensors as they are computed. Its zero value is ready to use.
type Tape struct {
	tensors []*Tensor
	noise   float64
	random  rand.PCG
}

// Input returns a tensor that holds data. Tape.Run sees later changes to data.
func (t *Tape) Input(data []float64, shape ...int) *Tensor {
	x := &Tensor{Shape: slices.Clone(shape), Data: data, tape: t}
	t.tensors = append(t.tensors, x)
	return x
}

// Scalar returns an input of rank 0.
func (t *Tape) Scalar(v float64) *Tensor { return t.Input([]float64{v}) }

// record computes a new tensor. forward adds to y.Data, which starts as zeros, and
// backward passes y.Grad on to the operands.
func (t *Tape) record(shape []int, forward, backward func(y *Tensor)) *Tensor {
	y := t.Input(make([]float64, Size(shape)), shape...)
	y.forward, y.backward = forward, backward
	forward(y)
	return y
}

// Run computes every tensor again, and the gradients of a scalar loss.
//
// Each result, and each term of a gradient, is given a random relative error of up to
// noise. The change that this causes in a tensor estimates the effect of rounding errors
// on it.
func (t *Tape) Run(loss *Tensor, noise float64) {
	t.noise = noise
	for _, y := range t.tensors {
		if y.Grad = nil; y.forward != nil {
			clear(y.Data)
			y.forward(y)
			for i := 0; i < len(y.Data) && !y.copied; i++ {
				y.Data[i] = t.perturb(y.Data[i])
			}
		}
	}
	loss.Grad = []float64{1}
	for _, y := range slices.Backward(t.tensors) {
		if y.Grad != nil && y.backward != nil {
			y.backward(y)
		}
	}
}

func (t *Tape) perturb(v float64) float64 {
	if t.noise == 0 {
		return v
	}
	return v + v*t.noise*float64(int64(t.random.Uint64()))/(1<<63)
}

func (x *Tensor) addGrad(i int, term float64) {
	if x.Grad == nil {
		x.Grad = make([]float64, len(x.Data))
	}
	x.Grad[i] += x.tape.perturb(term)
}

// Size returns the number of elements of a shape.
func Size(shape []int) int {
	n := 1
	for _, length := range shape {
		n *= length
	}
	return n
}
