package rope

import (
	"math/bits"
	"time"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/parallel"
)

const (
	// tileBytes is the data in one kernel call: enough to hide the cost of the
	// call, and little enough to share out and not to hold up the scheduler,
	// which cannot preempt assembly.
	tileBytes = 64 << 10
	// copiedTileBytes keeps a tile in the first-level cache between being
	// copied and being rotated in place.
	copiedTileBytes = 16 << 10
	// streamBytes is the output size from which bypassing the cache is faster.
	streamBytes = 16 << 20
	// bytesPerNanosecond is roughly what one core rotates in its own cache.
	bytesPerNanosecond = 100
)

// A sweep runs a kernel over a tensor, one contiguous tile at a time. The tiles
// depend on the shape alone, so any number of threads gives the same bits.
type sweep[T dense.Float] struct {
	out, in, cos, sin []T
	head              *head
	kernel            rowKernel[T]
	geometry          geometry
	passes            int  // kernel calls for each tile, each on a part of the head
	joinTokens        bool // whether a tile's tokens can be passed as one long head
	copyFirst         bool // whether some channels of in must be copied to out

	whole layout
	tile  layout // the most that a tile holds; blocks is unused
	tiles layout // how many there are along each axis
}

// rotate writes src turned by the tables to dst, which is src or is apart from it.
func (s *sweep[T]) rotate(k *kernels[T], dst, src, cos, sin []T, h *head, l layout, dir direction) {
	s.prepare(k, k.rotate, h, l)
	s.out, s.in, s.cos, s.sin = dst, src, cos, sin
	s.geometry.dir = dir

	size, apart := bytesIn[T](len(dst)), address(dst) != address(src)
	limit := tileBytes
	if s.copyFirst = apart && h.width != 2*h.pairs; s.copyFirst {
		limit = copiedTileBytes
	} else if apart && size >= streamBytes && k.vectorBytes > 0 {
		run := 2 * h.pairs
		if s.geometry.lanes == nil {
			run = h.span
		}
		s.geometry.stream = (address(dst)|uintptr(bytesIn[T](run)))%uintptr(k.vectorBytes) == 0
	}

	if size <= limit && l.blocks == 1 {
		s.runTile(0, 0, l.repeats, l.tokens, l.heads)
	} else {
		s.cut(limit)
		parallel.Do(s, s.tiles.rows()*s.tiles.repeats*s.tiles.heads, time.Duration(size/bytesPerNanosecond))
	}
	s.out, s.in, s.cos, s.sin = nil, nil, nil, nil
}

// correlate adds to dcos and dsin the gradient of the tables that rotated x.
func (s *sweep[T]) correlate(k *kernels[T], dy, x, dcos, dsin []T, h *head, l layout) {
	s.prepare(k, k.correlate, h, l)
	s.out, s.in, s.cos, s.sin = dy, x, dcos, dsin
	s.cut(tileBytes)
	parallel.Do((*sweepByRows[T])(s), s.tiles.rows(), time.Duration(bytesIn[T](len(x))/bytesPerNanosecond))
	s.out, s.in, s.cos, s.sin = nil, nil, nil, nil
}

func (s *sweep[T]) prepare(k *kernels[T], job rowKernels[T], h *head, l layout) {
	s.head, s.whole, s.copyFirst = h, l, false
	s.geometry = geometry{span: h.span, headStride: h.width, tableStride: h.pairs}
	if h.span == 1 || h.span&(h.span-1) == 0 && bytesIn[T](2*h.span) <= k.vectorBytes {
		s.kernel, s.passes, s.joinTokens = job.near, 1, l.heads == 1 && h.width == 2*h.pairs
		if s.joinTokens {
			s.geometry.headStride *= l.tokens
		}
		s.geometry.lanes = &nearLanes[bytesIn[T](1)/4-1][bits.TrailingZeros(uint(h.span))]
	} else {
		s.kernel, s.passes, s.joinTokens = job.far, 1, false
		if h.span != h.pairs {
			s.passes = 2
		}
	}
}

// cut chooses tiles of about limit bytes. A tile spans several steps of an axis
// only if it spans the whole of the axes within.
func (s *sweep[T]) cut(limit int) {
	room := max(1, limit/bytesIn[T](s.head.width))
	along := func(n int) (each, count int) {
		count = ceilDiv(n, room)
		room = max(1, room/n)
		each = ceilDiv(n, count)
		return each, ceilDiv(n, each)
	}
	s.tile.heads, s.tiles.heads = along(s.whole.heads)
	s.tile.tokens, s.tiles.tokens = along(s.whole.tokens)
	s.tile.repeats, s.tiles.repeats = along(s.whole.repeats)
	s.tiles.blocks = s.whole.blocks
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
	start, end := firstHead*h.width, (firstHead+repeats*tokens*heads)*h.width
	out, in := s.out[:end:len(s.out)][start:], s.in[:end:len(s.in)][start:]
	start, end = firstRow*h.pairs, (firstRow+tokens)*h.pairs
	cos, sin := s.cos[:end:len(s.cos)][start:], s.sin[:end:len(s.sin)][start:]

	if s.copyFirst {
		copy(out, in)
		in = out
	}
	switch {
	case s.joinTokens:
		// The stride matters only to a tile with repeats, which has every token.
		s.kernel(out, in, cos, sin, &s.geometry, repeats, 1, 1, tokens*h.pairs)
	case s.passes == 1:
		s.kernel(out[h.offset:], in[h.offset:], cos, sin, &s.geometry, repeats, tokens, heads, h.pairs)
	default:
		for pair := 0; pair < h.pairs; pair += h.span {
			at := h.offset + 2*pair
			s.kernel(out[at:], in[at:], cos[pair:], sin[pair:], &s.geometry, repeats, tokens, heads, h.span)
		}
	}
}
