package rope

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// Positions are either fixed when the graph is built, as a slice, or held by a
// node. The node may have any integer or float dtype, may be a scalar when the
// sequence has one token, and may change between runs.
type Positions interface{ *gorgonia.Node | []int }

// Apply returns a node that holds x rotated by the positions. It has the shape
// and dtype of x, float32 or float64, and is differentiable with respect to x.
// It runs fastest on package machine, and also on the TapeMachine and the
// LispMachine.
//
// A slice or a constant node is copied and checked at once. The value of any
// other node is checked on each run, and the machine reports the error.
func Apply[P Positions](x *gorgonia.Node, positions P, opts ...Option) (*gorgonia.Node, error) {
	in, errX := graph.Data("x", x)
	at, errAt := graph.Index("positions", positions)
	if err := cmp.Or(errX, errAt); err != nil {
		return nil, prefixed(err)
	}
	r, err := rotationByPositions(in, at, opts)
	if err != nil {
		return nil, prefixed(err)
	}
	return apply(r, byPositions[float32]{r}, byPositions[float64]{r}, in, at)
}

// ApplyTables is [Apply] with the caller's own cosines and sines, as in ONNX's
// RotaryEmbedding once the rows are gathered. The tables have the dtype of x and
// the shape [S,R/2] or [B,S,R/2]. They are used as given, and need not lie on the
// unit circle. Options that choose the angles are an error.
//
// The result is differentiable with respect to all three inputs. Package machine
// skips the gradient of tables that are not trained. Gorgonia's own machines skip it
// only if both tables are constants.
func ApplyTables(x, cos, sin *gorgonia.Node, opts ...Option) (*gorgonia.Node, error) {
	in, errX := graph.Data("x", x)
	cosines, errCos := graph.Data("cos", cos)
	sines, errSin := graph.Data("sin", sin)
	if err := cmp.Or(errX, errCos, errSin); err != nil {
		return nil, prefixed(err)
	}
	r, err := rotationByTables(in.Shape, cosines.Shape, sines.Shape, opts)
	if err != nil {
		return nil, prefixed(err)
	}
	return apply(r, byTables[float32]{r}, byTables[float64]{r}, in, cosines, sines)
}

// These are the kernels of Apply and ApplyTables. Their methods are in
// forward.go and backward.go.
type (
	byPositions[T elem.Float] struct{ *rotation }
	byTables[T elem.Float]    struct{ *rotation }
)

// apply adds the node with the kernel for the dtype of x, which is the first input.
func apply(r *rotation, single graph.Transposable[float32], double graph.Transposable[float64], inputs ...graph.Input) (*gorgonia.Node, error) {
	spec := graph.Spec{Package: "rope", Name: "RoPE", Shape: inputs[0].Shape, Reuse: r.reuseOutput, InPlace: true}
	if inputs[0].Dtype == tensor.Float64 {
		return graph.Apply(spec, double, inputs...)
	}
	return graph.Apply(spec, single, inputs...)
}

func rotationByPositions(x, positions graph.Input, opts []Option) (*rotation, error) {
	p, err := planForShape(x.Shape, opts)
	if err != nil {
		return nil, err
	}
	if positions.Fixed != nil {
		if _, err := dense.NumbersOver(positions.Dtype, positions.Fixed.Raw).Largest(); err != nil {
			return nil, withName("positions", err)
		}
	}
	l, err := p.fitShape(x.Shape, "positions", positions.Shape)
	return &rotation{p, l, forward}, err
}

func rotationByTables(x, cos, sin []int, opts []Option) (*rotation, error) {
	p, err := planForShape(x, opts)
	switch {
	case err != nil:
		return nil, err
	case p.choosesAngles():
		return nil, errors.New("a base, frequencies, scaling, length, direction or axes conflict with ApplyTables, the tables must supply the angles")
	case len(cos) == 0 || cos[len(cos)-1] != p.pairs:
		return nil, fmt.Errorf("cos has shape %v, must end in %d, half the rotary width (see WithRotaryDim)", cos, p.pairs)
	case !slices.Equal(cos, sin):
		return nil, fmt.Errorf("sin has shape %v, must have the shape of cos, %v", sin, cos)
	}
	l, err := p.fitShape(x, "cos, before its last axis,", cos[:len(cos)-1])
	return &rotation{p, l, forward}, err
}
