package netstack_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/netstack"
	"github.com/netseq/netseq/secureseq/syncookie"
)

// A forwarder drives an Admission on a fake clock.
type forwarder struct {
	*netstack.Admission
	fakeClock
	queue       *netstack.AcceptQueue
	clientCount uint16
	halfOpen    []netstack.Tuple // unresponsive clients
}

func newForwarder(maxInFlight int) *forwarder {
	f := &forwarder{queue: newAcceptQueue(maxInFlight)}
	f.Admission = netstack.NewAdmission(maxInFlight, f.read, f.queue)
	return f
}

func (f *forwarder) admitNewClient() (netstack.Tuple, netstack.Verdict) {
	f.clientCount++
	client := netstack.Tuple{Local: tuple4.Local, Remote: netip.AddrPortFrom(tuple4.Remote.Addr(), f.clientCount)}
	return client, f.AdmitSYN(client, clientISN)
}

func (f *forwarder) sendSYN() netstack.Verdict {
	_, verdict := f.admitNewClient()
	return verdict
}

// fillSlots sends SYNs until one gets no slot. It returns how many got one, and the last verdict.
// If beginHandshakes is set, their handlers send SYN-ACKs, which are never acknowledged.
func (f *forwarder) fillSlots(beginHandshakes bool) (acceptedCount int, lastVerdict netstack.Verdict) {
	for ; ; acceptedCount++ {
		client, verdict := f.admitNewClient()
		if verdict != netstack.Accept {
			return acceptedCount, verdict
		}
		if beginHandshakes {
			f.BeginHandshake(client)
			f.halfOpen = append(f.halfOpen, client)
		}
	}
}

// floodUntilCookies fills the slots each second until a SYN gets a cookie, and returns the elapsed time.
func (f *forwarder) floodUntilCookies(t *testing.T) time.Duration {
	for start := f.now; f.now-start < time.Minute; f.now += time.Second {
		if _, verdict := f.fillSlots(true); verdict == netstack.SendCookie {
			return f.now - start
		}
	}
	require.FailNow(t, "no cookie within a minute")
	return 0
}

func (f *forwarder) completeHalfOpen(count int) {
	for _, client := range f.halfOpen[:count] {
		f.EndHandshake(client)
		f.CompleteRequest(client)
	}
	f.halfOpen = f.halfOpen[count:]
}

func TestOldHalfOpenConnectionOccupiesNoSlot(t *testing.T) {
	f := newForwarder(10)
	acceptedCount, verdict := f.fillSlots(true)
	assert.Equal(t, 10, acceptedCount)
	assert.Equal(t, netstack.DropOverflow, verdict)

	f.now += time.Second - 1
	acceptedCount, _ = f.fillSlots(false)
	assert.Zero(t, acceptedCount, "before they are old")
	f.now++
	acceptedCount, verdict = f.fillSlots(false)
	assert.Equal(t, 10, acceptedCount)
	assert.Equal(t, netstack.DropOverflow, verdict, "a few unresponsive clients enable no cookies")

	f.completeHalfOpen(1)
	acceptedCount, _ = f.fillSlots(false)
	assert.Zero(t, acceptedCount, "it had no slot to free")
}

func TestFloodEnablesCookies(t *testing.T) {
	for _, c := range []struct {
		maxInFlight, halfOpenCount int
		delay                      time.Duration
	}{{10, 138, 13 * time.Second}, {128, 256, time.Second}, {1000, 2000, time.Second}} {
		f := newForwarder(c.maxInFlight)
		assert.Equal(t, c.delay, f.floodUntilCookies(t), c.maxInFlight)
		f.now += time.Minute
		acceptedCount, verdict := f.fillSlots(true)
		assert.Zero(t, acceptedCount)
		assert.Equal(t, netstack.SendCookie, verdict)
		assert.Len(t, f.halfOpen, c.halfOpenCount, "the flood occupies a bounded number of handlers")
	}
}

func TestOtherDelaysEnableNoCookies(t *testing.T) {
	for name, runHandler := range map[string]func(*forwarder, netstack.Tuple){
		"blocked dials": func(*forwarder, netstack.Tuple) {},
		"slow handlers": func(f *forwarder, client netstack.Tuple) { f.BeginHandshake(client); f.EndHandshake(client) },
	} {
		f := newForwarder(200)
		for range 200 {
			client, verdict := f.admitNewClient()
			require.Equal(t, netstack.Accept, verdict)
			runHandler(f, client)
		}
		f.now += time.Hour
		assert.Equal(t, netstack.DropOverflow, f.sendSYN(), name)
	}
}

