package lanes

import (
	"fmt"
	"strings"
)

var arm64 = architecture{name: "arm64", macros: neonMacros(), targets: []*target{neon(4), neon(8)}}

// neonMacros encodes the instructions that Go's assembler lacks.
func neonMacros() string {
	text := `// These take the numbers of vector registers, in the assembler's usual order.
#define ENCODE(bits, m, n, d) WORD $(bits | (m)<<16 | (n)<<5 | (d))
#define MUL_4S(m, n, d) ENCODE(0x4ea09c00, m, n, d)
#define FCVTL_2D(n, d) ENCODE(0x0e617800, 0, n, d)
#define FCVTL_4S(n, d) ENCODE(0x0e217800, 0, n, d)
#define SHLL_4S(n, d) ENCODE(0x2e613800, 0, n, d)
#define FCVTN_2S(n, d) ENCODE(0x0e616800, 0, n, d)
#define FCVTL2_2D(n, d) ENCODE(0x4e617800, 0, n, d)
`
	// One bit turns each of these from four float32 lanes to two float64 lanes.
	const double = 1 << 22
	for _, in := range []struct {
		name     string
		operands int
		bits     uint32
	}{
		{"FADD", 2, 0x4e20d400},
		{"FSUB", 2, 0x4ea0d400},
		{"FMUL", 2, 0x6e20dc00},
		{"FDIV", 2, 0x6e20fc00},
		{"FMAX", 2, 0x4e20f400},
		{"FMIN", 2, 0x4ea0f400},
		{"FCMEQ", 2, 0x4e20e400},
		{"FCMGE", 2, 0x6e20e400},
		{"FCMGT", 2, 0x6ea0e400},
		{"FADDP", 2, 0x6e20d400},
		{"FMLA_BY", 2, 0x4f801000},
		{"FNEG", 1, 0x6ea0f800},
		{"FSQRT", 1, 0x6ea1f800},
		{"FRINTM", 1, 0x4e219800},
		{"FRINTP", 1, 0x4ea18800},
		{"CMLT_ZERO", 1, 0x4ea0a800},
	} {
		macro := "#define %s_%s(m, n, d) ENCODE(%#x, m, n, d)\n"
		if in.operands == 1 {
			macro = "#define %s_%s(n, d) ENCODE(%#x, 0, n, d)\n"
		}
		text += fmt.Sprintf(macro, in.name, "4S", in.bits) + fmt.Sprintf(macro, in.name, "2D", in.bits|double)
	}
	return text
}

