package attention

import (
	"time"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
)

const (
	// minItems is how many pieces of work to aim for, so that threads finish
	// together. It is fixed because the cut decides the order of some sums.
	minItems = 16
	// minReuse is how many tiles should read each key that a part has copied.
	minReuse = 8
)

// A job is one pass over a batch. Its items are the heads of k and v in each
// sequence. When those are few, each is cut into parts that share its queries.
type job[T dense.Float] struct {
	pass[T]

	// Storage that is kept for the next job.
	rotatedQ, rotatedK []T
	partial            []T // gradients of k and v from all parts but the first
	packed             []T // gradients on their way into a LispMachine's
	positions, ids     []float64
	segments           []span // of each key of each sequence, if there are ids
}

// A pass holds what a job borrows. With a cache, k and v have more tokens than
// q, whose own are the last.
type pass[T dense.Float] struct {
	*layer[T]
	q, k, v view[T] // rotated
	parts   int

	out           []T
	grad, dQ, dKV []T
}

// pools keep what calls on one element type need.
type pools[T dense.Float] struct {
	jobs    pool.Of[job[T]]
	workers pool.Of[worker[T]]
}

var (
	pools32 pools[float32]
	pools64 pools[float64]
)

func poolsOf[T dense.Float]() *pools[T] { return dense.ForType[*pools[T]](&pools32, &pools64) }

func newJob[T dense.Float](l *layer[T]) *job[T] {
	j := poolsOf[T]().jobs.Get()
	j.layer, j.segments = l, j.segments[:0]
	return j
}

func (j *job[T]) release() {
	j.pass = pass[T]{}
	poolsOf[T]().jobs.Put(j)
}

// load readies the job for attention among the tokens of the inputs.
func (j *job[T]) load(values []gorgonia.Value) (run[T], error) {
	r, err := j.read(j, values)
	if err != nil {
		return r, err
	}
	if j.segmented() {
		for b := range j.batch {
			j.segments = appendSegments(j.segments, j.ofSequence(r.ids, b))
		}
	}
	return r, j.setInputs(r, j.rotator.ForwardAt)
}

// setInputs points the job at v, and at rotated copies of q and k.
func (j *job[T]) setInputs(r run[T], by rotation[T]) error {
	j.q = viewOf(&j.layout, pool.Resize(&j.rotatedQ, len(r.q)), j.heads)
	j.k = viewOf(&j.layout, pool.Resize(&j.rotatedK, len(r.k)), j.keyHeads)
	j.v = viewOf(&j.layout, r.v, j.keyHeads)
	return j.rotate(by, j.q.data, j.k.data, r.q, r.k, r.positions)
}

// keysPerQuery returns about how many keys a query sees.
func (j *job[T]) keysPerQuery() int {
	keys := j.k.tokens
	before, after := j.reach(keys)
	if j.causal {
		keys -= j.tokens / 2
	}
	return min(keys, before+1+after)
}

// cost estimates the time of that many matrix products on one thread.
func (j *job[T]) cost(products int) time.Duration {
	return time.Duration(j.size(j.heads)) * time.Duration(products*(j.keysPerQuery()+tileSize)) / gemm.PerNanosecond
}

// cut decides on the parts, at most limit, and returns the number of items.
func (j *job[T]) cut(limit int) int {
	whole := j.batch * j.keyHeads
	j.parts = min(ceilDiv(minItems, whole), limit)
	return whole * j.parts
}

// cutTiles is cut for a pass in tiles. Each part copies all the keys, so it
// needs enough tiles to repay that, unless a second thread would go unused.
func (j *job[T]) cutTiles(most int) int {
	tiles := ceilDiv(j.tokens, tileSize) * j.group()
	limit := max(1, int(int64(tiles)*int64(j.keysPerQuery())/int64(minReuse*j.k.tokens)))
	if whole := j.batch * j.keyHeads; whole == 1 || whole == 3 {
		limit = max(2, limit&^1)
	}
	return j.cut(min(limit, tiles, most))
}

// cutBackward is cutTiles for the backward pass. Each part has gradients of k and
// v to itself, which together must stay in proportion to q.
func (j *job[T]) cutBackward() int { return j.cutTiles(2 * j.group()) }

func ceilDiv(n, size int) int { return (n + size - 1) / size }
