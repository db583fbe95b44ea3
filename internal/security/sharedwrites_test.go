//go:build unix && !race

package security

import (
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/syncookie"
)

// copyToReadOnlyPage returns a copy of v that faults when it is written.
func copyToReadOnlyPage[T secureseq.Generator | syncookie.Jar | syncookie.Responder](t *testing.T, v *T) *T {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { runtime.KeepAlive(v); require.NoError(t, unix.Munmap(page)) })
	copy(page, unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)))
	require.NoError(t, unix.Mprotect(page, unix.PROT_READ))
	return (*T)(unsafe.Pointer(&page[0]))
}

// A write on each call would make the cores of a flooded host contend for one cache line.
func TestCallsWriteNoSharedMemory(t *testing.T) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	jar := syncookie.New(syncookie.Config{Now: fixedClock})
	unused := copyToReadOnlyPage(t, jar)
	jar.Make4(flow4.Tuple4(), 1, 1460)
	jar = copyToReadOnlyPage(t, jar)
	g := copyToReadOnlyPage(t, secureseq.New(secureseq.Config{}))

	assert.NotPanics(t, func() {
		flow4.Numbers(g)
		cookie, _ := jar.Make6(flow6.Tuple6(), 1, 1460)
		jar.Check6(flow6.Tuple6(), 1, cookie)
		jar.MakeBatch4(make([]syncookie.Reply, 9), make([]syncookie.SYN[secureseq.Tuple4], 9))
	})
	assert.Panics(t, func() { unused.Make4(flow4.Tuple4(), 1, 1460) }, "negative control: a period's first cookie writes its counter")
}

// Spoofed SYNs and ACKs must not take the replay cache's lock.
func TestResponderWritesNoSharedMemoryUnderFlood(t *testing.T) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	responder := syncookie.NewResponder(syncookie.ResponderConfig{Now: fixedClock})
	ack := answerSYN(responder, flow4)
	responder = copyToReadOnlyPage(t, responder)

	assert.NotPanics(t, func() {
		answerSYN(responder, flow6)
		responder.AcceptACK(flow6.Local, flow6.Remote, ack)
		responder.AcceptACK(flow6.Local, flow6.Remote, syncookie.ACKSegment{})
	})
	assert.Panics(t, func() { responder.AcceptACK(flow4.Local, flow4.Remote, ack) }, "negative control: a valid ACK is recorded")
}
