package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The exponential is 2ⁿ⁻¹ · 2eʳ, where n is x/ln 2 rounded and r is x - n·ln 2.
// The bits of 2ⁿ⁻¹ are built directly. They read as 0 at n = -126 and as +Inf at
// n = 129, so clamping x is all that underflow and overflow take.
const (
	lowest, highest = -126 * math.Ln2, 129 * math.Ln2
	// Adding rounder leaves the biased exponent of 2ⁿ⁻¹ in the low bits.
	rounder      = 3<<22 + 126
	mantissaBits = 23
)

// polynomial is 1 + r + r²·q(r), highest power first, where q interpolates
// (eʳ-1-r)/r² at the five Chebyshev points of |r| ≤ ln 2 / 2.
var polynomial = []float64{0.00139261761, 0.00836317307, 0.0416665547, 0.16666577, 0.5, 1, 1}

func (t target) constant(x float64) reg.VecVirtual { return t.splat(math.Float32bits(float32(x))) }

// exponential loads the constants, and returns an emitter that replaces x,
// which must not exceed highest, with eˣ. NaN stays NaN.
func (t target) exponential() func(x reg.VecVirtual) {
	ln2 := float64(float32(math.Ln2))
	low, log2e, round := t.constant(lowest), t.constant(math.Log2E), t.constant(rounder)
	ln2High, ln2Low := t.constant(ln2), t.constant(math.Ln2-ln2)
	doubled := map[float64]reg.VecVirtual{}
	for _, c := range polynomial {
		if doubled[c] == nil {
			doubled[c] = t.constant(2 * c)
		}
	}
	return func(x reg.VecVirtual) {
		build.VMAXPS(x, low, x) // in this order, NaN wins
		power, n := t.Vector(), t.Vector()
		build.VMOVAPS(round, power)
		build.VFMADD231PS(log2e, x, power)
		build.VSUBPS(round, power, n)
		build.VFNMADD231PS(ln2High, n, x)
		build.VFNMADD231PS(ln2Low, n, x)
		build.VPSLLD(operand.U8(mantissaBits), power, power)
		sum := t.Vector()
		build.VMOVAPS(doubled[polynomial[0]], sum)
		for _, c := range polynomial[1:] {
			build.VFMADD213PS(doubled[c], x, sum)
		}
		build.VMULPS(power, sum, x)
	}
}

func (t target) exp() {
	t.function("exp", "dst, src *float32, rows int", func() {
		exp, high := t.exponential(), t.constant(highest)
		dst, src := pointer("dst"), pointer("src")
		eachRow(func() {
			for offset := 0; offset < rowBytes; offset += t.Bytes {
				x := t.Vector()
				build.VMINPS(src.Offset(offset), high, x) // in this order, NaN wins
				exp(x)
				build.VMOVUPS(x, dst.Offset(offset))
			}
		}, dst, src)
	})
}
