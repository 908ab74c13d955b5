package nn

import (
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/option"
)

const packageName = "nn"

// A builder checks the inputs of an op one after another. It keeps the first
// error, and after that returns placeholders.
type builder struct {
	spec   graph.Spec
	inputs []graph.Input
	err    error
}

func newBuilder(name string) *builder {
	return &builder{spec: graph.Spec{Package: packageName, Name: name}}
}

// require records an error unless ok.
func (b *builder) require(ok bool, format string, args ...any) {
	if !ok && b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

// add appends an input, and returns its shape.
func (b *builder) add(in graph.Input, err error) []int {
	b.require(err == nil, "%w", err)
	b.inputs = append(b.inputs, in)
	return in.Shape
}

// channels adds an input whose last axis has the channels.
func (b *builder) channels(name string, n *gorgonia.Node) ([]int, dims) {
	return b.asMatrix(name, b.add(graph.Data(name, n)))
}

// asMatrix returns the shape of an input, and its size with a row for each token.
func (b *builder) asMatrix(name string, shape []int) ([]int, dims) {
	b.require(len(shape) > 0, "%s is a scalar, must have an axis of channels", name)
	if b.err != nil {
		return []int{1}, dims{1, 1}
	}
	last := len(shape) - 1
	return shape, dims{dense.Len(shape[:last]), shape[last]}
}

// vector adds an input with one row, and returns its length.
func (b *builder) vector(name string, n *gorgonia.Node) int {
	shape, d := b.channels(name, n)
	b.require(d.rows == 1, "%s has shape %v, must be a vector", name, shape)
	return d.cols
}

// applyOptions returns the settings that the options give.
func applyOptions[S any, Option ~func(*S)](b *builder, opts []Option) (settings S) {
	err := option.Apply(&settings, opts)
	b.require(err == nil, "%w", err)
	return settings
}

// indices adds ids or labels, and checks their values if those are fixed.
func indices[I *gorgonia.Node | []int](b *builder, r indexRange, list I) []int {
	in, err := graph.Index(r.name, list)
	if err == nil && in.Fixed != nil {
		_, err = r.read(nil, dense.NumbersOver(in.Dtype, in.Fixed.Raw))
	}
	return b.add(in, err)
}

// failure returns the first error, if any, with the names of the package and the op.
func (b *builder) failure() error {
	if b.err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", packageName, b.spec.Name, b.err)
}

// build adds the node, with the kernel for the dtype of the first input. A 16-bit
// dtype counts as float32.
func (b *builder) build(shape []int, k32 graph.Kernel[float32], k64 graph.Kernel[float64]) (*gorgonia.Node, error) {
	if err := b.failure(); err != nil {
		return nil, err
	}
	b.spec.Shape = shape
	if b.inputs[0].Dtype != dense.Dtype[float64]() {
		return graph.Apply(b.spec, k32, b.inputs...)
	}
	return graph.Apply(b.spec, k64, b.inputs...)
}

// buildByRows is build for a formula that runs on the rows of a matrix of size d.
func (b *builder) buildByRows(shape []int, d dims, f32 rowFormula[float32], f64 rowFormula[float64]) (*gorgonia.Node, error) {
	return b.build(shape, &byRows[float32]{f32, f32, d}, &byRows[float64]{f64, f64, d})
}

// An indexRange is the rule for a list of ids or labels.
type indexRange struct {
	name          string
	limit         int
	allowNegative bool
}

// read checks a list, and converts it in the storage of buf if that suffices.
func (r indexRange) read(buf []float64, list dense.Numbers) ([]float64, error) {
	values, err := list.Positions(buf)
	if err != nil {
		return values, fmt.Errorf("%s %w", r.name, err)
	}
	for i, v := range values {
		if v != math.Trunc(v) || v >= float64(r.limit) || v < 0 && !r.allowNegative {
			rule := fmt.Sprintf("a whole number from 0 to %d", r.limit-1)
			if r.allowNegative {
				rule += ", or a negative one"
			}
			return values, fmt.Errorf("%s has %.10g at index %d, must be %s", r.name, v, i, rule)
		}
	}
	return values, nil
}

// withWidth returns a shape with another last axis.
func withWidth(shape []int, width int) []int {
	return slices.Concat(shape[:len(shape)-1], []int{width})
}
