package lanes

import (
	"maps"
	"strings"
)

var amd64 = architecture{name: "amd64", targets: []*target{
	x86("AVX2", 32, 16, strings.NewReplacer("V{", "Y{", "H{", "X{"), map[op]string{
		ifNegative: "VBLENDVPS V{a}, V{b}, V{c}, V{d}",
		widenHigh:  "VEXTRACTF128 $1, V{a}, H{d}; VCVTPS2PD H{d}, V{d}",
		down16:     "VPERM2F128 $1, V{a}, V{a}, V{d}",
	}),
	x86("AVX512", 64, 32, strings.NewReplacer("V{", "Z{", "H{", "Y{"), map[op]string{
		ifNegative: "VPMOVD2M V{a}, K1; VBLENDMPS V{b}, V{c}, K1, V{d}",
		widenHigh:  "VEXTRACTF64X4 $1, V{a}, H{d}; VCVTPS2PD H{d}, V{d}",
		down32:     "VSHUFF64X2 $0x4e, V{a}, V{a}, V{d}",
		down16:     "VSHUFF64X2 $0xb1, V{a}, V{a}, V{d}",

		loadEight:         "VMOVUPS %d({a}), H{d}",
		storeEight:        "VMOVUPS H{b}, %d({a})",
		loadEightFloat16:  "VCVTPH2PS %d({a}), H{d}",
		loadEightBFloat16: "VPMOVZXWD %d({a}), H{d}; VPSLLD $16, H{d}, H{d}",
	}),
}}

// x86 returns a target. In its texts, V is a whole register and H its low half.
// R14 is scratch.
func x86(name string, bytes, registers int, sizes *strings.Replacer, own map[op]string) *target {
	texts := map[op]string{
		move:       "VMOVAPS V{a}, V{d}",
		add:        "VADDPS V{b}, V{a}, V{d}",
		sub:        "VSUBPS V{b}, V{a}, V{d}",
		mul:        "VMULPS V{b}, V{a}, V{d}",
		div:        "VDIVPS V{b}, V{a}, V{d}",
		sqrt:       "VSQRTPS V{a}, V{d}",
		maximum:    "VMAXPS V{b}, V{a}, V{d}",
		minimum:    "VMINPS V{b}, V{a}, V{d}",
		and:        "VANDPS V{b}, V{a}, V{d}",
		or:         "VORPS V{b}, V{a}, V{d}",
		xor:        "VXORPS V{b}, V{a}, V{d}",
		addInt:     "VPADDD V{b}, V{a}, V{d}",
		subInt:     "VPSUBD V{b}, V{a}, V{d}",
		mulInt:     "VPMULLD V{b}, V{a}, V{d}",
		shiftLeft:  "VPSLLD $%d, V{a}, V{d}",
		shiftRight: "VPSRLD $%d, V{a}, V{d}",
		widenLow:   "VCVTPS2PD H{a}, V{d}",
		add64:      "VADDPD V{b}, V{a}, V{d}",
		subScalar:  "VSUBSD X{b}, X{a}, X{d}",
		divScalar:  "VDIVSD X{b}, X{a}, X{d}",
		sqrtScalar: "VSQRTSD X{a}, X{a}, X{d}",
		narrow:     "VCVTSD2SS X{a}, X{a}, X{d}; VBROADCASTSS X{d}, V{d}",
		down8:      "VPERMILPS $0x4e, V{a}, V{d}",
		down4:      "VPERMILPS $0xb1, V{a}, V{d}",
		evens:      "VSHUFPS $0x88, V{b}, V{a}, V{d}",
		odds:       "VSHUFPS $0xdd, V{b}, V{a}, V{d}",

		loadFloat16:     "VCVTPH2PS %d({a}), V{d}",
		loadBFloat16:    "VPMOVZXWD %d({a}), V{d}; VPSLLD $16, V{d}, V{d}",
		loadOneFloat16:  "MOVWLZX %d({a}), R14; VMOVD R14, X{d}; VCVTPH2PS X{d}, X{d}",
		loadOneBFloat16: "MOVWLZX %d({a}), R14; VMOVD R14, X{d}; VPSLLD $16, X{d}, X{d}",
		storeFour:       "VMOVUPS X{b}, %d({a})",
		splatAt:         "VBROADCASTSS %d({a}), V{d}",
		prefetch:        "PREFETCHT0 %d({a})",

		load:          "VMOVUPS %d({a}), V{d}",
		loadOne:       "VMOVSS %d({a}), X{d}",
		store:         "VMOVUPS V{b}, %d({a})",
		storeOne:      "VMOVSS X{b}, %d({a})",
		splat:         "VBROADCASTSS ({a}), V{d}",
		splatArg:      "VBROADCASTSS %s, V{d}",
		loadScalar:    "VMOVSD %s, X{d}",
		splatConstant: "VBROADCASTSS constants<>+%d(SB), V{d}",
		loadConstant:  "VMOVUPS constants<>+%d(SB), V{d}",
		result32:      "VMOVSS X{a}, %s",
		result64:      "VMOVSD X{a}, %s",

		loadWord:        "MOVQ %s, {d}",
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
	forms := withUntied(map[op][]form{
		mulAdd:    x86Fused("VFMADD", "PS"),
		negMulAdd: x86Fused("VFNMADD", "PS"),
		mulAdd64:  x86Fused("VFMADD", "PD"),
	}, texts)
	for _, list := range forms {
		for i := range list {
			list[i].text = sizes.Replace(list[i].text)
		}
	}
	generals := strings.Fields("AX BX CX DX SI DI R8 R9 R10 R11 R12 R13")
	return &target{name, bytes, 1, numbered("", registers), generals, forms}
}

// x86Fused returns the forms of a multiply-add, which can overwrite any operand.
func x86Fused(stem, suffix string) []form {
	return []form{
		{stem + "231" + suffix + " V{b}, V{a}, V{d}", 2},
		{stem + "213" + suffix + " V{c}, V{b}, V{d}", 0},
		{stem + "213" + suffix + " V{c}, V{a}, V{d}", 1},
	}
}
