package lanes

// A Scalar is one float64.
type Scalar struct {
	k     *Builder
	value Vec
}

// Scalar loads the float64 argument with the given name.
func (k *Builder) Scalar(name string) Scalar {
	return Scalar{k, Vec{k.define(loadScalar, nil, frameAddress(k.signature.Params().Lookup(name)))}}
}

// Widen returns the first lane of v.
func (k *Builder) Widen(v Vec) Scalar { return Scalar{k, k.apply(widenLow, []Vec{v[:1]})} }

// Add returns a + b.
func (a Scalar) Add(b Scalar) Scalar { return a.apply(add64, b) }

// Sub returns a - b.
func (a Scalar) Sub(b Scalar) Scalar { return a.apply(subScalar, b) }

// Div returns a / b.
func (a Scalar) Div(b Scalar) Scalar { return a.apply(divScalar, b) }

// Sqrt returns the square root of a.
func (a Scalar) Sqrt() Scalar { return a.apply(sqrtScalar, a) }

// Round returns a in the kernel's float type, in every lane.
func (a Scalar) Round() Vec { return a.apply(narrow, a).value }

// Return makes a the kernel's result.
func (a Scalar) Return() { a.k.setResult(result64, a.value) }

func (a Scalar) apply(o op, b Scalar) Scalar {
	return Scalar{a.k, a.k.apply(o, []Vec{a.value, b.value})}
}

// A Total is a running sum in float64.
type Total struct {
	k    *Builder
	sums Vec
}

// Total returns a sum of 0.
func (k *Builder) Total() Total { return Total{k, k.Var(k.Bits(0))} }

// Add adds the elements of v in this step.
func (t Total) Add(v Vec) {
	v = t.elements(v)
	var sum Vec
	for i, widen := range t.widenings() {
		if part := t.k.apply(widen, []Vec{v}); i == 0 {
			sum = part
		} else {
			sum = t.add(sum, part)
		}
	}
	t.k.SetAll(t.sums, t.add(t.sums, sum))
}

// AddSquares adds the squares of the elements of v in this step.
func (t Total) AddSquares(v Vec) {
	v = t.elements(v)
	for _, widen := range t.widenings() {
		part := t.k.apply(widen, []Vec{v})
		t.k.SetAll(t.sums, t.k.apply(mulAdd64, []Vec{part, part, t.sums}))
	}
}

// widenings returns the operations that together turn every lane into a float64.
func (t Total) widenings() []op { return []op{widenLow, widenHigh}[:8/t.k.size] }

// Sum returns the total.
func (t Total) Sum() Scalar { return Scalar{t.k, t.k.reduce(t.sums, t.add, 8)} }

func (t Total) add(a, b Vec) Vec { return t.k.apply(add64, []Vec{a, b}) }

// elements returns v with 0 in the lanes that hold no element in this step.
func (t Total) elements(v Vec) Vec {
	if t.k.fill == allLanes {
		return v
	}
	return t.k.whereFilled(v, t.k.Bits(0))
}
