package vecmath

// A Unary is a function of one number, which is applied to each element of a slice.
type Unary uint8

// The unary functions.
const (
	OpAbs  Unary = iota
	OpSign       // -1, 0 or 1, and NaN for NaN
	OpCeil
	OpFloor
	OpSin
	OpCos
	OpExp
	OpLog
	OpLog2
	OpNeg
	OpSquare
	OpSqrt
	OpInverse
	OpInverseSqrt
	OpCube
	OpTanh
	OpSigmoid
	OpLog1p
	OpExpm1
	OpSoftplus
)

// A Binary is a function of two numbers, which is applied to each pair of elements
// of two slices.
type Binary uint8

// The binary functions. A comparison gives 1 if it holds, and otherwise 0.
const (
	OpAdd Binary = iota
	OpSub
	OpMul
	OpDiv
	OpPow
	OpLess
	OpGreater
	OpLessEqual
	OpGreaterEqual
	OpEqual
	OpNotEqual
	OpMin // NaN if either operand is
	OpMax
)
