//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "interval_x86.h"

// This is interval_amd64.s, with the base in DI:SI.

#define LOAD_VALID_BASE \
	MOVL  interval_base(BX), SI \
	MOVL  (interval_base+4)(BX), DI \
	TESTL $const_validBit, SI \
	JEQ   fallback

#define ADD_ELAPSED \
	TICKS_TO_ELAPSED(interval_startTicks, interval_multiplier) \
	CMPL SI, interval_base(BX) \
	JNE  fallback \
	CMPL DI, (interval_base+4)(BX) \
	JNE  fallback \
	ADDL DX, SI \
	ADCL $0, DI

TEXT ·readClock(SB), NOSPLIT, $0-12
	CMPL s+0(FP), $0
	JNE  fallback
	LEAL ·builtin+tscClock_interval(SB), BX
	LOAD_VALID_BASE
	RDTSC
	ADD_ELAPSED
	MOVL SI, ns_lo+4(FP)
	MOVL DI, ns_hi+8(FP)
	RET

fallback:
	JMP ·readClockSlow(SB)

TEXT ·readClockFenced(SB), NOSPLIT, $0-12
	// A processor without SSE2 has no LFENCE, and its interval is never valid.
	CMPB ·HasTSC(SB), $0
	JEQ  2(PC)
	LFENCE
	JMP  ·readClock(SB)

TEXT ·convertTSC(SB), NOSPLIT, $0-20
	MOVL $0, ns_lo+12(FP)
	MOVL $0, ns_hi+16(FP)
	MOVL iv+0(FP), BX
	LOAD_VALID_BASE
	MOVL ticks_lo+4(FP), AX
	MOVL ticks_hi+8(FP), DX
	ADD_ELAPSED
	MOVL SI, ns_lo+12(FP)
	MOVL DI, ns_hi+16(FP)

fallback:
	RET

TEXT ·ReadTSCFenced(SB), NOSPLIT, $0-8
	LFENCE
	RDTSC
	LFENCE
	MOVL AX, ticks_lo+0(FP)
	MOVL DX, ticks_hi+4(FP)
	RET
