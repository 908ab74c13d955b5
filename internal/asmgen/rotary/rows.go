package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// maxUnrolledStrips bounds the size of a loop's body.
const maxUnrolledStrips = 16

// unrolledPairs returns the numbers of pairs that get an unrolled loop in a
// rotation. Each load in such a loop has a constant stride, which the CPU can prefetch.
// A token's table row stays in registers across its heads if it fits. Targets without
// such loops would gain too little, because memory or arithmetic limits them.
func (t target) unrolledPairs() []int {
	switch {
	case t.element == f32:
		return []int{4, 8, 12, 16, 24, 32, 40, 48, 64, 128}
	case t.size == 2 && t.isa == simd.AVX512:
		return []int{16, 32, 40, 48, 64}
	}
	return nil
}

// prefetchBytes is how far ahead of the loads a streaming loop fetches.
const prefetchBytes = 8192

// An operation is what a row kernel does to a strip. A strip is the pairs that
// fill one vector register, or a part of one.
type operation interface {
	// setup loads what stays the same for the whole call.
	setup(geometry reg.Register)
	// pairsPerVector is the size of the widest strip in an unrolled head. pairsPerStep is
	// the same for a head that a loop steps through.
	pairsPerVector() int
	pairsPerStep() int
	// isFar reports whether the operation needs inFar and outFar.
	isFar() bool
	// writes reports whether the operation writes heads.
	writes() bool

	// begin loads a token's cosines and sines for the strip, or zeroes their gradients.
	begin(s strip) state
	// head handles the strip in one head.
	head(s strip, st state)
	// end finishes the strip for the token.
	end(s strip, st state)
}

type state struct{ cos, sin reg.VecVirtual }

// A strip locates some pairs of the current head and table row.
type strip struct {
	*walk
	pairs  int
	first  int          // the first pair, after adding index
	index  reg.Register // or nil
	stream bool
}

// at returns the strip's address in an array with perPair elements for a pair.
func (s strip) at(base reg.Register, perPair int) operand.Mem {
	m := operand.Mem{Base: base, Disp: s.first * perPair * s.size}
	if s.index != nil {
		m.Index, m.Scale = s.index, uint8(perPair)
	}
	return m
}

// entry returns the strip's address in a table.
func (s strip) entry(table reg.Register) operand.Mem { return s.at(table, s.lane/s.size) }

// load fills n bytes of a register from a head.
func (s strip) load(n int, from operand.Mem) reg.VecVirtual {
	if s.element == f16 {
		return loadFloat16(n, from)
	}
	if s.stream {
		build.PREFETCHT0(from.Offset(prefetchBytes))
	}
	return simd.Load(n, from)
}

// store writes n bytes of a register to a head.
func (s strip) store(n int, v reg.VecVirtual, to operand.Mem) {
	switch {
	case s.element == f16:
		storeFloat16(n, v, to)
	case s.stream:
		build.VMOVNTPS(v, to)
	default:
		simd.Move(n, v, to)
	}
}

// A walk holds the registers that step through heads and table rows. Distances
// are in bytes.
type walk struct {
	target
	op                      operation
	out, in, cos, sin       reg.Register
	outFar, inFar           reg.Register // a span further on, for far operations
	headStride, tableStride reg.Register
	rowBytes                reg.Register // the size of an element times the number of pairs
	delayed                 []func()
	repeatGap               operand.Mem // from the end of one repeat to the start of the next
}

// later delays a store past those of the next strips, so that a head is written
// in order. Alternating between its halves defeats the CPU's prefetcher.
func (w *walk) later(store func()) {
	if w.delayed = append(w.delayed, store); len(w.delayed) == w.isa.Registers/4 {
		w.flush()
	}
}

func (w *walk) flush() {
	for _, store := range w.delayed {
		store()
	}
	w.delayed = nil
}

func field(name string, base reg.Register) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: name}, Base: base}
}

