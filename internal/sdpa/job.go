package sdpa

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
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

// A job is one pass over a problem. Its units are the heads of k and v in each
// sequence. When those are few, each is cut into parts.
type job[T elem.Float] struct {
	Problem[T]
	out, dy []T
	grads   Gradients[T]

	packing packing
	plan
	parts int
	teams teams

	// Storage that is kept for the next job.
	masks  []mask // of each sequence
	shares shares[T]
	pieces pieces[T]
}

// pools keep what calls on one element type need.
type pools[T elem.Float] struct {
	jobs    pool.Of[job[T]]
	workers pool.Of[worker[T]]
}

var (
	pools32 pools[float32]
	pools64 pools[float64]
)

func poolsOf[T elem.Float]() *pools[T] { return dense.ForType[*pools[T]](&pools32, &pools64) }

func newJob[T elem.Float](p *Problem[T]) *job[T] {
	j := poolsOf[T]().jobs.Get()
	j.Problem, j.packing = *p, p.pack()
	j.BFloat16 = p.BFloat16 && gemm.HasBFloat16() && dense.Dtype[T]().Size() == 4
	pool.Resize(&j.masks, len(p.Sequences))
	for b := range p.Sequences {
		s := &p.Sequences[b]
		j.masks[b].set(p.Band, p.Queries, s.Keys, s.QueryIDs, s.KeyIDs)
	}
	return j
}

func (j *job[T]) release() {
	j.Problem, j.out, j.dy, j.grads = Problem[T]{}, nil, nil, Gradients[T]{}
	poolsOf[T]().jobs.Put(j)
}

func (j *job[T]) units() int { return len(j.Sequences) * j.KeyHeads }

// clearBlind zeroes the rows of x, which is [B, S, ...], whose queries see no key.
func (j *job[T]) clearBlind(x []T) {
	width := len(x) / (len(j.masks) * j.Queries)
	for b := range j.masks {
		for _, i := range j.masks[b].blind {
			clear(x[(b*j.Queries+i)*width:][:width])
		}
	}
}

// mostKeys returns the largest number of keys that a unit reads.
func (j *job[T]) mostKeys() (most int) {
	for b := range j.masks {
		most = max(most, seenBy(j.masks[b].queries).len())
	}
	return most
}

// keysPerQuery returns how many keys a query sees on average.
func (j *job[T]) keysPerQuery() int {
	var pairs int64
	for b := range j.masks {
		for _, q := range j.masks[b].queries {
			pairs += int64(q.keys.len())
		}
	}
	return int(pairs / int64(len(j.masks)*j.Queries))
}

// cost estimates the time of that many matrix products on one thread.
func (j *job[T]) cost(products int) time.Duration {
	return time.Duration(len(j.Q)) * time.Duration(products*(j.keysPerQuery()+tileSize)) / gemm.PerNanosecond
}

// cutTiles shares each unit's tiles between parts, at most so many. Each part
// copies all the keys, so it needs enough tiles to repay that, unless a second
// thread would go unused.
func (j *job[T]) cutTiles(most int) {
	tiles := ceilDiv(j.Queries*j.group(), tileSize)
	limit := max(1, int(int64(tiles)*int64(j.keysPerQuery())/int64(minReuse*max(1, j.mostKeys()))))
	if units := j.units(); units == 1 || units == 3 {
		limit = max(2, limit&^1)
	}
	j.parts = min(ceilDiv(minItems, j.units()), limit, tiles, most)
}
