package rope

import (
	"math/bits"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/parallel"
)

const (
	// tileBytes is the data in one kernel call: enough to hide the cost of the
	// call, and little enough to share out and not to hold up the scheduler,
	// which cannot preempt assembly.
	tileBytes = 64 << 10
	// A tensor of more than cachedBytes does not stay in a core's own cache, and
	// would push its table out too. With few heads to a row, its tiles therefore
	// take only runBytes from each repeat, and use the rows for several.
	cachedBytes = 1 << 20
	runBytes    = 16 << 10
	fewHeads    = 4
	// streamBytes is the output size from which bypassing the cache is faster.
	streamBytes = 16 << 20
)

// A sweep runs a kernel over a tensor, one tile at a time. The tiles depend on
// the shape alone, so any number of threads gives the same bits.
type sweep[T dense.Float] struct {
	out, in, cos, sin []T
	head              *head
	kernel            rowKernel[T]
	// A tile takes one kernel call, or one for each half of a head when a far
	// kernel meets Quarters.
	calls      int
	geometry   [2]geometry
	pairs      int  // in each call
	joinTokens bool // whether a tile's tokens can be passed as one long head

	whole layout
	tile  layout // the most that a tile holds; blocks is unused
	tiles layout // how many there are along each axis
}

// rotate writes src turned by the tables to dst, which is src or is apart from it.
func (s *sweep[T]) rotate(k *kernels[T], dst, src, cos, sin []T, h *head, l layout, dir direction) {
	s.prepare(k, k.rotate, h, l, dir)
	s.out, s.in, s.cos, s.sin = dst, src, cos, sin

	size, first, last := bytesIn[T](len(dst)), &s.geometry[0], &s.geometry[s.calls-1]
	switch {
	case dense.Address(dst) == dense.Address(src):
	case h.width != 2*h.pairs:
		first.before, last.after = h.offset, h.width-h.offset-2*h.pairs
	case size >= streamBytes && k.vectorBytes > 0:
		run := h.width
		if first.lanes == nil {
			run = h.span
		}
		first.stream = (dense.Address(dst)|uintptr(bytesIn[T](run)))%uintptr(k.vectorBytes) == 0
		last.stream = first.stream
	}

	if size <= tileBytes && l.blocks == 1 {
		s.runTile(0, 0, l.repeats, l.tokens, l.heads)
	} else {
		s.cut()
		parallel.Do(s, s.tiles.rows()*s.tiles.repeats*s.tiles.heads, k.cost(size))
	}
	s.out, s.in, s.cos, s.sin = nil, nil, nil, nil
}

// correlate adds to dcos and dsin the gradient of the tables that rotated x.
func (s *sweep[T]) correlate(k *kernels[T], dy, x, dcos, dsin []T, h *head, l layout) {
	s.prepare(k, k.correlate, h, l, forward)
	s.out, s.in, s.cos, s.sin = dy, x, dcos, dsin
	s.cut()
	parallel.Do((*sweepByRows[T])(s), s.tiles.rows(), k.cost(bytesIn[T](len(x))))
	s.out, s.in, s.cos, s.sin = nil, nil, nil, nil
}

func (s *sweep[T]) prepare(k *kernels[T], job rowKernels[T], h *head, l layout, dir direction) {
	s.head, s.whole = h, l
	g := &s.geometry[0]
	*g = geometry{span: h.span, headStride: h.width, repeatStride: l.tokens * l.heads * h.width, tableStride: h.pairs, dir: dir}
	if h.span == 1 || h.span&(h.span-1) == 0 && bytesIn[T](2*h.span) <= k.vectorBytes {
		s.kernel, s.calls, s.pairs, s.joinTokens = job.near, 1, h.pairs, l.heads == 1 && h.width == 2*h.pairs
		g.lanes = &nearLanes[bytesIn[T](1)/4-1][bits.TrailingZeros(uint(h.span))]
		return
	}
	s.kernel, s.calls, s.pairs, s.joinTokens = job.far, 1, h.span, false
	if h.span != h.pairs {
		s.calls, s.geometry[1] = 2, *g
	}
}

// cut chooses the tiles.
func (s *sweep[T]) cut() {
	along := func(n, most int) (each, count int) {
		each = ceilDiv(n, ceilDiv(n, max(1, most)))
		return each, ceilDiv(n, each)
	}
	w, headBytes, run := s.whole, bytesIn[T](s.head.width), tileBytes
	if w.repeats > 1 && w.heads < fewHeads && bytesIn[T](len(s.in)) > cachedBytes {
		run = runBytes
	}
	// A tile that lacks some of a token's heads gets one token, as kernels need.
	s.tile.heads, s.tiles.heads = along(w.heads, run/headBytes)
	s.tile.tokens, s.tiles.tokens = along(w.tokens, run/(w.heads*headBytes))
	s.tile.repeats, s.tiles.repeats = along(w.repeats, tileBytes/(s.tile.tokens*s.tile.heads*headBytes))
	s.tiles.blocks = w.blocks
}

// Run handles one tile. Consecutive tiles use the same table rows where they can.
func (s *sweep[T]) Run(item int) {
	item, head := item/s.tiles.heads, item%s.tiles.heads*s.tile.heads
	item, repeat := item/s.tiles.repeats, item%s.tiles.repeats*s.tile.repeats
	block, token := item/s.tiles.tokens, item%s.tiles.tokens*s.tile.tokens
	w := s.whole
	s.runTile(((block*w.repeats+repeat)*w.tokens+token)*w.heads+head, block*w.tokens+token,
		min(s.tile.repeats, w.repeats-repeat), min(s.tile.tokens, w.tokens-token), min(s.tile.heads, w.heads-head))
}

// sweepByRows gives one thread all the tiles that add to the same table rows.
type sweepByRows[T dense.Float] sweep[T]

func (s *sweepByRows[T]) Run(item int) {
	n := s.tiles.repeats * s.tiles.heads
	for i := range n {
		(*sweep[T])(s).Run(item*n + i)
	}
}

// runTile is the only caller of row kernels. Its slicing is their bounds check.
func (s *sweep[T]) runTile(firstHead, firstRow, repeats, tokens, heads int) {
	h := s.head
	start, end := firstHead*h.width, (firstHead+tokens*heads)*h.width+(repeats-1)*s.geometry[0].repeatStride
	out, in := s.out[start:end:len(s.out)], s.in[start:end:len(s.in)]
	start, end = firstRow*h.pairs, (firstRow+tokens)*h.pairs
	cos, sin := s.cos[start:end:len(s.cos)], s.sin[start:end:len(s.sin)]

	if s.joinTokens {
		s.kernel(out, in, cos, sin, &s.geometry[0], repeats, 1, 1, tokens*h.pairs)
		return
	}
	for call := range s.calls {
		g, pair := &s.geometry[call], call*s.pairs
		at := h.offset + 2*pair - g.before
		s.kernel(out[at:], in[at:], cos[pair:], sin[pair:], g, repeats, tokens, heads, s.pairs)
	}
}
