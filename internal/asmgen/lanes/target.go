package lanes

import "strconv"

// A target is an instruction set.
type target struct {
	name     string // of its constant in package isa
	bytes    int    // in a register
	copies   int    // of a constant in the pool
	vectors  []string
	generals []string
	forms    map[op][]form
}

// A form is the text of an operation, with "; " between instructions. {d} is the
// result's register, and {a}, {b} and {c} are the operands'. A vector register
// appears as its number alone.
type form struct {
	text string
	tied int // the operand that must be in {d} beforehand
}

const untied = -1

// withUntied adds to forms the operations that have one form, with no tie.
func withUntied(forms map[op][]form, texts map[op]string) map[op][]form {
	for o, text := range texts {
		forms[o] = []form{{text, untied}}
	}
	return forms
}

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, prefix+strconv.Itoa(i))
	}
	return names
}

// An op is an operation that every target has.
type op int

const (
	move op = iota
	add
	sub
	mul
	div
	sqrt
	mulAdd
	negMulAdd
	maximum
	minimum
	ifNegative
	and
	or
	xor
	addInt
	subInt
	mulInt
	shiftLeft
	shiftRight
	widenLow // the low half of the lanes, as float64
	widenHigh
	add64
	mulAdd64
	subScalar // of the first float64
	divScalar
	sqrtScalar
	narrow // the first float64, as a float32 in every lane
	down32 // the first 32 bytes of the result are the second 32 of the operand
	down16
	down8
	down4
	evens // within each 16 bytes: the even lanes of one operand, then those of the other
	odds

	load
	loadOne
	store
	storeOne
	loadEight // only where a register holds more
	storeEight
	storeFour
	loadFloat16
	loadEightFloat16
	loadOneFloat16
	loadBFloat16
	loadEightBFloat16
	loadOneBFloat16
	prefetch
	splatAt
	splat
	splatArg
	loadScalar
	splatConstant
	loadConstant
	result32
	result64

	loadWord
	moveWord
	addWord
	addWords
	label
	jumpIfLess
	jumpUnlessLess
	jumpUnlessEqual
	jumpIfAllSet
	enter
	leave
)

var bringDown = map[int]op{32: down32, 16: down16, 8: down8, 4: down4}