func param(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

func base(slice string) reg.Register { return build.Load(build.Param(slice).Base(), build.GP64()) }

// inBytes returns a new register with a count of elements as bytes.
func (t target) inBytes(count operand.Op) reg.Register { return times(t.size, count) }

func times(n int, count operand.Op) reg.Register {
	r := build.GP64()
	build.IMUL3Q(operand.U8(n), count, r)
	return r
}

// rows emits a rowKernel.
func (t target) rows(name string, op operation) {
	build.TEXT(fmt.Sprintf("%s%s%s", name, t.name, t.isa.Name), build.NOSPLIT, fmt.Sprintf(signature, "struct{}"))
	build.Pragma("noescape")
	g := param("geo")
	w := &walk{
		target: t, op: op, out: base("out"), in: base("in"),
		headStride:  t.inBytes(field("geometry_headStride", g)),
		tableStride: times(t.lane, field("geometry_tableStride", g)),
		rowBytes:    t.inBytes(param("pairs")),
	}
	if op.isFar() {
		w.outFar, w.inFar = build.GP64(), build.GP64()
		build.LEAQ(operand.Mem{Base: w.out, Index: w.rowBytes, Scale: 1}, w.outFar)
		build.LEAQ(operand.Mem{Base: w.in, Index: w.rowBytes, Scale: 1}, w.inFar)
	}
	covered, gap := param("tokens"), t.inBytes(field("geometry_repeatStride", g))
	build.IMULQ(param("heads"), covered)
	build.IMULQ(w.headStride, covered)
	build.SUBQ(covered, gap)
	w.repeatGap = spill(gap)
	op.setup(g)

	type branch struct {
		label operand.LabelRef
		emit  func()
	}
	var branches []branch
	jumpIf := func(jump func(operand.Op), name string, emit func()) {
		branches = append(branches, branch{simd.NewLabel(name), emit})
		jump(branches[len(branches)-1].label)
	}
	if op.writes() && t.size == t.lane {
		build.CMPB(field("geometry_stream", g), operand.U8(0))
		jumpIf(build.JNE, "stream", w.streaming)
	}
	if op.writes() {
		copied := build.GP64()
		build.MOVQ(field("geometry_before", g), copied)
		build.ORQ(field("geometry_after", g), copied)
		jumpIf(build.JNZ, "partial", func() { w.general(w.passthrough(g)) })
	}
	for _, pairs := range t.unrolledPairs() {
		if strips := w.cut(pairs); op.writes() && len(strips) <= maxUnrolledStrips {
			build.CMPQ(w.rowBytes, operand.U32(pairs*t.size))
			jumpIf(build.JEQ, "unrolled", func() { w.unrolled(strips) })
		}
	}
	w.general(func() {}, func() {})
	for _, b := range branches {
		simd.Here(b.label)
		b.emit()
	}
}

// cut divides a number of pairs into the fewest strips.
func (w *walk) cut(pairs int) (strips []strip) {
	for first, n := 0, w.op.pairsPerVector(); first < pairs; n /= 2 {
		for ; first+n <= pairs; first += n {
			strips = append(strips, strip{walk: w, pairs: n, first: first})
		}
	}
	return strips
}

// tokens emits the loops over repeats and tokens, and returns from the kernel.
func (w *walk) tokens(token func()) {
	simd.Repeat("repeat", param("repeats"), func() {
		w.cos, w.sin = base("cos"), base("sin")
		simd.Repeat("token", param("tokens"), func() {
			token()
			build.ADDQ(w.tableStride, w.cos)
			build.ADDQ(w.tableStride, w.sin)
		})
		w.advance(w.repeatGap)
	})
}

// heads emits the loop over a token's heads.
func (w *walk) heads(head func()) {
	simd.Repeat("head", param("heads"), func() {
		head()
		w.flush()
		w.advance(w.headStride)
	})
}

func (w *walk) advance(bytes operand.Op) {
	for _, r := range []reg.Register{w.out, w.in, w.outFar, w.inFar} {
		if r != nil {
			build.ADDQ(bytes, r)
		}
	}
}

// canHold reports whether the table entries of all the strips can stay in registers.
// It leaves 8 registers for the shuffles and for the current strip.
func (w *walk) canHold(strips []strip) bool { return 2*len(strips) <= w.isa.Registers-8 }

func (w *walk) unrolled(strips []strip) {
	w.tokens(func() {
		if !w.canHold(strips) {
			w.heads(func() {
				for _, s := range strips {
					w.whole(s)
				}
			})
			return
		}
		states := make([]state, len(strips))
		for i, s := range strips {
			states[i] = w.op.begin(s)
		}
		w.heads(func() {
			for i, s := range strips {
				w.op.head(s, states[i])
			}
		})
		for i, s := range strips {
			w.op.end(s, states[i])
		}
	})
	simd.Return()
}

// whole handles a strip of one head, and keeps nothing for the next.
func (w *walk) whole(s strip) {
	st := w.op.begin(s)
	w.op.head(s, st)
	w.op.end(s, st)
}

// step handles the strip at index, and moves index past it.
func (w *walk) step(s strip) {
	w.whole(s)
	w.flush()
	build.ADDQ(operand.U32(s.pairs*w.size), s.index)
}

// vectors steps over whole vectors, at least one, until index reaches limit.
func (w *walk) vectors(index, limit reg.Register, stream bool) {
	top := simd.NewLabel("vector")
	simd.Here(top)
	w.step(strip{walk: w, pairs: w.op.pairsPerStep(), index: index, stream: stream})
	build.CMPQ(index, limit)
	build.JLT(top)
}

// general handles any number of pairs: first whole vectors, and then one narrower
// strip for each bit that is set in the remainder. It calls before and after to emit
// code around each head.
func (w *walk) general(before, after func()) {
	widest, whole := w.op.pairsPerStep(), build.GP64()
	build.MOVQ(w.rowBytes, whole)
	build.ANDQ(operand.I32(-widest*w.size), whole)
	w.tokens(func() {
		w.heads(func() {
			before()
			index, rest, done := build.GP64(), simd.NewLabel("rest"), simd.NewLabel("done")
			build.XORQ(index, index)
			build.TESTQ(whole, whole)
			build.JZ(rest)
			w.vectors(index, whole, false)
			simd.Here(rest)
			for n := widest / 2; n > 0; n /= 2 {
				build.CMPQ(index, w.rowBytes)
				build.JEQ(done)
				if n == 1 {
					w.step(strip{walk: w, pairs: n, index: index})
					break
				}
				skip := simd.NewLabel("skip")
				build.TESTQ(operand.U32(n*w.size), w.rowBytes)
				build.JZ(skip)
				w.step(strip{walk: w, pairs: n, index: index})
				simd.Here(skip)
			}
			simd.Here(done)
			after()
		})
	})
	simd.Return()
}

func (w *walk) streaming() {
	w.tokens(func() {
		w.heads(func() {
			index := build.GP64()
			build.XORQ(index, index)
			w.vectors(index, w.rowBytes, true)
		})
	})
	build.SFENCE() // such stores are not otherwise ordered before later ones
	simd.Return()
}
