package lanes

import (
	"strconv"
	"strings"
)

// A target is an instruction set and a float type.
type target struct {
	name     string // the name of its constant in package isa
	bytes    int    // the size of a register
	size     int    // the size of a lane, in bytes
	copies   int    // how often the pool repeats a constant, so that splatConstant can load it
	vectors  []string
	generals []string
	forms    map[op][]form
}

func (t *target) has(o op) bool { return len(t.forms[o]) > 0 }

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

// replaced applies r to the text of every form.
func replaced(forms map[op][]form, r *strings.Replacer) map[op][]form {
	for _, list := range forms {
		for i := range list {
			list[i].text = r.Replace(list[i].text)
		}
	}
	return forms
}

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, prefix+strconv.Itoa(i))
	}
	return names
}

// An op is an operation that has a text for each target.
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
	mulSub
	maximum
	minimum
	floor
	ceil
	less // sets the lanes of a mask, which only the next instruction may read
	lessEqual
	equal
	blend // selects lanes by that mask
	ifNegative
	and
	or
	xor
	addInt
	subInt
	add32
	mul32
	shiftLeft
	shiftRight
	widenLow // the low half of the lanes, as float64
	widenHigh
	add64
	mulAdd64
	subScalar // works on the first float64 only
	divScalar
	sqrtScalar
	narrow // the first float64, rounded to the float type, in every lane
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
	loadEight // only for targets with more than eight lanes
	storeEight
	storeFour
	storeFloat32 // rounds float64 lanes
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
	splatUint32Arg
	loadScalar
	splatConstant
	loadConstant
	result
	result64
	resultWord

	loadWord
	moveWord
	addWord
	addWords
	label
	jumpIfLess
	jumpUnlessLess
	jumpUnlessEqual
	jumpIfAllSet
	jumpIfNone // jumps if no lane of a mask is set
	enter
	leave

	// Only some targets have the rest.
	maxOrNaN
	ldexp
	getExponent
	getMantissa
	setMask // selects as many lanes as a word says, for the three masked ops
	loadMasked
	storeMasked
	blendMasked
	addElements // moves an address by as many elements as a word says
	clearWord

	// Only NEON has the rest. See tiles.go.
	mulAddByLane // multiplies by the first lane of the second operand
	addPairs
	reserve // claims a register for loadSeveral
	loadSeveral
	loadOneIndexed
	loadNext
	loadOneNext
	loadNextFloat16
	loadNextBFloat16
	loadByte
	sumWords
	mulWords
	shiftWordLeft
	shiftWordRight
	subtractAndJump
)

var bringDown = map[int]op{32: down32, 16: down16, 8: down8, 4: down4}
