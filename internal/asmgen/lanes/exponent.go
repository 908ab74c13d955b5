package lanes

import "math"

// LaneBits returns the size of the kernel's float type: 32 or 64.
func (k *Builder) LaneBits() int { return 8 * k.size }

// FractionBits returns the number of bits that follow a float's exponent.
func (k *Builder) FractionBits() int { return map[int]int{4: 23, 8: 52}[k.size] }

// Bias returns what is added to a float's exponent to store it. It is also the
// largest exponent.
func (k *Builder) Bias() float64 { return map[int]float64{4: 127, 8: 1023}[k.size] }

// Epsilon returns the distance from 1 to the next float.
func (k *Builder) Epsilon() float64 { return math.Ldexp(1, -k.FractionBits()) }

// Rounder returns a number so large that adding it to x rounds x to an integer.
// The low bits of the sum then hold that integer.
func (k *Builder) Rounder() float64 { return math.Ldexp(1.5, k.FractionBits()) }

// Rounded returns x rounded to the kernel's float type.
func (k *Builder) Rounded(x float64) float64 {
	if k.size == 4 {
		return float64(float32(x))
	}
	return x
}

func (k *Builder) bitsOf(x float64) uint64 {
	if k.size == 4 {
		return uint64(math.Float32bits(float32(x)))
	}
	return math.Float64bits(x)
}

func (k *Builder) signBit() uint64 { return 1 << (k.LaneBits() - 1) }

// Ldexp returns a·2ⁿ, also where that overflows or is subnormal. a is near 1, and n
// is an integer of magnitude less than 2·(Bias - 2).
func (k *Builder) Ldexp(a, n Vec) Vec {
	if k.has(ldexp) {
		return k.apply(ldexp, []Vec{a, n})
	}
	// 2ⁿ may not be a float, so it is applied as two factors.
	rounder := k.Const(k.Rounder() + k.Bias())
	first := k.MulAdd(n, k.Const(0.5), rounder)
	second := k.Add(k.Sub(n, k.Sub(first, rounder)), rounder)
	return k.Mul(k.Mul(a, k.ShiftLeft(first, k.FractionBits())), k.ShiftLeft(second, k.FractionBits()))
}

// Frexp returns m from ¾ to 1½ and an integer n such that x is m·2ⁿ. For 0 and +Inf,
// m is 1 and n is infinite. If x is negative or NaN, m or n is NaN.
func (k *Builder) Frexp(x Vec) (m, n Vec) {
	if k.has(getMantissa) {
		m = k.apply(getMantissa, []Vec{x})
		return m, k.Sub(k.apply(getExponent, []Vec{x}), k.apply(getExponent, []Vec{m}))
	}
	bits := k.FractionBits()
	large := math.Ldexp(1, bits) // makes subnormals normal, and its own low bits count in ones
	subnormal := func() Condition { return Less(x, k.Const(math.Ldexp(1, 1-int(k.Bias())))) }
	// The addition carries into the exponent if the mantissa is 1½ or more.
	carried := k.AddInt(k.Select(subnormal(), k.Mul(x, k.Const(large)), x), k.Bits(k.bitsOf(1)-k.bitsOf(0.75)))
	m = k.AddInt(k.And(carried, k.Bits(1<<bits-1)), k.Const(0.75))
	n = k.Or(k.ShiftRight(carried, bits), k.Const(large))
	n = k.Sub(n, k.Select(subnormal(), k.Const(large+k.Bias()+float64(bits)), k.Const(large+k.Bias())))

	n = k.Select(Less(x, k.Const(math.Inf(1))), n, x)
	n = k.Select(Equal(x, k.Const(0)), k.Const(math.Inf(-1)), n)
	return m, k.Select(Less(x, k.Const(0)), k.Const(math.NaN()), n)
}
