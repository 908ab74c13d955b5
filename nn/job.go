package nn

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A grid is the size of a row-major matrix.
type grid struct{ rows, cols int }

func (g grid) size() int { return g.rows * g.cols }

// column returns the grid for work that goes element by element.
func column[T dense.Float](data []T) grid { return grid{len(data), 1} }

func rowOf[T dense.Float](data []T, i, cols int) []T { return data[i*cols:][:cols] }

// A band is the rows that a thread takes at a time. Bands depend on the grid
// alone, so sums over them have the same bits on any number of threads.
type band struct{ index, from, to int }

const (
	// bandElements is about the least work in a band.
	bandElements = 4096
	// rowsPerShare is the least height of a band that has partial sums, and
	// maxShares the most such bands. That keeps the sums small beside the matrix.
	rowsPerShare, maxShares = 16, 64
	// elementsPerNanosecond is roughly the speed of one thread.
	elementsPerNanosecond = 3
)

// A forwarder and a backwarder compute one band of their pass.
type (
	forwarder[T dense.Float]  interface{ forwardBand(j *job[T], b band) }
	backwarder[T dense.Float] interface{ backwardBand(j *job[T], b band) }
)

// A job is one pass of a kernel. It carries what a closure would, and comes
// from a pool, so that a warm run allocates nothing.
type job[T dense.Float] struct {
	pass[T]

	indices []float64 // ids or labels
	picked  []int     // the tokens of a chunk
	losses  []float64 // of each row
	shares  []T       // partial sums of the columns, for each band
}

type pass[T dense.Float] struct {
	forward  forwarder[T] // or else
	backward backwarder[T]

	in      graph.Args[T]
	out, dy []T
	grads   [][]T
	factor  T

	grid
	bandRows int
}

var (
	jobs32 pool.Of[job[float32]]
	jobs64 pool.Of[job[float64]]
)

func jobPool[T dense.Float]() *pool.Of[job[T]] {
	return dense.ForType[*pool.Of[job[T]]](&jobs32, &jobs64)
}

func forwardJob[T dense.Float](k forwarder[T], out []T, in graph.Args[T]) *job[T] {
	j := jobPool[T]().Get()
	j.forward, j.out, j.in = k, out, in
	return j
}

func backwardJob[T dense.Float](k backwarder[T], grads [][]T, dy []T, in graph.Args[T]) *job[T] {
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

// runOnce runs the job on g, and releases it.
func (j *job[T]) runOnce(g grid) {
	j.run(g)
	j.release()
}

// run calls the kernel for each band of g.
func (j *job[T]) run(g grid) { j.spread(j.divide(g, 1)) }

// runSumming is run for a kernel that adds to j.share. It sets each of the sums
// that is not nil to the total of its shares.
func (j *job[T]) runSumming(g grid, sums ...[]T) {
	bands := j.divide(g, max(rowsPerShare, g.rows/maxShares))
	clear(pool.Resize(&j.shares, len(sums)*bands*g.cols))
	j.spread(bands)
	for i, sum := range sums {
		clear(sum)
		for b := 0; b < bands && sum != nil; b++ {
			vecmath.Add(sum, sum, j.share(i, band{index: b}))
		}
	}
}

// share returns a band's part of one of the sums.
func (j *job[T]) share(sum int, b band) []T { return rowOf(j.shares, sum*j.bands()+b.index, j.cols) }

func (j *job[T]) divide(g grid, minRows int) (bands int) {
	j.grid, j.bandRows = g, max(minRows, bandElements/g.cols)
	return j.bands()
}

func (j *job[T]) bands() int { return (j.rows + j.bandRows - 1) / j.bandRows }

func (j *job[T]) spread(bands int) {
	parallel.Do(j, bands, time.Duration(j.size()/elementsPerNanosecond))
}

// Run implements parallel.Task.
func (j *job[T]) Run(item int) {
	b := band{item, item * j.bandRows, min(j.rows, (item+1)*j.bandRows)}
	if j.forward != nil {
		j.forward.forwardBand(j, b)
	} else {
		j.backward.backwardBand(j, b)
	}
}

// row returns row i of a matrix as wide as the job's grid.
func (j *job[T]) row(data []T, i int) []T { return rowOf(data, i, j.cols) }

// part returns a band of a matrix as wide as the job's grid.
func (j *job[T]) part(data []T, b band) []T { return data[b.from*j.cols : b.to*j.cols] }

// gradient returns a band of an input's gradient, or a scratch in its place if
// that is not wanted.
func (j *job[T]) gradient(input int, b band) ([]T, scratch[T]) {
	if j.grads[input] == nil {
		return borrow[T]((b.to - b.from) * j.cols)
	}
	return j.part(j.grads[input], b), scratch[T]{}
}

var (
	scratch32 pool.Of[[]float32]
	scratch64 pool.Of[[]float64]
)

// A scratch is borrowed memory with any content.
type scratch[T dense.Float] struct{ buffer *[]T }

func scratchPool[T dense.Float]() *pool.Of[[]T] {
	return dense.ForType[*pool.Of[[]T]](&scratch32, &scratch64)
}

func borrow[T dense.Float](n int) ([]T, scratch[T]) {
	buffer := scratchPool[T]().Get()
	return pool.Resize(buffer, n), scratch[T]{buffer}
}

func (s scratch[T]) release() {
	if s.buffer != nil {
		scratchPool[T]().Put(s.buffer)
	}
}
