package lanes

import "fmt"

// Elements emits a loop over slices that are as long as the first, which may be
// empty, and leaves them at their ends. It calls body for each size of step: a
// whole Vec, one register, and less than a register. Every step runs the same
// instructions, so an element's result does not depend on where it lies.
func (k *Builder) Elements(body func(), slices ...Slice) {
	k.FirstElements(k.Len(slices[0]), body, slices...)
}

// FirstElements is Elements for the first n elements. It counts n down to 0.
func (k *Builder) FirstElements(n Word, body func(), slices ...Slice) {
	k.left = n.value
	if k.group > 1 {
		k.loop(n.value, k.Step(), body, slices)
	}
	k.width = 1
	k.loop(n.value, k.Step(), body, slices)
	if k.has(setMask) {
		k.fill = maskedLanes
		k.maskedStep(n.value, body, slices)
	} else {
		k.fill = firstLane
		k.loop(n.value, k.Step(), body, slices)
	}
	k.width, k.fill = k.group, allLanes
}

// maskedStep runs body once on the elements that are left, if there are any.
func (k *Builder) maskedStep(left *register, body func(), slices []Slice) {
	done := k.newLabel("done")
	k.control(jumpIfLess, left, 1, done)
	k.emit(setMask, nil, []*register{left})
	body()
	for _, s := range slices {
		k.emit(addElements, nil, []*register{s.address, left})
	}
	k.emit(clearWord, nil, []*register{left})
	k.control(label, nil, done)
}

// Step returns how many elements a full step of the current loop takes.
func (k *Builder) Step() int {
	if k.fill == firstLane {
		return 1
	}
	return k.width * k.Lanes()
}

// SetStep makes each Vec from here on hold n elements: one, or whole registers.
func (k *Builder) SetStep(n int) {
	k.width, k.fill = n/k.Lanes(), allLanes
	if n == 1 {
		k.width, k.fill = 1, firstLane
	}
}

// Strips covers the columns of row-major matrices with strips as wide as a Vec,
// and calls body for each. There, Load and Store address the strip's part of a
// row. A Slice that body moves must also be created in body.
func (k *Builder) Strips(columns int, body func()) {
	k.width = min(k.group, columns/k.Lanes())
	for k.column = 0; k.column < columns; k.column += k.Step() {
		body()
	}
	k.width, k.column = k.group, 0
}

// Rows emits a loop down a strip of matrices that are as long as the first.
func (k *Builder) Rows(columns int, body func(), matrices ...Slice) {
	k.loop(k.Len(matrices[0]).value, columns, body, matrices)
}

// Advance moves s by n elements.
func (k *Builder) Advance(s Slice, n int) { k.increase(s.address, n*k.size) }

// When emits body, to be skipped unless w has the given value.
func (k *Builder) When(w Word, value int, body func()) {
	skip := k.newLabel("other")
	k.control(jumpUnlessEqual, w.value, value, skip)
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

// ShortOrLong emits body twice, as the rest of the kernel. If n elements do not
// fill a Vec, the kernel runs a copy in which each Vec is one register. That makes
// variables and Reduce cheaper.
func (k *Builder) ShortOrLong(n Word, body func()) {
	long, group := k.newLabel("long"), k.group
	k.control(jumpUnlessLess, n.value, k.Step(), long)
	k.group, k.width = 1, 1
	body()
	k.Exit()
	k.group, k.width = group, group
	k.control(label, nil, long)
	body()
}

// Exit returns from the kernel.
func (k *Builder) Exit() { k.control(leave, nil) }

// ReturnLeft returns from the kernel, inside or after a loop over elements. The
// result is the number of elements from the current step on, which is 0 after it.
func (k *Builder) ReturnLeft() {
	k.emit(resultWord, nil, []*register{k.left}, frameAddress(k.signature.Results().At(0)))
	k.Exit()
}

// Len returns the length of the whole argument that s is in.
func (k *Builder) Len(s Slice) Word { return Word{k.word(k.signature.Params().Lookup(s.name).Len())} }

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
	k.block = len(k.code)
}

func (k *Builder) newLabel(name string) string {
	k.labels++
	return fmt.Sprint(name, k.labels)
}
