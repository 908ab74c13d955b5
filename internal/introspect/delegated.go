package introspect

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// This file has the rows of the ops that Gorgonia computes, where they need more
// than a call of Do.

// delegatePrealloc is the row of an op whose UsePreallocDo is right.
func delegatePrealloc(n *node, d *Description) error {
	allowPrealloc(n, d)
	return nil
}

// withTensors returns a Do that first turns scalar operands into tensors of the
// result's shape. Gorgonia cannot combine an Int tensor with an Int scalar, and has
// no MinBetween or MaxBetween of scalars.
func withTensors(d *Description) func(...gorgonia.Value) (gorgonia.Value, error) {
	do, shape := d.Do, d.Shape
	if len(shape) == 0 {
		shape = []int{1}
	}
	return func(operands ...gorgonia.Value) (gorgonia.Value, error) {
		operands = slices.Clone(operands)
		for i, v := range operands {
			if _, isScalar := v.(gorgonia.Scalar); isScalar {
				t := tensor.New(tensor.Of(v.Dtype()), tensor.WithShape(shape...))
				if err := t.Memset(v.Data()); err != nil {
					return nil, err
				}
				operands[i] = t
			}
		}
		return do(operands...)
	}
}

// describeConvType gives the operand the shape of its node. ConvType of a scalar
// returns a vector, on which a second ConvType would panic.
func describeConvType(n *node, d *Description) error {
	do := d.Do
	d.Do = func(operands ...gorgonia.Value) (gorgonia.Value, error) {
		if t, ok := operands[0].(*tensor.Dense); ok && len(n.shapes[0]) == 0 {
			return do(dense.Over(t.Dtype(), nil, t.Raw))
		}
		return do(operands...)
	}
	return nil
}

func describeRandom(_ *node, d *Description) error {
	d.Random = true
	return nil
}

func describeYOLO(n *node, d *Description) error {
	d.Overwrites = 0
	if n.fields.bool("trainMode") {
		return errors.New("has no gradient, so it cannot train on targets: give none, and write the loss with other ops")
	}
	if n.shapes[0][0] != 1 {
		return errors.New("cannot run a batch: give it one image")
	}
	for i, mask := range n.fields.ints("masks") {
		if mask != i {
			return errors.New("takes the first anchors whatever the masks are: pass only this layer's anchors, with the masks 0, 1, 2")
		}
	}
	return nil
}

func describeSparsemax(n *node, _ *Description) error {
	if axis := n.fields.int("axis"); axis != -1 && (axis != 1 || len(n.shapes[0]) != 2) {
		return fmt.Errorf("is wrong on axis %d of shape %v: Transpose that axis to the end, and give no axis", axis, n.shapes[0])
	}
	return nil
}

func describeSparsemaxGrad(n *node, _ *Description) error {
	if len(n.shapes[0]) > 2 {
		return fmt.Errorf("has no gradient for shape %v: Reshape the operand to a matrix", n.shapes[0])
	}
	return nil
}

// describeCTCLoss checks the labels and lengths on each run. Gorgonia uses them as
// indices on goroutines of its own, where a panic would end the process.
func describeCTCLoss(n *node, d *Description) error {
	if len(n.shapes[0]) != 3 {
		return n.require(false)
	}
	frames, batch, classes := dense.SplitShape(n.shapes[0], 1, 2)
	do := d.Do
	d.Do = func(operands ...gorgonia.Value) (gorgonia.Value, error) {
		labels, frameCounts, labelCounts := intsOf(operands[1]), intsOf(operands[2]), intsOf(operands[3])
		if len(frameCounts) != batch || len(labelCounts) != batch {
			return nil, fmt.Errorf("gorgonia.CTCLoss must have an Int length of each kind for each of %d sequences", batch)
		}
		for i, start := 0, 0; i < batch; i++ {
			end := len(labels)
			if len(n.shapes[1]) > 1 { // a row for each sequence
				start, end = i*len(labels)/batch, (i+1)*len(labels)/batch
			}
			if frameCounts[i] < 1 || frameCounts[i] > frames || labelCounts[i] < 1 || labelCounts[i] > end-start {
				return nil, fmt.Errorf("gorgonia.CTCLoss has %d frames and %d labels in sequence %d, must have from 1 to %d and from 1 to %d",
					frameCounts[i], labelCounts[i], i, frames, end-start)
			}
			for _, label := range labels[start:][:labelCounts[i]] {
				if label < 1 || label >= classes {
					return nil, fmt.Errorf("gorgonia.CTCLoss has the label %d, must have labels from 1 to %d", label, classes-1)
				}
			}
			start += labelCounts[i]
		}
		return do(operands...)
	}
	return nil
}

