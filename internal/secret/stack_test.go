package secret_test

import (
	"crypto/rand"
	"io"
	"runtime/debug"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/netseq/netseq/internal/secret"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/testkit"
)

// This test comes first, since a process's first read also initializes the generator.
// CI runs it under -asan and GODEBUG=fips140=on too, where the read uses the most stack.
func TestCryptoRandUsesAtMostHalfOfZeroedStack(t *testing.T) {
	key := make([]byte, 64)
	for _, read := range []string{"first", "second"} {
		depth := testkit.MeasureStackDepth(func() { io.ReadFull(rand.Reader, key) })
		t.Logf("the %s read uses %d bytes of stack", read, depth)
		assert.LessOrEqual(t, depth, secret.ReaderStackBytes/2)
	}
}

const marker = 0x5e

// fillStackBuffer simulates a reader that fills a large buffer on the stack.
//
//go:noinline
func fillStackBuffer() {
	var buffer [6 << 10]byte
	for i := range buffer {
		buffer[i] = marker
	}
	sip.KeepAlive(buffer[:])
}

// A readerFunc is a reader that calls a function.
type readerFunc func()

func (f readerFunc) Read(b []byte) (int, error) {
	f()
	return len(b), nil
}

var oneByte = make([]byte, 1)

func TestReadZeroesReadersStackBuffer(t *testing.T) {
	const markedWord = marker * 0x01010101
	assert.True(t, slices.Contains(testkit.CaptureStackResidue(fillStackBuffer), markedWord), "negative control: without zeroing")
	assert.False(t, slices.Contains(testkit.CaptureStackResidue(func() { secret.Read(readerFunc(fillStackBuffer), oneByte) }), markedWord))
}

//go:noinline
//go:nocheckptr
func getAddress(b *byte) uintptr { return uintptr(unsafe.Pointer(b)) }

// When a stack grows, the runtime reuses the old one for another goroutine without zeroing it.
func TestStackDoesNotGrowWhileKeyIsInUse(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection may shrink a stack
	for _, useReader := range []bool{false, true} {
		for depth := range 2000 {
			moved := make(chan bool)
			go testkit.CallAtDepth(depth, func() {
				var before, after uintptr
				work := func() {
					var local byte
					before = getAddress(&local)
					if useReader {
						fillStackBuffer()
					} else {
						testkit.CallAtDepth(8, func() {})
					}
					after = getAddress(&local)
				}
				if useReader {
					secret.Read(readerFunc(work), oneByte)
				} else {
					secret.RunAndZeroStack(work)
				}
				moved <- before != after
			})
			assert.False(t, <-moved, "at depth %d", depth)
		}
	}
}
