// Command layers generates the AVX2 loops of examples/train/internal/layers.
// Each equals the Go loop that follows its call. They wait on memory, so AVX-512
// would add little.
package main

import (
	"strings"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // reads as assembly

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

const floatBytes = 4

func main() {
	ConstraintExpr(simd.BuildTag)

	loop("addVector", "x y", "", func(v operands) {
		store(v["x"], add(v["x"], v["y"]))
	})
	loop("normVector", "y x gain", "scale", func(v operands) {
		store(v["y"], mul(mul(v["x"], v["scale"]), v["gain"]))
	})
	loop("normGradVector", "dx dgain dy x gain", "scale", func(v operands) {
		d := mul(v["dy"], v["scale"])
		store(v["dx"], mul(d, v["gain"]))
		store(v["dgain"], add(v["dgain"], mul(d, v["x"])))
	})
	loop("swiGLUVector", "y gate up", "one", func(v operands) {
		store(v["y"], mul(mul(v["gate"], sigmoid(v["y"], v["one"])), v["up"]))
	})
	loop("swiGLUGradVector", "dgate dup dy gate up", "one", func(v operands) {
		s, g := sigmoid(v["dgate"], v["one"]), load(v["gate"])
		d := mul(v["dy"], s)
		store(v["dup"], mul(d, g))
		store(v["dgate"], mul(mul(d, v["up"]), add(v["one"], mul(g, sub(v["one"], s)))))
	})
	loop("adamVector", "w mean variance grad", "rate1 rate2 size epsilon", func(v operands) {
		g := load(v["grad"])
		mean := add(v["mean"], mul(v["rate1"], sub(g, v["mean"])))
		variance := add(v["variance"], mul(v["rate2"], sub(mul(g, g), v["variance"])))
		store(v["mean"], mean)
		store(v["variance"], variance)
		store(v["w"], sub(v["w"], div(mul(v["size"], mean), add(sqrt(variance), v["epsilon"]))))
	})
	Generate()
}

// sigmoid takes the exponential of its argument.
func sigmoid(exp, one Op) Op { return div(one, add(one, div(one, exp))) }

// operands holds, by name, the current vector of each slice, and each scalar
// in every lane.
type operands map[string]Op

// loop emits a function that runs body over the first n elements of the slices,
// a whole number of vectors. If n is 0, it runs no vector instruction.
func loop(name, slices, scalars string, body func(operands)) {
	signature := "func(n int, " + strings.ReplaceAll(slices, " ", ", ") + " []float32"
	if scalars != "" {
		signature += ", " + strings.ReplaceAll(scalars, " ", ", ") + " float32"
	}
	TEXT(name, NOSPLIT, signature+")")
	Pragma("noescape")
	n, i := Load(Param("n"), GP64()), GP64()
	next, done := simd.NewLabel("next"), simd.NewLabel("done")
	TESTQ(n, n)
	JZ(done)

	v := operands{}
	for name := range strings.FieldsSeq(slices) {
		v[name] = Mem{Base: Load(Param(name).Base(), GP64()), Index: i, Scale: floatBytes}
	}
	for name := range strings.FieldsSeq(scalars) {
		v[name] = YMM()
		VBROADCASTSS(simd.Argument(name), v[name])
	}
	XORQ(i, i)
	simd.Here(next)
	body(v)
	ADDQ(U8(simd.AVX2.Bytes/floatBytes), i)
	CMPQ(i, n)
	JLT(next)
	VZEROUPPER()
	simd.Here(done)
	RET()
}

var add, sub, mul, div = binary(VADDPS), binary(VSUBPS), binary(VMULPS), binary(VDIVPS)

func binary(instruction func(...Op)) func(a, b Op) Op {
	return func(a, b Op) Op {
		result := YMM()
		instruction(b, load(a), result)
		return result
	}
}

func sqrt(a Op) Op {
	result := YMM()
	VSQRTPS(a, result)
	return result
}

func load(a Op) Op {
	if m, ok := a.(Mem); ok {
		return simd.Load(simd.AVX2.Bytes, m)
	}
	return a
}

func store(to, value Op) { VMOVUPS(value, to) }
