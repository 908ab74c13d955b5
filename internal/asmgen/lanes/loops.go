package lanes

import "fmt"

// Elements emits a loop over slices that are as long as the first, which may be
// empty. It calls body for each size of step: a whole Vec, one register, and one
// element. So an element's result does not depend on where it lies.
func (k *Builder) Elements(body func(), slices ...Slice) {
	left := k.length(slices[0])
	if k.group > 1 {
		k.loop(left, k.Step(), body, slices)
	}
	k.width = 1
	k.loop(left, k.Step(), body, slices)
	k.single = true
	k.loop(left, k.Step(), body, slices)
	k.width, k.single = k.group, false
}

// Step returns how many elements a Vec holds here.
func (k *Builder) Step() int {
	if k.single {
		return 1
	}
	return k.width * k.lanes()
}

// Strips covers the columns of row-major matrices with strips as wide as a Vec,
// and calls body for each. There, Load and Store address the strip's part of a
// row. Slices that body moves must be made in it.
func (k *Builder) Strips(columns int, body func()) {
	k.width = min(k.group, columns/k.lanes())
	for k.column = 0; k.column < columns; k.column += k.Step() {
		body()
	}
	k.width, k.column = k.group, 0
}

// Rows emits a loop down a strip of matrices that are as long as the first.
func (k *Builder) Rows(columns int, body func(), matrices ...Slice) {
	k.loop(k.length(matrices[0]), columns, body, matrices)
}

// Advance moves s by n elements.
func (k *Builder) Advance(s Slice, n int) { k.increase(s.address, n*laneBytes) }

// When emits body, to be skipped unless an int argument has the given value.
func (k *Builder) When(name string, value int, body func()) {
	skip := k.newLabel("other")
	k.control(jumpUnlessEqual, k.Word(name).value, value, skip)
	body()
	k.control(label, nil, skip)
}

// UnlessAllSet emits body, to be skipped if the element that s is at has every
// bit set. Only variables carry values out of it.
func (k *Builder) UnlessAllSet(s Slice, body func()) {
	skip := k.newLabel("skip")
	k.control(jumpIfAllSet, s.address, skip)
	body()
	k.control(label, nil, skip)
}

func (k *Builder) length(s Slice) *register {
	return k.word(k.signature.Params().Lookup(s.name).Len())
}

// loop repeats body while step elements are left.
func (k *Builder) loop(left *register, step int, body func(), slices []Slice) {
	top, done := k.newLabel("loop"), k.newLabel("done")
	k.control(jumpIfLess, left, step, done)
	first := len(k.code)
	k.control(label, nil, top)
	body()
	for _, s := range slices {
		k.Advance(s, step)
	}
	k.increase(left, -step)
	k.control(jumpUnlessLess, left, step, top)
	k.loops = append(k.loops, span{first, len(k.code)})
	k.control(label, nil, done)
}

func (k *Builder) increase(r *register, n int) { k.emit(addWord, nil, []*register{r}, n) }

// control emits a label, or a branch that depends on r.
func (k *Builder) control(o op, r *register, args ...any) {
	var src []*register
	if r != nil {
		src = append(src, r)
	}
	k.emit(o, nil, src, args...)
	k.stretch = len(k.code)
}

func (k *Builder) newLabel(name string) string {
	k.labels++
	return fmt.Sprint(name, k.labels)
}