// intsOf returns nil unless v is a dense tensor of Int.
func intsOf(v gorgonia.Value) []int {
	if t, ok := v.(*tensor.Dense); ok && t.Dtype() == tensor.Int {
		return elem.Cast[int](t.Raw)
	}
	return nil
}

// describeCTCLossGrad zeroes the gradient of the frames past the end of a sequence,
// which Gorgonia leaves at -Inf.
func describeCTCLossGrad(n *node, d *Description) error {
	if get[gorgonia.Reduction](n.fields, "reduction").Uint() == uint64(gorgonia.ReductionMean) {
		return errors.New("has a wrong gradient with ReductionMean: use ReductionSum instead")
	}
	do, finish := d.Do, formula(d, func(dx []float64, operands [][]float64) {
		for i, v := range operands[0] {
			if !math.IsInf(v, -1) {
				dx[i] = v
			}
		}
	})
	d.Do = func(operands ...gorgonia.Value) (gorgonia.Value, error) {
		dx, err := do(operands...)
		if err != nil {
			return nil, err
		}
		return finish(dx)
	}
	return nil
}

// describeBatchNormGrad replaces the gradient in evaluation mode, where Gorgonia's
// takes the variance of the batch for that of an image. The mode can change at any time.
func describeBatchNormGrad(n *node, d *Description) error {
	training, epsilon, stats := get[bool](n.fields, "training"), n.fields.float("epsilon"), statistics(n.Node)
	_, channels, inner := dense.SplitShape(n.shapes[0], 1, 2)
	inTraining, inEvaluation := d.Do, formula(d, func(dx []float64, operands [][]float64) {
		dy, variance := operands[1], operands[2]
		for i := range dx {
			dx[i] = dy[i] / math.Sqrt(variance[i/inner%channels]+epsilon)
		}
	})
	d.Do = func(operands ...gorgonia.Value) (gorgonia.Value, error) {
		if training.Bool() {
			return inTraining(operands...)
		}
		return inEvaluation(operands[0], operands[1], stats[1])
	}
	return nil
}

// describeGroupNorm replaces both passes. Gorgonia's forward pass is wrong for a
// group of 264 elements or more, and its backward pass logs the whole gradient.
func describeGroupNorm(n *node, d *Description) error {
	x, groups, epsilon := n.shapes[0], n.fields.int("numGroups"), n.fields.float("epsilon")
	if len(x) < 2 || groups < 1 || x[1]%groups != 0 {
		return fmt.Errorf("has %d groups, which must divide axis 1 of shape %v", groups, x)
	}
	length := dense.Len(x[1:]) / groups
	d.Do = formula(d, func(result []float64, operands [][]float64) {
		for at := 0; at < len(result); at += length {
			y := result[at:][:length]
			scale := normalize(y, operands[0][at:][:length], epsilon)
			if len(operands) == 1 {
				continue
			}
			dy := operands[1][at:][:length]
			sum, dot := floats.Sum(dy), floats.Dot(dy, y)
			for i := range y {
				y[i] = scale * (dy[i] - (sum+y[i]*dot)/float64(length))
			}
		}
	})
	return nil
}

// normalize sets y to x with a mean of 0 and a variance of 1, and returns the factor.
func normalize(y, x []float64, epsilon float64) (scale float64) {
	copy(y, x)
	floats.AddConst(-floats.Sum(y)/float64(len(y)), y)
	scale = 1 / math.Sqrt(floats.Dot(y, y)/float64(len(y))+epsilon)
	floats.Scale(scale, y)
	return scale
}

// formula returns a Do that computes the node in float64.
func formula(d *Description, compute func(result []float64, operands [][]float64)) func(...gorgonia.Value) (gorgonia.Value, error) {
	dtype, shape := d.Dtype, d.Shape
	return func(values ...gorgonia.Value) (gorgonia.Value, error) {
		operands := make([][]float64, len(values))
		for i, v := range values {
			t, _ := v.(*tensor.Dense)
			elements, err := dense.Elements(t)
			if err == nil && (!dense.IsFloat(dtype) || !elements.Is(dtype)) {
				err = fmt.Errorf("has dtype %s, must be float32 or float64, like the result", elements.TypeName())
			}
			if err != nil {
				return nil, fmt.Errorf("operand %d %w", i, err)
			}
			operands[i] = elem.Cast[float64](elements.As(tensor.Float64).Bytes())
		}
		result := make([]float64, dense.Len(shape))
		compute(result, operands)
		return dense.Over(dtype, shape, dense.Float64s(result).As(dtype).Bytes()), nil
	}
}
