package lanes

// A Condition compares two Vecs, lane by lane. It does not hold where either is NaN.
type Condition struct {
	compare op
	a, b    Vec
}

// Less returns the condition a < b.
func Less(a, b Vec) Condition { return Condition{less, a, b} }

// LessEqual returns the condition a ≤ b.
func LessEqual(a, b Vec) Condition { return Condition{lessEqual, a, b} }

// Equal returns the condition a == b.
func Equal(a, b Vec) Condition { return Condition{equal, a, b} }

// Select returns a where c holds, and b elsewhere.
func (k *Builder) Select(c Condition, a, b Vec) (result Vec) {
	for _, r := range k.byRegister(c.a, c.b, a, b) {
		mask := k.define(c.compare, r[:2])
		result = append(result, k.define(blend, []*register{mask, r[2], r[3]}))
	}
	return result
}

// IfNegative returns a where the sign bit of sign is set, and b elsewhere.
func (k *Builder) IfNegative(sign, a, b Vec) Vec { return k.apply(ifNegative, []Vec{sign, a, b}) }

// ExitIfAny emits a branch that is taken if c holds in any lane. The branch runs
// body, which must return from the kernel.
func (k *Builder) ExitIfAny(c Condition, body func()) {
	for _, r := range k.byRegister(c.a, c.b) {
		skip := k.newLabel("none")
		k.control(jumpIfNone, k.define(c.compare, r), skip)
		body()
		k.control(label, nil, skip)
	}
}
