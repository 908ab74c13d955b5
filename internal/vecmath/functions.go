package vecmath

import "math"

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

// unaryFormulas define the unary functions. A float32 result is the float64 one, rounded.
var unaryFormulas = [...]func(x float64) float64{
	OpAbs:         math.Abs,
	OpSign:        sign,
	OpCeil:        math.Ceil,
	OpFloor:       math.Floor,
	OpSin:         math.Sin,
	OpCos:         math.Cos,
	OpExp:         preciseExp,
	OpLog:         preciseLog,
	OpLog2:        preciseLog2,
	OpNeg:         func(x float64) float64 { return -x },
	OpSquare:      func(x float64) float64 { return x * x },
	OpSqrt:        math.Sqrt,
	OpInverse:     func(x float64) float64 { return 1 / x },
	OpInverseSqrt: func(x float64) float64 { return 1 / math.Sqrt(x) },
	OpCube:        func(x float64) float64 { return x * x * x },
	OpTanh:        math.Tanh,
	OpSigmoid:     func(x float64) float64 { p, _ := logistic(x); return p },
	OpLog1p:       math.Log1p,
	OpExpm1:       math.Expm1,
	OpSoftplus:    func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) },
}

// binaryFormulas define the binary functions in the same way.
var binaryFormulas = [...]func(a, b float64) float64{
	OpAdd:          func(a, b float64) float64 { return a + b },
	OpSub:          func(a, b float64) float64 { return a - b },
	OpMul:          func(a, b float64) float64 { return a * b },
	OpDiv:          func(a, b float64) float64 { return a / b },
	OpPow:          math.Pow,
	OpLess:         func(a, b float64) float64 { return oneIf(a < b) },
	OpGreater:      func(a, b float64) float64 { return oneIf(a > b) },
	OpLessEqual:    func(a, b float64) float64 { return oneIf(a <= b) },
	OpGreaterEqual: func(a, b float64) float64 { return oneIf(a >= b) },
	OpEqual:        func(a, b float64) float64 { return oneIf(a == b) },
	OpNotEqual:     func(a, b float64) float64 { return oneIf(a != b) },
	OpMin:          func(a, b float64) float64 { return min(a, b) },
	OpMax:          func(a, b float64) float64 { return max(a, b) },
}

// preciseExp avoids the early overflow of math.Exp on amd64.
func preciseExp(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

// preciseLog scales a subnormal, for which math.Log is wrong on amd64.
func preciseLog(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p52) - 52*math.Ln2
	}
	return math.Log(x)
}

// preciseLog2 keeps the digits that math.Log2 loses just above 1.
func preciseLog2(x float64) float64 {
	if x > 0.5 && x < 2 {
		return math.Log(x) * math.Log2E
	}
	return math.Log2(x)
}

func sign(x float64) float64 {
	if math.IsNaN(x) {
		return x
	}
	return oneIf(x > 0) - oneIf(x < 0)
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
