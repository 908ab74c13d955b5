package lanes

import (
	"slices"

	"github.com/mmcloughlin/avo/gotypes"
)

// A Slice is a place in an argument whose elements have the size of a lane.
// Loops move it along.
type Slice struct {
	name    string
	address *register
}

// Slice returns the start of the slice argument with the given name.
func (k *Builder) Slice(name string) Slice {
	return Slice{name, k.word(k.signature.Params().Lookup(name).Base())}
}

// word loads part of an argument into a new general register.
func (k *Builder) word(c gotypes.Component) *register {
	return k.defineWord(loadWord, nil, frameAddress(c)).value
}

func frameAddress(c gotypes.Component) string {
	basic, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return basic.Addr.Asm()
}

// Arg returns an argument of the kernel's float type, in every lane.
func (k *Builder) Arg(name string) Vec {
	return Vec{k.define(splatArg, nil, frameAddress(k.signature.Params().Lookup(name)))}
}

// Uint32Arg returns a uint32 argument, in every lane.
func (k *Builder) Uint32Arg(name string) Vec {
	return Vec{k.define(splatUint32Arg, nil, frameAddress(k.signature.Params().Lookup(name)))}
}

// Return makes the first lane of v the kernel's result.
func (k *Builder) Return(v Vec) { k.setResult(result, v) }

func (k *Builder) setResult(o op, v Vec) {
	k.emit(o, nil, v[:1], frameAddress(k.signature.Results().At(0)))
}

// Load returns the elements of s for this step. Lanes without one are 0.
func (k *Builder) Load(s Slice) Vec {
	o, v := [...]op{allLanes: load, firstLane: loadOne, maskedLanes: loadMasked}[k.fill], make(Vec, k.width)
	for i := range v {
		v[i] = k.define(o, []*register{s.address}, k.offset(i))
	}
	return v
}

// Store writes the elements of s for this step.
func (k *Builder) Store(s Slice, v Vec) {
	o := [...]op{allLanes: store, firstLane: storeOne, maskedLanes: storeMasked}[k.fill]
	for i := range k.width {
		k.emit(o, nil, []*register{s.address, v[i%len(v)]}, k.offset(i))
	}
}

// StoreFloat32 is Store for a float64 kernel whose s holds float32. The step must be
// whole registers.
func (k *Builder) StoreFloat32(s Slice, v Vec) {
	for i, r := range v {
		k.define(storeFloat32, []*register{r, s.address}, k.offset(i)/2)
	}
}

func (k *Builder) offset(register int) int { return k.column*k.size + register*k.bytes }

// Splat returns the element that s is at, in every lane. It ignores strips.
func (k *Builder) Splat(s Slice) Vec { return Vec{k.define(splat, []*register{s.address})} }

// Const returns x in every lane.
func (k *Builder) Const(x float64) Vec { return k.Bits(k.bitsOf(x)) }

// Bits returns the given bits in every lane.
func (k *Builder) Bits(bits uint64) Vec {
	return Vec{k.define(splatConstant, nil, k.pool.offset(slices.Repeat(k.words(bits), k.copies)))}
}

// Table returns constants that differ from lane to lane. In a strip, lanes have
// the numbers of their columns.
func (k *Builder) Table(bits func(lane int) uint64) Vec {
	v := make(Vec, k.width)
	for i := range v {
		var words []uint32
		for j := range k.Lanes() {
			words = append(words, k.words(bits(k.offset(i)/k.size+j))...)
		}
		v[i] = k.define(loadConstant, nil, k.pool.offset(words))
	}
	return v
}

// words returns the bits of a lane as they lie in memory.
func (k *Builder) words(bits uint64) []uint32 {
	return []uint32{uint32(bits), uint32(bits >> 32)}[:k.size/wordBytes]
}

const wordBytes = 4

// A pool holds the constants of a file.
type pool struct{ words []uint32 }

// offset returns where the words are, in bytes, and adds them if they are new.
// They are aligned to their own size.
func (p *pool) offset(words []uint32) int {
	n := len(words)
	for at := 0; at+n <= len(p.words); at += n {
		if slices.Equal(p.words[at:at+n], words) {
			return at * wordBytes
		}
	}
	for len(p.words)%n != 0 {
		p.words = append(p.words, 0)
	}
	p.words = append(p.words, words...)
	return (len(p.words) - n) * wordBytes
}
