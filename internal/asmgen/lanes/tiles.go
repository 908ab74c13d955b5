package lanes

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// This file serves gemm's kernels, which take pointers and keep a tile of sums in
// registers. Only NEON has these operations, so such kernels go to [GenerateNEON].

// Pointer loads the pointer argument with the given name.
func (k *Builder) Pointer(name string) Slice { return Slice{name, k.Word(name).value} }

// Flag loads a bool argument, as 0 or 1.
func (k *Builder) Flag(name string) Word {
	return k.defineWord(loadByte, nil, frameAddress(k.signature.Params().Lookup(name)))
}

// ZeroWord returns a new Word that holds 0.
func (k *Builder) ZeroWord() Word { return k.defineWord(loadWord, nil, "$0") }

// Increase adds step to w.
func (k *Builder) Increase(w, step Word) { k.emit(addWords, nil, []*register{w.value, step.value}) }

// MulWords returns a · b.
func (k *Builder) MulWords(a, b Word) Word {
	return k.defineWord(mulWords, []*register{a.value, b.value})
}

// Times returns w · n, where n is a power of two.
func (k *Builder) Times(w Word, n int) Word {
	return k.defineWord(shiftWordLeft, []*register{w.value}, bits.TrailingZeros(uint(n)))
}

// Quotient returns w / n, where n is a power of two.
func (k *Builder) Quotient(w Word, n int) Word {
	return k.defineWord(shiftWordRight, []*register{w.value}, bits.TrailingZeros(uint(n)))
}

// Offset returns a new Slice that is as many bytes after s as w holds.
func (k *Builder) Offset(s Slice, w Word) Slice {
	return Slice{s.name, k.defineWord(sumWords, []*register{s.address, w.value}).value}
}

// Countdown is Repeat with one instruction fewer in each iteration. body must not read left.
func (k *Builder) Countdown(left Word, step int, body func()) {
	top, done := k.newLabel("loop"), k.newLabel("done")
	k.control(subtractAndJump, left.value, step, "BLT", done)
	first := len(k.code)
	k.control(label, nil, top)
	body()
	k.control(subtractAndJump, left.value, step, "BGE", top)
	k.loops = append(k.loops, span{first, len(k.code)})
	k.control(label, nil, done)
	k.increase(left.value, step)
}

// LoadTogether is Load in one instruction. That needs successive registers, so it
// takes the last ones, which the allocator hands out last.
func (k *Builder) LoadTogether(s Slice) Vec {
	if k.width == 1 {
		return k.Load(s)
	}
	v, names := make(Vec, k.width), make([]string, k.width)
	for i, name := range k.vectors[len(k.vectors)-k.width:] {
		v[i], names[i] = k.define(reserve, nil), fmt.Sprintf("V%s.%s", name, map[int]string{4: "S4", 8: "D2"}[k.size])
		v[i].required = name
	}
	k.emit(loadSeveral, nil, []*register{s.address}, strings.Join(names, ", "))
	return v
}

// LoadNext loads a step of at most one register, and moves s past it. A 16-bit format
// needs a whole register, and is widened.
func (k *Builder) LoadNext(f elem.Format, s Slice) Vec {
	if k.fill == firstLane {
		return Vec{k.define(loadOneNext, []*register{s.address}, k.size)}
	}
	return Vec{k.define([...]op{loadNext, loadNextFloat16, loadNextBFloat16}[f], []*register{s.address})}
}

// AddScaled adds v, times the element that is offset bytes after s, to a variable.
func (k *Builder) AddScaled(variable, v Vec, s Slice, offset Word) {
	factor := Vec{k.define(loadOneIndexed, []*register{s.address, offset.value})}
	k.SetAll(variable, k.apply(mulAddByLane, []Vec{v, factor, variable}))
}

// SumLanes returns the sum of the lanes of one register. It adds neighbours first.
func (k *Builder) SumLanes(v Vec) Vec {
	for n := k.Lanes(); n > 1; n /= 2 {
		v = k.apply(addPairs, []Vec{v})
	}
	return v
}

// Deinterleave returns the even lanes of a and then b, and their odd lanes. They are float32.
func (k *Builder) Deinterleave(a, b Vec) (even, odd Vec) {
	return k.apply(evens, []Vec{a, b}), k.apply(odds, []Vec{a, b})
}
