package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// A forwarder's accept queue holds cookie connections whose handlers haven't started.
const (
	queueCapacity = 1024
	queueTimeout  = 180 * time.Second
)

// occupyCookieHandlers opens count connections by cookie, and returns their uncompleted requests.
func (f *forwarder) occupyCookieHandlers(count int) (pending []*tcp.ForwarderRequest) {
	for port := range uint16(count) {
		_, r := f.connectByCookie(50000 + port)
		pending = append(pending, r)
	}
	return pending
}

// newSaturatedForwarder returns a forwarder at its cookie handler limit, those handlers'
// requests, and cookieCount unused cookies. Its flood has ended, so it sends nothing unprompted.
func newSaturatedForwarder(t *testing.T, fam family, cookieCount int) (f *forwarder, pending []*tcp.ForwarderRequest, cookies []segment) {
	f = newFloodedForwarder(t, fam)
	for port := range uint16(cookieCount) {
		cookies = append(cookies, f.exchangeSYN(newSYN(40000+port)))
	}
	pending = f.occupyCookieHandlers(maxInFlight)
	f.endFlood()
	return f, pending, cookies
}

func TestConnectionsQueueAtCookieHandlerLimit(t *testing.T) {
	f := newFloodedForwarder(t, v4)
	aborted, queued := f.exchangeSYN(newSYN(40000)), f.exchangeSYN(newSYN(40001))
	pending := f.occupyCookieHandlers(maxInFlight)
	f.requireDropped(newSYN(40002))

	f.injectSegment(aborted.newReply(ack, ""))
	f.injectSegment(aborted.newReply(rst, ""))
	f.waitForResetCount(1)
	f.injectSegment(queued.newReply(ack, "queued"))
	assert.Empty(t, f.requests)
	pending[0].Complete(true)
	assert.Equal(t, "queued", f.accept().read())
}

// No packet arrives while the clock advances, so only a timer can send the RSTs.
func TestQueuedConnectionsAreResetAtTimeout(t *testing.T) {
	forEachFamily(t, func(t *testing.T, fam family) {
		const interval = 10 * time.Second
		f, pending, cookies := newSaturatedForwarder(t, fam, 3)
		for _, cookie := range cookies {
			f.requireDropped(cookie.newReply(ack, ""))
			f.clock.Advance(interval)
		}
		f.clock.Advance(queueTimeout - 4*interval)
		for _, cookie := range cookies {
			f.clock.Advance(interval - 1)
			require.Empty(t, f.readQueuedSegments(), "segments 1 ns before the timeout of port %d", cookie.peerPort)
			f.clock.Advance(1)
			reply := f.readSegmentWithFlags(rst)
			assert.Equal(t, cookie.peerPort, reply.peerPort)
			assert.Equal(t, cookie.seq+1, reply.seq)
		}

		// The cookies haven't expired, but they are used.
		for _, cookie := range cookies {
			f.requireRejected(cookie.newReply(ack, "hello"))
		}
		for _, r := range pending {
			r.Complete(true)
		}
		assert.Empty(t, f.stack.RegisteredEndpoints())

		// The expired connections start no handlers, and don't count against the cookie handler limit.
		f.link.Drain()
		f.startFlood()
		for port := range uint16(maxInFlight) {
			f.connectByCookie(60000 + port)
		}
		f.requireDropped(newSYN(61000))
	})
}

func TestQueueTimeoutRestartsAfterQueueWasEmpty(t *testing.T) {
	f, pending, cookies := newSaturatedForwarder(t, v4, 2)
	f.injectSegment(cookies[0].newReply(ack, ""))
	pending[0].Complete(true)
	receiveOrFail(t, f.requests)

	f.clock.Advance(time.Minute)
	f.requireDropped(cookies[1].newReply(ack, ""))
	f.clock.Advance(queueTimeout - 1)
	require.Empty(t, f.readQueuedSegments())
	f.clock.Advance(1)
	assert.Equal(t, cookies[1].peerPort, f.readSegmentWithFlags(rst).peerPort)
}

func TestQueueTimeoutEndsWhenHandlerStarts(t *testing.T) {
	forEachFamily(t, func(t *testing.T, fam family) {
		f, pending, cookies := newSaturatedForwarder(t, fam, 1)
		f.injectSegment(cookies[0].newReply(ack, ""))
		f.clock.Advance(queueTimeout - 1)
		pending[0].Complete(true)
		r := receiveOrFail(t, f.requests)

		f.clock.Advance(time.Hour)
		f.injectSegment(cookies[0].newReply(ack, "hello"))
		conn, err := f.completeRequest(r)
		f.requireNoError(err)
		assert.Equal(t, "hello", conn.read())
	})
}

// The client retransmits a segment that the forwarder drops, so the drop must not mark the cookie as used.
func TestACKDroppedAtFullForwarderQueueIsAcceptedLater(t *testing.T) {
	forEachFamily(t, func(t *testing.T, fam family) {
		f, pending, cookies := newSaturatedForwarder(t, fam, queueCapacity+1)
		for _, cookie := range cookies[:queueCapacity] {
			f.injectSegment(cookie.newReply(ack, ""))
		}
		request := cookies[queueCapacity].newReply(ack, "hello")
		f.requireDropped(request)
		f.requireDropped(request)
		assert.EqualValues(t, 2, f.stack.Stats().TCP.ListenOverflowAckDrop.Value())

		pending[0].Complete(true)
		for _, cookie := range cookies[:queueCapacity] {
			require.Equal(t, cookie.peerPort, f.accept().remotePort(), "order of the handlers")
		}
		f.injectSegment(request)
		assert.Equal(t, "hello", f.accept().read())
	})
}
