//go:build 386.sse2 && !purego

#include "textflag.h"

#define CLEAR64(offset) \
	MOVUPS X0, (offset)(SP) \
	MOVUPS X0, (offset+16)(SP) \
	MOVUPS X0, (offset+32)(SP) \
	MOVUPS X0, (offset+48)(SP)

TEXT ·ClearFrame(SB), NOSPLIT, $192-0
	XORPS X0, X0
	CLEAR64(0)
	CLEAR64(64)
	CLEAR64(128)
	RET
