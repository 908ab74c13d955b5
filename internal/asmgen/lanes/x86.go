package lanes

import (
	"fmt"
	"maps"
	"strings"
)

var amd64 = architecture{name: "amd64", targets: []*target{avx2(4), avx2(8), avx512(4), avx512(8)}}

func avx2(size int) *target {
	return x86("AVX2", 32, 16, size, map[op]string{
		floor:      "VROUNDP{S} $9, V{a}, V{d}",
		ceil:       "VROUNDP{S} $10, V{a}, V{d}",
		less:       "VCMPP{S} $1, V{b}, V{a}, V{d}",
		lessEqual:  "VCMPP{S} $2, V{b}, V{a}, V{d}",
		equal:      "VCMPP{S} $0, V{b}, V{a}, V{d}",
		blend:      "VBLENDVP{S} V{a}, V{b}, V{c}, V{d}",
		jumpIfNone: "VTESTP{S} V{a}, V{a}; JEQ %s",
		ifNegative: "VBLENDVP{S} V{a}, V{b}, V{c}, V{d}",
		widenHigh:  "VEXTRACTF128 $1, V{a}, H{d}; VCVTPS2PD H{d}, V{d}",
		down16:     "VPERM2F128 $1, V{a}, V{a}, V{d}",

		storeFloat32: "VCVTPD2PSY V{a}, H{d}; VMOVUPS H{d}, %d({b})",
	})
}

// avx512 keeps the mask of a comparison in K1, and that of the end of a slice in K2.
func avx512(size int) *target {
	t := x86("AVX512", 64, 32, size, map[op]string{
		floor:      "VRNDSCALEP{S} $9, V{a}, V{d}",
		ceil:       "VRNDSCALEP{S} $10, V{a}, V{d}",
		less:       "VCMPP{S} $1, V{b}, V{a}, K1",
		lessEqual:  "VCMPP{S} $2, V{b}, V{a}, K1",
		equal:      "VCMPP{S} $0, V{b}, V{a}, K1",
		blend:      "VBLENDMP{S} V{b}, V{c}, K1, V{d}",
		jumpIfNone: "KORTESTW K1, K1; JEQ %s",
		ifNegative: "VPMOV{I}2M V{a}, K1; VBLENDMP{S} V{b}, V{c}, K1, V{d}",
		widenHigh:  "VEXTRACTF64X4 $1, V{a}, H{d}; VCVTPS2PD H{d}, V{d}",
		down32:     "VSHUFF64X2 $0x4e, V{a}, V{a}, V{d}",
		down16:     "VSHUFF64X2 $0xb1, V{a}, V{a}, V{d}",

		ldexp:       "VSCALEFP{S} V{b}, V{a}, V{d}",
		getExponent: "VGETEXPP{S} V{a}, V{d}",
		getMantissa: "VGETMANTP{S} $15, V{a}, V{d}", // from ¾ to 1½, and NaN if negative

		setMask:     "XORL R14, R14; BTSL {a}, R14; DECL R14; KMOVW R14, K2",
		loadMasked:  "VMOVUP{S}.Z %d({a}), K2, V{d}",
		storeMasked: "VMOVUP{S} V{b}, K2, %d({a})",
		blendMasked: "VBLENDMP{S} V{a}, V{b}, K2, V{d}",
		addElements: fmt.Sprintf("LEAQ ({a})({b}*%d), {a}", size),
		clearWord:   "XORL {a}, {a}",

		storeFloat32:      "VCVTPD2PS V{a}, H{d}; VMOVUPS H{d}, %d({b})",
		loadEight:         "VMOVUPS %d({a}), H{d}",
		storeEight:        "VMOVUPS H{b}, %d({a})",
		loadEightFloat16:  "VCVTPH2PS %d({a}), H{d}",
		loadEightBFloat16: "VPMOVZXWD %d({a}), H{d}; VPSLLD $16, H{d}, H{d}",
	})
	// The maximum is b if either is NaN, so it is taken only where a is not.
	s := map[int]string{4: "S", 8: "D"}[size]
	t.forms[maxOrNaN] = []form{{"VCMPP" + s + " $7, Z{d}, Z{d}, K1; VMAXP" + s + " Z{b}, Z{d}, K1, Z{d}", 0}}
	return t
}

