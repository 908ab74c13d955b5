package rope

import (
	"math/bits"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/table"
)

const (
	// tileBytes is the size of the work in one kernel call. It is large enough to
	// hide the cost of the call. It is small enough to share between threads, and
	// not to hold up the scheduler, which cannot preempt assembly.
	tileBytes = 64 << 10
	// A tensor of more than cachedBytes does not fit in a core's own cache, and
	// would evict its table too. If fewer than fewHeads adjacent heads share a table
	// row, a tile therefore takes only runBytes from each repeat, and covers several
	// repeats with the same table rows.
	cachedBytes = 1 << 20
	runBytes    = 16 << 10
	fewHeads    = 4
	// streamBytes is the output size from which bypassing the cache is faster.
	streamBytes = 16 << 20
)

// A rotation is a plan for a tensor of one layout, in one direction. Its methods,
// and those of a tiler, expect sizes that have been checked.
type rotation struct {
	*plan
	layout layout
	dir    direction
}

// rotateAt writes src rotated by the positions to dst. The two are the same slice, or
// do not overlap.
func (r *rotation) rotateAt(k *kernels, dst, src []byte, positions dense.Numbers) error {
	s := tilers.Get()
	spec, err := s.spec.of(r.plan, positions)
	if err == nil {
		err = withName("positions", s.rotateAt(k, r, dst, src, spec, positions))
	}
	tilers.Put(s)
	return err
}

var tilers pool.Of[tiler]

// A tiler runs a kernel over a tensor, one tile at a time. The tiles depend on
// the shape alone, so any number of threads gives the same bits.
type tiler struct {
	rotation
	kernels           *kernels
	kernel            rowKernel
	out, in, cos, sin []byte

	// A tile takes one kernel call, or one for each half of a head if the pairing
	// is Quarters and the kernel is a far one.
	calls      int
	geometry   [2]geometry
	callPairs  int
	joinTokens bool // whether a tile's tokens can be passed as one long head

	tile  layout // the largest extent of a tile along each axis; blocks is unused
	tiles layout // the number of tiles along each axis

	// These are kept from the last call, since the next often needs the same.
	spec  lastSpec
	table table.Table
}

// rotateAt finds or builds the tables of the positions, and calls rotate. It fails if a
// position is out of range.
func (s *tiler) rotateAt(k *kernels, r *rotation, dst, src []byte, spec *table.Spec, positions dense.Numbers) error {
	t, err := k.tables.Acquire(&s.table, spec, positions)
	if err != nil {
		return err
	}
	s.rotate(k, r, dst, src, t.Cos, t.Sin)
	t.Release()
	return nil
}

// rotate writes src rotated by the tables to dst. The two are the same slice, or do
// not overlap.
func (s *tiler) rotate(k *kernels, r *rotation, dst, src, cos, sin []byte) {
	s.prepare(k, k.rotate, r)
	s.out, s.in, s.cos, s.sin = dst, src, cos, sin

	first, last := &s.geometry[0], &s.geometry[s.calls-1]
	switch {
	case elem.Address(dst) == elem.Address(src): // in place, with nothing to copy
	case r.width != 2*r.pairs:
		first.before, last.after = r.rotaryOffset, r.width-r.rotaryOffset-2*r.pairs
	case len(dst) >= streamBytes && k.streams():
		run := r.width
		if first.lanes == nil {
			run = r.span
		}
		first.stream = (elem.Address(dst)|uintptr(run*k.size))%uintptr(k.vectorBytes) == 0
		last.stream = first.stream
	}

	if l := &r.layout; k.work(len(dst)) <= tileBytes && l.blocks == 1 {
		s.runTile(0, 0, l.repeats, l.tokens, l.heads)
	} else {
		s.chooseTiles()
		parallel.Do(s, s.tiles.allHeads(), k.cost(len(dst)))
	}
	s.out, s.in, s.cos, s.sin = nil, nil, nil, nil
}

// tableGrad adds to dcos and dsin the gradients of the tables, given the input x
// of a forward rotation and the gradient dy of its result.
func (s *tiler) tableGrad(k *kernels, r *rotation, dy, x, dcos, dsin []byte) {
	s.prepare(k, k.tableGrad, r)
	s.out, s.in, s.cos, s.sin = dy, x, dcos, dsin
	s.chooseTiles()
	parallel.Do((*tilerByRows)(s), s.tiles.rows(), k.cost(len(x)))
	s.out, s.in, s.cos, s.sin = nil, nil, nil, nil
}

