//go:build !purego && !noasm

// NEON row kernels, which equal rotateGeneric. They round as the amd64 kernels
// do: the product with the sine first, and then a fused multiply-add.

#include "go_asm.h"
#include "textflag.h"

// The current head and table row, and how to reach the next. Distances are bytes.
#define out_head     R0
#define in_head      R1
#define cos_row      R2
#define sin_row      R3
#define head_stride  R4
#define table_stride R5
#define row_bytes    R6

// The next pair in them, with the addresses of its second channel for far kernels.
#define out_a R7
#define out_b R8
#define in_a  R9
#define in_b  R10
#define cos_p R11
#define sin_p R12

#define repeats_left R13
#define tokens_left  R14
#define heads_left   R15
#define bytes_left   R19

#define repeat_gap R21
#define lead_bytes R22
#define tail_bytes R23

// V0, V1: first and second channels of the pairs.  V2, V3: cosines and sines.
// V4, V5: results.  V30: −0 in every lane.  V31: the direction's sign bits.
// For bfloat16, V27: 0.  V28: 1.  V29: 0x7fff.

// PRODUCT sets d to a·b. The assembler lacks a vector FMUL, and adding to −0
// gives the same bits.
#define PRODUCT(a, b, d, LANES) \
	VMOV  V30.B16, d.B16; \
	VFMLA a.LANES, b.LANES, d.LANES

#define ROTATE(LANES) \
	VEOR  V31.B16, V3.B16, V3.B16; \
	PRODUCT(V0, V3, V5, LANES); \
	VEOR  V30.B16, V3.B16, V3.B16; \
	PRODUCT(V1, V3, V4, LANES); \
	VFMLA V0.LANES, V2.LANES, V4.LANES; \
	VFMLA V1.LANES, V2.LANES, V5.LANES

#define NEAR_VECTOR(LANES) \
	VLD2.P 32(in_a), [V0.LANES, V1.LANES]; \
	ROTATE(LANES); \
	VST2.P [V4.LANES, V5.LANES], 32(out_a)

#define FAR_VECTOR(LANES) \
	VLD1.P 16(in_a), [V0.LANES]; \
	VLD1.P 16(in_b), [V1.LANES]; \
	ROTATE(LANES); \
	VST1.P [V4.LANES], 16(out_a); \
	VST1.P [V5.LANES], 16(out_b)

// SCALAR rotates one pair in the lowest lane. A near kernel finds its second
// channel at in_a, which has just moved past the first.
#define SCALAR(in_second, out_second, LANES, MOVE, SIZE) \
	MOVE SIZE(in_a), F0; \
	MOVE SIZE(in_second), F1; \
	ROTATE(LANES); \
	MOVE F4, SIZE(out_a); \
	MOVE F5, SIZE(out_second)

// WIDEN and NARROW convert the low four lanes of the inputs and of the results,
// in place. The assembler lacks FCVTL and FCVTN.
#define FCVTL(v) WORD $(0x0e217800 | v<<5 | v)
#define FCVTN(v) WORD $(0x0e216800 | v<<5 | v)
#define WIDEN_F16  FCVTL(0); FCVTL(1)
#define NARROW_F16 FCVTN(4); FCVTN(5)

#define WIDEN_BF16 \
	VZIP1 V0.H8, V27.H8, V0.H8; \
	VZIP1 V1.H8, V27.H8, V1.H8

// ROUND_BF16 rounds to nearest even: it adds 0x7fff, and 1 more if the part kept is
// odd. A NaN needs no
// care: one that comes from bfloat16 or from arithmetic ends in 16 zeros.
#define ROUND_BF16(v) \
	VUSHR $16, v.S4, V6.S4; \
	VAND  V28.B16, V6.B16, V6.B16; \
	VADD  V29.S4, v.S4, v.S4; \
	VADD  V6.S4, v.S4, v.S4; \
	VUZP2 v.H8, v.H8, v.H8
#define NARROW_BF16 ROUND_BF16(V4); ROUND_BF16(V5)

