// Package lanes turns one description of a float32 kernel into Go assembly for
// AVX2, AVX-512 and NEON. It has its own small register allocator, since avo
// knows only amd64.
//
// A kernel is a Go function that calls the methods of a [Builder]. Each call
// emits instructions where it stands, so a constant or an argument that is named
// inside a loop is loaded inside it, and takes a register only briefly:
//
//	dst, src := k.Slice("dst"), k.Slice("src")
//	k.Elements(func() {
//		k.Store(dst, k.Mul(k.Load(src), k.Arg("factor")))
//	}, dst, src)
//
// A [Vec] stands for several registers, whose instructions are interleaved to
// hide their latency. A kernel gets as many as fit without spilling.
package lanes

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/gotypes"
)

// A Kernel describes one function.
type Kernel struct {
	Name      string
	Signature string // as in "(dst, src []float32, factor float32) float32"
	Body      func(*Builder)
}

// A Vec is a run of 32-bit lanes, as long as the enclosing loop's step. A Vec
// of one register, such as a constant, is repeated to that length.
type Vec []*register

// A Builder collects the instructions of one kernel for one instruction set.
type Builder struct {
	*target
	pool      *pool
	signature *gotypes.Signature
	code      []instruction
	loops     []span
	labels    int
	stretch   int // where the code after the last label or branch starts

	group  int  // registers in a Vec outside any loop
	width  int  // registers in a Vec here
	single bool // this loop takes one element at a time, in lane 0
	column int  // where the current strip starts
}

const laneBytes = 4

func (k *Builder) lanes() int { return k.bytes / laneBytes }

// emit adds an instruction. The arguments fill the verbs of its text.
func (k *Builder) emit(o op, dst *register, src []*register, args ...any) {
	forms := slices.Clone(k.forms[o])
	if len(args) > 0 {
		forms[0].text = fmt.Sprintf(forms[0].text, args...)
	}
	k.code = append(k.code, instruction{forms, dst, src})
}

// define adds an instruction whose result is a new vector register.
func (k *Builder) define(o op, src []*register, args ...any) *register {
	dst := &register{defined: len(k.code)}
	k.emit(o, dst, src, args...)
	return dst
}

// apply emits an operation for each register of its operands.
func (k *Builder) apply(o op, operands []Vec, args ...any) Vec {
	n := 1
	for _, v := range operands {
		n = max(n, min(len(v), k.width))
	}
	result := make(Vec, n)
	for i := range result {
		var src []*register
		for _, v := range operands {
			src = append(src, v[i%len(v)])
		}
		result[i] = k.define(o, src, args...)
	}
	return result
}

// Var returns a copy of v that Set can change.
func (k *Builder) Var(v Vec) Vec {
	return k.apply(move, []Vec{slices.Repeat(v, k.width)[:k.width]})
}

// Set gives a variable a new value, which outlasts the loop. Lanes that hold no
// element in this step keep their old value.
func (k *Builder) Set(variable, v Vec) {
	if k.single {
		v = k.firstLane(v, variable)
	}
	k.assign(variable, v)
}

// firstLane returns the first lane of v, followed by the other lanes of rest.
func (k *Builder) firstLane(v, rest Vec) Vec {
	return k.IfNegative(k.Table(func(lane int) uint32 { return signIf(lane == 0) }), v, rest)
}

func signIf(set bool) uint32 {
	if set {
		return 1 << 31
	}
	return 0
}

func (k *Builder) assign(variable, v Vec) {
	for i, dst := range variable[:min(len(variable), k.width)] {
		if src := v[i%len(v)]; k.canComputeInto(dst, src) {
			src.alias = dst
		} else {
			k.emit(move, dst, []*register{src})
		}
	}
}

// canComputeInto reports whether the instruction that makes src may as well
// write dst, which saves a move.
func (k *Builder) canComputeInto(dst, src *register) bool {
	if src.alias != nil || src.defined < k.stretch {
		return false
	}
	for _, later := range k.code[src.defined+1:] {
		if slices.Contains(later.src, dst) {
			return false
		}
	}
	in := k.code[src.defined]
	return slices.ContainsFunc(in.forms, func(f form) bool { return f.tied == untied || in.src[f.tied] == dst })
}
