package nn

import (
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// CrossEntropy returns a scalar: the mean over tokens of -log softmax(logits) at
// the token's label. The logits are [..., classes], and may be -Inf to rule a
// class out. There is one label for each token, in the shape of the logits'
// other axes or in a flat list, and it must be below the number of classes.
//
// A token with a negative label is ignored: it does not count towards the mean,
// and its gradient is 0. If all are ignored, the result is 0.
func CrossEntropy[L *gorgonia.Node | []int](logits *gorgonia.Node, labels L) (*gorgonia.Node, error) {
	b := newBuilder("CrossEntropy")
	shape, d := b.channels("logits", logits)
	b.spec.GradOverInput = true
	r := labelsFor(b, shape, d.cols, labels)
	return b.build(nil, &crossEntropy[float32]{d, r}, &crossEntropy[float64]{d, r})
}

// labelsFor adds a label for each token of an activation of the given shape.
func labelsFor[L *gorgonia.Node | []int](b *builder, activation []int, classes int, labels L) indexRange {
	r := indexRange{name: "labels", limit: classes, allowNegative: true}
	shape, tokens := indices(b, r, labels), activation[:len(activation)-1]
	// If either side is flat, only the count must match. [S, B] for [B, S] is a mistake.
	have, want := longAxes(shape), longAxes(tokens)
	fits := dense.Len(have) == dense.Len(want) && (len(have) < 2 || len(want) < 2 || slices.Equal(have, want))
	b.require(fits, "labels has shape %v, must be %v, with a class for each token", shape, tokens)
	return r
}

// longAxes returns a shape without its axes of length 1.
func longAxes(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
}

// readLabels is readIndices, and also returns the weight in the mean of each token
// that is not ignored.
func (j *job[T]) readLabels(r indexRange, input int) (weight float64, err error) {
	err = j.readIndices(r, input)
	count := 0
	for _, label := range j.indices {
		if label >= 0 {
			count++
		}
	}
	return 1 / float64(max(1, count)), err
}

// totalLoss adds up the losses of the rows, in order.
func (j *job[T]) totalLoss() (sum float64) {
	for _, loss := range j.losses {
		sum += loss
	}
	return sum
}

// tokenLoss returns the loss of one token. It sets exps, which may be logits, to the
// numerators of the softmax, and also returns their sum.
func tokenLoss[T elem.Float](exps, logits []T, label int) (loss, sum float64) {
	top := vecmath.Max(logits)
	gap := float64(top) - float64(logits[label])
	sum = vecmath.ExpSum(exps, logits, top)
	return gap + math.Log(sum), sum
}

// tokenGradient turns the exps of tokenLoss into the gradient of factor · loss. exps
// may be a part of the row, in which case label may lie outside it.
func tokenGradient[T elem.Float](exps []T, sum float64, label int, factor T) {
	if label < 0 || label >= len(exps) {
		vecmath.Scale(exps, exps, T(float64(factor)/sum))
		return
	}
	own := float64(exps[label])/sum - 1
	vecmath.Scale(exps, exps, T(float64(factor)/sum))
	exps[label] = factor * T(own)
}

// crossEntropy takes the logits and the labels.
type crossEntropy[T elem.Float] struct {
	logits dims
	labels indexRange
}

func (k *crossEntropy[T]) Forward(out []T, in graph.Args[T]) error {
	j := forwardJob(k, nil, in)
	defer j.release()
	weight, err := j.readLabels(k.labels, 1)
	if err != nil {
		return err
	}
	clear(pool.Resize(&j.losses, k.logits.rows))
	j.run(k.logits)
	out[0] = T(j.totalLoss() * weight)
	return nil
}

func (k *crossEntropy[T]) forwardRows(j *job[T], r parallel.Range) {
	exps, loan := pool.Borrow[T](j.cols)
	defer loan.Release()
	for i := r.From; i < r.To; i++ {
		if label := j.indices[i]; label >= 0 {
			j.losses[i], _ = tokenLoss(exps, j.row(j.in.Floats(0), i), int(label))
		}
	}
}

func (k *crossEntropy[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	j := backwardJob(k, grads, dy, in)
	defer j.release()
	weight, err := j.readLabels(k.labels, 1)
	if err != nil {
		return err
	}
	j.factor = T(float64(dy[0]) * weight)
	j.run(k.logits)
	return nil
}

func (k *crossEntropy[T]) backwardRows(j *job[T], r parallel.Range) {
	for i := r.From; i < r.To; i++ {
		grad := j.row(j.grads[0], i)
		if label := j.indices[i]; label >= 0 {
			_, sum := tokenLoss(grad, j.row(j.in.Floats(0), i), int(label))
			tokenGradient(grad, sum, int(label), j.factor)
		} else {
			clear(grad)
		}
	}
}
