// Package lanes turns one description of a kernel into Go assembly for AVX2,
// AVX-512 and NEON, in float32 and float64. It has its own small register
// allocator, since avo knows only amd64.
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
//
// # Adding a kernel
//
// To add a function of one or two numbers that vecmath.Apply or Combine takes:
//
//  1. In vecmath/functions.go, add its constant and its formula in Go. It now
//     works on every CPU, and the tests include it.
//  2. In asmgen/vecmath/functions.go, add its formula on vectors.
//  3. Run go generate ./internal/vecmath.
//
// For any other kernel, such as an activation of package nn or its gradient:
//
//  1. Add a field to the struct in vecmath/kernel.go, and give it a Go loop there.
//     Add an exported function that checks the lengths and calls it.
//  2. Add a [Kernel] with the field's name to a list in asmgen/vecmath.
//  3. Run go generate ./internal/vecmath.
//  4. Add a call to the table in vecmath/kernel_test.go, which compares the
//     assembly with the Go loop.
//
// To add an instruction, add an op to target.go, its text to x86.go and neon.go,
// and a method that applies it. Those of tiles.go are for NEON alone.
package lanes

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/gotypes"
)

// A Kernel describes one function. If its signature mentions T, it is generated for
// both float types. Otherwise it computes in float32, or in float64 if Float64 is set.
type Kernel struct {
	Name      string // the field that holds the function, as in "sum" or "unary[OpAbs]"
	Signature string // with T for the float type, as in "(dst, src []T, factor T) T"
	Float64   bool
	Body      func(*Builder)
}

// A Vec holds as many elements as one step of the enclosing loop takes. A Vec of
// one register, such as a constant, is repeated to that length.
type Vec []*register

// A Builder collects the instructions of one kernel for one instruction set.
type Builder struct {
	*target
	pool      *pool
	signature *gotypes.Signature
	code      []instruction
	loops     []span
	labels    int
	block     int // where the code after the last label or branch starts

	group  int  // registers in a Vec outside any loop
	width  int  // registers in a Vec here
	fill   fill // which lanes hold elements here
	column int  // where the current strip starts

	left *register // counts the elements that the latest loop over slices has yet to do
}

// A fill says which lanes of a register hold elements.
type fill int

const (
	allLanes    fill = iota
	firstLane        // at the end of a slice, one element at a time
	maskedLanes      // at the end of a slice, in one step, on a target with masks
)

// Lanes returns how many elements a register holds.
func (k *Builder) Lanes() int { return k.bytes / k.size }

// emit adds an instruction. The arguments fill the verbs of its text.
func (k *Builder) emit(o op, dst *register, src []*register, args ...any) {
	forms := slices.Clone(k.forms[o])
	if len(forms) == 0 {
		panic(fmt.Sprintf("lanes: %s lacks op %d for float%d", k.name, o, 8*k.size))
	}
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

// defineWord adds an instruction whose result is a new general register.
func (k *Builder) defineWord(o op, src []*register, args ...any) Word {
	dst := &register{general: true}
	k.emit(o, dst, src, args...)
	return Word{dst}
}

// apply emits an operation for each register of its operands.
func (k *Builder) apply(o op, operands []Vec, args ...any) Vec {
	var result Vec
	for _, src := range k.byRegister(operands...) {
		result = append(result, k.define(o, src, args...))
	}
	return result
}

// byRegister returns the first registers of the operands, then their second, and so on.
func (k *Builder) byRegister(operands ...Vec) [][]*register {
	n := 1
	for _, v := range operands {
		n = max(n, min(len(v), k.width))
	}
	lists := make([][]*register, n)
	for i := range lists {
		for _, v := range operands {
			lists[i] = append(lists[i], v[i%len(v)])
		}
	}
	return lists
}

// Var returns a copy of v that Set can change.
func (k *Builder) Var(v Vec) Vec {
	return k.apply(move, []Vec{slices.Repeat(v, k.width)[:k.width]})
}

// Set gives a variable a new value, which outlasts the loop. Lanes that hold no
// element in this step keep their old value.
func (k *Builder) Set(variable, v Vec) { k.SetAll(variable, k.whereFilled(v, variable)) }

// whereFilled returns v in the lanes that hold elements, and rest in the others.
func (k *Builder) whereFilled(v, rest Vec) Vec {
	switch k.fill {
	case firstLane:
		return k.IfNegative(k.Table(func(lane int) uint64 {
			if lane == 0 {
				return k.signBit()
			}
			return 0
		}), v, rest)
	case maskedLanes:
		return k.apply(blendMasked, []Vec{v, rest})
	default:
		return v
	}
}

// SetAll is Set for every lane, which is faster at the end of a slice.
func (k *Builder) SetAll(variable, v Vec) {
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
	if src.alias != nil || src.defined < k.block {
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
