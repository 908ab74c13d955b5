package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

// unrolledPairs are the numbers of pairs that get a loop of their own, which
// keeps a token's table row in registers across its heads.
var unrolledPairs = []int{4, 8, 12, 16, 24, 32, 40, 48, 64}

// prefetchBytes is how far ahead of the loads a streaming loop fetches.
const prefetchBytes = 4096

// An operation is what a row kernel does to a strip: as many pairs as one
// register, or a part of one, covers.
type operation interface {
	// setup loads what stays the same for the whole call.
	setup(geometry reg.Register)
	// pairsPerVector is the size of the widest strip.
	pairsPerVector() int
	// streams reports whether the operation writes heads.
	streams() bool

	// begin prepares a strip for a token, in two registers.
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

// load reads n bytes of a head.
func (s strip) load(n int, from operand.Mem) reg.VecVirtual {
	if s.stream {
		build.PREFETCHT0(from.Offset(prefetchBytes))
	}
	return simd.Load(n, from)
}

// store writes n bytes of a head.
func (s strip) store(n int, v reg.VecVirtual, to operand.Mem) {
	if s.stream {
		build.VMOVNTPS(v, to)
	} else {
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
	rowBytes                reg.Register // of a table
}

func field(name string, base reg.Register) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: name}, Base: base}
}

func param(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

func base(slice string) reg.Register { return build.Load(build.Param(slice).Base(), build.GP64()) }

// inBytes returns a new register with a count of elements as bytes.
func (t target) inBytes(count operand.Op) reg.Register {
	r := build.GP64()
	build.IMUL3Q(operand.U8(t.size), count, r)
	return r
}

// rows emits a rowKernel.
func (t target) rows(name string, op operation) {
	t.declare(name, "func(out, in, cos, sin []%[1]s, geo *struct{}, repeats, tokens, heads, pairs int)")
	g := param("geo")
	w := &walk{
		target: t, op: op, out: base("out"), in: base("in"),
		headStride:  t.inBytes(field("geometry_headStride", g)),
		tableStride: t.inBytes(field("geometry_tableStride", g)),
		rowBytes:    t.inBytes(param("pairs")),
	}
	if _, ok := op.(interface{ isFar() }); ok {
		w.outFar, w.inFar = build.GP64(), build.GP64()
		build.LEAQ(operand.Mem{Base: w.out, Index: w.rowBytes, Scale: 1}, w.outFar)
		build.LEAQ(operand.Mem{Base: w.in, Index: w.rowBytes, Scale: 1}, w.inFar)
	}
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
	if op.streams() {
		build.CMPB(field("geometry_stream", g), operand.U8(0))
		jumpIf(build.JNE, "stream", w.streaming)
	}
	for _, pairs := range unrolledPairs {
		// Leave registers for the shuffles and for the strip in hand.
		if strips := w.cut(pairs); 2*len(strips) <= t.isa.Registers-8 {
			build.CMPQ(w.rowBytes, operand.U32(pairs*t.size))
			jumpIf(build.JEQ, "unrolled", func() { w.unrolled(strips) })
		}
	}
	w.general()
	for _, b := range branches {
		simd.Here(b.label)
		b.emit()
	}
}

// cut covers some pairs with the fewest strips.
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
	})
}

// heads emits the loop over a token's heads.
func (w *walk) heads(head func()) {
	simd.Repeat("head", param("heads"), func() {
		head()
		for _, r := range []reg.Register{w.out, w.in, w.outFar, w.inFar} {
			if r != nil {
				build.ADDQ(w.headStride, r)
			}
		}
	})
}

func leave() {
	build.VZEROUPPER()
	build.RET()
}

func (w *walk) unrolled(strips []strip) {
	w.tokens(func() {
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
	leave()
}

// step handles the strip at index, and moves index past it.
func (w *walk) step(s strip) {
	st := w.op.begin(s)
	w.op.head(s, st)
	w.op.end(s, st)
	build.ADDQ(operand.U32(s.pairs*w.size), s.index)
}

// vectors steps over whole vectors, at least one, until index reaches limit.
func (w *walk) vectors(index, limit reg.Register, stream bool) {
	top := simd.NewLabel("vector")
	simd.Here(top)
	w.step(strip{walk: w, pairs: w.op.pairsPerVector(), index: index, stream: stream})
	build.CMPQ(index, limit)
	build.JLT(top)
}

// general handles any number of pairs: whole vectors, and then a narrower strip
// for each bit of what remains.
func (w *walk) general() {
	widest, whole := w.op.pairsPerVector(), build.GP64()
	build.MOVQ(w.rowBytes, whole)
	build.ANDQ(operand.I32(-widest*w.size), whole)
	w.tokens(func() {
		w.heads(func() {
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
		})
	})
	leave()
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
	leave()
}
