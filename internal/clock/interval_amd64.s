//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "interval_x86.h"

// LOAD_VALID_BASE loads the base of the interval at BX into SI, or jumps to fallback if it is invalid.
#define LOAD_VALID_BASE \
	MOVQ  interval_base(BX), SI \
	TESTL $const_validBit, SI \
	JEQ   fallback

// ADD_ELAPSED sets SI to the time at the TSC value in DX:AX. It reloads the base, since
// x86 keeps loads in order, and jumps to fallback if the interval has changed.
#define ADD_ELAPSED \
	TICKS_TO_ELAPSED(interval_startTicks, interval_multiplier) \
	CMPQ SI, interval_base(BX) \
	JNE  fallback \
	ADDQ DX, SI

TEXT ·readClock(SB), NOSPLIT, $0-16
	CMPQ s+0(FP), $0
	JNE  fallback
	LEAQ ·builtin+tscClock_interval(SB), BX
	LOAD_VALID_BASE
	RDTSC
	ADD_ELAPSED
	MOVQ SI, ns+8(FP)
	RET

fallback:
	JMP ·readClockSlow(SB)

TEXT ·readClockFenced(SB), NOSPLIT, $0-16
	LFENCE
	JMP ·readClock(SB)

TEXT ·convertTSC(SB), NOSPLIT, $0-24
	MOVQ $0, ns+16(FP)
	MOVQ iv+0(FP), BX
	LOAD_VALID_BASE
	MOVQ ticks+8(FP), AX
	MOVQ AX, DX
	SHRQ $32, DX
	ADD_ELAPSED
	MOVQ SI, ns+16(FP)

fallback:
	RET

TEXT ·ReadTSCFenced(SB), NOSPLIT, $0-8
	LFENCE
	RDTSC
	LFENCE
	SHLQ $32, DX
	ORQ  DX, AX
	MOVQ AX, ticks+0(FP)
	RET