// prepare chooses between the near and the far kernel, and fills in its geometry.
func (s *tiler) prepare(k *kernels, job rowKernels, r *rotation) {
	s.rotation, s.kernels = *r, k
	l, g := &r.layout, &s.geometry[0]
	*g = geometry{span: r.span, headStride: r.width, repeatStride: l.tokens * l.heads * r.width, tableStride: r.pairs, dir: r.dir}
	if r.span == 1 || r.span <= k.nearSpan && r.span&(r.span-1) == 0 {
		s.kernel, s.calls, s.callPairs, s.joinTokens = job.near, 1, r.pairs, l.heads == 1 && r.width == 2*r.pairs
		g.lanes = &nearLanes[k.tables.EntryBytes/4-1][bits.TrailingZeros(uint(r.span))]
		return
	}
	s.kernel, s.calls, s.callPairs, s.joinTokens = job.far, 1, r.span, false
	if r.span != r.pairs {
		s.calls, s.geometry[1] = 2, *g
	}
}

// chooseTiles chooses the size of a tile, and counts the tiles.
func (s *tiler) chooseTiles() {
	along := func(n, most int) (each, count int) {
		each = parallel.Ranges(n, parallel.Ranges(n, max(1, most)))
		return each, parallel.Ranges(n, each)
	}
	w, headBytes, run := s.layout, s.width*s.kernels.tables.EntryBytes, tileBytes
	if w.repeats > 1 && w.heads < fewHeads && len(s.in) > cachedBytes {
		run = runBytes
	}
	// If a tile cannot hold all the heads of a token, it gets a single token, as the kernels require.
	s.tile.heads, s.tiles.heads = along(w.heads, run/headBytes)
	s.tile.tokens, s.tiles.tokens = along(w.tokens, run/(w.heads*headBytes))
	s.tile.repeats, s.tiles.repeats = along(w.repeats, tileBytes/(s.tile.tokens*s.tile.heads*headBytes))
	s.tiles.blocks = w.blocks
}

// Run handles one tile. Consecutive tiles use the same table rows where they can.
func (s *tiler) Run(item int) {
	item, head := item/s.tiles.heads, item%s.tiles.heads*s.tile.heads
	item, repeat := item/s.tiles.repeats, item%s.tiles.repeats*s.tile.repeats
	block, token := item/s.tiles.tokens, item%s.tiles.tokens*s.tile.tokens
	w := s.layout
	s.runTile(((block*w.repeats+repeat)*w.tokens+token)*w.heads+head, block*w.tokens+token,
		min(s.tile.repeats, w.repeats-repeat), min(s.tile.tokens, w.tokens-token), min(s.tile.heads, w.heads-head))
}

// tilerByRows gives one thread all the tiles that add to the same table rows, so
// that no two threads write to one row.
type tilerByRows tiler

func (s *tilerByRows) Run(item int) {
	n := s.tiles.repeats * s.tiles.heads
	for i := range n {
		(*tiler)(s).Run(item*n + i)
	}
}

// runTile is the only caller of row kernels. They check no bounds, so it slices
// their arguments first, which panics if the tile is out of range.
func (s *tiler) runTile(firstHead, firstRow, repeats, tokens, heads int) {
	size, entry := s.kernels.size, s.kernels.tables.EntryBytes
	start, end := firstHead*s.width*size, ((firstHead+tokens*heads)*s.width+(repeats-1)*s.geometry[0].repeatStride)*size
	out, in := s.out[start:end:len(s.out)], s.in[start:end:len(s.in)]
	start, end = firstRow*s.pairs*entry, (firstRow+tokens)*s.pairs*entry
	cos, sin := s.cos[start:end:len(s.cos)], s.sin[start:end:len(s.sin)]

	if s.joinTokens {
		s.kernel(out, in, cos, sin, &s.geometry[0], repeats, 1, 1, tokens*s.pairs)
		return
	}
	for call := range s.calls {
		g, pair := &s.geometry[call], call*s.callPairs
		at := (s.rotaryOffset + 2*pair - g.before) * size
		s.kernel(out[at:], in[at:], cos[pair*entry:], sin[pair*entry:], g, repeats, tokens, heads, s.callPairs)
	}
}

func bytesOf[T any](s []T) []byte { return elem.Cast[byte](s) }
