//go:build (amd64 || 386) && !purego

package sip

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

// Available reports whether this build and processor can run b.
func (b Backend) Available() bool {
	const amd64 = runtime.GOARCH == "amd64"
	x := &cpu.X86
	switch b {
	case SSE2:
		return !amd64 && x.HasSSE2
	case SSSE3:
		return SSE2.Available() && x.HasSSSE3
	case AVX2:
		return (amd64 || SSE2.Available()) && x.HasAVX && x.HasAVX2
	case AVX512:
		return x.HasAVX && x.HasAVX2 && x.HasAVX512 && x.HasAVX512F && x.HasAVX512VL && x.HasAVX512BW
	}
	return b == Portable
}
