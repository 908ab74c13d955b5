package nn

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// dims is the size of a row-major matrix.
type dims struct{ rows, cols int }

func (d dims) size() int { return d.rows * d.cols }

// elementDims returns the dims for work on n elements that are independent of each other.
func elementDims(n int) dims { return dims{n, 1} }

func rowOf[T elem.Float](data []T, i, cols int) []T { return data[i*cols:][:cols] }

const (
	// rangeElements is about the least work in a range of rows.
	rangeElements = 4096
	// A range that keeps partial sums has at least minSummedRows rows, and there are
	// about maxPartialSums such ranges at most. So the sums are small beside the matrix.
	minSummedRows, maxPartialSums = 16, 64
	// elementsPerNanosecond is roughly the speed of one thread.
	elementsPerNanosecond = 3
)

// A forwarder and a backwarder compute one range of rows of their pass.
type (
	forwarder[T elem.Float] interface {
		forwardRows(j *job[T], r parallel.Range)
	}
	backwarder[T elem.Float] interface {
		backwardRows(j *job[T], r parallel.Range)
	}
)

// A rowFormula is an op that computes each row independently, forward and backward.
type rowFormula[T elem.Float] interface {
	forwarder[T]
	backwarder[T]
}

// byRows is the kernel that runs such a formula on a matrix of the given size. It holds
// the formula as both interfaces, because converting between interfaces can allocate.
type byRows[T elem.Float] struct {
	forward  forwarder[T]
	backward backwarder[T]
	dims
}

func (k *byRows[T]) Forward(out []T, in graph.Args[T]) error {
	forwardJob(k.forward, out, in).runAndRelease(k.dims)
	return nil
}

func (k *byRows[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	backwardJob(k.backward, grads, dy, in).runAndRelease(k.dims)
	return nil
}

// A job is the forward or backward pass of an op, divided among threads by rows. It
// holds what a closure would capture, and comes from a pool, so that a warm run
// allocates nothing.
type job[T elem.Float] struct {
	pass[T]

	indices     []float64 // ids or labels
	chunk       []int     // the tokens whose logits are being computed
	losses      []float64 // of each token
	partialSums []T       // of the columns, for each range
}

// A pass is the part of a job that is cleared when the job goes back to the pool.
type pass[T elem.Float] struct {
	forward  forwarder[T] // nil in a backward pass
	backward backwarder[T]

	in      graph.Args[T]
	out, dy []T
	grads   [][]T

	factor T // scales the gradient of a loss
	headPass[T]

	dims
	ranges int
}

var jobPools pool.Pair[job[float32], job[float64]]

func jobPool[T elem.Float]() *pool.Of[job[T]] { return pool.For[T, job[T]](&jobPools) }

func forwardJob[T elem.Float](k forwarder[T], out []T, in graph.Args[T]) *job[T] {
	j := jobPool[T]().Get()
	j.forward, j.out, j.in = k, out, in
	return j
}

func backwardJob[T elem.Float](k backwarder[T], grads [][]T, dy []T, in graph.Args[T]) *job[T] {
	j := jobPool[T]().Get()
	j.backward, j.grads, j.dy, j.in = k, grads, dy, in
	return j
}

func (j *job[T]) release() {
	j.pass = pass[T]{}
	jobPool[T]().Put(j)
}

// readIndices checks an input that holds ids or labels, and keeps them in j.
func (j *job[T]) readIndices(r indexRange, input int) (err error) {
	j.indices, err = r.read(j.indices, j.in.Numbers(input))
	return err
}

// runAndRelease runs the job on a matrix of the given size, and releases it.
func (j *job[T]) runAndRelease(d dims) {
	j.run(d)
	j.release()
}

// run calls the kernel for each range of rows of a matrix of the given size.
func (j *job[T]) run(d dims) { j.runRanges(d, max(1, rangeElements/d.cols)) }

func (j *job[T]) runRanges(d dims, rows int) {
	j.dims = d
	parallel.DoRanges(j, d.rows, rows, time.Duration(d.size()/elementsPerNanosecond))
}

// RunRange implements parallel.RangeTask.
func (j *job[T]) RunRange(r parallel.Range) {
	if j.forward != nil {
		j.forward.forwardRows(j, r)
	} else {
		j.backward.backwardRows(j, r)
	}
}

// runSumming is run for a kernel that adds to partialSum. It sets each of the sums
// that is not nil to the total over all ranges.
func (j *job[T]) runSumming(d dims, sums ...[]T) {
	rows := max(minSummedRows, d.rows/maxPartialSums, rangeElements/d.cols)
	j.ranges = parallel.Ranges(d.rows, rows)
	clear(pool.Resize(&j.partialSums, len(sums)*j.ranges*d.cols))
	j.runRanges(d, rows)
	for i, sum := range sums {
		clear(sum)
		if sum != nil {
			vecmath.SumColumns(sum, rowOf(j.partialSums, i, j.ranges*d.cols))
		}
	}
}

// partialSum returns what a range contributes to one of the sums of runSumming.
func (j *job[T]) partialSum(sum int, r parallel.Range) []T {
	return j.row(j.partialSums, sum*j.ranges+r.Index)
}

// row returns row i of a matrix that is as wide as the job.
func (j *job[T]) row(data []T, i int) []T { return rowOf(data, i, j.cols) }

// part returns a range of rows of a matrix that is as wide as the job.
func (j *job[T]) part(data []T, r parallel.Range) []T { return data[r.From*j.cols : r.To*j.cols] }

// input returns a range of rows of an input.
func (j *job[T]) input(input int, r parallel.Range) []T { return j.part(j.in.Floats(input), r) }

// gradient returns a range of rows of an input's gradient. If that gradient is not
// wanted, it returns borrowed memory instead, which the caller must release.
func (j *job[T]) gradient(input int, r parallel.Range) ([]T, pool.Loan) {
	if j.grads[input] == nil {
		return pool.Borrow[T]((r.To - r.From) * j.cols)
	}
	return j.part(j.grads[input], r), pool.Loan{}
}
