package secret

import (
	"io"

	"github.com/netseq/netseq/internal/sip"
)

// A traceback shows each frame's argument slots, and those hold stale words. So
// each operation on a key is followed by zeroing the stack that it used, to one of two depths.
const (
	// keyStackBytes covers this module's calls, with a margin for -asan and a preemption.
	keyStackBytes = 2 << 10

	// readerStackBytes covers a reader of keys. The deepest known is the first read of crypto/rand in
	// FIPS mode. A test checks that it uses at most half, which leaves a margin for a reader that wraps it.
	readerStackBytes = 12 << 10
)

// RunAndZeroStack runs f, which handles a key's words, and then zeroes the stack that it used.
// The stack may grow on entry, so the caller must have no key on it yet.
func RunAndZeroStack(f func()) { runWithStackZeroing(zeroKeyStack, f) }

// Read fills b, which must be on the heap, and then zeroes the stack that r used.
func Read(r io.Reader, b []byte) (err error) {
	runWithStackZeroing(zeroReaderStack, func() { _, err = io.ReadFull(r, b) })
	return err
}

//go:noinline
func runWithStackZeroing(zero, f func()) {
	// If the stack must grow, it does so now. Later, the runtime would reuse the old
	// stack, which holds the key, for another goroutine.
	zero()
	f()
	zero()
}

//go:noinline
//go:norace
func zeroKeyStack() {
	var frame [keyStackBytes]byte
	sip.KeepAlive(frame[:])
}

//go:noinline
//go:norace
func zeroReaderStack() {
	var frame [readerStackBytes]byte
	sip.KeepAlive(frame[:])
}