// neon returns a target. In its texts, {S} is the letter of the float type. {L} is
// the assembler's name for a register's lanes, and {A} is that of the macros. V31
// and R14 are scratch, and R15 points to the constants.
func neon(size int) *target {
	forms := withUntied(map[op][]form{
		mulAdd:       {{"VFMLA V{b}.{L}, V{a}.{L}, V{d}.{L}", 2}},
		negMulAdd:    {{"VFMLS V{b}.{L}, V{a}.{L}, V{d}.{L}", 2}},
		mulSub:       {{"VFMLS V{b}.{L}, V{a}.{L}, V{d}.{L}; FNEG_{A}({d}, {d})", 2}},
		mulAdd64:     {{"VFMLA V{b}.D2, V{a}.D2, V{d}.D2", 2}},
		mulAddByLane: {{"FMLA_BY_{A}({b}, {a}, {d})", 2}},
		blend: {
			{"VBSL V{c}.B16, V{b}.B16, V{d}.B16", 0},
			{"VBIT V{a}.B16, V{b}.B16, V{d}.B16", 2},
		},
		ifNegative: {
			{"CMLT_ZERO_{A}({a}, 31); VBIT V31.B16, V{b}.B16, V{d}.B16", 2},
			{"CMLT_ZERO_{A}({a}, 31); VBIF V31.B16, V{c}.B16, V{d}.B16", 1},
		},
	}, map[op]string{
		move:       "VMOV V{a}.B16, V{d}.B16",
		add:        "FADD_{A}({b}, {a}, {d})",
		sub:        "FSUB_{A}({b}, {a}, {d})",
		mul:        "FMUL_{A}({b}, {a}, {d})",
		div:        "FDIV_{A}({b}, {a}, {d})",
		sqrt:       "FSQRT_{A}({a}, {d})",
		maximum:    "FMAX_{A}({b}, {a}, {d})",
		minimum:    "FMIN_{A}({b}, {a}, {d})",
		maxOrNaN:   "FMAX_{A}({b}, {a}, {d})",
		floor:      "FRINTM_{A}({a}, {d})",
		ceil:       "FRINTP_{A}({a}, {d})",
		less:       "FCMGT_{A}({a}, {b}, {d})",
		lessEqual:  "FCMGE_{A}({a}, {b}, {d})",
		equal:      "FCMEQ_{A}({a}, {b}, {d})",
		and:        "VAND V{b}.B16, V{a}.B16, V{d}.B16",
		or:         "VORR V{b}.B16, V{a}.B16, V{d}.B16",
		xor:        "VEOR V{b}.B16, V{a}.B16, V{d}.B16",
		addInt:     "VADD V{b}.{L}, V{a}.{L}, V{d}.{L}",
		subInt:     "VSUB V{b}.{L}, V{a}.{L}, V{d}.{L}",
		add32:      "VADD V{b}.S4, V{a}.S4, V{d}.S4",
		mul32:      "MUL_4S({b}, {a}, {d})",
		shiftLeft:  "VSHL $%d, V{a}.{L}, V{d}.{L}",
		shiftRight: "VUSHR $%d, V{a}.{L}, V{d}.{L}",
		widenLow:   "FCVTL_2D({a}, {d})",
		widenHigh:  "FCVTL2_2D({a}, {d})",
		add64:      "FADD_2D({b}, {a}, {d})",
		subScalar:  "FSUBD F{b}, F{a}, F{d}",
		divScalar:  "FDIVD F{b}, F{a}, F{d}",
		sqrtScalar: "FSQRTD F{a}, F{d}",
		narrow:     "FCVTDS F{a}, F{d}; VDUP V{d}.S[0], V{d}.S4",
		down8:      "VEXT $8, V{a}.B16, V{a}.B16, V{d}.B16",
		down4:      "VEXT $4, V{a}.B16, V{a}.B16, V{d}.B16",
		evens:      "VUZP1 V{b}.S4, V{a}.S4, V{d}.S4",
		odds:       "VUZP2 V{b}.S4, V{a}.S4, V{d}.S4",

		loadFloat16:     "FMOVD %d({a}), F{d}; FCVTL_4S({d}, {d})",
		loadBFloat16:    "FMOVD %d({a}), F{d}; SHLL_4S({d}, {d})",
		loadOneFloat16:  "MOVHU %d({a}), R14; FMOVD R14, F{d}; FCVTL_4S({d}, {d})",
		loadOneBFloat16: "MOVHU %d({a}), R14; FMOVD R14, F{d}; SHLL_4S({d}, {d})",
		storeFour:       "FMOVQ F{b}, %d({a})",
		storeFloat32:    "FCVTN_2S({a}, {d}); FMOVD F{d}, %d({b})",
		splatAt:         "ADD $%d, {a}, R14; VLD1R (R14), [V{d}.{L}]",
		prefetch:        "PRFM %d({a}), PLDL1KEEP",

		load:           "FMOVQ %d({a}), F{d}",
		loadOne:        "FMOV{S} %d({a}), F{d}",
		store:          "FMOVQ F{b}, %d({a})",
		storeOne:       "FMOV{S} F{b}, %d({a})",
		splat:          "VLD1R ({a}), [V{d}.{L}]",
		splatArg:       "FMOV{S} %s, F{d}; VDUP V{d}.{S}[0], V{d}.{L}",
		splatUint32Arg: "MOVWU %s, R14; VDUP R14, V{d}.{L}",
		loadScalar:     "FMOVD %s, F{d}",
		splatConstant:  "FMOVQ %d(R15), F{d}",
		loadConstant:   "FMOVQ %d(R15), F{d}",
		result:         "FMOV{S} F{a}, %s",
		result64:       "FMOVD F{a}, %s",

		loadWord:        "MOVD %s, {d}",
		resultWord:      "MOVD {a}, %s",
		addWord:         "ADD $%d, {a}",
		moveWord:        "MOVD {a}, {d}",
		addWords:        "ADD {b}, {a}",
		jumpUnlessEqual: "CMP $%d, {a}; BNE %s",
		label:           "%s:",
		jumpIfLess:      "CMP $%d, {a}; BLT %s",
		jumpUnlessLess:  "CMP $%d, {a}; BGE %s",
		jumpIfAllSet:    "MOVWU ({a}), R14; CMNW $1, R14; BEQ %s",
		jumpIfNone:      "VUADDLV V{a}.B16, V31; VMOV V31.H[0], R14; CBZ R14, %s",
		enter:           "MOVD $constants<>(SB), R15",
		leave:           "RET",

		addPairs:         "FADDP_{A}({a}, {a}, {d})",
		reserve:          "",
		loadSeveral:      "VLD1 ({a}), [%s]",
		loadOneIndexed:   "FMOV{S} ({a})({b}), F{d}",
		loadNext:         "FMOVQ.P 16({a}), F{d}",
		loadOneNext:      "FMOV{S}.P %d({a}), F{d}",
		loadNextFloat16:  "FMOVD.P 8({a}), F{d}; FCVTL_4S({d}, {d})",
		loadNextBFloat16: "FMOVD.P 8({a}), F{d}; SHLL_4S({d}, {d})",
		loadByte:         "MOVBU %s, {d}",
		sumWords:         "ADD {b}, {a}, {d}",
		mulWords:         "MUL {b}, {a}, {d}",
		shiftWordLeft:    "LSL $%d, {a}, {d}",
		shiftWordRight:   "LSR $%d, {a}, {d}",
		subtractAndJump:  "SUBS $%d, {a}; %s %s",
	})
	sizes := strings.NewReplacer("{S}", "S", "{L}", "S4", "{A}", "4S")
	if size == 8 {
		sizes = strings.NewReplacer("{S}", "D", "{L}", "D2", "{A}", "2D")
		withUntied(forms, map[op]string{widenLow: forms[move][0].text, narrow: "VDUP V{a}.D[0], V{d}.D2"})
	}
	generals := append(numbered("R", 14), strings.Fields("R16 R17 R19 R20 R21 R22 R23 R24 R25 R26")...)
	return &target{"NEON", 16, size, 16 / size, numbered("", 31), generals, replaced(forms, sizes)}
}