#define SETUP_BF16 \
	VEOR V27.B16, V27.B16, V27.B16; \
	MOVD $1, R20; \
	VDUP R20, V28.S4; \
	MOVD $0x7fff, R20; \
	VDUP R20, V29.S4

#define NEAR_VECTOR16(WIDEN, NARROW) \
	VLD2.P 16(in_a), [V0.H4, V1.H4]; \
	WIDEN; ROTATE(S4); NARROW; \
	VST2.P [V4.H4, V5.H4], 16(out_a)

#define FAR_VECTOR16(WIDEN, NARROW) \
	VLD1.P 8(in_a), [V0.H4]; \
	VLD1.P 8(in_b), [V1.H4]; \
	WIDEN; ROTATE(S4); NARROW; \
	VST1.P [V4.H4], 8(out_a); \
	VST1.P [V5.H4], 8(out_b)

#define SCALAR16(in_second, out_second, WIDEN, NARROW) \
	VLD1.P 2(in_a), V0.H[0]; \
	VLD1.P 2(in_second), V1.H[0]; \
	WIDEN; ROTATE(S4); NARROW; \
	VST1.P V4.H[0], 2(out_a); \
	VST1.P V5.H[0], 2(out_second)

// PASSTHROUGH copies the given number of bytes from in_p to out_p, and moves both past them.
#define PASSTHROUGH(bytes, in_p, out_p, wide, narrow, end) \
	MOVD   bytes, bytes_left; \
wide: \
	CMP    $16, bytes_left; \
	BLT    narrow; \
	VLD1.P 16(in_p), [V0.B16]; \
	VST1.P [V0.B16], 16(out_p); \
	SUB    $16, bytes_left; \
	B      wide; \
narrow: \
	CBZ     bytes_left, end; \
	MOVHU.P 2(in_p), R20; \
	MOVH.P  R20, 2(out_p); \
	SUB     $2, bytes_left; \
	B       narrow; \
end:

// ROWS is the body of a kernel whose elements have 1<<STORED bytes, and whose
// table entries have SIZE = 1<<SHIFT.
#define ROWS(vector_step, scalar_step, in_second, out_second, LANES, MOVE, SIZE, SHIFT, STORED) \
	MOVD  out_base+0(FP), out_head; \
	MOVD  in_base+24(FP), in_head; \
	MOVD  geo+96(FP), R20; \
	MOVD  geometry_headStride(R20), head_stride; \
	MOVD  geometry_tableStride(R20), table_stride; \
	MOVD  pairs+128(FP), row_bytes; \
	MOVD  geometry_repeatStride(R20), repeat_gap; \
	MOVD  geometry_before(R20), lead_bytes; \
	MOVD  geometry_after(R20), tail_bytes; \
	MOVD  tokens+112(FP), tokens_left; \
	MOVD  heads+120(FP), heads_left; \
	MUL   tokens_left, heads_left; \
	MSUB  head_stride, repeat_gap, heads_left, repeat_gap; \
	LSL   $STORED, repeat_gap; \
	LSL   $STORED, lead_bytes; \
	LSL   $STORED, tail_bytes; \
	LSL   $STORED, head_stride; \
	LSL   $SHIFT, table_stride; \
	LSL   $SHIFT, row_bytes; \
	MOVWU geometry_dir(R20), R20; \
	LSL   $(8*SIZE-32), R20; \
	VDUP  R20, V31.LANES; \
	MOVD  $(1<<(8*SIZE-1)), R20; \
	VDUP  R20, V30.LANES; \
	MOVD  repeats+104(FP), repeats_left; \
repeat: \
	MOVD cos_base+48(FP), cos_row; \
	MOVD sin_base+72(FP), sin_row; \
	MOVD tokens+112(FP), tokens_left; \
token: \
	MOVD heads+120(FP), heads_left; \
