package testkit

import (
	"runtime/debug"
	"slices"
	"unsafe"

	"github.com/netseq/netseq/internal/sip"
)

// fillPattern is the value of each word of a [CaptureStackResidue] that the call didn't write.
const fillPattern = 0xa5a5a5a5

const residueBytes = 32 << 10

// CaptureStackResidue returns what call leaves in the 32 KiB of stack beyond its caller, deepest first.
func CaptureStackResidue(call func()) []uint32 {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection could shrink the stack
	words := make([]uint32, residueBytes/4)
	fillStack()
	callAndCopy(call, words)
	return words
}

// MeasureStackDepth returns how many bytes of stack call uses.
func MeasureStackDepth(call func()) int {
	words := CaptureStackResidue(call)
	return 4 * (len(words) - slices.IndexFunc(words, func(w uint32) bool { return w != fillPattern }))
}

//go:noinline
//go:norace
func fillStack() {
	var frame [2 * residueBytes]byte
	for i := range frame {
		frame[i] = fillPattern & 0xff
	}
	sip.KeepAlive(frame[:])
}

//go:noinline
//go:nocheckptr
//go:norace
func callAndCopy(call func(), words []uint32) {
	var local uint32
	call()
	for i := range words {
		words[i] = *(*uint32)(unsafe.Add(unsafe.Pointer(&local), 4*(i-len(words))))
	}
}

// CallAtDepth invokes call from depth frames further down the stack.
//
//go:noinline
func CallAtDepth(depth int, call func()) {
	if depth == 0 {
		call()
	} else {
		CallAtDepth(depth-1, call)
	}
}
