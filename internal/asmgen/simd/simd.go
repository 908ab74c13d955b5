// Package simd lets one avo template serve AVX2 and AVX-512, float32 and
// float64.
package simd

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// BuildTag is the constraint on every generated file.
const BuildTag = "amd64,!purego,!noasm"

// An ISA is a vector instruction set.
type ISA struct {
	Name      string
	Bytes     int // in a vector
	Registers int
}

// The instruction sets. AVX2 includes FMA, and AVX512 includes DQ and VL.
var (
	AVX2   = ISA{"AVX2", 32, 16}
	AVX512 = ISA{"AVX512", 64, 32}
)

// Vector returns a new register of the full width.
func (isa ISA) Vector() reg.VecVirtual { return Register(isa.Bytes) }

// Register returns a new register of the narrowest kind that holds n bytes.
func Register(n int) reg.VecVirtual {
	switch {
	case n > 32:
		return build.ZMM()
	case n > 16:
		return build.YMM()
	default:
		return build.XMM()
	}
}

// Narrow returns the narrowest view of v that holds n bytes.
func Narrow(v reg.Vec, n int) reg.Register {
	switch {
	case n > 32:
		return v.AsZ()
	case n > 16:
		return v.AsY()
	default:
		return v.AsX()
	}
}

// Move loads or stores exactly n bytes, a power of two from 4 to 64.
func Move(n int, from, to operand.Op) {
	switch n {
	case 4:
		build.VMOVSS(from, to)
	case 8:
		build.VMOVSD(from, to)
	default:
		build.VMOVUPS(from, to)
	}
}

// Load returns a new register with n bytes from memory, and zeros after them.
func Load(n int, from operand.Mem) reg.VecVirtual {
	v := Register(n)
	Move(n, from, v)
	return v
}

var labels = map[string]int{}

// NewLabel returns a label with a unique name.
func NewLabel(name string) operand.LabelRef {
	labels[name]++
	return operand.LabelRef(fmt.Sprintf("%s%d", name, labels[name]))
}

// Here places a label at the current instruction.
func Here(label operand.LabelRef) { build.Label(string(label)) }

// Argument returns the place of a parameter, for use as a memory operand.
func Argument(name string) operand.Mem {
	p, err := build.Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return p.Addr
}

// Return emits VZEROUPPER and RET.
func Return() {
	build.VZEROUPPER()
	build.RET()
}

// Repeat emits a loop that runs count times, at least once, and leaves count 0.
func Repeat(name string, count operand.Op, body func()) {
	top := NewLabel(name)
	Here(top)
	body()
	build.DECQ(count)
	build.JNZ(top)
}
