package lanes

var arm64 = architecture{name: "arm64", macros: neonMacros, targets: []*target{neon}}

// neonMacros encodes the instructions that Go's assembler lacks.
const neonMacros = `// These take the numbers of vector registers, in the assembler's usual order.
#define ENCODE(bits, m, n, d) WORD $(bits | (m)<<16 | (n)<<5 | (d))
#define FADD_4S(m, n, d) ENCODE(0x4e20d400, m, n, d)
#define FADD_2D(m, n, d) ENCODE(0x4e60d400, m, n, d)
#define FSUB_4S(m, n, d) ENCODE(0x4ea0d400, m, n, d)
#define FMUL_4S(m, n, d) ENCODE(0x6e20dc00, m, n, d)
#define FDIV_4S(m, n, d) ENCODE(0x6e20fc00, m, n, d)
#define FMAX_4S(m, n, d) ENCODE(0x4e20f400, m, n, d)
#define FMIN_4S(m, n, d) ENCODE(0x4ea0f400, m, n, d)
#define MUL_4S(m, n, d) ENCODE(0x4ea09c00, m, n, d)
#define FSQRT_4S(n, d) ENCODE(0x6ea1f800, 0, n, d)
#define CMLT_ZERO_4S(n, d) ENCODE(0x4ea0a800, 0, n, d)
#define FCVTL_2D(n, d) ENCODE(0x0e617800, 0, n, d)
#define FCVTL_4S(n, d) ENCODE(0x0e217800, 0, n, d)
#define SHLL_4S(n, d) ENCODE(0x2e613800, 0, n, d)
#define FCVTL2_2D(n, d) ENCODE(0x4e617800, 0, n, d)
`

// V31 and R14 are scratch, and R15 points to the constants.
var neon = &target{"NEON", 16, 4, numbered("", 31), numbered("R", 14), withUntied(map[op][]form{
	mulAdd:    {{"VFMLA V{b}.S4, V{a}.S4, V{d}.S4", 2}},
	negMulAdd: {{"VFMLS V{b}.S4, V{a}.S4, V{d}.S4", 2}},
	mulAdd64:  {{"VFMLA V{b}.D2, V{a}.D2, V{d}.D2", 2}},
	ifNegative: {
		{"CMLT_ZERO_4S({a}, 31); VBIT V31.B16, V{b}.B16, V{d}.B16", 2},
		{"CMLT_ZERO_4S({a}, 31); VBIF V31.B16, V{c}.B16, V{d}.B16", 1},
	},
}, map[op]string{
	move:       "VMOV V{a}.B16, V{d}.B16",
	add:        "FADD_4S({b}, {a}, {d})",
	sub:        "FSUB_4S({b}, {a}, {d})",
	mul:        "FMUL_4S({b}, {a}, {d})",
	div:        "FDIV_4S({b}, {a}, {d})",
	sqrt:       "FSQRT_4S({a}, {d})",
	maximum:    "FMAX_4S({b}, {a}, {d})",
	minimum:    "FMIN_4S({b}, {a}, {d})",
	and:        "VAND V{b}.B16, V{a}.B16, V{d}.B16",
	or:         "VORR V{b}.B16, V{a}.B16, V{d}.B16",
	xor:        "VEOR V{b}.B16, V{a}.B16, V{d}.B16",
	addInt:     "VADD V{b}.S4, V{a}.S4, V{d}.S4",
	subInt:     "VSUB V{b}.S4, V{a}.S4, V{d}.S4",
	mulInt:     "MUL_4S({b}, {a}, {d})",
	shiftLeft:  "VSHL $%d, V{a}.S4, V{d}.S4",
	shiftRight: "VUSHR $%d, V{a}.S4, V{d}.S4",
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
	splatAt:         "ADD $%d, {a}, R14; VLD1R (R14), [V{d}.S4]",
	prefetch:        "PRFM %d({a}), PLDL1KEEP",

	load:          "FMOVQ %d({a}), F{d}",
	loadOne:       "FMOVS %d({a}), F{d}",
	store:         "FMOVQ F{b}, %d({a})",
	storeOne:      "FMOVS F{b}, %d({a})",
	splat:         "VLD1R ({a}), [V{d}.S4]",
	splatArg:      "FMOVS %s, F{d}; VDUP V{d}.S[0], V{d}.S4",
	loadScalar:    "FMOVD %s, F{d}",
	splatConstant: "FMOVQ %d(R15), F{d}",
	loadConstant:  "FMOVQ %d(R15), F{d}",
	result32:      "FMOVS F{a}, %s",
	result64:      "FMOVD F{a}, %s",

	loadWord:        "MOVD %s, {d}",
	addWord:         "ADD $%d, {a}",
	moveWord:        "MOVD {a}, {d}",
	addWords:        "ADD {b}, {a}",
	jumpUnlessEqual: "CMP $%d, {a}; BNE %s",
	label:           "%s:",
	jumpIfLess:      "CMP $%d, {a}; BLT %s",
	jumpUnlessLess:  "CMP $%d, {a}; BGE %s",
	jumpIfAllSet:    "MOVWU ({a}), R14; CMNW $1, R14; BEQ %s",
	enter:           "MOVD $constants<>(SB), R15",
	leave:           "RET",
})}