// x86 returns a target. In its texts, V is a whole register and H its low half.
// {S} is the suffix for the float type, and {I} for an integer of that size. R14 is
// scratch.
func x86(name string, bytes, registers, size int, own map[op]string) *target {
	texts := map[op]string{
		move:       "VMOVAPS V{a}, V{d}",
		add:        "VADDP{S} V{b}, V{a}, V{d}",
		sub:        "VSUBP{S} V{b}, V{a}, V{d}",
		mul:        "VMULP{S} V{b}, V{a}, V{d}",
		div:        "VDIVP{S} V{b}, V{a}, V{d}",
		sqrt:       "VSQRTP{S} V{a}, V{d}",
		maximum:    "VMAXP{S} V{b}, V{a}, V{d}",
		minimum:    "VMINP{S} V{b}, V{a}, V{d}",
		and:        "VANDPS V{b}, V{a}, V{d}",
		or:         "VORPS V{b}, V{a}, V{d}",
		xor:        "VXORPS V{b}, V{a}, V{d}",
		addInt:     "VPADD{I} V{b}, V{a}, V{d}",
		subInt:     "VPSUB{I} V{b}, V{a}, V{d}",
		add32:      "VPADDD V{b}, V{a}, V{d}",
		mul32:      "VPMULLD V{b}, V{a}, V{d}",
		shiftLeft:  "VPSLL{I} $%d, V{a}, V{d}",
		shiftRight: "VPSRL{I} $%d, V{a}, V{d}",
		widenLow:   "VCVTPS2PD H{a}, V{d}",
		add64:      "VADDPD V{b}, V{a}, V{d}",
		subScalar:  "VSUBSD X{b}, X{a}, X{d}",
		divScalar:  "VDIVSD X{b}, X{a}, X{d}",
		sqrtScalar: "VSQRTSD X{a}, X{a}, X{d}",
		narrow:     "VCVTSD2SS X{a}, X{a}, X{d}; VBROADCASTS{S} X{d}, V{d}",
		down8:      "VPERMILPS $0x4e, V{a}, V{d}",
		down4:      "VPERMILPS $0xb1, V{a}, V{d}",
		evens:      "VSHUFPS $0x88, V{b}, V{a}, V{d}",
		odds:       "VSHUFPS $0xdd, V{b}, V{a}, V{d}",

		loadFloat16:     "VCVTPH2PS %d({a}), V{d}",
		loadBFloat16:    "VPMOVZXWD %d({a}), V{d}; VPSLLD $16, V{d}, V{d}",
		loadOneFloat16:  "MOVWLZX %d({a}), R14; VMOVD R14, X{d}; VCVTPH2PS X{d}, X{d}",
		loadOneBFloat16: "MOVWLZX %d({a}), R14; VMOVD R14, X{d}; VPSLLD $16, X{d}, X{d}",
		storeFour:       "VMOVUPS X{b}, %d({a})",
		splatAt:         "VBROADCASTS{S} %d({a}), V{d}",
		prefetch:        "PREFETCHT0 %d({a})",

		load:           "VMOVUPS %d({a}), V{d}",
		loadOne:        "VMOVS{S} %d({a}), X{d}",
		store:          "VMOVUPS V{b}, %d({a})",
		storeOne:       "VMOVS{S} X{b}, %d({a})",
		splat:          "VBROADCASTS{S} ({a}), V{d}",
		splatArg:       "VBROADCASTS{S} %s, V{d}",
		splatUint32Arg: "VBROADCASTSS %s, V{d}",
		loadScalar:     "VMOVSD %s, X{d}",
		splatConstant:  "VBROADCASTS{S} constants<>+%d(SB), V{d}",
		loadConstant:   "VMOVUPS constants<>+%d(SB), V{d}",
		result:         "VMOVS{S} X{a}, %s",
		result64:       "VMOVSD X{a}, %s",

		loadWord:        "MOVQ %s, {d}",
		resultWord:      "MOVQ {a}, %s",
		addWord:         "ADDQ $%d, {a}",
		moveWord:        "MOVQ {a}, {d}",
		addWords:        "ADDQ {b}, {a}",
		jumpUnlessEqual: "CMPQ {a}, $%d; JNE %s",
		label:           "%s:",
		jumpIfLess:      "CMPQ {a}, $%d; JLT %s",
		jumpUnlessLess:  "CMPQ {a}, $%d; JGE %s",
		jumpIfAllSet:    "CMPL ({a}), $-1; JEQ %s",
		enter:           "",
		leave:           "VZEROUPPER; RET",
	}
	maps.Copy(texts, own)
	float, integer := "S", "D"
	if size == 8 {
		float, integer = "D", "Q"
		texts[widenLow], texts[narrow] = texts[move], "VBROADCASTSD X{a}, V{d}"
		texts[splatUint32Arg] += "; VPSRLQ $32, V{d}, V{d}"
	}
	whole, half := "Y{", "X{"
	if bytes == 64 {
		whole, half = "Z{", "Y{"
	}
	sizes := strings.NewReplacer("VPMOV{I}", "VPMOV"+integer, "V{", whole, "H{", half, "{S}", float, "{I}", integer)
	forms := withUntied(map[op][]form{
		mulAdd:    x86Fused("VFMADD", "P{S}"),
		negMulAdd: x86Fused("VFNMADD", "P{S}"),
		mulSub:    x86Fused("VFMSUB", "P{S}"),
		mulAdd64:  x86Fused("VFMADD", "PD"),
	}, texts)
	generals := strings.Fields("AX BX CX DX SI DI R8 R9 R10 R11 R12 R13")
	return &target{name, bytes, size, 1, numbered("", registers), generals, replaced(forms, sizes)}
}

// x86Fused returns the forms of a multiply-add, which can overwrite any operand.
func x86Fused(stem, suffix string) []form {
	return []form{
		{stem + "231" + suffix + " V{b}, V{a}, V{d}", 2},
		{stem + "213" + suffix + " V{c}, V{b}, V{d}", 0},
		{stem + "213" + suffix + " V{c}, V{a}, V{d}", 1},
	}
}
