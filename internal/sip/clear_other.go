//go:build !386.sse2 || purego

package sip

// ClearFrame overwrites the frame of a kernel that its caller has just called.
// It is nosplit because a stack that grew here would leave the old one uncleared.
//
//go:noinline
//go:nosplit
//go:norace
func ClearFrame() {
	var frame [ClearedBytes]byte
	KeepAlive(frame[:])
}
