package lanes

import "github.com/gorgonia-rope/rope/internal/elem"

// This file serves float32 kernels whose matrices have sizes, strides and formats
// that are known only at run time. They choose their own number of registers, and
// every Vec in them is one register.

// A Word is an int in a general register.
type Word struct{ value *register }

// Word loads the int argument with the given name.
func (k *Builder) Word(name string) Word { return Word{k.word(k.signature.Params().Lookup(name))} }

// Registers returns how many vector registers there are.
func (k *Builder) Registers() int { return len(k.vectors) }

// Cases emits a switch on an int argument, with a copy of body for each value.
func (k *Builder) Cases(name string, body func(value int), values ...int) {
	k.width = 1
	for _, value := range values {
		k.When(k.Word(name), value, func() { body(value) })
	}
}

// Repeat emits a loop that runs while left is at least step, and subtracts step each time.
func (k *Builder) Repeat(left Word, step int, body func()) { k.loop(left.value, step, body, nil) }

// Copy returns another Slice at the place where s is.
func (k *Builder) Copy(s Slice) Slice {
	return Slice{s.name, k.defineWord(moveWord, []*register{s.address}).value}
}

// Skip moves s by as many bytes as w holds.
func (k *Builder) Skip(s Slice, w Word) { k.emit(addWords, nil, []*register{s.address, w.value}) }

// SkipBytes moves s by n bytes.
func (k *Builder) SkipBytes(s Slice, n int) { k.increase(s.address, n) }

// Prefetch loads the next n bytes of s into the cache, and moves past them. They
// need not exist.
func (k *Builder) Prefetch(s Slice, n int) {
	const line = 64
	for at := 0; at < n; at += line {
		k.emit(prefetch, nil, []*register{s.address}, at)
	}
	k.SkipBytes(s, n)
}

// AddProduct adds a·b to a variable, in every lane.
func (k *Builder) AddProduct(variable, a, b Vec) { k.SetAll(variable, k.MulAdd(a, b, variable)) }

// SplatAt returns the element that is i places after s, in every lane.
func (k *Builder) SplatAt(s Slice, i int) Vec {
	return Vec{k.define(splatAt, []*register{s.address}, i*k.size)}
}

// SumEach returns a Vec that starts with the sums of the lanes of four others.
func (k *Builder) SumEach(v [4]Vec) Vec {
	pairs := func(a, b Vec) Vec { return k.Add(k.Deinterleave(a, b)) }
	return k.reduce(pairs(pairs(v[0], v[1]), pairs(v[2], v[3])), k.Add, len(v)*k.size)
}

// StoreFour writes the first four lanes of v.
func (k *Builder) StoreFour(s Slice, v Vec) { k.emit(storeFour, nil, []*register{s.address, v[0]}, 0) }

// StoreLane writes one of the first four lanes of v to the element that s is at.
func (k *Builder) StoreLane(s Slice, v Vec, lane int) {
	for _, distance := range []int{2, 1} {
		if lane&distance != 0 {
			v = k.apply(bringDown[distance*k.size], []Vec{v})
		}
	}
	k.emit(storeOne, nil, []*register{s.address, v[0]}, 0)
}

// A Step is one iteration of a loop along a row.
type Step struct {
	Registers int

	k            *Builder
	lanes        int // the number of lanes in use in each register
	store        op
	loadByFormat [3]op // indexed by elem.Format
}

// Across emits loops along a row of the given length, with ever shorter steps. The
// first takes most registers, which is a power of two, and the last takes one element.
func (k *Builder) Across(elements Word, most int, body func(Step)) {
	var steps []Step
	for n := most; n > 0; n /= 2 {
		steps = append(steps, Step{n, k, k.Lanes(), store, [...]op{load, loadFloat16, loadBFloat16}})
	}
	if k.Lanes() > 8 {
		steps = append(steps, Step{1, k, 8, storeEight, [...]op{loadEight, loadEightFloat16, loadEightBFloat16}})
	}
	for _, s := range append(steps, Step{1, k, 1, storeOne, [...]op{loadOne, loadOneFloat16, loadOneBFloat16}}) {
		k.Repeat(elements, s.Registers*s.lanes, func() { body(s) })
	}
}

// Bytes returns the length of the step in a format.
func (s Step) Bytes(f elem.Format) int {
	if f == elem.Plain {
		return s.Registers * s.lanes * s.k.size
	}
	return s.Registers * s.lanes * s.k.size / 2
}

// Load returns register i of the step. It widens 16-bit floats, and lanes without an
// element are 0.
func (s Step) Load(f elem.Format, from Slice, i int) Vec {
	return Vec{s.k.define(s.loadByFormat[f], []*register{from.address}, i*s.Bytes(f)/s.Registers)}
}

// Store writes register i of the step as float32.
func (s Step) Store(to Slice, i int, v Vec) {
	s.k.emit(s.store, nil, []*register{to.address, v[0]}, i*s.lanes*s.k.size)
}