head: \
	MOVD out_head, out_a; \
	MOVD in_head, in_a; \
	PASSTHROUGH(lead_bytes, in_a, out_a, wideBefore, narrowBefore, turn); \
	ADD  row_bytes>>(SHIFT-STORED), out_a, out_b; \
	ADD  row_bytes>>(SHIFT-STORED), in_a, in_b; \
	MOVD cos_row, cos_p; \
	MOVD sin_row, sin_p; \
	SUBS $16, row_bytes, bytes_left; \
	BLT  rest; \
vector: \
	VLD1.P 16(cos_p), [V2.LANES]; \
	VLD1.P 16(sin_p), [V3.LANES]; \
	vector_step; \
	SUBS $16, bytes_left; \
	BGE  vector; \
rest: \
	ADDS $16, bytes_left; \
	BEQ  done; \
scalar: \
	MOVE SIZE(cos_p), F2; \
	MOVE SIZE(sin_p), F3; \
	scalar_step; \
	SUBS $SIZE, bytes_left; \
	BNE  scalar; \
done: \
	PASSTHROUGH(tail_bytes, in_second, out_second, wideAfter, narrowAfter, next); \
	ADD  head_stride, out_head; \
	ADD  head_stride, in_head; \
	SUBS $1, heads_left; \
	BNE  head; \
	ADD  table_stride, cos_row; \
	ADD  table_stride, sin_row; \
	SUBS $1, tokens_left; \
	BNE  token; \
	ADD  repeat_gap, out_head; \
	ADD  repeat_gap, in_head; \
	SUBS $1, repeats_left; \
	BNE  repeat; \
	RET

TEXT ·rotateNearF32NEON(SB), NOSPLIT, $0-136
	ROWS(NEAR_VECTOR(S4), SCALAR(in_a, out_a, S4, FMOVS.P, 4), in_a, out_a, S4, FMOVS.P, 4, 2, 2)

TEXT ·rotateFarF32NEON(SB), NOSPLIT, $0-136
	ROWS(FAR_VECTOR(S4), SCALAR(in_b, out_b, S4, FMOVS.P, 4), in_b, out_b, S4, FMOVS.P, 4, 2, 2)

TEXT ·rotateNearF64NEON(SB), NOSPLIT, $0-136
	ROWS(NEAR_VECTOR(D2), SCALAR(in_a, out_a, D2, FMOVD.P, 8), in_a, out_a, D2, FMOVD.P, 8, 3, 3)

TEXT ·rotateFarF64NEON(SB), NOSPLIT, $0-136
	ROWS(FAR_VECTOR(D2), SCALAR(in_b, out_b, D2, FMOVD.P, 8), in_b, out_b, D2, FMOVD.P, 8, 3, 3)

TEXT ·rotateNearF16NEON(SB), NOSPLIT, $0-136
	ROWS(NEAR_VECTOR16(WIDEN_F16, NARROW_F16), SCALAR16(in_a, out_a, WIDEN_F16, NARROW_F16), in_a, out_a, S4, FMOVS.P, 4, 2, 1)

TEXT ·rotateFarF16NEON(SB), NOSPLIT, $0-136
	ROWS(FAR_VECTOR16(WIDEN_F16, NARROW_F16), SCALAR16(in_b, out_b, WIDEN_F16, NARROW_F16), in_b, out_b, S4, FMOVS.P, 4, 2, 1)

TEXT ·rotateNearBF16NEON(SB), NOSPLIT, $0-136
	SETUP_BF16
	ROWS(NEAR_VECTOR16(WIDEN_BF16, NARROW_BF16), SCALAR16(in_a, out_a, WIDEN_BF16, NARROW_BF16), in_a, out_a, S4, FMOVS.P, 4, 2, 1)

TEXT ·rotateFarBF16NEON(SB), NOSPLIT, $0-136
	SETUP_BF16
	ROWS(FAR_VECTOR16(WIDEN_BF16, NARROW_BF16), SCALAR16(in_b, out_b, WIDEN_BF16, NARROW_BF16), in_b, out_b, S4, FMOVS.P, 4, 2, 1)
