// TICKS_TO_ELAPSED converts the TSC value in DX:AX to the nanoseconds since the base of
// the interval at BX, in DX. It jumps to fallback if they are outside the interval.
//
// The field offsets are parameters because garble renames go_asm.h's offsets only in .s files.
#define TICKS_TO_ELAPSED(startTicksOffset, multiplierOffset) \
	SUBL startTicksOffset(BX), AX \
	SBBL (startTicksOffset+4)(BX), DX \
	JNE  fallback \
	MULL multiplierOffset(BX) \
	CMPL DX, $(const_intervalNanos/4) \
	JCC  fallback \
	SHLL $2, DX
