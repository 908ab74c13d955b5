package sdpa

import "github.com/gorgonia-rope/rope/internal/pool"

// This file decides the order in which a split visits its wide tiles, so that what they
// read stays in the CPU's caches. A worker keeps several query blocks active at a time.
// It copies each key block once, and uses the copy for all of them:
//
//	for w.nextQueryBlocks(); len(w.active) > 0; w.nextQueryBlocks() {
//		for range w.keyBlocks {
//			for accumulator := range w.tiles { ... }
//		}
//	}
//
// Cutting the keys into blocks pays only if a query block sees many keys. Otherwise all
// the keys of the active query blocks make one key block. Each query block then has a
// single tile, and the backward pass needs nothing saved by the forward pass.

const (
	// keyBlockSize is the number of keys in a key block, if there are several. It is a
	// multiple of the number of rows that any of gemm's kernels computes at once.
	keyBlockSize = 192
	// activeChannels, divided by D+Dv, is the number of active query blocks if there are
	// several key blocks.
	activeChannels = 4096
	// oneBlockChannels, divided by D+Dv, is the most keys that are not worth cutting into blocks.
	oneBlockChannels = 1 << 17
)

// A keyBlockPlan says whether a job cuts its keys into several blocks.
type keyBlockPlan struct {
	manyKeyBlocks bool
	// activeLimit bounds the active query blocks: their number if manyKeyBlocks is set,
	// and otherwise the number of keys that they see together.
	activeLimit int
}

// planKeyBlocks chooses several key blocks if that is allowed, and if some query block
// sees too many keys for one.
func (j *job[T]) planKeyBlocks(allowMany bool) {
	channels, widest := j.Dim+j.ValueDim, 0
	oneBlock := max(keyBlockSize, oneBlockChannels/channels)
	for i := range j.masks {
		queries := j.masks[i].queries
		for end := len(queries); end > 0; end -= j.packing.queries {
			widest = max(widest, keysSeenBy(queries[max(0, end-j.packing.queries):end]).len())
		}
	}
	if j.keyBlockPlan = (keyBlockPlan{activeLimit: max(oneBlock, 2*widest)}); allowMany && widest > oneBlock {
		j.keyBlockPlan = keyBlockPlan{manyKeyBlocks: true, activeLimit: ceilDiv(activeChannels, channels)}
	}
}

// A queryPacking says how the query tokens and heads of a group are packed into query blocks.
type queryPacking struct {
	heads, queries int // in one query block
	blocksPerQuery int // how many query blocks it takes to cover the heads of a token
}

// queryPacking puts as many heads of a token into one query block as fit evenly, because
// they all see the same keys. That is the largest power of two that divides both the
// group size and tileSize.
func (s *Sizes) queryPacking() queryPacking {
	heads := min(s.groupSize()&-s.groupSize(), tileSize)
	return queryPacking{heads, tileSize / heads, s.groupSize() / heads}
}

// block returns query block i of a group, or false if there is none. Blocks are numbered
// from the end of the sequence. Under a causal mask, block 0 thus sees the most keys, and
// the one block that may not be full sees the fewest.
func (p *queryPacking) block(queries []query, keyHead, i int) (queryBlock, bool) {
	end, head := len(queries)-i/p.blocksPerQuery*p.queries, (keyHead*p.blocksPerQuery+i%p.blocksPerQuery)*p.heads
	if end <= 0 {
		return queryBlock{}, false
	}
	return queryBlock{queries[max(0, end-p.queries):end], span{head, head + p.heads}}, true
}

// nextQueryBlocks makes the split's next query blocks active, as many as the plan allows.
// w.active is empty when none is left. Of n splits, each takes every n-th query block,
// which evens out their work.
func (w *worker[T]) nextQueryBlocks() {
	j := w.job
	for w.active, w.activeKeys = w.active[:0], (span{}); ; w.queryBlocksTaken++ {
		b, ok := j.packing.block(w.mask.queries, w.keyHead, w.split+w.queryBlocksTaken*j.splits)
		if !ok {
			return
		}
		wider := keysSeenBy(b.queries)
		if len(w.active) > 0 {
			wider.to = w.activeKeys.to
			if j.manyKeyBlocks && len(w.active) == j.activeLimit || !j.manyKeyBlocks && wider.len() > j.activeLimit {
				return
			}
		}
		w.active, w.activeKeys = append(w.active, b), wider
	}
}

// keyBlocks loads each key block that the active query blocks see, and yields after each.
// The boundaries between key blocks are the same for every split. Key blocks and tiles
// start at even keys, because the bfloat16 products take keys in pairs.
func (w *worker[T]) keyBlocks(yield func() bool) {
	j, keys := w.job, w.activeKeys
	s := &j.Sequences[w.sequence]
	for from := keys.from &^ 1; from < keys.to; from = w.keyBlock.to {
		if w.keyBlock = (span{from, keys.to}); j.manyKeyBlocks {
			w.keyBlock.to = min(keys.to, (from/keyBlockSize+1)*keyBlockSize)
		}
		w.loadKeyBlock(&w.keys, &s.K)
		w.loadKeyBlock(&w.values, &s.V)
		if !yield() {
			return
		}
	}
}

// tiles sets w.tile to each active query block's tile in the current key block, and yields
// the accumulator of that query block.
func (w *worker[T]) tiles(yield func(*accumulator[T]) bool) {
	n := 1 // with one key block, a query block is finished after one tile
	if w.job.manyKeyBlocks {
		n = len(w.active)
	}
	pool.Resize(&w.accumulators, max(n, len(w.accumulators))) // never shrinks, so that release clears all that were used
	for i, b := range w.active {
		keys := keysSeenBy(b.queries).intersect(w.keyBlock)
		if keys.len() == 0 {
			continue
		}
		if w.nextBlock = (queryBlock{}); i+1 < len(w.active) {
			w.nextBlock = w.active[i+1]
		}
		w.tile.set(b, span{keys.from &^ 1, keys.to}, tileSize)
		if !yield(&w.accumulators[i%n]) {
			return
		}
	}
}
