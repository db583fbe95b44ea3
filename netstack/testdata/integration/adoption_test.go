package integration

// A client that got a cookie may retransmit its SYN, and so open a request or a
// half-open connection. That adopts the cookie when the client acknowledges it.

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// newPendingRequest returns a forwarder, a cookie, and the request that the same SYN opened afterwards.
func newPendingRequest(t *testing.T, fam family) (*forwarder, segment, *tcp.ForwarderRequest) {
	f := newFloodedForwarder(t, fam)
	cookie := f.exchangeSYN(newSYN(50000))
	f.endFlood()
	f.injectSegment(newSYN(50000))
	return f, cookie, receiveOrFail(t, f.requests)
}

func TestHalfOpenConnectionAdoptsCookieFromLaterSegment(t *testing.T) {
	forEachServer(t, func(t *testing.T, s cookieServer) {
		cookie := s.exchangeSYN(newSYN(50000))
		s.stopCookies()
		s.exchangeSYN(newSYN(50000))

		spoofedACK := cookie.newReply(ack, "")
		spoofedACK.ack++
		s.requireRejected(spoofedACK)

		laterSegment := cookie.newReply(ack, "llo")
		laterSegment.seq += 2
		s.injectSegment(laterSegment)
		conn := s.accept()
		assert.Equal(t, cookie.ack, s.readSegment().ack, "the server still waits for the first bytes")
		s.injectSegment(cookie.newReply(ack, "he"))
		assert.Equal(t, cookie.ack+5, s.readSegment().ack)
		assert.Equal(t, "hello", conn.read())
	})
}

func TestPendingRequestAdoptsCookie(t *testing.T) {
	forEachFamily(t, func(t *testing.T, fam family) {
		f, cookie, r := newPendingRequest(t, fam)
		request := cookie.newReply(ack, "hello")
		f.requireDropped(request)
		assert.Empty(t, f.stack.RegisteredEndpoints())

		go func() { s, _ := f.completeRequest(r); f.accepted <- s }()
		f.readSegmentWithFlags(syn | ack)
		spoofedACK := request
		spoofedACK.ack += 16
		f.requireRejected(spoofedACK)
		f.injectSegment(request)
		conn := receiveOrFail(t, f.accepted)
		assert.Equal(t, "hello", conn.read())
		for _, s := range f.readQueuedSegments() {
			assert.False(t, s.flags.Contains(rst), "Complete reset the handler's connection")
		}

		conn.Abort()
		f.requireRejected(request)
	})
}

// The client is in ESTABLISHED, so it ignores a RST that answers its SYN.
func TestRefusedRequestResetsAdoptedCookie(t *testing.T) {
	for _, sendReset := range []bool{false, true} {
		t.Run(fmt.Sprint("sendReset=", sendReset), func(t *testing.T) {
			forEachFamily(t, func(t *testing.T, fam family) {
				f, cookie, r := newPendingRequest(t, fam)
				f.requireDropped(cookie.newReply(ack, ""))

				// An invalid ACK must not replace the recorded cookie.
				spoofedACK := cookie.newReply(ack, "")
				spoofedACK.ack += 16
				f.requireDropped(spoofedACK)

				r.Complete(sendReset)
				var resetSeqs []uint32
				for _, s := range f.readQueuedSegments() {
					require.True(t, s.flags.Contains(rst), "%+v is not a RST", s)
					resetSeqs = append(resetSeqs, s.seq)
				}
				assert.Contains(t, resetSeqs, cookie.seq+1)

				f.requireRejected(cookie.newReply(ack, "in flight"))
				assert.Empty(t, f.stack.RegisteredEndpoints())
				assert.Empty(t, f.requests, "a second handler started")
			})
		})
	}
}

func TestPendingRequestAdoptsCookieFromLaterSegment(t *testing.T) {
	forEachFamily(t, func(t *testing.T, fam family) {
		f, cookie, r := newPendingRequest(t, fam)
		laterSegment := cookie.newReply(ack, "llo")
		laterSegment.seq += 2
		f.requireDropped(laterSegment)
		r.Complete(false)
		assert.Equal(t, cookie.seq+1, f.readSegmentWithFlags(rst).seq)
	})
}

func TestCompleteWithoutAdoptedCookieMatchesUpstream(t *testing.T) {
	for sendReset, expectedCount := range map[bool]int{false: 0, true: 1} {
		f, cookie, r := newPendingRequest(t, v4)
		spoofedACK := cookie.newReply(ack, "")
		spoofedACK.ack += 16
		f.requireDropped(spoofedACK)

		r.Complete(sendReset)
		replies := f.readQueuedSegments()
		require.Len(t, replies, expectedCount, "segments after Complete(%t)", sendReset)
		for _, reply := range replies {
			assert.Equal(t, rst|ack, reply.flags)
			assert.Equal(t, cookie.ack, reply.ack)
		}
	}
}

// TCP_DEFER_ACCEPT drops the final ACK, so that ACK must not mark the cookie as used.
func TestDeferredAcceptAdoptsCookie(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f family) {
		h := newSeededHost(t, f, 1)
		listener := h.listen(10)
		h.requireNoError(listener.SetSockOpt(new(tcpip.TCPDeferAcceptOption(time.Minute))))
		h.setAlwaysUseCookies(true)
		cookie := h.exchangeSYN(newSYN(50000))
		h.setAlwaysUseCookies(false)
		h.exchangeSYN(newSYN(50000))

		h.requireDropped(cookie.newReply(ack, ""))
		request := cookie.newReply(ack, "hello")
		h.injectSegment(request)
		conn := listener.accept()
		assert.Equal(t, "hello", conn.read())
		conn.Abort()
		h.requireRejected(request)
	})
}