func TestCookiesContinueFiveSecondsAfterHalfOpenConnectionsEnd(t *testing.T) {
	f := newForwarder(128)
	f.floodUntilCookies(t)
	f.completeHalfOpen(256)
	acceptedCount, verdict := f.fillSlots(false)
	assert.Equal(t, 128, acceptedCount, "a free slot takes precedence over a cookie")
	assert.Equal(t, netstack.SendCookie, verdict)

	f.now += 5*time.Second - 1
	assert.Equal(t, netstack.SendCookie, f.sendSYN())
	f.now++
	assert.Equal(t, netstack.DropOverflow, f.sendSYN(), "the last cookie didn't extend the deadline")
}

func TestNoCookieIsSentAtTheCookieHandlerLimit(t *testing.T) {
	const maxInFlight = 10
	f := newForwarder(maxInFlight)
	f.floodUntilCookies(t)
	for i := range maxInFlight + 1 {
		assert.Equal(t, i < maxInFlight, f.sendSYN() == netstack.SendCookie, "after %d connections", i)
		f.queue.Enqueue(func() {}, func() {})
	}
	f.queue.ReleaseSlot()
	assert.Equal(t, netstack.DropOverflow, f.sendSYN(), "the queued connection took the slot")
	f.queue.ReleaseSlot()
	assert.Equal(t, netstack.SendCookie, f.sendSYN())
}

func TestRequestConsumesACKsUntilItsHandshakeEnds(t *testing.T) {
	f := newForwarder(10)
	consumesACK := func() bool { return f.ConsumeACK(tuple4, syncookie.ACKSegment{}, nil) }
	assert.False(t, consumesACK())
	require.Equal(t, netstack.Accept, f.AdmitSYN(tuple4, clientISN))
	assert.Equal(t, netstack.DropDuplicate, f.AdmitSYN(tuple4, clientISN))
	assert.True(t, consumesACK())
	f.BeginHandshake(tuple4)
	assert.True(t, consumesACK())
	f.EndHandshake(tuple4)
	assert.False(t, consumesACK())
	assert.Equal(t, netstack.DropDuplicate, f.AdmitSYN(tuple4, clientISN))
	assert.Nil(t, f.CompleteRequest(tuple4))
	assert.Equal(t, netstack.Accept, f.AdmitSYN(tuple4, clientISN))
}

func TestPendingRequestAdoptsItsCookie(t *testing.T) {
	for _, lostByteCount := range []uint32{0, 100} {
		f, responder := newForwarder(10), newResponder()
		ack := makeFinalACK(responder, tuple4, linuxSYN)
		require.Equal(t, netstack.Accept, f.AdmitSYN(tuple4, clientISN))

		segment := ack
		segment.Seq += lostByteCount
		for range 2 { // a duplicate changes nothing
			require.True(t, f.ConsumeACK(tuple4, segment, responder))
		}
		assert.False(t, isValid(responder, tuple4, ack), "the cookie is used")
		cookie, ok := f.FindAdoptedCookie(tuple4, ack.Ack)
		assert.True(t, ok)
		assert.Equal(t, syncookie.Handshake{MSS: 1460, Options: linuxSYN.Options, HasTimestamp: true}, cookie.Handshake)
		_, ok = f.FindAdoptedCookie(tuple4, ack.Ack+1)
		assert.False(t, ok)
		assert.Equal(t, &cookie, f.CompleteRequest(tuple4))
	}
}

func TestPendingRequestAdoptsNoOtherCookie(t *testing.T) {
	f, responder := newForwarder(10), newResponder()
	ack := makeFinalACK(responder, tuple4, linuxSYN)
	require.Equal(t, netstack.Accept, f.AdmitSYN(tuple4, clientISN+1))
	require.True(t, f.ConsumeACK(tuple4, ack, responder))
	assert.Nil(t, f.CompleteRequest(tuple4), "the cookie of another ISN")

	cookie, ok := responder.ValidateACK(tuple4, ack)
	require.True(t, ok, "the dropped ACK is valid when it is retransmitted")
	cookie.MarkUsed()
	require.Equal(t, netstack.Accept, f.AdmitSYN(tuple4, clientISN))
	require.True(t, f.ConsumeACK(tuple4, ack, responder))
	assert.Nil(t, f.CompleteRequest(tuple4), "a replayed cookie")
}

func TestSYNThatGetsACookieAllocatesNothing(t *testing.T) {
	f := newForwarder(128)
	f.floodUntilCookies(t)
	testkit.AssertNoAllocation(t, 1000, func() { f.sendSYN() })
}
