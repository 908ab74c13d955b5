package sdpa

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
)

const (
	// targetSplits is how many splits a job aims to have in all, so that threads finish
	// together. It does not follow the number of threads, because the splits decide the
	// order of some sums, and thus the bits of the result.
	targetSplits = 16
	// minReuse is how many tiles should read a key, on average, to repay a split for copying it.
	minReuse = 8
)

// A job is one call of Forward, Backward or Weights. All of its workers share it.
type job[T elem.Float] struct {
	Problem[T]
	out, dy []T // the result of Forward, and its gradient for Backward
	grads   Gradients[T]

	packing queryPacking
	keyBlockPlan
	splits   int // in each group
	biasPlan biasPlan

	// Storage that is reused by the next job from the pool.
	masks        []mask // one for each sequence
	partialGrads partialGrads[T]
	splitResults splitResults[T]
}

// Jobs and workers are reused, so that calls do not allocate.
var (
	jobPools    pool.Pair[job[float32], job[float64]]
	workerPools pool.Pair[worker[float32], worker[float64]]
)

func newJob[T elem.Float](p *Problem[T]) *job[T] {
	j := pool.For[T, job[T]](&jobPools).Get()
	j.Problem, j.packing = *p, p.queryPacking()
	j.BFloat16 = p.BFloat16 && gemm.HasBFloat16() && elem.IsFloat32[T]()
	pool.Resize(&j.masks, len(p.Sequences))
	for b := range p.Sequences {
		s := &p.Sequences[b]
		j.masks[b].set(p.Band, p.Queries, s.Keys, s.QueryIDs, s.KeyIDs)
	}
	return j
}

func (j *job[T]) release() {
	j.Problem, j.out, j.dy, j.grads = Problem[T]{}, nil, nil, Gradients[T]{}
	pool.For[T, job[T]](&jobPools).Put(j)
}

// groups returns the number of groups. Group g is key/value head g%KeyHeads of
// sequence g/KeyHeads.
func (j *job[T]) groups() int { return len(j.Sequences) * j.KeyHeads }

// clearFullyMasked zeroes the rows of x, which is [B, S, ...], for the queries that see
// no key. No tile covers those queries.
func (j *job[T]) clearFullyMasked(x []T) {
	width := len(x) / (len(j.masks) * j.Queries)
	for b := range j.masks {
		for _, i := range j.masks[b].fullyMasked {
			clear(x[(b*j.Queries+i)*width:][:width])
		}
	}
}

// maxKeys returns the largest number of keys that any group reads.
func (j *job[T]) maxKeys() (most int) {
	for b := range j.masks {
		most = max(most, keysSeenBy(j.masks[b].queries).len())
	}
	return most
}

// meanKeys returns how many keys a query sees on average.
func (j *job[T]) meanKeys() int {
	var pairs int64
	for b := range j.masks {
		for _, q := range j.masks[b].queries {
			pairs += int64(q.keys.len())
		}
	}
	return int(pairs / int64(len(j.masks)*j.Queries))
}

// cost estimates the job's time on one thread, given the number of matrix products in a tile.
func (j *job[T]) cost(products int) time.Duration {
	return time.Duration(len(j.Q)) * time.Duration(products*(j.meanKeys()+tileSize)) / gemm.PerNanosecond
}

// splitQueries decides how many splits share the query blocks of each group. Every split
// makes its own copy of the keys, so it must have enough query blocks to repay that.
func (j *job[T]) splitQueries(maxSplits int) {
	blocks := ceilDiv(j.Queries*j.groupSize(), tileSize)
	limit := max(1, int(int64(blocks)*int64(j.meanKeys())/int64(minReuse*max(1, j.maxKeys()))))
	if groups := j.groups(); groups == 1 || groups == 3 {
		limit = max(2, limit&^1) // an even number in all, or the second of two threads would be idle at the end
	}
	j.splits = min(ceilDiv(targetSplits, j.groups()), limit, blocks, maxSplits)
}
