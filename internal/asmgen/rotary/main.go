// Command rotary generates the amd64 kernels of package rope. That package's
// kernel_generic.go has the Go loops that they equal, and its kernel.go explains
// near and far kernels.
//
// rows.go emits the loops over tokens, heads and pairs. An operation, from near.go,
// far.go or half.go, emits their body, which handles one register's worth of pairs.
package main

import (
	"fmt"
	"go/token"
	"go/types"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

func main() {
	build.ConstraintExpr(simd.BuildTag)
	pass.Compile = pass.Concat(pass.Compile, pass.Func(useGeometry), pass.FunctionPass(checkRegisters))

	for _, isa := range []simd.ISA{simd.AVX2, simd.AVX512} {
		for _, e := range []element{f32, f64} {
			t := target{isa, e}
			t.rows("rotateNear", &nearRotation{near{target: t}})
			t.rows("rotateFar", &farRotation{far{target: t}})
			t.rows("tableGradNear", &nearTableGrad{near{target: t}})
			t.rows("tableGradFar", &farTableGrad{far{target: t}})
		}
		t := target{isa, f16}
		if isa == simd.AVX512 {
			t.rows("rotateNear", &float16Adjacent{nearRotation: nearRotation{near{target: t}}, apart: farRotation{far{target: t}}})
		} else {
			t.rows("rotateNear", &nearRotation{near{target: t}})
		}
		t.rows("rotateFar", &farRotation{far{target: t}})
		t = target{isa, bf16}
		t.rows("rotateNear", &bfloat16Rotation{farRotation: farRotation{far{target: t}}, adjacent: true})
		t.rows("rotateFar", &bfloat16Rotation{farRotation: farRotation{far{target: t}}})
	}
	build.Generate()
}

// signature is the type of a rowKernel, with the type of its geometry left open.
const signature = "func(out, in, cos, sin []byte, geo *%s, repeats, tokens, heads, pairs int)"

// useGeometry makes the assembly include the offsets of the geometry's fields, and
// puts the type's name into the stubs. avo cannot load package rope to find the type,
// because that package needs the stubs to compile.
func useGeometry(f *ir.File) error {
	f.Includes = append(f.Includes, "go_asm.h")
	pkg := types.NewPackage("rope", "rope")
	name := types.NewTypeName(token.NoPos, pkg, "geometry", nil)
	pkg.Scope().Insert(types.NewNamed(name, types.NewStruct(nil, nil), nil).Obj())
	typed, err := gotypes.ParseSignatureInPackage(pkg, fmt.Sprintf(signature, "geometry"))
	for _, kernel := range f.Functions() {
		kernel.SetSignature(typed)
	}
	return err
}

// checkRegisters fails if avo has given an AVX2 kernel a register that only AVX-512
// has. The assembler would accept it.
func checkRegisters(f *ir.Function) error {
	for _, r := range f.Allocation {
		if strings.HasSuffix(f.Name, simd.AVX2.Name) && r.Kind() == reg.KindVector && int(r.Index()) >= simd.AVX2.Registers {
			return fmt.Errorf("%s needs more than %d vector registers", f.Name, simd.AVX2.Registers)
		}
	}
	return nil
}

// An element is the element type of a tensor.
type element struct {
	name string
	size int // bytes in memory
	lane int // bytes in a register, and in a table
}

var (
	f32, f64  = element{"F32", 4, 4}, element{"F64", 8, 8}
	f16, bf16 = element{"F16", 2, 4}, element{"BF16", 2, 4}
)

// A target is an instruction set and an element.
type target struct {
	isa simd.ISA
	element
}

func choose[V any](t target, single, double V) V {
	if t.lane == 4 {
		return single
	}
	return double
}

func (t target) add(ops ...operand.Op) { choose(t, build.VADDPS, build.VADDPD)(ops...) }
func (t target) mul(ops ...operand.Op) { choose(t, build.VMULPS, build.VMULPD)(ops...) }

// addProduct does sum += a·b.
func (t target) addProduct(a, b, sum operand.Op) {
	choose(t, build.VFMADD231PS, build.VFMADD231PD)(a, b, sum)
}

// subProduct does sum −= a·b.
func (t target) subProduct(a, b, sum operand.Op) {
	choose(t, build.VFNMADD231PS, build.VFNMADD231PD)(a, b, sum)
}

// productMinus does v = a·b − v.
func (t target) productMinus(a, b, v operand.Op) {
	choose(t, build.VFMSUB231PS, build.VFMSUB231PD)(a, b, v)
}

// broadcast16 fills both halves of v with 16 bytes.
func (t target) broadcast16(from operand.Mem, v reg.VecVirtual) {
	if t.isa == simd.AVX512 {
		build.VBROADCASTF32X4(from, v) // can reach all 32 registers
	} else {
		build.VBROADCASTF128(from, v)
	}
}
