//go:build !purego && !noasm

#include "textflag.h"

// func vendorStart() uint32
TEXT ·vendorStart(SB), NOSPLIT, $0-4
	XORL AX, AX
	CPUID
	MOVL BX, ret+0(FP)
	RET
