package lanes

// Add returns a + b.
func (k *Builder) Add(a, b Vec) Vec { return k.apply(add, []Vec{a, b}) }

// Sub returns a - b.
func (k *Builder) Sub(a, b Vec) Vec { return k.apply(sub, []Vec{a, b}) }

// Mul returns a · b.
func (k *Builder) Mul(a, b Vec) Vec { return k.apply(mul, []Vec{a, b}) }

// Div returns a / b.
func (k *Builder) Div(a, b Vec) Vec { return k.apply(div, []Vec{a, b}) }

// Sqrt returns the square root of a.
func (k *Builder) Sqrt(a Vec) Vec { return k.apply(sqrt, []Vec{a}) }

// MulAdd returns a·b + c, rounded once.
func (k *Builder) MulAdd(a, b, c Vec) Vec { return k.apply(mulAdd, []Vec{a, b, c}) }

// NegMulAdd returns c - a·b, rounded once.
func (k *Builder) NegMulAdd(a, b, c Vec) Vec { return k.apply(negMulAdd, []Vec{a, b, c}) }

// MulSub returns a·b - c, rounded once.
func (k *Builder) MulSub(a, b, c Vec) Vec { return k.apply(mulSub, []Vec{a, b, c}) }

// Max returns the greater of a and b, and NaN if b is NaN. If only a is, the
// result is either of them.
func (k *Builder) Max(a, b Vec) Vec { return k.apply(maximum, []Vec{a, b}) }

// Min returns the lesser of a and b, and treats NaN as Max does.
func (k *Builder) Min(a, b Vec) Vec { return k.apply(minimum, []Vec{a, b}) }

// MaxOrNaN returns the greater of a and b, and NaN if either is NaN.
func (k *Builder) MaxOrNaN(a, b Vec) Vec {
	if k.has(maxOrNaN) {
		return k.apply(maxOrNaN, []Vec{a, b})
	}
	return k.Select(Equal(a, a), k.Max(a, b), a)
}

// Floor returns a rounded down to an integer.
func (k *Builder) Floor(a Vec) Vec { return k.apply(floor, []Vec{a}) }

// Ceil returns a rounded up to an integer.
func (k *Builder) Ceil(a Vec) Vec { return k.apply(ceil, []Vec{a}) }

// Abs returns the magnitude of a.
func (k *Builder) Abs(a Vec) Vec { return k.And(a, k.Bits(k.signBit()-1)) }

// Neg returns -a.
func (k *Builder) Neg(a Vec) Vec { return k.Xor(a, k.Bits(k.signBit())) }

// NegAbs returns -|a|.
func (k *Builder) NegAbs(a Vec) Vec { return k.Or(a, k.Bits(k.signBit())) }

// SignBit returns a with all bits but its sign cleared.
func (k *Builder) SignBit(a Vec) Vec { return k.And(a, k.Bits(k.signBit())) }

// Polynomial evaluates one at x. The highest power's coefficient comes first.
func (k *Builder) Polynomial(x Vec, coefficients ...float64) Vec {
	sum := k.Const(coefficients[0])
	for _, c := range coefficients[1:] {
		sum = k.MulAdd(sum, x, k.Const(c))
	}
	return sum
}

// And returns a & b.
func (k *Builder) And(a, b Vec) Vec { return k.apply(and, []Vec{a, b}) }

// Or returns a | b.
func (k *Builder) Or(a, b Vec) Vec { return k.apply(or, []Vec{a, b}) }

// Xor returns a ^ b.
func (k *Builder) Xor(a, b Vec) Vec { return k.apply(xor, []Vec{a, b}) }

// AddInt returns a + b for lanes of unsigned integers.
func (k *Builder) AddInt(a, b Vec) Vec { return k.apply(addInt, []Vec{a, b}) }

// SubInt returns a - b for lanes of unsigned integers.
func (k *Builder) SubInt(a, b Vec) Vec { return k.apply(subInt, []Vec{a, b}) }

// Add32 returns a + b modulo 2³², for lanes that are less than that.
func (k *Builder) Add32(a, b Vec) Vec { return k.apply(add32, []Vec{a, b}) }

// Mul32 returns a · b modulo 2³², for lanes that are less than that.
func (k *Builder) Mul32(a, b Vec) Vec { return k.apply(mul32, []Vec{a, b}) }

// ShiftLeft returns a << n for lanes of unsigned integers.
func (k *Builder) ShiftLeft(a Vec, n int) Vec { return k.apply(shiftLeft, []Vec{a}, n) }

// ShiftRight returns a >> n for lanes of unsigned integers.
func (k *Builder) ShiftRight(a Vec, n int) Vec { return k.apply(shiftRight, []Vec{a}, n) }

// Reduce combines all the lanes of v, with a method such as k.Add, into
// every lane of the result.
func (k *Builder) Reduce(v Vec, combine func(a, b Vec) Vec) Vec {
	return k.reduce(v, combine, k.size)
}

func (k *Builder) reduce(v Vec, combine func(a, b Vec) Vec, elementBytes int) Vec {
	for len(v) > 1 {
		v = combine(v[:len(v)/2], v[len(v)/2:])
	}
	for distance := k.bytes / 2; distance >= elementBytes; distance /= 2 {
		v = combine(v, k.apply(bringDown[distance], []Vec{v}))
	}
	return v
}
